// The searchable list of all that the gateway offers to this caller.

import { ask, key } from "./client.js";
import { byId, choice, fill, h, markOption, patch } from "./dom.js";
import { count, objects, revealed, text } from "./format.js";
import { promptForm } from "./prompt.js";

const MOST_SHOWN = 200;
const TYPING_PAUSE_MS = 120;

const kinds = [
  { label: "Prompts", method: "prompts/list", field: "prompts", id: "name" },
  { label: "Tools", method: "tools/list", field: "tools", id: "name" },
  { label: "Resources", method: "resources/list", field: "resources", id: "uri" },
  { label: "Templates", method: "resources/templates/list", field: "resourceTemplates", id: "uriTemplate" },
].map((kind) => ({ ...kind, entries: null, found: null, problem: "", tally: h("span.tally") }));

const [search, list, detail] = ["search", "entries", "detail"].map(byId);
let kind = kinds[0];
let visible = [];
let selected = null;
let listing = null;
let listedFor;
let searching = null;
let searched = Promise.resolve();

function select(entry) {
  markOption(list, list, visible.indexOf(entry));
  // A refresh that brings the same definition must not clear a form that is half filled.
  const same = JSON.stringify(entry?.definition) === JSON.stringify(selected?.definition);
  selected = entry;
  if (same) return;
  if (!entry) return fill(detail);
  const { title, description } = entry.definition;
  fill(
    detail,
    h("h3", {}, h("code", {}, entry.id), title && h("span.quiet", {}, text(title))),
    description && h("p.prose", {}, text(description)),
    kind === kinds[0] && promptForm(entry.definition),
    h(
      "details",
      { open: kind !== kinds[0] },
      h("summary", {}, "Definition"),
      h("pre", {}, revealed(JSON.stringify(entry.definition, null, 2))),
    ),
  );
}

function draw() {
  const matching = ({ entries, found }) => found ?? entries ?? [];
  for (const each of kinds) patch(each.tally, each.problem ? "!" : each.entries ? count(matching(each).length) : "…");
  const found = matching(kind);
  visible = found.slice(0, MOST_SHOWN);
  fill(
    list,
    visible.map((entry, index) =>
      h(
        "div",
        { role: "option", id: `entry-${index}`, onclick: () => select(entry) },
        h("code", {}, entry.id),
        h("span.quiet", {}, text(entry.definition.description ?? entry.definition.title)),
      ),
    ),
  );
  select(visible.find(({ id }) => id === selected?.id) ?? visible[0]);
  byId("found").classList.toggle("bad-text", Boolean(kind.problem));
  patch(byId("found"), kind.problem || summary(found.length));
}

function summary(found) {
  const noun = kind.label.toLowerCase();
  if (!kind.entries) return "Loading…";
  if (!kind.entries.length) return `No upstream offers ${noun}.`;
  if (!found) return `No ${noun} match.`;
  return found > MOST_SHOWN ? `The first ${MOST_SHOWN} of ${count(found)}. Search to narrow them.` : "";
}

/** Fills each kind's `slot` with the gateway's answer to a search. An empty one gives the whole list. */
function fetchInto(slot, query, signal) {
  const params = { _meta: { "prompt-gateway/search": { query } } };
  const fetched = kinds.map(async (each) => {
    try {
      const result = await ask(each.method, params, { signal });
      each[slot] = objects(result[each.field]).map((definition) => ({ id: definition[each.id], definition }));
      each.problem = "";
    } catch (error) {
      if (signal.aborted) return;
      each.problem = `Cannot list ${each.label.toLowerCase()}: ${error.message}`;
    }
    draw();
  });
  return Promise.all(fetched);
}

async function searchAgain(typed) {
  searching?.abort();
  const { signal } = (searching = new AbortController());
  const query = search.value.trim();
  if (query) {
    await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
    await fetchInto("found", query, signal);
    if (typed && !signal.aborted) select(visible[0]);
  } else {
    for (const each of kinds) each.found = null;
    draw();
  }
}

function refresh() {
  listing?.abort();
  listing = new AbortController();
  fetchInto("entries", "", listing.signal);
  searched = searchAgain(false);
}

/** Lists again when the status shows that what upstreams offer may have changed, or the key or a connection has. */
export function showCatalog({ upstreams }, connections) {
  const offers = key.get() + JSON.stringify(connections) + JSON.stringify(
    Object.entries(upstreams).map(([name, { state, prefix, counts, withheld }]) => [name, state, prefix, counts, withheld.length]),
  );
  if (offers !== listedFor) refresh();
  listedFor = offers;
}

function onKey(event) {
  const at = visible.indexOf(selected);
  const ends = event.target === list ? { Home: 0, End: visible.length - 1 } : {};
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, ...ends }[event.key];
  if (event.key === "Enter") searched.then(() => detail.querySelector("textarea, button, summary")?.focus());
  else if (to === undefined) return;
  else if (visible[to]) select(visible[to]);
  event.preventDefault();
}

function switchTo(next) {
  kind = next;
  draw();
}

fill(byId("kinds"), kinds.map((each) => choice("kind", each === kind, () => switchTo(each), each.label, " ", each.tally)));
search.addEventListener("input", () => (searched = searchAgain(true)));
search.addEventListener("keydown", onKey);
list.addEventListener("keydown", onKey);
byId("refresh").addEventListener("click", refresh);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("textarea, select, input:not([type=radio])")) return;
  event.preventDefault();
  search.focus();
  search.select();
});
draw();
