// The way to an authorization server and back, to sign in or to connect an account.

import { key, send } from "../client.js";

const ARRIVAL = `arrival ${location.pathname}`;
const PLACE = `place ${location.pathname}`;
// Not in the tab's own storage: a provider that signs in by e-mail returns in a new tab.
const proofOf = (flow, { name = "" }) => `proof ${location.pathname} ${flow} ${name}`;

function takeFromSession(name) {
  const value = sessionStorage.getItem(name);
  sessionStorage.removeItem(name);
  return value;
}

export async function leaveFor(flow, body) {
  const { url, proof } = await send(`${flow}/begin`, body);
  localStorage.setItem(proofOf(flow, body), proof);
  sessionStorage.setItem(PLACE, location.hash);
  location.assign(url);
}

export async function comeBack(flow, body) {
  const answer = await send(`${flow}/finish`, { ...body, proof: localStorage.getItem(proofOf(flow, body)) ?? "" });
  localStorage.removeItem(proofOf(flow, body));
  return answer;
}

/** Takes what a link or a provider has put in the address. Resolves to a problem, or to "". */
export async function arrive() {
  const { connect, ...response } = Object.fromEntries(new URLSearchParams(location.search));
  if (!connect && !response.state) return "";
  const place = takeFromSession(PLACE);
  history.replaceState(null, "", location.pathname + (connect ? "" : (place ?? "")));
  if (connect) {
    // It waits there while the person signs in to the console.
    sessionStorage.setItem(ARRIVAL, JSON.stringify({ name: connect, response }));
    return "";
  }
  try {
    key.set((await comeBack("sign-in", { response })).token);
    return "";
  } catch (error) {
    return error.message;
  }
}

/** The upstream's `name` in the link that led here and its provider's `response`, once; or null. */
export const takeArrival = () => JSON.parse(takeFromSession(ARRIVAL));
