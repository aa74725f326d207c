// The form for a prompt's arguments or a template's variables.

import { ask } from "../client.js";
import { h } from "../dom.js";
import { array, text } from "../format.js";
import { completingField } from "./completion.js";
import { labelled } from "./fields.js";
import { capabilities } from "./run.js";

/**
 * `ref` names the entry for completion, `values` is the Map in which the text is kept, and
 * `submit` gets an object of the arguments that are not empty.
 */
export function argumentForm({ ref, declared, values, action, submit }) {
  const names = declared.map(({ name }) => text(name));
  const given = (among) => Object.fromEntries(among.filter((name) => values.get(name)).map((name) => [name, values.get(name)]));

  async function suggest(name, value, signal) {
    const context = { arguments: given(names.filter((other) => other !== name)) };
    const { completion } = await ask("completion/complete", { ref, argument: { name, value }, context }, { capabilities, signal });
    return array(completion.values).map(text);
  }

  function field({ title, description, required }, index) {
    const name = names[index];
    const label = [name, title && title !== name && [" ", h("bdi.quiet", {}, text(title))]];
    return labelled({ id: `argument-${index}`, required: required === true }, label, description, (attributes) =>
      completingField(attributes, {
        value: values.get(name) ?? "",
        changed: (value) => values.set(name, value),
        suggest: (value, signal) => suggest(name, value, signal),
      }),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    submit(given(names));
  }

  const actions = h(declared.length ? "div.actions.clear-of-lists" : "div.actions", {}, h("button.primary", {}, action));
  return h("form.fields", { onsubmit }, declared.map(field), actions);
}
