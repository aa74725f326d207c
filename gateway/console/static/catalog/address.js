// The page's URL names the open entry, as in `#prompt=code__review`.

import { kinds } from "./lists.js";

export const addressOf = (noun, id) => `#${new URLSearchParams({ [noun]: id })}`;

/** The kind and id that the URL names, if it names an entry. */
export function addressed() {
  const named = new URLSearchParams(location.hash.slice(1));
  const kind = kinds.find(({ noun }) => named.get(noun));
  return kind && { kind, id: named.get(kind.noun) };
}

/** With `step`, the browser's Back button returns to the entry before. */
export function setAddress({ kind, id }, step) {
  const hash = addressOf(kind.noun, id);
  if (hash !== location.hash) history[step ? "pushState" : "replaceState"](null, "", hash);
}
