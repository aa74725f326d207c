// What any caller can do here: sign in through the issuer, and connect their own accounts.

import { key, load, send } from "./client.js";
import { byId, h, patch } from "./dom.js";

const ARRIVAL = `arrival ${location.pathname}`;
// Not in the tab's own storage: a provider that signs in by e-mail returns in a new tab.
const proofOf = (flow) => `proof ${location.pathname} ${flow}`;

let busy = false;
let latest = { connections: [] };

async function leaveFor(flow, body) {
  const { url, proof } = await send(`${flow}/begin`, body);
  localStorage.setItem(proofOf(flow), proof);
  location.assign(url);
}

async function comeBack(flow, body) {
  const answer = await send(`${flow}/finish`, { ...body, proof: localStorage.getItem(proofOf(flow)) ?? "" });
  localStorage.removeItem(proofOf(flow));
  return answer;
}

/** Takes what a link or a provider has put in the address. Resolves to a problem, or to "". */
export async function arrive() {
  const { connect, ...response } = Object.fromEntries(new URLSearchParams(location.search));
  if (!connect && !response.state) return "";
  history.replaceState(null, "", location.pathname);
  if (connect) {
    // It waits there while the person signs in to the console.
    sessionStorage.setItem(ARRIVAL, JSON.stringify({ name: connect, response }));
    return "";
  }
  try {
    key.set((await comeBack("sign-in", { response })).token);
    return "";
  } catch (error) {
    return error.message;
  }
}

export async function offerIssuer() {
  const { issuer } = await load("sign-in").catch(() => ({}));
  byId("through-issuer").hidden = !issuer;
  byId("through-issuer").textContent = `Sign in with ${issuer}`;
}

byId("through-issuer").addEventListener("click", () =>
  leaveFor("sign-in", {}).catch((error) => (byId("key-problem").textContent = error.message)),
);

function say(tone, message) {
  byId("account-news").className = `notice ${tone}`;
  byId("account-news").hidden = !message;
  byId("account-news").textContent = message;
}

async function attempt(work) {
  if (busy) return;
  busy = true;
  try {
    await work();
  } catch (error) {
    say("bad", error.message);
  } finally {
    busy = false;
    draw();
  }
}

function draw() {
  const button = (action, label, name, style = "") =>
    h(`button${style}`, { type: "button", "data-action": action, "data-name": name, "aria-label": `${label} ${name}` }, label);
  byId("accounts").hidden = !latest.connections.length && byId("account-news").hidden;
  patch(byId("account-owner"), "Each account that you connect is used only for the caller ", h("code", {}, latest.name), ".");
  patch(
    byId("account-list"),
    latest.connections.map(({ name, connected }) =>
      h(
        "li",
        {},
        h("code", {}, name),
        h(connected ? "span.pill.good" : "span.pill.warn", {}, connected ? "Connected" : "Not connected"),
        connected ? [button("connect", "Reconnect", name), button("disconnect", "Disconnect", name)] : button("connect", "Connect", name, ".primary"),
      ),
    ),
  );
}

byId("account-list").addEventListener("click", ({ target }) => {
  const { action, name } = target.dataset;
  if (action === "connect") attempt(() => leaveFor("connect", { name }));
  if (action !== "disconnect") return;
  attempt(async () => {
    latest = await send("disconnect", { name });
    say("good", `${name} is disconnected.`);
  });
});

async function followArrival({ name, response }) {
  if (response.state) {
    latest = await comeBack("connect", { name, response });
    return say("good", `${name} is connected. You can go back to your client.`);
  }
  const known = latest.connections.find((each) => each.name === name);
  if (!known) say("bad", "This link is for no server that you may use.");
  else if (!known.connected) say("plain", `Connect ${name} to use it with your own account.`);
}

/** Shows the caller's connections, and resolves to what the gateway knows of the caller. */
export async function showAccounts() {
  const me = await load("me");
  if (busy) return me;
  latest = me;
  const arrival = sessionStorage.getItem(ARRIVAL);
  sessionStorage.removeItem(ARRIVAL);
  await attempt(() => arrival && followArrival(JSON.parse(arrival)));
  return latest;
}
