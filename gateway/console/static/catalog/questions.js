// Forms for the questions that an upstream asks while it works (form elicitation).

import { h } from "../dom.js";
import { array, text } from "../format.js";
import { button } from "../widgets.js";
import { questionField } from "./fields.js";

/** A question takes no answer until it has been shown for this long, or been edited. */
const UNREAD_MS = 600;
const CANCELLED = { action: "cancel" };

function pose({ message, requestedSchema: { properties, required } }, { show, cancel, signal }) {
  const fields = Object.entries(properties ?? {}).map(([name, schema], index) => ({
    name,
    ...questionField(name, schema, { id: `answer-${index}`, required: array(required).includes(name) }),
  }));
  const read = () => Object.fromEntries(fields.map((field) => [field.name, field.read()]));

  return new Promise((resolve) => {
    const replies = [h("button.primary", {}, "Answer"), button("Decline", () => resolve({ action: "decline" }))];
    const allowReplies = (allowed) => replies.forEach((reply) => (reply.disabled = !allowed));
    function oninput() {
      allowReplies(true);
      read();
    }
    function onsubmit(event) {
      event.preventDefault();
      resolve({ action: "accept", content: read() });
    }
    const actions = h("div.actions", {}, replies, button("Cancel", cancel));
    const form = h("form.fields", { oninput, onsubmit }, fields.map(({ element }) => element), actions);
    read();
    allowReplies(false);
    setTimeout(allowReplies, UNREAD_MS, true);
    signal.addEventListener("abort", () => resolve(CANCELLED));
    const question = h("div.message", { tabindex: -1 }, h("h4", {}, "The upstream asks"), h("p.prose", {}, text(message)), form);
    if (show(question)) (form.querySelector("input, select, textarea") ?? question).focus({ preventScroll: true });
  });
}

/**
 * Puts each of a result's `inputRequests` to the person in turn, and resolves to `inputResponses`.
 * `run.show` shows a form, and `run.cancel` aborts `run.signal`, which cancels all that are left.
 */
export async function answer(requests, run) {
  const responses = [];
  for (const [key, { method, params }] of Object.entries(requests)) {
    if (method !== "elicitation/create" || !params?.requestedSchema) {
      throw new Error(`The upstream sent ${method}, but the console can only answer forms.`);
    }
    responses.push([key, run.signal.aborted ? CANCELLED : await pose(params, run)]);
  }
  return Object.fromEntries(responses);
}
