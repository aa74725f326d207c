// Signs in, polls the gateway and hands each answer to the sections of the page.

import { showCatalog } from "./catalog/browse.js";
import { Refused, key, load } from "./client.js";
import { showClients } from "./connect.js";
import { byId } from "./dom.js";
import { arrive, offerIssuer, showAccounts } from "./member.js";
import { showNotices } from "./operator/notices.js";
import { showTotals } from "./operator/totals.js";
import { POLL_SECONDS, remember } from "./operator/traffic.js";
import { showUpstreams } from "./operator/upstreams.js";

let timer;
let polling = false;
let clientsShown = false;

function view(signedIn) {
  byId("console").hidden = byId("sections").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
  byId("sign-out").hidden = !signedIn || !key.get();
}

function askForKey(problem) {
  key.forget();
  view(false);
  byId("health").replaceChildren();
  byId("key-problem").textContent = problem;
  byId("key").focus();
  offerIssuer();
}

function reach(problem) {
  byId("offline").hidden = !problem;
  if (byId("offline").textContent !== problem) byId("offline").textContent = problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

async function showOperations() {
  const data = await load("data");
  remember(data);
  view(true);
  showTotals(data);
  showNotices(data.status);
  showUpstreams(data);
  return data.status;
}

async function poll(problem = "") {
  if (polling) return;
  polling = true;
  clearTimeout(timer);
  try {
    const me = await showAccounts();
    document.body.classList.toggle("member", !me.admin);
    const status = me.admin ? await showOperations() : { upstreams: {} };
    reach("");
    view(true);
    const offers = Object.entries(status.upstreams).map(([name, { state, prefix, counts, withheld }]) => [name, state, prefix, counts, withheld.length]);
    showCatalog(JSON.stringify([key.get(), me.connections, offers]));
    if (!clientsShown) showClients(await load("snippets.json"), Boolean(key.get()));
    clientsShown = true;
  } catch (error) {
    const status = error instanceof Refused ? error.status : 0;
    if (status === 401 || (status === 403 && key.get())) {
      reach("");
      const refusal = status === 401 ? "The gateway does not accept this key or token." : "This token has no access here.";
      return askForKey(key.get() ? refusal : problem);
    }
    reach(`No current data from the gateway (${error.message}). Trying again.`);
  } finally {
    polling = false;
  }
  if (!document.hidden) timer = setTimeout(poll, POLL_SECONDS * 1000);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = byId("key").value.trim();
  byId("key").value = "";
  if (!/^[ -~]+$/.test(typed)) return askForKey("A key has only printable ASCII characters.");
  key.set(typed);
  poll();
});

byId("sign-out").addEventListener("click", () => {
  key.forget();
  location.reload();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && (byId("sign-in").hidden || key.get())) poll();
});

const systemDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (systemDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

byId("theme").addEventListener("click", () => {
  const dark = document.documentElement.dataset.theme !== "dark";
  // Choosing what the system has means following the system again.
  if (dark === systemDark.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", dark ? "dark" : "light");
  applyTheme();
});
systemDark.addEventListener("change", applyTheme);

applyTheme();
arrive().then(poll);
