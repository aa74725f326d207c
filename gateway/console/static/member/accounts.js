// A caller's own accounts on upstreams.

import { load, send } from "../client.js";
import { byId, fill, h, patch } from "../dom.js";
import { code, pill } from "../widgets.js";
import { comeBack, leaveFor, takeArrival } from "./browser_flows.js";

let busy = false;
let latest = { connections: [] };

function say(tone, message) {
  byId("account-news").className = `notice ${tone}`;
  byId("account-news").hidden = !message;
  fill(byId("account-news"), message);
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
  patch(byId("account-owner"), "Each account that you connect is used only for the caller ", code(latest.name), ".");
  patch(
    byId("account-list"),
    latest.connections.map(({ name, connected }) =>
      h(
        "li",
        {},
        code(name),
        connected ? pill("good", "Connected") : pill("warn", "Not connected"),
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
  const arrival = takeArrival();
  await attempt(() => arrival && followArrival(arrival));
  return latest;
}
