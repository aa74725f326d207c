// The snippet for each client, with the URL at which this browser reaches the gateway.

import { endpoint } from "./client.js";
import { byId, fill, h } from "./dom.js";
import { choice, copyButton } from "./widgets.js";

// A snippet may be pasted in a shell, where some characters of a URL would have a meaning.
const url = endpoint.replace(/[^\w:/.%[\]-]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);

export function showClients(snippets, auth) {
  const clients = auth ? snippets.auth : snippets.open;
  function show({ where, language, text, note }) {
    // Brackets, as in an IPv6 address, are a pattern to a shell unless they are quoted.
    const ready = text.replaceAll(snippets.url, language === "sh" && url.includes("[") ? `'${url}'` : url);
    const code = h("pre", {}, ready);
    const place = language === "sh" ? where : ["Add to ", h("code", {}, where)];
    const keyHint = text.includes(snippets.variable) && [", with the user's own key in ", h("code", {}, snippets.variable)];
    fill(byId("snippet"), h("div.row", {}, h("p.quiet", {}, place, keyHint), copyButton(ready, code)), code, note && h("p.quiet", {}, note));
  }
  fill(byId("clients"), clients.map((client, index) => choice("client", index === 0, () => show(client), client.client)));
  show(clients[0]);
}
