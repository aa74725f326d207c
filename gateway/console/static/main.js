// Polls the gateway and hands each answer to the sections of the page.

import { showCatalog } from "./catalog/browse.js";
import { Refused, key, load } from "./client.js";
import { byId } from "./dom.js";
import { showHealth, showOffline } from "./header.js";
import { showAccounts } from "./member/accounts.js";
import { arrive } from "./member/browser_flows.js";
import { askForKey, onKeyGiven, showSignedIn } from "./member/sign_in.js";
import { showSnippets } from "./member/snippets.js";
import { showActivity } from "./operator/activity.js";
import { verdicts } from "./operator/health.js";
import { showNotices } from "./operator/notices.js";
import { showTotals } from "./operator/totals.js";
import { POLL_SECONDS, remember } from "./operator/traffic.js";
import { showUpstreams } from "./operator/upstreams.js";
import "./theme.js";

let timer;
let polling = false;
let caller;

/** Resolves to what decides which entries the upstreams offer. */
async function showOperations() {
  const data = await load("data");
  const { status } = data;
  remember(data);
  showHealth(verdicts(status));
  showTotals(data);
  showNotices(status);
  showUpstreams(data);
  showActivity(data);
  return Object.entries(status.upstreams).map(([name, { state, failing, prefix, counts, commit, withheld }]) => [
    name, state, failing, prefix, counts, commit, withheld.length,
  ]);
}

async function showAll() {
  const me = await showAccounts();
  // What one caller has typed and read must not be left for the next.
  if ((caller ??= me.name) !== me.name) return location.reload();
  document.body.classList.toggle("member", !me.admin);
  if (!me.admin) showHealth([]);
  const offers = me.admin && (await showOperations());
  await showSnippets(me);
  showSignedIn();
  showCatalog(JSON.stringify([key.get(), me.connections, offers]));
}

const isSignInRefusal = (error) => error instanceof Refused && (error.status === 401 || (error.status === 403 && key.get()));

/** `problem` is what went wrong with a sign-in through the issuer. */
async function poll(problem = "") {
  if (polling) return;
  polling = true;
  clearTimeout(timer);
  try {
    await showAll();
  } catch (error) {
    if (isSignInRefusal(error)) {
      showHealth([]);
      return askForKey(key.get() ? error.message : problem);
    }
    showOffline(error.message);
  } finally {
    polling = false;
  }
  if (!document.hidden) timer = setTimeout(poll, POLL_SECONDS * 1000);
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && (byId("sign-in").hidden || key.get())) poll();
});
onKeyGiven(poll);
arrive().then(poll);
