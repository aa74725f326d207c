// A tool's hints and schemas in words. The console never calls a tool.

import { h } from "../dom.js";
import { array, isObject, listed, objects, text } from "../format.js";
import { code, pill } from "../widgets.js";

const DEEPEST = 4;
/** References can make a small schema stand for a huge tree. The definition has the rest. */
const MOST_FIELDS = 300;
const HINTS = [
  ["readOnlyHint", "good", "read-only"],
  ["destructiveHint", "warn", "destructive"],
  ["idempotentHint", "plain", "safe to repeat"],
  ["openWorldHint", "plain", "reaches outside"],
];
const LIMITS = {
  default: "default",
  const: "always",
  format: "format",
  pattern: "pattern",
  minimum: "at least",
  maximum: "at most",
  minLength: "least length",
  maxLength: "greatest length",
  minItems: "fewest items",
  maxItems: "most items",
};

/** A schema with what its `$ref` points to within `root`. */
function resolved(schema, root) {
  if (!isObject(schema)) return {};
  const [start, ...path] = text(schema.$ref ?? "").split("/");
  const target = start === "#" ? path.reduce((within, key) => within?.[key], root) : null;
  return { ...(isObject(target) && target), ...schema };
}

/** The schemas that a value may match: those of a union, or the one itself. */
function alternatives(schema, root) {
  const own = resolved(schema, root);
  const union = objects(own.anyOf ?? own.oneOf ?? own.allOf);
  return union.length && !own.type ? union.map((each) => resolved(each, root)) : [own];
}

function typeOf(schema, root, nested = false) {
  const names = alternatives(schema, root).flatMap(({ type, items, enum: values }) => {
    if (array(values).length) return values.map((value) => JSON.stringify(value));
    return type === "array" && items && !nested ? `list of ${typeOf(items, root, true)}` : [type ?? "any"].flat().map(text);
  });
  return [...new Set(names)].join(" | ");
}

/** The object, or the object in a list, whose properties belong under a field. */
const objectIn = (schema, root) =>
  alternatives(schema, root)
    .flatMap((each) => (each.items ? alternatives(each.items, root) : each))
    .find(({ properties }) => isObject(properties));

function fieldList(root) {
  let room = MOST_FIELDS;
  function fields(parent, depth) {
    const { properties = {}, required } = objectIn(parent, root) ?? {};
    const entries = Object.entries(properties).slice(0, depth < DEEPEST ? room : 0);
    room -= entries.length;
    const items = entries.map(([name, declared]) => {
      const schema = resolved(declared, root);
      const limits = Object.entries(LIMITS).map(([key, words]) => key in schema && `${words} ${JSON.stringify(schema[key])}`);
      const facts = listed([typeOf(schema, root), array(required).includes(name) && "required", ...limits]);
      const about = schema.description && h("p.prose", {}, text(schema.description));
      return h("li", {}, code(name), " ", h("span.quiet", {}, facts), about, fields(schema, depth + 1));
    });
    return items.length > 0 && h("ul.schema", {}, items);
  }
  return fields(root, 0);
}

export function toolSummary({ annotations, inputSchema, outputSchema }) {
  const hints = HINTS.filter(([hint]) => annotations?.[hint] === true).map(([, tone, words]) => pill(tone, words));
  const results = fieldList(outputSchema);
  return [
    hints.length > 0 && h("div.row.start", {}, h("span.quiet", {}, "Its server calls it"), hints),
    h("h4", {}, "Arguments"),
    fieldList(inputSchema) || h("p.quiet", {}, "It names none."),
    results && [h("h4", {}, "Result"), results],
  ];
}
