// The table of upstreams, those in trouble first.

import { byId, fill, h, patch } from "../dom.js";
import { count, estimate, plural, sum, text } from "../format.js";
import { distribution, timeline } from "./plots.js";
import { quantile, recentLatency } from "./traffic.js";

const TRANSPORTS = { http: "HTTP", sse: "HTTP+SSE", stdio: "stdio", folder: "folder", git: "git" };
const TONES = { down: "bad", slow: "warn", starting: "warn", up: "good" };
const NOUNS = { prompts: "prompt", tools: "tool", resources: "resource", skills: "skill" };

const table = byId("upstream-table");
fill(table, table.tHead); // Drops the white space of the markup, which `patch` would count.

const stateOf = ({ state, slow }) => (slow && state === "up" ? "slow" : state);
const urgency = ([, upstream]) => Object.keys(TONES).indexOf(stateOf(upstream));
const cell = (selector, first, second) => h(selector, {}, h("div", {}, first), h("div.quiet", {}, second));
const listed = (parts) => parts.filter(Boolean).join(", ");

function rows(name, upstream, { bounds, latency, errors }) {
  const state = stateOf(upstream);
  const counts = Object.hasOwn(latency, name) ? latency[name] : [];
  const failed = Object.hasOwn(errors, name) ? errors[name] : 0;
  const [p50, p95] = [0.5, 0.95].map((share) => estimate(quantile(share, counts, bounds), bounds));
  const offers = Object.entries(upstream.counts).map(([kind, n]) => n && plural(n, NOUNS[kind] ?? "template"));
  const prefix = upstream.prefix === name ? "" : upstream.prefix ? `as ${upstream.prefix}` : "no prefix";
  const { in_flight, queued, parked, connections } = upstream;
  return h(
    "tbody",
    {},
    h(
      "tr",
      {},
      h("th", { scope: "row" }, h("div", {}, name), h("div.quiet", {}, listed([prefix, ...offers]))),
      h("td", {}, h(`span.pill.${TONES[state]}`, {}, state)),
      cell(
        "td",
        upstream.revision ?? "not known yet",
        [upstream.era, TRANSPORTS[upstream.transport], upstream.commit?.slice(0, 7)].filter(Boolean).join(" · "),
      ),
      cell(
        "td",
        listed([`${count(in_flight)} in flight`, queued && `${count(queued)} queued`, parked && `${count(parked)} parked`]),
        plural(connections, "connection"),
      ),
      cell("td.number", count(sum(counts)), h(failed ? "span.bad-text" : "span", {}, plural(failed, "error"))),
      cell("td.number", p50, `p95 ${p95}`),
      h("td", {}, distribution(counts, bounds, `Latency of ${name}: p50 ${p50}, p95 ${p95}`)),
      h("td", {}, timeline(recentLatency(name, bounds), bounds)),
    ),
    upstream.last_error &&
      h(
        "tr.last-error",
        {},
        h("td", { colspan: 8 }, h(state === "up" ? "p" : "p.bad", {}, h("b", {}, "Last error: "), text(upstream.last_error))),
      ),
  );
}

export function showUpstreams(data) {
  const upstreams = Object.entries(data.status.upstreams).sort((a, b) => urgency(a) - urgency(b));
  patch(table, table.tHead, upstreams.map(([name, upstream]) => rows(name, upstream, data)));
}
