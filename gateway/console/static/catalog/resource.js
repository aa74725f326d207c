// A resource or a template: the form that reads it, and its contents.

import { h } from "../dom.js";
import { listed, objects, plural, text } from "../format.js";
import { contents, outcome } from "./content.js";
import { argumentForm } from "./form.js";
import { expand, variablesOf } from "./uri_template.js";

function present(result, took) {
  const parts = objects(result.contents);
  return outcome(
    `${plural(parts.length, "part")} in ${took}`,
    parts.map((part) => h("div.message", {}, contents("From", part))),
    parts.map((part) => part.text),
  );
}

function reader({ mimeType, size }, { values, run }, { ref, declared = [], uriOf }) {
  const facts = listed([text(mimeType), Number.isFinite(size) && plural(size, "byte")]);
  const submit = (given) => run.start("resources/read", { uri: uriOf(given) }, present);
  return [facts && h("p.quiet", {}, facts), argumentForm({ ref, declared, values, action: "Read", submit })];
}

export const resourceForm = (definition, draft) => reader(definition, draft, { uriOf: () => definition.uri });

export function templateForm(definition, draft) {
  const template = text(definition.uriTemplate);
  return reader(definition, draft, {
    ref: { type: "ref/resource", uri: template },
    declared: variablesOf(template),
    uriOf: (given) => expand(template, given),
  });
}
