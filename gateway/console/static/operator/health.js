// How each upstream is doing, and the header's verdicts on the whole gateway.

import { plural } from "../format.js";
import { noticesOf } from "./notices.js";

/** The conditions of an upstream, worst first. */
export const TONES = { down: "bad", failing: "bad", slow: "warn", starting: "warn", up: "good" };

export function conditionOf({ state, failing, slow }) {
  if (state !== "up") return state;
  if (failing) return "failing";
  return slow ? "slow" : "up";
}

/** All that is wrong, or that all is well. */
export function verdicts(status) {
  const conditions = Object.values(status.upstreams).map(conditionOf);
  const ofUpstreams = Object.entries(TONES).map(([condition, tone]) => {
    const those = conditions.filter((each) => each === condition).length;
    return tone !== "good" && those > 0 && { tone, words: `${plural(those, "upstream")} ${condition}`, section: "upstreams" };
  });
  const wrong = [
    !status.ready && { tone: "warn", words: "Not ready" },
    ...ofUpstreams,
    ...noticesOf(status).map(({ tone, verdict }) => verdict && { tone, words: verdict, section: "notices" }),
    !conditions.length && { tone: "warn", words: "No upstreams" },
  ].filter(Boolean);
  return wrong.length ? wrong : [{ tone: "good", words: "All upstreams up", section: "upstreams" }];
}
