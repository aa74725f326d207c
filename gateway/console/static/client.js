// The page's requests. URLs are relative, so it works under a proxy's path prefix.

const REVISION = "2026-07-28";
const CLIENT = { name: "prompt-gateway-console", version: "1" };
const STORED_KEY = `key ${location.pathname}`;
const POLL_TIMEOUT_MS = 6000;

export const endpoint = new URL("mcp", location.href).href;

export const key = {
  get: () => sessionStorage.getItem(STORED_KEY),
  set: (value) => sessionStorage.setItem(STORED_KEY, value),
  forget: () => sessionStorage.removeItem(STORED_KEY),
};

/** The gateway's own words, unless something else has answered. */
function reasonIn(status, body) {
  try {
    return JSON.parse(body).error.message;
  } catch {
    return `HTTP ${status}: ${body.slice(0, 300) || "no answer"}`;
  }
}

/** An HTTP answer that is not the one asked for. */
export class Refused extends Error {
  constructor(status, body) {
    super(reasonIn(status, body));
    this.status = status;
  }
}

const credential = () => (key.get() ? { Authorization: `Bearer ${key.get()}` } : {});

async function request(path, options) {
  const response = await fetch(`console/${path}`, { headers: credential(), cache: "no-store", ...options });
  if (!response.ok) throw new Refused(response.status, await response.text());
  return response.json();
}

export const load = (path) => request(path, { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
export const send = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

/** A value that a header cannot carry as it is goes in Base64 ("Value Encoding" in the specification). */
function headerValue(value) {
  if (/^[!-~]([ -~]*[!-~])?$/.test(value) && !value.startsWith("=?base64?")) return value;
  const bytes = Array.from(new TextEncoder().encode(value), (byte) => String.fromCharCode(byte));
  return `=?base64?${btoa(bytes.join(""))}?=`;
}

function messagesIn(body, type) {
  if (type.startsWith("application/json")) return [JSON.parse(body)];
  if (!type.startsWith("text/event-stream")) return [];
  // The gateway writes each message as one data line.
  const lines = body.split("\n").filter((line) => line.startsWith("data:"));
  return lines.map((line) => JSON.parse(line.slice("data:".length)));
}

let lastId = 0;

/** One request as a stateless MCP client. Resolves to its result. */
export async function ask(method, params = {}, { capabilities = {}, signal } = {}) {
  const _meta = {
    ...params._meta,
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientInfo": CLIENT,
    "io.modelcontextprotocol/clientCapabilities": capabilities,
  };
  const name = params.name ?? params.uri;
  const response = await fetch(endpoint, {
    method: "POST",
    signal,
    headers: {
      ...credential(),
      "Content-Type": "application/json",
      Accept: "application/json, text/event-stream",
      "MCP-Protocol-Version": REVISION,
      "Mcp-Method": method,
      ...(name !== undefined && { "Mcp-Name": headerValue(name) }),
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: ++lastId, method, params: { ...params, _meta } }),
  });
  const body = await response.text();
  const answer = messagesIn(body, response.headers.get("Content-Type") ?? "").at(-1);
  if (answer?.error?.code !== undefined) {
    throw new Error(`${answer.error.message} (${answer.error.code})`);
  }
  if (!answer?.result) throw new Refused(response.status, body);
  return answer.result;
}
