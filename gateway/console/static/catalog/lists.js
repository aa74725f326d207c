// What the gateway offers to this caller, whole and as found by a search.

import { ask } from "../client.js";
import { array, objects, text } from "../format.js";

const NOTHING_YET = { entries: null, missing: [], stale: [], problem: "" };

/** Each kind has the answer to its whole list in `all`, and during a search that answer in `found`. */
export const kinds = [
  { noun: "prompt", label: "Prompts", method: "prompts/list", field: "prompts", id: "name" },
  { noun: "tool", label: "Tools", method: "tools/list", field: "tools", id: "name" },
  { noun: "resource", label: "Resources", method: "resources/list", field: "resources", id: "uri" },
  { noun: "template", label: "Templates", method: "resources/templates/list", field: "resourceTemplates", id: "uriTemplate" },
].map((kind) => ({ ...kind, all: NOTHING_YET, found: null }));

export const current = (kind) => kind.found ?? kind.all;

export const isIncomplete = ({ missing, stale, problem }) => Boolean(missing.length || stale.length || problem);

async function list(kind, query, signal) {
  try {
    // An empty query gives every tool, also where clients get only the tools for searching.
    const result = await ask(kind.method, { _meta: { "prompt-gateway/search": { query } } }, { signal });
    return {
      entries: objects(result[kind.field]).map((definition) => ({ kind, id: text(definition[kind.id]), definition })),
      missing: array(result._meta?.["prompt-gateway/missing"]),
      stale: array(result._meta?.["prompt-gateway/stale"]),
      problem: "",
    };
  } catch (error) {
    return { ...NOTHING_YET, problem: `Cannot list ${kind.noun}s: ${error.message}` };
  }
}

const fetching = {};

/** Fills each kind's `slot`, calling `changed` as each answer comes. False if it was overtaken. */
async function fetchInto(slot, query, changed) {
  fetching[slot]?.abort();
  const { signal } = (fetching[slot] = new AbortController());
  const fetched = kinds.map(async (kind) => {
    const answer = await list(kind, query, signal);
    if (signal.aborted) return;
    kind[slot] = answer;
    changed();
  });
  await Promise.all(fetched);
  return !signal.aborted;
}

export const listAll = (changed) => fetchInto("all", "", changed);

export const find = (query, changed) => fetchInto("found", query, changed);

export function endSearch() {
  fetching.found?.abort();
  for (const kind of kinds) kind.found = null;
}
