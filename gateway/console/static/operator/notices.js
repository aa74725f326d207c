// What needs an operator's attention beside the state of upstreams.

import { byId, h, patch } from "../dom.js";
import { count, plural, text } from "../format.js";
import { code } from "../widgets.js";

const MOST_SHOWN = 50;
const STORE_TROUBLE = {
  redis: { verdict: "Redis is down", title: "Redis is down; this replica serves what it can alone" },
  local: { verdict: "State folder failing", title: "The state folder cannot be used" },
};
const LINES = { "+": "added", "-": "removed", "@": "quiet" };

const list = (items, show) =>
  h(
    "ul",
    {},
    items.slice(0, MOST_SHOWN).map((item) => h("li", {}, show(item))),
    items.length > MOST_SHOWN && h("li", {}, `and ${count(items.length - MOST_SHOWN)} more`),
  );

const named = ([name, words]) => [code(name), `: ${words}`];

function difference({ upstream, kind, name, diff }) {
  const lines = diff.trimEnd().split("\n");
  return h(
    "details",
    { "data-key": `${upstream} ${kind} ${name}` },
    h("summary", {}, code(name), ` in the ${kind} of `, code(upstream)),
    h("pre.diff", {}, lines.map((line) => h(`span.${LINES[line[0]] ?? "same"}`, {}, `${line}\n`))),
  );
}

// Each of these gives a notice, or something false. One with a `verdict` is in the header too.

const rejectedConfig = ({ config: { reload_error } }) =>
  reload_error && {
    tone: "bad",
    verdict: "Config rejected",
    title: "The changed config was rejected; the last good one is in use",
    body: () => h("pre", {}, reload_error),
  };

function failingStore({ cluster: { up, store, last_error } }) {
  const error = !up && (last_error ?? (store === "redis" && "No answer yet."));
  return error && { tone: "bad", ...STORE_TROUBLE[store], body: () => h("pre", {}, error) };
}

const missingServers = ({ missing_servers: names, skipped }) =>
  names.length > 0 && {
    tone: "bad",
    verdict: `${plural(names.length, "server")} not started`,
    title: `${plural(names.length, "server")} in the config could not be started`,
    body: () => list(names, (name) => named([name, skipped[name]])),
  };

const waitingSettings = ({ config: { waiting_for_restart: settings } }) =>
  settings.length > 0 && {
    tone: "warn",
    verdict: "Restart needed",
    title: "These changed settings wait for a restart of the gateway",
    body: () => list(settings, code),
  };

function withheldDefinitions({ upstreams }) {
  const found = Object.entries(upstreams).flatMap(([upstream, { withheld }]) => withheld.map((each) => ({ upstream, ...each })));
  const verdict = `${plural(found.length, "definition")} withheld`;
  const body = () => [h("p", {}, "Read each difference, then run ", code("prompt-gateway lock"), " to accept them."), list(found, difference)];
  return found.length > 0 && { tone: "warn", verdict, title: `${verdict} by the lock file`, body };
}

function failedModels({ search_models }) {
  const failed = Object.entries(search_models).flatMap(([source, { error }]) => (error ? [[source, error]] : []));
  const title = "Search goes by words only, since its model did not load";
  return failed.length > 0 && { tone: "warn", verdict: "Search model failed", title, body: () => list(failed, named) };
}

const configWarnings = ({ warnings }) =>
  warnings.length > 0 && { tone: "warn", title: `${plural(warnings.length, "warning")} about the config`, body: () => list(warnings, text) };

function clashingNames({ clashes }) {
  const advice = ({ name, kind, winner, loser }) => [code(name), ` (${kind}) is served by `, code(winner), ". Give ", code(loser), " a prefix to reach its own."];
  return clashes.length > 0 && { tone: "warn", title: `${plural(clashes.length, "name")} offered twice`, body: () => list(clashes, advice) };
}

function serversLeftOut({ skipped, missing_servers }) {
  const left = Object.entries(skipped).filter(([name]) => !missing_servers.includes(name));
  return left.length > 0 && { tone: "plain", title: `${plural(left.length, "server")} in the config left out`, body: () => list(left, named) };
}

const SOURCES = [rejectedConfig, failingStore, missingServers, waitingSettings, withheldDefinitions, failedModels, configWarnings, clashingNames, serversLeftOut];

export const noticesOf = (status) => SOURCES.map((source) => ({ key: source.name, ...source(status) })).filter(({ title }) => title);

export function showNotices(status) {
  const notice = ({ key, tone, title, body }) => h(`div.notice.${tone}`, { "data-key": key }, h("h2", {}, title), body());
  patch(byId("notices"), noticesOf(status).map(notice));
}
