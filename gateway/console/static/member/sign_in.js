// Signing in to the console, with a key or through the issuer, and out again.

import { key, load } from "../client.js";
import { byId, fill } from "../dom.js";
import { leaveFor } from "./browser_flows.js";

function view(signedIn) {
  byId("console").hidden = byId("sections").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
  byId("sign-out").hidden = !signedIn || !key.get();
}

export const showSignedIn = () => view(true);

export async function askForKey(problem) {
  key.forget();
  view(false);
  fill(byId("key-problem"), problem);
  byId("key").focus();
  const { issuer } = await load("sign-in").catch(() => ({}));
  byId("through-issuer").hidden = !issuer;
  fill(byId("through-issuer"), `Sign in with ${issuer}`);
}

export function onKeyGiven(then) {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    const typed = byId("key").value.trim();
    byId("key").value = "";
    if (!/^[ -~]+$/.test(typed)) return askForKey("A key has only printable ASCII characters.");
    key.set(typed);
    then();
  });
}

byId("through-issuer").addEventListener("click", () =>
  leaveFor("sign-in", {}).catch((error) => fill(byId("key-problem"), error.message)),
);

byId("sign-out").addEventListener("click", () => {
  key.forget();
  location.reload();
});
