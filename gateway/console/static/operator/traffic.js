// The last two minutes of polls, from which the page draws what is recent.

export const POLL_SECONDS = 2;
export const WINDOW_SECONDS = 120;

let polls = [];

export function remember({ instance, totals, status }) {
  const p95 = new Map(Object.entries(status.upstreams).map(([name, upstream]) => [name, upstream.current_p95]));
  const at = Date.now() / 1000;
  polls = polls.filter((poll) => at - poll.at <= WINDOW_SECONDS);
  polls.push({ at, instance, p95, requests: totals.requests });
}

/** Counts compare only within one process: a balancer may send each poll to another replica. */
const ownPolls = () => polls.filter((poll) => poll.instance === polls.at(-1).instance);

export function requestRate() {
  const own = ownPolls().slice(-6);
  const [first, last] = [own[0], own.at(-1)];
  return first === last ? null : (last.requests - first.requests) / (last.at - first.at);
}

/** The p95 of an upstream at each poll, with how many seconds ago that was. */
export function recentLatency(name) {
  const own = ownPolls();
  return own.map(({ at, p95 }) => ({ ago: own.at(-1).at - at, seconds: p95.get(name) ?? null }));
}
