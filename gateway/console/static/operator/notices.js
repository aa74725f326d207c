// What needs an operator's attention beside the state of upstreams.

import { byId, fill, h } from "../dom.js";
import { count, plural, text } from "../format.js";

const MOST_SHOWN = 50;
const STORE_TROUBLE = {
  redis: "Redis is down; this replica serves what it can alone",
  local: "The state folder cannot be used",
};
const LINES = { "+": "added", "-": "removed", "@": "quiet" };

const notice = (tone, title, ...body) => h(`div.notice.${tone}`, {}, h("h2", {}, title), body);
const name = (value) => h("code", {}, value);

const list = (items, show) =>
  h(
    "ul",
    {},
    items.slice(0, MOST_SHOWN).map((item) => h("li", {}, show(item))),
    items.length > MOST_SHOWN && h("li", {}, `and ${count(items.length - MOST_SHOWN)} more`),
  );

function difference({ upstream, kind, name: own, diff }) {
  const lines = diff.trimEnd().split("\n");
  return h(
    "details",
    {},
    h("summary", {}, name(own), ` in the ${kind} of `, name(upstream)),
    h("pre.diff", {}, lines.map((line) => h(`span.${LINES[line[0]] ?? "same"}`, {}, `${line}\n`))),
  );
}

let shown;

export function showNotices({ config, cluster, skipped, clashes, warnings, upstreams }) {
  const withheld = Object.entries(upstreams).flatMap(([upstream, { withheld }]) =>
    withheld.map((definition) => ({ upstream, ...definition })),
  );
  const storeError = cluster.up ? null : (cluster.last_error ?? (cluster.store === "redis" && "No answer yet."));
  // Drawing again would close a difference that someone is reading.
  const facts = JSON.stringify([config.reload_error, storeError, skipped, clashes, warnings, withheld]);
  if (facts === shown) return;
  shown = facts;

  const left = Object.entries(skipped);
  fill(
    byId("notices"),
    config.reload_error &&
      notice("bad", "The changed config was rejected; the last good one is in use", h("pre", {}, text(config.reload_error))),
    storeError && notice("bad", STORE_TROUBLE[cluster.store], h("pre", {}, text(storeError))),
    withheld.length > 0 &&
      notice(
        "warn",
        `${plural(withheld.length, "definition")} withheld by the lock file`,
        h("p", {}, "Read each difference, then run ", h("code", {}, "prompt-gateway lock"), " to accept them."),
        list(withheld, difference),
      ),
    warnings.length > 0 &&
      notice("warn", `${plural(warnings.length, "warning")} about the config`, list(warnings, text)),
    clashes.length > 0 &&
      notice(
        "warn",
        `${plural(clashes.length, "name")} offered twice`,
        list(clashes, (clash) => [
          name(clash.name), ` (${clash.kind}) is served by `, name(clash.winner), ". Give ", name(clash.loser), " a prefix to reach its own.",
        ]),
      ),
    left.length > 0 &&
      notice("plain", `${plural(left.length, "server")} in the config not started`, list(left, ([key, reason]) => [name(key), `: ${reason}`])),
  );
}
