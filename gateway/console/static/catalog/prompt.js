// A prompt: its form, and the messages that it renders.

import { h } from "../dom.js";
import { objects, plural, text } from "../format.js";
import { block, outcome } from "./content.js";
import { argumentForm } from "./form.js";

function present(result, took) {
  const messages = objects(result.messages);
  return outcome(
    `${plural(messages.length, "message")} in ${took}`,
    messages.map(({ role, content }) => h("div.message", {}, h("h4", {}, text(role)), block(content))),
    messages.map(({ content }) => content?.text ?? content?.resource?.text),
  );
}

export const promptForm = ({ name, arguments: declared }, { values, run }) =>
  argumentForm({
    ref: { type: "ref/prompt", name },
    declared: objects(declared),
    values,
    action: "Run prompt",
    submit: (given) => run.start("prompts/get", { name, arguments: given }, present),
  });
