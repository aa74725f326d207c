// Small parts that several sections use.

import { h } from "./dom.js";

export const code = (value) => h("code", {}, value);

/** `tone` is "good", "warn", "bad" or "plain". */
export const pill = (tone, words) => h(`span.pill.${tone}`, {}, words);

export const button = (label, onclick) => h("button", { type: "button", onclick }, label);

/** One of a row of radio buttons, which the arrow keys move between. */
export const choice = (group, checked, onchange, ...label) =>
  h("label", {}, h("input", { type: "radio", name: group, checked, onchange }), h("span", {}, label));

/** Moves the mark in a listbox whose focus stays on `owner`. An index of -1 clears it. */
export function markOption(owner, list, index) {
  [...list.children].forEach((option, at) => option.setAttribute("aria-selected", at === index));
  const option = list.children[index];
  if (!option) return owner.removeAttribute("aria-activedescendant");
  owner.setAttribute("aria-activedescendant", option.id);
  // Not scrollIntoView, which would move the whole page too.
  const least = option.offsetTop + option.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(option.offsetTop, Math.max(list.scrollTop, least));
}

export function copyButton(text, source) {
  const element = h("button", { type: "button", "aria-live": "polite", onclick: copy }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      element.textContent = "Copied";
    } catch {
      // Browsers give the clipboard only to HTTPS and loopback pages.
      getSelection().selectAllChildren(source);
      element.textContent = "Selected: press Ctrl+C";
    }
    setTimeout(() => (element.textContent = "Copy"), 2000);
  }
  return element;
}

/** A double click or a held Enter counts once in `area`, whatever comes to lie under it. */
export function ignoreRepeats(area) {
  function ignoreIf(isRepeat) {
    return (event) => {
      if (!isRepeat(event)) return;
      event.preventDefault();
      event.stopPropagation();
    };
  }
  area.addEventListener("click", ignoreIf(({ detail, target }) => detail > 1 && target.closest("button, [role=option]")), true);
  area.addEventListener("keydown", ignoreIf(({ repeat, key, shiftKey }) => repeat && key === "Enter" && !shiftKey), true);
}
