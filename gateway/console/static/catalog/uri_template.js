// URI templates (RFC 6570) whose variables are strings.

const EXPRESSION = /\{([+#./;?&]?)([^{}]*)\}/g;
/** The table of the RFC's appendix A. An operator without `first` stands in a part that must be there. */
const OPERATORS = {
  "": { first: "", between: "," },
  "+": { first: "", between: ",", reserved: true },
  "#": { first: "#", between: ",", reserved: true },
  ".": { first: ".", between: "." },
  "/": { first: "/", between: "/" },
  ";": { first: ";", between: ";", named: true },
  "?": { first: "?", between: "&", named: true },
  "&": { first: "&", between: "&", named: true },
};

const specsIn = (list) => list.split(",").map((spec) => spec.replace(/\*$/, "").split(":"));

function encoded(value, reserved) {
  const unsafe = reserved ? /%(?![\da-f]{2})|[^\w.~:/?#[\]@!$&'()*+,;=%-]/giu : /[^\w.~-]/gu;
  const escape = (byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`;
  return value.replace(unsafe, (character) => Array.from(new TextEncoder().encode(character), escape).join(""));
}

/** Each variable once, in the shape of a prompt's argument. */
export function variablesOf(template) {
  const found = [...template.matchAll(EXPRESSION)].flatMap(([, operator, list]) =>
    specsIn(list).map(([name]) => [name, { name, required: !OPERATORS[operator].first }]),
  );
  return [...new Map(found).values()];
}

export const expand = (template, values) =>
  template.replace(EXPRESSION, (_, operator, list) => {
    const { first, between, named, reserved } = OPERATORS[operator];
    const parts = specsIn(list)
      .filter(([name]) => Object.hasOwn(values, name))
      .map(([name, length]) => (named ? `${name}=` : "") + encoded([...values[name]].slice(0, length).join(""), reserved));
    return parts.length ? first + parts.join(between) : "";
  });
