// The header stays in view, and says what is wrong.

import { byId, h, patch } from "./dom.js";

function show(verdicts, problem) {
  patch(byId("health"), verdicts.map(({ tone, words, section }) => h(`a.pill.${tone}`, { href: section && `#${section}` }, words)));
  patch(byId("offline"), problem);
  byId("offline").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

/** Each verdict has a `tone`, a few `words`, and the id of the `section` that says more. */
export const showHealth = (verdicts) => show(verdicts, "");

export const showOffline = (cause) =>
  show([{ tone: "bad", words: "Gateway not answering" }], `No current data from the gateway (${cause}). Trying again.`);

// The header grows with its verdicts, and nothing that is scrolled to may end up under it.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--header-height", `${target.offsetHeight}px`);
}).observe(document.querySelector("header"));
