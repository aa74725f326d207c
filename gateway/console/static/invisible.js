// Characters that a model would read, but that a person could not see or that would reorder a line.

const INVISIBLE = /[[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]--[\n\t]]/v;
const JOINING_LETTER = /[[\p{L}\p{M}]&&[\p{scx=Arabic}\u0900-\u0dff]]/v.source;
/** Where such a character belongs: in a line's end, in an emoji, and in a Persian or Indic word. */
const ORDINARY = `\r\n|(?=\\p{Emoji})\\p{RGI_Emoji}|(?<=${JOINING_LETTER})[\u200c\u200d](?=${JOINING_LETTER})`;
const EITHER = new RegExp(`${ORDINARY}|(${INVISIBLE.source}+)`, "gv");

const escaped = (run) => Array.from(run, (each) => `\\u{${each.codePointAt(0).toString(16)}}`).join("");

/** Splits a text so that every second part is a run of invisible characters, spelled out. */
export function spellOut(value) {
  if (!INVISIBLE.test(value)) return [value];
  const parts = [];
  let from = 0;
  for (const { 1: run, index } of value.matchAll(EITHER)) {
    if (!run) continue;
    parts.push(value.slice(from, index), escaped(run));
    from = index + run.length;
  }
  return [...parts, value.slice(from)];
}
