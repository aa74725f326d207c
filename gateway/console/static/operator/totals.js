// The row of figures for the whole gateway.

import { byId, h, patch } from "../dom.js";
import { age, count, duration, plural, sum } from "../format.js";
import { conditionOf } from "./health.js";
import { requestRate } from "./traffic.js";

const tile = (label, value, ...notes) =>
  h("div.card", {}, h("dt", {}, label), h("dd.figure", {}, value), notes.map((note) => note && h("dd.quiet", {}, note)));

const percent = (part, whole) => (whole ? `${Number(((100 * part) / whole).toFixed(1))}%` : "–");

export function showTotals({ status, totals, own_time, cache, revisions }) {
  patch(byId("about"), `${status.version} · up ${age(status.uptime_seconds)}`);

  const upstreams = Object.values(status.upstreams);
  const working = upstreams.filter((upstream) => ["up", "slow"].includes(conditionOf(upstream)));
  const rate = requestRate();
  const lookups = sum(Object.values(cache));
  const oldest = Object.keys(revisions).filter((label) => /^\d{4}-/.test(label) && revisions[label]).sort()[0];
  patch(
    byId("totals"),
    tile("Upstreams working", `${working.length} of ${upstreams.length}`, `${plural(sum(upstreams.map(({ in_flight }) => in_flight)), "call")} in flight`),
    tile("Requests", count(totals.requests), rate === null ? "since start" : `${count(Number(rate.toFixed(1)))} a second now`),
    tile(
      "Errors",
      count(totals.errors),
      `${percent(totals.errors, totals.requests || 1)} of requests`,
      totals.rate_limited && h("span.warn-text", {}, `${count(totals.rate_limited)} over a rate limit`),
      totals.refused && `${count(totals.refused)} not let in`,
    ),
    tile("Gateway overhead", duration(own_time?.p50), `median; p99 ${duration(own_time?.p99)}`),
    tile("Cache hits", percent(cache.hit ?? 0, lookups), `of ${plural(lookups, "look-up")}`),
    tile("Oldest client revision", oldest ?? "–", `${percent(revisions[oldest] ?? 0, sum(Object.values(revisions)) || 1)} of requests`),
  );
}
