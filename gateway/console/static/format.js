// Values as people read them.

export const count = (value) => value.toLocaleString("en");

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function duration(seconds) {
  if (seconds == null) return "–";
  const rounded = Number(seconds.toPrecision(3));
  const [scale, unit] = rounded < 1e-3 ? [1e6, "µs"] : rounded < 1 ? [1e3, "ms"] : [1, "s"];
  return `${Number((rounded * scale).toPrecision(3))} ${unit}`;
}

export function age(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(
    ([size]) => seconds >= size,
  ) ?? [1, "second"];
  return plural(Math.max(0, Math.floor(seconds / size)), unit);
}

/** An upstream may put any JSON where text belongs. */
export const text = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? undefined));

export const isObject = (value) => Boolean(value) && typeof value === "object";

export const array = (value) => (Array.isArray(value) ? value : []);

export const objects = (value) => array(value).filter(isObject);

/** The parts that are there, with commas between them. */
export const listed = (parts) => parts.filter(Boolean).join(", ");
