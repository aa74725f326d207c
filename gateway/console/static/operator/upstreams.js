// The table of upstreams, those in trouble first.

import { byId, fill, h, patch } from "../dom.js";
import { count, duration, listed, plural } from "../format.js";
import { code, pill } from "../widgets.js";
import { fetchNow, offerRestart, showOutput } from "./actions.js";
import { ago, cell, clockTime, rowHeader } from "./cells.js";
import { TONES, conditionOf } from "./health.js";
import { distribution, timeline } from "./plots.js";
import { recentLatency } from "./traffic.js";

const TRANSPORTS = { http: "HTTP", sse: "HTTP+SSE" };
const NOUNS = { resourceTemplates: "template" };
const ACTIONS = { Restart: offerRestart, Fetch: fetchNow, Output: showOutput };

const table = byId("upstream-table");
fill(table, table.tHead); // Drops the white space of the markup, which `patch` would count.

const urgency = ([, upstream]) => Object.keys(TONES).indexOf(conditionOf(upstream));

function actions(name, { transport, has_output }) {
  // A library has no sessions. A folder is watched, and git can be asked at once.
  const labels = [transport === "git" ? "Fetch" : transport !== "folder" && "Restart", has_output && "Output"];
  const button = (label) => h("button", { type: "button", "data-action": label, "aria-label": `${label} ${name}` }, label);
  return h("td", {}, h("div.stack", {}, labels.filter(Boolean).map(button)));
}

function identity(name, { prefix, counts }) {
  const offers = Object.entries(counts).map(([kind, n]) => n && plural(n, NOUNS[kind] ?? kind.slice(0, -1)));
  return rowHeader(name, listed([prefix !== name && (prefix ? `as ${prefix}` : "no prefix"), ...offers]));
}

function protocol({ revision, era, transport, commit }) {
  const how = [era, TRANSPORTS[transport] ?? transport, commit?.slice(0, 7)];
  return cell("td", revision ?? "not known yet", how.filter(Boolean).join(" · "));
}

function load({ in_flight, queued, parked, tasks, connections }) {
  const waiting = [queued && `${count(queued)} queued`, parked && `${count(parked)} parked`, tasks && plural(tasks, "task")];
  return cell("td", [`${count(in_flight)} in flight`, waiting.map((words) => words && h("div", {}, words))], plural(connections, "connection"));
}

function requests({ requests: total, errors, tool_errors }) {
  const ofTools = tool_errors > 0 && h("div", {}, plural(tool_errors, "tool error"));
  return cell("td.number.requests", count(total), [h(errors ? "div.bad-text" : "div", {}, plural(errors, "error")), ofTools]);
}

function trouble({ last_error, last_error_at: at, reason, error_codes }, tone, now) {
  const codes = Object.entries(error_codes).sort(([, a], [, b]) => b - a).map(([each, n]) => `${each} (${plural(n, "time")})`);
  const facts = [at && [clockTime(at, now), `, ${ago(at, now)}`], reason && code(reason), codes.length > 0 && `Codes: ${listed(codes)}`];
  const notice = h(
    tone === "bad" ? "div.notice.bad" : "div.notice.plain",
    {},
    h("p.prose", {}, h("b", {}, "Last error: "), h("bdi", {}, last_error)),
    h("p.quiet", {}, facts.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact])),
  );
  return h("tr.trouble", {}, h("td", { colspan: table.tHead.rows[0].cells.length }, notice));
}

function rows(name, upstream, { status, bounds, latency }) {
  const condition = conditionOf(upstream);
  const [p50, p95] = [upstream.latency?.p50, upstream.latency?.p95].map(duration);
  return h(
    "tbody",
    { "data-key": name },
    h(
      "tr",
      {},
      identity(name, upstream),
      h("td", {}, pill(TONES[condition], condition)),
      protocol(upstream),
      load(upstream),
      requests(upstream),
      cell("td.number.median", p50, `p95 ${p95}`),
      h("td", {}, distribution(Object.hasOwn(latency, name) ? latency[name] : [], bounds, `Latency of ${name}: p50 ${p50}, p95 ${p95}`)),
      h("td", {}, timeline(recentLatency(name), bounds)),
      actions(name, upstream),
    ),
    upstream.last_error && trouble(upstream, TONES[condition], status.now),
  );
}

export function showUpstreams(data) {
  const upstreams = Object.entries(data.status.upstreams).sort((a, b) => urgency(a) - urgency(b));
  patch(table, table.tHead, upstreams.map(([name, upstream]) => rows(name, upstream, data)));
}

table.addEventListener("click", ({ target }) => ACTIONS[target.dataset.action]?.(target.closest("tbody").dataset.key));
