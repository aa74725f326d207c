// A client on an official TypeScript SDK: client.mjs PEER_FOLDER PACKAGE [with-tasks]
// It speaks the line protocol that ../clients.py describes.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [folder, sdk, withTasks] = process.argv.slice(2);
const load = (path) => createRequire(`${folder}/`)(`${sdk}${path}`);
const emit = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);
const second = sdk.endsWith("/client");
console.debug = console.error;

const parts = second
  ? ["", "/stdio"]
  : ["index", "streamableHttp", "sse", "stdio"].map((part) => `/client/${part}.js`);
const { Client, StreamableHTTPClientTransport, SSEClientTransport, StdioClientTransport } =
  Object.assign({}, ...parts.map(load));
// SDK 1 names a handler by its schema, SDK 2 by its method.
const key = (method, schema) => (second ? method : load("/types.js")[schema]);

function transportTo(target, ...args) {
  if (!target.startsWith("http://")) return new StdioClientTransport({ command: target, args });
  const url = new URL(target);
  if (url.pathname.endsWith("/sse")) return new SSEClientTransport(url);
  return new StreamableHTTPClientTransport(url);
}

let tasks;

function newClient(root) {
  tasks = withTasks && new (load("/ext/tasks").TasksClientExtension)();
  const capabilities = { sampling: {} };
  if (root) capabilities.roots = {};
  if (key("elicitation/create", "ElicitRequestSchema")) {
    capabilities.elicitation = { form: {}, url: {} };
  }
  const made = new Client(
    { name: "interop", version: "1" },
    { capabilities, extensions: tasks ? [tasks] : [], versionNegotiation: { mode: "auto" } },
  );
  const answer = (method, schema, handler) =>
    key(method, schema) && made.setRequestHandler(key(method, schema), handler);
  answer("elicitation/create", "ElicitRequestSchema", ({ params }) => {
    if (params.mode !== "url") return { action: "accept", content: { colour: "teal" } };
    emit({ event: "url", value: params.url });
    return { action: "accept" };
  });
  answer("sampling/createMessage", "CreateMessageRequestSchema", (asked) => ({
    role: "assistant",
    model: "upper",
    content: { type: "text", text: asked.params.messages[0].content.text.toUpperCase() },
  }));
  if (root) answer("roots/list", "ListRootsRequestSchema", () => ({ roots: [{ uri: root }] }));
  for (const [method, schema, event, field] of [
    ["message", "LoggingMessage", "log", "data"],
    ["prompts/list_changed", "PromptListChanged", "prompts changed"],
    ["resources/updated", "ResourceUpdated", "updated", "uri"],
  ]) {
    made.setNotificationHandler(
      key(`notifications/${method}`, `${schema}NotificationSchema`),
      ({ params }) => void emit({ event, value: params?.[field] ?? null }),
    );
  }
  return made;
}

let client, transport, stateless;
const leaving = [];

function leave() {
  const [old, link] = [client, transport];
  client = transport = undefined;
  const ended = Promise.resolve(link?.terminateSession?.());
  leaving.push(ended.catch(() => {}).then(() => old?.close()));
  return {};
}

async function connect({ target, root }) {
  leave();
  [client, transport] = [newClient(root), transportTo(...target)];
  await client.connect(transport);
  const revision = second ? client.getNegotiatedProtocolVersion() : transport.protocolVersion;
  stateless = revision >= "2026";
  if (!stateless && client.getServerCapabilities().logging) await client.setLoggingLevel("info");
  return { revision, instructions: client.getInstructions() };
}

async function olderTask(params) {
  await client.listTools();
  let created = false;
  for await (const message of client.experimental.tasks.callToolStream(params)) {
    created ||= message.type === "taskCreated";
    if (message.type === "error") throw message.error;
    if (message.type === "result") return { created, ...message.result };
  }
}

async function extensionTask(params) {
  const { task } = await tasks.callTool(params);
  const onUpdate = async ({ inputRequests = {} }) => {
    for (const key of Object.keys(inputRequests)) {
      await tasks.update(task.taskId, { [key]: { action: "accept", content: { colour: "teal" } } });
    }
  };
  return { created: true, ...(await tasks.waitFor(task.taskId, { onUpdate })).result };
}

async function cancelledTask(params) {
  if (tasks) {
    const { taskId } = (await tasks.callTool(params)).task;
    await tasks.cancel(taskId);
    return (await tasks.waitFor(taskId)).status;
  }
  const older = client.experimental.tasks;
  const { task } = (await older.callToolStream(params, undefined, { task: {} }).next()).value;
  await older.cancelTask(task.taskId);
  return (await older.getTask(task.taskId)).status;
}

const progress = { onprogress: (report) => emit({ event: "progress", value: report.progress }) };
const actions = {
  connect,
  leave,
  task: withTasks ? extensionTask : olderTask,
  "cancelled task": cancelledTask,
  "prompts/list": (params) => client.listPrompts(params),
  "prompts/get": (params) => client.getPrompt(params),
  "tools/list": (params) => client.listTools(params),
  "tools/call": (params) => client.callTool(params),
  "resources/list": (params) => client.listResources(params),
  "resources/templates/list": (params) => client.listResourceTemplates(params),
  "resources/read": (params) => client.readResource(params),
  "completion/complete": (params) => client.complete(params),
  "call with progress": (params) => {
    const _meta = stateless ? { "io.modelcontextprotocol/logLevel": "info" } : {};
    return client.callTool({ ...params, _meta }, ...(second ? [progress] : [undefined, progress]));
  },
  watch: async ({ uri }) => {
    if (stateless) await client.listen({ promptsListChanged: true, resourceSubscriptions: [uri] });
    else await client.subscribeResource({ uri });
    return {};
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { action, params, within } = JSON.parse(line);
  const late = Promise.withResolvers();
  const timer = setTimeout(late.reject, within * 1000, { message: "No answer", late: true });
  await Promise.race([(async () => actions[action](params))(), late.promise]).then(
    (result) => emit({ result }),
    ({ code, message, data, late }) => emit({ error: { code, message, data, late } }),
  );
  clearTimeout(timer);
}
leave();
await Promise.allSettled(leaving);
process.exit();
