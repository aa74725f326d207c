// Small plots. Every row has the same logarithmic scale, so a slow upstream stands out.

import { svg } from "../dom.js";
import { duration, plural } from "../format.js";
import { WINDOW_SECONDS } from "./traffic.js";

const WIDTH = 180;
const HEIGHT = 30;
const LABELS = 13;
const TICKS = [0.001, 0.1, 10];

const frame = (label, ...marks) =>
  svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT + LABELS}`, role: "img", "aria-label": label },
    svg("line", { class: "axis", x1: 0, x2: WIDTH, y1: HEIGHT + 0.5, y2: HEIGHT + 0.5 }),
    marks,
  );

const tick = (x, anchor, words) =>
  svg("text", { x, y: HEIGHT + LABELS - 1, "text-anchor": anchor }, words);

/** One bar for each bucket of a latency histogram. */
export function distribution(counts, bounds, label) {
  const step = WIDTH / (bounds.length + 1);
  const tallest = Math.max(...counts);
  const bars = counts.map((count, index) => {
    const height = Math.max(2, (HEIGHT * count) / tallest);
    const range = index < bounds.length ? `up to ${duration(bounds[index])}` : `over ${duration(bounds.at(-1))}`;
    const box = { x: index * step + 1, y: HEIGHT - height, width: step - 2, height, rx: 1 };
    const tone = bounds[index - 1] >= 1 ? "mark long" : "mark";
    return count > 0 && svg("rect", { class: tone, ...box }, svg("title", {}, `${plural(count, "request")} ${range}`));
  });
  const ticks = TICKS.map((bound) => tick((bounds.indexOf(bound) + 1) * step, "middle", duration(bound)));
  return frame(label, bars, ticks);
}

/** A line through the polls between which there were requests. */
export function timeline(samples, bounds) {
  const [low, high] = [Math.log(bounds[0]), Math.log(TICKS.at(-1))];
  const share = (seconds) => Math.min(1, Math.max(0, (Math.log(seconds) - low) / (high - low)));
  const x = (ago) => (WIDTH - 2 - ((WIDTH - 4) * ago) / WINDOW_SECONDS).toFixed(1);
  const y = (seconds) => (HEIGHT - 2 - (HEIGHT - 4) * share(seconds)).toFixed(1);
  // "h0" draws a dot where a sample has no neighbour.
  const path = samples.map(({ ago, seconds }, index) => {
    if (seconds === null) return "";
    return `${samples[index - 1]?.seconds == null ? "M" : "L"}${x(ago)} ${y(seconds)}h0`;
  });
  const latest = samples.findLast(({ seconds }) => seconds !== null);
  const words = latest ? `latest ${duration(latest.seconds)}` : "no requests";
  return frame(
    `p95 in the last 2 minutes: ${words}`,
    svg("path", { class: "line", d: path.join("") }),
    tick(WIDTH, "end", words),
  );
}
