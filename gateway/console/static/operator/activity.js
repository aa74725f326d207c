// The most used names and the latest failures. Neither holds arguments or content.

import { addressOf } from "../catalog/address.js";
import { byId, h, patch } from "../dom.js";
import { count, listed } from "../format.js";
import { code } from "../widgets.js";
import { ago, cell, clockTime, rowHeader } from "./cells.js";

function table(headings, rows, ifEmpty) {
  if (!rows.length) return h("p.quiet.padded", {}, ifEmpty);
  const heading = ([words, selector]) => h(selector, { scope: "col" }, words);
  return h("table", {}, h("thead", {}, h("tr", {}, Object.entries(headings).map(heading))), h("tbody", {}, rows));
}

/** A resource that was read through a template has no entry of its own in the catalog. */
const linked = (kind, name) => (kind === "resource" ? code(name) : h("a", { href: addressOf(kind, name) }, code(name)));

const use = ({ kind, name, uses, failures, last_used }, now) =>
  h(
    "tr",
    {},
    rowHeader(linked(kind, name), `${kind}, ${ago(last_used, now)}`),
    h("td.number", {}, count(uses)),
    h(failures ? "td.number.bad-text" : "td.number", {}, count(failures)),
  );

const failure = ({ at, caller, client, method, name, upstream, code: outcome, reason, request_id, count: times }, now) =>
  h(
    "tr",
    {},
    rowHeader(code(name || method || "–"), listed([name && method, upstream && `to ${upstream}`])),
    cell("td", code(reason ?? "–"), listed([outcome !== reason && outcome, times > 1 && `${count(times)} times`])),
    cell("td.wraps", h("bdi", {}, caller || "unknown"), h("bdi", {}, client)),
    cell("td", clockTime(at, now), request_id && code(request_id)),
  );

export function showActivity({ most_used, latest_failures, status: { now } }) {
  const uses = most_used.map((each) => use(each, now));
  const failures = latest_failures.map((each) => failure(each, now));
  patch(byId("most-used"), table({ Name: "th", Uses: "th.number", Failed: "th.number" }, uses, "Nothing has been used since the start."));
  patch(byId("failures"), table({ Request: "th", Reason: "th", Caller: "th", "Time and id": "th" }, failures, "Nothing has failed since the start."));
}
