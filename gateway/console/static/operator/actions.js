// What an admin can do with one upstream, each in a dialog that names it.

import { load, send } from "../client.js";
import { byId, fill, h } from "../dom.js";
import { plural } from "../format.js";
import { button, code, copyButton, ignoreRepeats } from "../widgets.js";

const dialog = byId("dialog");
const closer = (label = "Close") => button(label, () => dialog.close());

/** Opens the dialog, and gives the function that fills it. A late answer cannot reach a later dialog. */
function open(...title) {
  const [body, buttons] = [h("div.stack", { role: "status" }), h("div.actions")];
  fill(dialog, h("h2", { id: "dialog-title" }, title), body, buttons);
  dialog.showModal();
  return (content, ...actions) => {
    fill(body, content);
    fill(buttons, actions);
    buttons.lastChild.focus();
  };
}

async function attempt(show, work) {
  show(h("p.quiet", {}, "Waiting for the gateway…"), closer());
  try {
    await work();
  } catch (error) {
    show(h("p.notice.bad", {}, error.message), closer());
  }
}

export function showOutput(upstream) {
  const show = open("The last lines that ", code(upstream), " printed");
  attempt(show, async () => {
    const printed = (await load(`output?${new URLSearchParams({ upstream })}`)).lines.join("\n");
    const lines = h("pre", { tabindex: 0 }, printed || "Nothing.");
    show(lines, copyButton(printed, lines), closer());
    lines.scrollTop = lines.scrollHeight;
  });
}

const restart = (upstream, show, underWay) =>
  attempt(show, async () => {
    const { replicas, warning } = await send("restart", { upstream });
    const where = replicas > 1 ? ` on ${plural(replicas, "replica")}` : "";
    show([h("p", {}, `${underWay}${where}.`), warning && h("p.notice.warn", {}, warning)], closer());
  });

export function offerRestart(upstream) {
  const show = open("Restart ", code(upstream));
  const effect = "Its sessions are replaced once their calls end, on all replicas. What a session holds, such as an open browser, is lost.";
  const confirm = h("button.primary", { type: "button", onclick: () => restart(upstream, show, "It is restarting") }, "Restart");
  show(h("p", {}, effect), confirm, closer("Cancel"));
}

export const fetchNow = (upstream) => restart(upstream, open("Fetch ", code(upstream)), "It is being fetched");

ignoreRepeats(dialog);
