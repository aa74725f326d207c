// The catalog's list: which kind is shown, the search, and which entry is open.

import { bringIntoView, byId, fill, h, patch } from "../dom.js";
import { count, listed, text } from "../format.js";
import { choice, code, markOption } from "../widgets.js";
import { addressed, setAddress } from "./address.js";
import { focusEntry, showEntry, titleOf } from "./entry.js";
import { current, endSearch, find, isIncomplete, kinds, listAll } from "./lists.js";

const MOST_SHOWN = 200;
const LONGEST_LINE = 200;
const TYPING_PAUSE_MS = 120;
const RETRY_MS = 30_000;

const [search, list, detail] = ["search", "entries", "detail"].map(byId);
let kind = kinds[0];
let visible = [];
/** For each kind, the id of the entry that the person has chosen. */
const chosen = new Map();
/** The id of a search's best match, which is open until the person chooses or clears the search. */
let bestMatch;
let typing;
let searched = Promise.resolve();
let listedFor;
let listedAt = Infinity;

const openId = () => bestMatch ?? chosen.get(kind) ?? kind.all.entries?.[0]?.id;

function choose(id, step = false) {
  chosen.set(kind, id);
  bestMatch = undefined;
  setAddress({ kind, id }, step);
  drawOpen();
}

function drawOpen() {
  const id = openId();
  const isOpen = (entry) => entry.id === id;
  markOption(list, list, visible.findIndex(isOpen));
  showEntry(kind, id, (kind.all.entries?.find(isOpen) ?? visible.find(isOpen))?.definition);
}

function option({ id, definition }, index) {
  const about = [titleOf(kind, definition), text(definition.description)].filter(Boolean);
  const line = about.map((words) => h("bdi", {}, words.slice(0, LONGEST_LINE)));
  const attributes = { role: "option", id: `entry-${index}`, "aria-selected": String(id === openId()) };
  return h("div", attributes, code(id), h("span.quiet", {}, line));
}

function summary({ entries, missing, stale, problem }) {
  if (problem) return h("p.bad-text", {}, problem);
  if (!entries) return h("p", {}, "Loading…");
  const plural = `${kind.noun}s`;
  const none = kind.found ? `No ${plural} match.` : `No upstream offers ${plural}.`;
  return [
    missing.length > 0 && h("p.bad-text", {}, `The ${plural} of ${listed(missing)} are missing, since they could not be listed.`),
    stale.length > 0 && h("p.warn-text", {}, `The ${plural} of ${listed(stale)} may be out of date, since they could not be listed again.`),
    !entries.length && !missing.length && h("p", {}, none),
    entries.length > MOST_SHOWN && h("p", {}, `The first ${MOST_SHOWN} of ${count(entries.length)}. Search to narrow them.`),
  ];
}

function draw() {
  kinds.forEach((each, index) => {
    const { entries, problem } = current(each);
    const label = byId("kinds").children[index];
    label.control.checked = each === kind;
    patch(label.querySelector(".tally"), problem ? "!" : entries ? count(entries.length) : "…");
  });
  visible = (current(kind).entries ?? []).slice(0, MOST_SHOWN);
  patch(list, visible.map(option));
  patch(byId("found"), summary(current(kind)));
  drawOpen();
}

function openBestMatch() {
  bestMatch = kind.found?.entries?.[0]?.id;
  draw();
  if (openId() !== undefined) setAddress({ kind, id: openId() });
}

async function onTyping() {
  const mine = (typing = {});
  const query = search.value.trim();
  if (query) {
    await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
    if (typing !== mine || !(await find(query, draw))) return;
  } else {
    endSearch();
  }
  // The person may have gone on to a form while the answer was on its way.
  if (typing === mine) openBestMatch();
}

async function refresh() {
  listedAt = Infinity;
  if (kind.found) find(search.value.trim(), draw);
  if (await listAll(draw)) listedAt = performance.now();
}

function followAddress() {
  const named = addressed();
  if (!named) return;
  kind = named.kind;
  choose(named.id);
  draw();
  byId("catalog").scrollIntoView();
  bringIntoView(detail);
}

/** Lists again when `offers` has changed, and now and then while a list is incomplete. */
export function showCatalog(offers) {
  const retry = kinds.some(({ all }) => isIncomplete(all)) && performance.now() - listedAt > RETRY_MS;
  if (listedFor === undefined) followAddress();
  if (offers !== listedFor || retry) refresh();
  listedFor = offers;
}

function onKey(event) {
  const at = visible.findIndex(({ id }) => id === openId());
  const ends = event.target === list ? { Home: 0, End: visible.length - 1 } : {};
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, ...ends }[event.key];
  if (event.key === "Enter") searched.then(() => visible.length && focusEntry());
  else if (to === undefined) return;
  else if (visible[to]) choose(visible[to].id);
  event.preventDefault();
}

function onClick({ target }) {
  const entry = visible[[...list.children].indexOf(target.closest("[role=option]"))];
  if (!entry) return;
  choose(entry.id, true);
  bringIntoView(detail);
}

function switchTo(next) {
  kind = next;
  openBestMatch();
}

fill(byId("kinds"), kinds.map((each) => choice("kind", false, () => switchTo(each), each.label, " ", h("span.tally"))));
search.addEventListener("input", () => (searched = onTyping()));
search.addEventListener("keydown", onKey);
list.addEventListener("keydown", onKey);
list.addEventListener("click", onClick);
detail.addEventListener("focusin", () => {
  typing = null;
  choose(openId());
});
byId("refresh").addEventListener("click", refresh);
addEventListener("hashchange", followAddress);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("textarea, select, input:not([type=radio])")) return;
  event.preventDefault();
  search.focus();
  search.select();
});
draw();
