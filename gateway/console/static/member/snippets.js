// The snippet for each client, as the gateway's settings are now.

import { endpoint, load } from "../client.js";
import { byId, fill, h } from "../dom.js";
import { choice, code, copyButton } from "../widgets.js";

let snippets;
let shownFor;
let chosen = 0;

// A snippet may be pasted in a shell, where some characters of a URL would have a meaning.
const harmless = (url) => new URL(url).href.replace(/[^\w:/.%[\]-]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);

function draw({ where, language, text, note }, url) {
  // Brackets, as in an IPv6 address, are a pattern to a shell unless they are quoted.
  const ready = text.replaceAll(snippets.url, language === "sh" && url.includes("[") ? `'${url}'` : url);
  const shown = h("pre", {}, ready);
  const place = language === "sh" ? where : ["Add to ", code(where)];
  const keyHint = text.includes(snippets.variable) && [", with the user's own key in ", code(snippets.variable)];
  fill(byId("snippet"), h("div.row", {}, h("p.quiet", {}, place, keyHint), copyButton(ready, shown)), shown, note && h("p.quiet", {}, note));
}

/** Without a `public_url`, the URL is the one at which this browser reaches the gateway. */
export async function showSnippets({ auth, public_url }) {
  snippets ??= await load("snippets.json");
  const url = harmless(public_url ? `${public_url}/mcp` : endpoint);
  if (shownFor === `${auth} ${url}`) return;
  shownFor = `${auth} ${url}`;
  const clients = auth ? snippets.auth : snippets.open;
  const choose = (index) => draw(clients[(chosen = index)], url);
  fill(byId("clients"), clients.map(({ client }, index) => choice("client", index === chosen, () => choose(index), client)));
  choose(chosen);
}
