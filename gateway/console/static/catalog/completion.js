// A text field with the upstream's suggestions under it, after the ARIA combobox pattern.
// The keys choose only among suggestions for the text as it is now, and only once they are shown.

import { bringIntoView, fill, h } from "../dom.js";
import { markOption } from "../widgets.js";

const PAUSE_MS = 120;
const TIMEOUT_MS = 5000;

/** A textarea, since an argument may be a whole diff. Enter submits; Shift+Enter breaks the line. */
export function completingField(attributes, { value, changed, suggest }) {
  const list = h("div.suggestions", { role: "listbox", id: `${attributes.id}-list`, "aria-label": "Suggestions", tabindex: -1 });
  const field = h("textarea", {
    ...attributes,
    rows: 1,
    dir: "auto",
    role: "combobox",
    spellcheck: "false",
    "aria-autocomplete": "list",
    "aria-controls": list.id,
    onfocus: lookUp,
    oninput: onInput,
    onblur: close,
    onkeydown: onKey,
  });
  let values = [];
  let marked = -1;
  /** The look-up on its way: its timer, its controller, and an arrow key pressed meanwhile. */
  let pending = null;

  function mark(index) {
    marked = index;
    markOption(field, list, marked);
  }

  function move(step) {
    if (values.length) mark(marked < 0 && step < 0 ? values.length - 1 : (marked + step + values.length) % values.length);
  }

  function setPending(next) {
    clearTimeout(pending?.timer);
    pending?.controller.abort();
    pending = next;
    list.setAttribute("aria-busy", Boolean(pending));
    mark(-1);
  }

  function show(found) {
    values = found;
    fill(list, values.map((each, index) => h("div.prose", { role: "option", id: `${list.id}-${index}`, onclick: () => take(each) }, each)));
    list.hidden = !values.length;
    field.setAttribute("aria-expanded", !list.hidden);
    setPending(null);
    if (!list.hidden) bringIntoView(list);
  }

  function close() {
    show([]);
  }

  function take(chosen) {
    field.value = chosen;
    changed(chosen);
    close();
  }

  function lookUp() {
    // In a text of several lines, the arrow keys move the caret.
    if (field.value.includes("\n")) return close();
    const mine = { controller: new AbortController(), timer: setTimeout(fetchValues, PAUSE_MS), step: 0 };
    setPending(mine);
    async function fetchValues() {
      const signal = AbortSignal.any([mine.controller.signal, AbortSignal.timeout(TIMEOUT_MS)]);
      // Suggestions are a convenience: running the prompt is what reports a failing upstream.
      const found = await suggest(field.value, signal).catch(() => []);
      if (pending !== mine) return;
      show(found);
      if (mine.step) move(mine.step);
    }
  }

  function onInput() {
    changed(field.value);
    lookUp();
  }

  function onEnter() {
    if (marked >= 0) return take(values[marked]);
    // After an arrow key the person means a suggestion, and has not seen it yet.
    if (pending?.step) return;
    close();
    field.form.requestSubmit();
  }

  function onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && pending) pending.step = step;
    else if (step && values.length) move(step);
    else if (event.key === "Escape") close();
    else if (event.key === "Enter" && !event.shiftKey) onEnter();
    else return;
    event.preventDefault();
  }

  // A click on a suggestion must not take the focus, or the list would close under it.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  field.value = value;
  close();
  return h("div.combobox", {}, field, list);
}
