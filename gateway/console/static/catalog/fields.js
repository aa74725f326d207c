// The fields of a question, each of which accepts only what its schema does.

import { fill, h } from "../dom.js";
import { array, objects, plural, text } from "../format.js";
import { spellOut } from "../invisible.js";

const FORMATS = {
  email: { type: "email" },
  uri: { type: "url", pattern: "[!-~]+", title: "A URI has no spaces, and only ASCII characters." },
  date: { type: "date", max: "9999-12-31" },
};

/** A label and a hint around the control that `make` builds from the completed attributes. */
export function labelled(attributes, label, hint, make) {
  const { id, required } = attributes;
  const note = required && h("span.quiet", { "aria-hidden": "true" }, " required");
  return h(
    "div.field",
    {},
    h("label", { for: id, id: `${id}-label` }, h("bdi", {}, label), note),
    make({ ...attributes, "aria-describedby": `${id}-hint` }),
    h("p.quiet.prose", { id: `${id}-hint` }, text(hint)),
  );
}

/** Each way in which a schema may list its choices, as [value, title] pairs. */
function choicesOf(schema) {
  const source = schema.items ?? schema;
  if (Array.isArray(source.enum)) return source.enum.map((value, index) => [value, source.enumNames?.[index]]);
  return objects(source.oneOf ?? source.anyOf).map((option) => [option.const, option.title]);
}

/** What is wrong with a length, or "". */
function outside(length, least, most, verb, noun) {
  if (length < least) return `${verb} at least ${plural(least, noun)}.`;
  return length > most ? `${verb} at most ${plural(most, noun)}.` : "";
}

// Each of these gives an `element`, and `read`, which marks it as valid or not and returns its
// value. A field that is left empty has the value undefined.

function several(schema, { required, ...attributes }) {
  const choices = choicesOf(schema);
  const boxes = choices.map(([value]) => h("input", { type: "checkbox", checked: array(schema.default).includes(value) }));
  const labels = choices.map(([value, title], index) => h("label", {}, boxes[index], h("bdi", {}, text(title ?? value))));
  function read() {
    const values = choices.filter((_, index) => boxes[index].checked).map(([value]) => value);
    const answered = required || values.length > 0;
    boxes[0]?.setCustomValidity(answered ? outside(values.length, schema.minItems, schema.maxItems ?? Infinity, "Choose", "item") : "");
    return answered ? values : undefined;
  }
  return { element: h("div.several", { ...attributes, role: "group", "aria-labelledby": `${attributes.id}-label` }, labels), read };
}

function oneOf(schema, attributes) {
  const choices = choicesOf(schema);
  const options = choices.map(([value, title], index) => h("option", { value: index, selected: value === schema.default }, text(title ?? value)));
  const element = h("select", attributes, h("option"), options);
  return { element, read: () => choices[element.value]?.[0] };
}

function yesOrNo(schema, attributes) {
  const element = h("input", { ...attributes, type: "checkbox", required: false, checked: schema.default === true });
  return { element, read: () => element.checked };
}

function number({ type, minimum, maximum, default: value }, attributes) {
  // The browser counts steps from `min`.
  const limits = type === "integer" ? { step: 1, min: minimum && Math.ceil(minimum) } : { step: "any", min: minimum };
  const element = h("input", { ...attributes, ...limits, type: "number", max: maximum, value });
  function read() {
    const whole = type === "integer" || /^-?\d+$/.test(element.value);
    const rounded = whole && Math.abs(element.valueAsNumber) > Number.MAX_SAFE_INTEGER;
    element.setCustomValidity(rounded ? `The console would round a whole number beyond ±${Number.MAX_SAFE_INTEGER}.` : "");
    return element.value ? element.valueAsNumber : undefined;
  }
  return { element, read };
}

/** The person gives their local time, and the answer is in UTC. */
function moment(schema, attributes) {
  const element = h("input", { ...attributes, type: "datetime-local", step: 1, max: "9999-12-30T00:00" });
  const given = new Date(schema.default ?? NaN);
  element.valueAsNumber = given.setMilliseconds(0) - given.getTimezoneOffset() * 60_000;
  return { element, read: () => (element.value && element.validity.valid ? new Date(element.value).toISOString() : undefined) };
}

function string({ format, minLength, maxLength, default: value }, attributes) {
  // An input drops line breaks, and a textarea makes them all "\n".
  const multiline = typeof value === "string" && /[\r\n]/.test(value) && !FORMATS[format];
  const control = multiline
    ? h("textarea", { ...attributes, dir: "auto" }, new Text(value))
    : h("input", { ...attributes, type: "text", dir: "auto", ...FORMATS[format], value });
  const untouched = control.value;
  const spelled = h("p.quiet.prose", { role: "status" });
  function read() {
    const answer = multiline && control.value === untouched ? value : control.value;
    fill(spelled, spellOut(answer).length > 1 && ["With its invisible characters: ", h("bdi", {}, answer)]);
    // The browser's own limits count UTF-16 units, and pass a default unchecked.
    const { length } = [...answer];
    control.setCustomValidity(length ? outside(length, minLength, maxLength ?? Infinity, "Use", "character") : "");
    return answer || undefined;
  }
  return { element: h("div", {}, control, spelled), read };
}

function controlFor(schema) {
  if (schema.type === "array") return several;
  if (choicesOf(schema).length) return oneOf;
  return { boolean: yesOrNo, number, integer: number }[schema.type] ?? (schema.format === "date-time" ? moment : string);
}

/** The labelled `element` for one property of a question, and `read`. */
export function questionField(name, schema, attributes) {
  let control;
  const make = (completed) => (control = controlFor(schema)(schema, completed)).element;
  return { element: labelled(attributes, text(schema.title ?? name), schema.description, make), read: control.read };
}
