// What prompts and resources hold. Links are shown and never followed, and media come only from the result.

import { h } from "../dom.js";
import { text } from "../format.js";
import { code, copyButton } from "../widgets.js";

const address = (label, uri) => h("p.quiet", {}, `${label} `, code(text(uri)));

function media(mimeType, data) {
  const [, type] = /^(image|audio)\/[\w.+-]+$/.exec(mimeType) ?? [];
  const src = `data:${mimeType};base64,${data}`;
  if (type === "image") return h("img", { src, alt: `An image of type ${mimeType}` });
  if (type === "audio") return h("audio", { src, controls: true });
  // Without its own type, a browser never takes the file for a page.
  const save = h("a", { href: `data:application/octet-stream;base64,${data}`, download: "resource" }, "Save");
  return h("p.quiet", {}, `Binary data (${text(mimeType ?? "no type")}) `, save);
}

/** One part of a resource, as text or as media. */
export const contents = (label, { uri, text: body, mimeType, blob }) => [
  address(label, uri),
  body == null ? media(mimeType, blob) : h("pre.prose", {}, text(body)),
];

export function block(content) {
  switch (content?.type) {
    case "text":
      return h("p.prose", {}, text(content.text));
    case "image":
    case "audio":
      return media(content.mimeType, content.data);
    case "resource_link":
      return [address("Link to", content.uri), h("p.prose", {}, text(content.description ?? content.name))];
    case "resource":
      return contents("Embeds", content.resource ?? {});
    default:
      return h("pre", {}, JSON.stringify(content, null, 2));
  }
}

/** A result's `parts` under a line about it, with a button that copies those `texts` that are there. */
export function outcome(summary, parts, texts) {
  const shown = h("div.messages", {}, parts);
  const plain = texts.filter(Boolean).join("\n\n");
  return [h("div.row", {}, h("p.quiet", {}, summary), plain && copyButton(plain, shown)), shown];
}
