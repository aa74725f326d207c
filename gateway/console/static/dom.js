// Elements are built from nodes and strings, never from markup, so upstream text stays text.
// Every string passes through `textNodes`, so no part of the page can hide a character.

import { plural } from "./format.js";
import { spellOut } from "./invisible.js";

// Laying out more than this would hold up the page.
const MOST_CHARACTERS = 100_000;
const MOST_MARKS = 1000;

export const byId = (id) => document.getElementById(id);

const mark = (words) => h("bdi.spelled", {}, new Text(words));

function textNodes(value) {
  const parts = spellOut(value.slice(0, MOST_CHARACTERS));
  const marked = (parts.length > 2 * MOST_MARKS ? [parts.join("")] : parts).map((part, index) => (index % 2 ? mark(part) : new Text(part)));
  const rest = value.length - MOST_CHARACTERS;
  return rest > 0 ? [...marked, mark(`… and ${plural(rest, "more character")}`)] : marked;
}

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(Boolean)
    .flatMap((child) => (child instanceof Node ? child : textNodes(String(child))));

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

/** `h("p.quiet", {id: "x"}, "text")`. Children that are false, null, 0 or empty are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return build(element, attributes, children);
}

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

const keyOf = (node) => node?.dataset?.key;

/** `old` made equal to `next` if the two differ only inside, or else `next`. */
function updated(old, next) {
  if (old instanceof HTMLDetailsElement) next.open = old.open;
  if (old?.isEqualNode(next)) return old;
  if (!(old instanceof HTMLElement && old.cloneNode().isEqualNode(next.cloneNode()))) return next;
  patch(old, [...next.childNodes]);
  return old;
}

/**
 * Like `fill`, but what is unchanged stays in place, so a poll ends no text selection and closes
 * nothing that was opened. A child with `data-key` is found again wherever it was.
 */
export function patch(parent, ...children) {
  const before = [...parent.childNodes];
  const keyed = new Map(before.map((node) => [keyOf(node), node]));
  const unkeyed = before.filter((node) => !keyOf(node)).values();
  const after = nodes(children).map((next) => updated(keyOf(next) ? keyed.get(keyOf(next)) : unkeyed.next().value, next));
  const kept = new Set(after);
  for (const node of before) if (!kept.has(node)) node.remove();
  after.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** Scrolls the page no further than is needed to show an element, or the top of a tall one. */
export const bringIntoView = (element) => element.scrollIntoView({ block: "nearest" });

export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
