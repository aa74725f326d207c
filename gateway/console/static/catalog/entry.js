// The open entry of the catalog. What was typed for an entry, and its result, last until a reload.

import { byId, fill, h } from "../dom.js";
import { listed, text } from "../format.js";
import { code, ignoreRepeats } from "../widgets.js";
import { promptForm } from "./prompt.js";
import { resourceForm, templateForm } from "./resource.js";
import { Run } from "./run.js";
import { toolSummary } from "./tool.js";

const BODIES = { prompt: promptForm, tool: toolSummary, resource: resourceForm, template: templateForm };

const detail = byId("detail");
const drafts = new Map();
let shown;

/** What people call an entry. A resource's id is its URI, so its name is a title too. */
export function titleOf(kind, { name, title, annotations }) {
  const titles = [title ?? annotations?.title, kind.id !== "name" && name];
  return [...new Set(titles.filter(Boolean).map(text))].join(" · ");
}

function draftOf(key) {
  if (!drafts.has(key)) drafts.set(key, { values: new Map(), run: new Run() });
  return drafts.get(key);
}

function absence(kind) {
  const { entries, missing } = kind.all;
  if (!entries) return null;
  const cause = missing.length ? ` It may belong to ${listed(missing)}, which could not be listed.` : "";
  return h("p.notice.warn", {}, `This ${kind.noun} is not among those that the gateway offers you now.${cause}`);
}

/** `definition` is undefined if the entry is in no list, and `id` too if no entry is open. */
export function showEntry(kind, id, definition) {
  const key = `${kind.noun} ${id}`;
  // Drawing the same again would take the focus from a form.
  const facts = JSON.stringify([key, definition ?? [Boolean(kind.all.entries), kind.all.missing]]);
  if (facts === shown) return;
  shown = facts;
  if (id === undefined) return fill(detail);
  const draft = draftOf(key);
  if (!definition) return fill(detail, h("h3", {}, code(id)), absence(kind), draft.run.output);
  const title = titleOf(kind, definition);
  fill(
    detail,
    h("h3", {}, code(id), title && h("bdi.quiet", {}, title)),
    definition.description && h("p.prose", {}, text(definition.description)),
    BODIES[kind.noun](definition, draft),
    draft.run.output,
    h("details", {}, h("summary", {}, "Definition"), h("pre", {}, JSON.stringify(definition, null, 2))),
  );
}

export const focusEntry = () => detail.querySelector("textarea, button, summary")?.focus();

ignoreRepeats(detail);
