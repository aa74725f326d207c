// Parts that the operator's tables share.

import { h } from "../dom.js";
import { age } from "../format.js";

/** A cell of two lines, the second of which is quiet. */
export const cell = (selector, first, second, attributes = {}) =>
  h(selector, attributes, h("div", {}, first), h("div.quiet", {}, second));

export const rowHeader = (first, second) => cell("th", first, second, { scope: "row" });

/** Times are the gateway's, in seconds, so a browser whose clock is wrong changes nothing. */
export const ago = (at, now) => `${age(now - at)} ago`;

/** The local time of day, with the date if that is not today's. */
export function clockTime(at, now) {
  const [then, today] = [at, now].map((seconds) => new Date(seconds * 1000));
  const words = then.toDateString() === today.toDateString() ? then.toLocaleTimeString() : then.toLocaleString();
  return h("time", { datetime: then.toISOString() }, words);
}
