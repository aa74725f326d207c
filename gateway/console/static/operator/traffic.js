// The gateway reports counts since its start. What is recent comes from comparing two polls.

import { sum } from "../format.js";

export const POLL_SECONDS = 2;
export const WINDOW_SECONDS = 120;

/** An estimate from a histogram, made as Prometheus makes it. Null without observations. */
export function quantile(share, counts, bounds) {
  let rank = share * sum(counts);
  for (const [index, count] of counts.entries()) {
    if (count && rank <= count) {
      if (index === bounds.length) return bounds.at(-1);
      const lower = bounds[index - 1] ?? 0;
      return lower + ((bounds[index] - lower) * rank) / count;
    }
    rank -= count;
  }
  return null;
}

let polls = [];

export function remember(data) {
  const { instance, latency, revisions } = data;
  const at = Date.now() / 1000;
  polls = polls.filter((poll) => at - poll.at <= WINDOW_SECONDS);
  polls.push({ at, instance, latency, requests: sum(Object.values(revisions)) });
}

/** Counts compare only within one process: a balancer may send each poll to another replica. */
const ownPolls = () => polls.filter((poll) => poll.instance === polls.at(-1).instance);

export function requestRate() {
  const own = ownPolls().slice(-6);
  const [first, last] = [own[0], own.at(-1)];
  return first === last ? null : (last.requests - first.requests) / (last.at - first.at);
}

/** The p95 of an upstream between each two polls, with how many seconds ago that was. */
export function recentLatency(name, bounds) {
  const own = ownPolls();
  return own.slice(1).map(({ at, latency }, index) => {
    const before = own[index].latency[name];
    const added = Array.from(latency[name] ?? [], (count, bucket) => count - (before?.[bucket] ?? 0));
    return { ago: own.at(-1).at - at, seconds: quantile(0.95, added, bounds) };
  });
}
