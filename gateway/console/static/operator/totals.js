// The header's verdict and the row of figures for the whole gateway.

import { byId, h, patch } from "../dom.js";
import { age, count, estimate, plural, sum } from "../format.js";
import { quantile, requestRate } from "./traffic.js";

const tile = (label, value, note) =>
  h("div.card", {}, h("dt", {}, label), h("dd.figure", {}, value), h("dd.quiet", {}, note));

const pill = (tone, words) => h(`span.pill.${tone}`, {}, words);

function verdict(status) {
  const upstreams = Object.values(status.upstreams);
  const those = (test) => upstreams.filter(test).length;
  const down = those(({ state }) => state === "down");
  const starting = those(({ state }) => state === "starting");
  const slow = those(({ slow }) => slow);
  if (!status.ready) return pill("warn", "Not ready");
  if (down) return pill("bad", `${plural(down, "upstream")} down`);
  if (status.config.reload_error) return pill("bad", "Config rejected");
  if (slow) return pill("warn", `${plural(slow, "upstream")} slow`);
  if (starting) return pill("warn", `${plural(starting, "upstream")} starting`);
  return upstreams.length ? pill("good", "All upstreams up") : pill("warn", "No upstreams");
}

export function showTotals({ status, bounds, overhead, errors, cache, revisions }) {
  patch(byId("about"), `${status.version} · up ${age(status.uptime_seconds)}`);
  patch(byId("health"), verdict(status));

  const upstreams = Object.values(status.upstreams);
  const requests = sum(Object.values(revisions));
  const rate = requestRate();
  const failed = sum(Object.values(errors));
  const lookups = sum(Object.values(cache));
  const percent = (part, whole) => (whole ? `${Number(((100 * part) / whole).toFixed(1))}%` : "–");
  const [median, p99] = [0.5, 0.99].map((share) => estimate(quantile(share, overhead, bounds), bounds));
  const oldest = Object.keys(revisions).filter((label) => /^\d{4}-/.test(label) && revisions[label]).sort()[0];
  patch(
    byId("totals"),
    tile(
      "Upstreams up",
      `${upstreams.filter(({ state }) => state === "up").length} of ${upstreams.length}`,
      `${plural(sum(upstreams.map(({ in_flight }) => in_flight)), "call")} in flight`,
    ),
    tile("Requests", count(requests), rate === null ? "since start" : `${count(Number(rate.toFixed(1)))} a second now`),
    tile("Errors", count(failed), `${percent(failed, requests || 1)}, client mistakes aside`),
    tile("Gateway overhead", median, `median; p99 ${p99}`),
    tile("Cache hits", percent(cache.hit ?? 0, lookups), `of ${plural(lookups, "look-up")}`),
    tile("Oldest client revision", oldest ?? "–", `${percent(revisions[oldest] ?? 0, requests || 1)} of requests`),
  );
}
