// A server on a TypeScript SDK 1.x, on stdio: server.mjs PEER_FOLDER PACKAGE
import { createRequire } from "node:module";

const [folder, sdk] = process.argv.slice(2);
const load = createRequire(createRequire(`${folder}/`).resolve(`${sdk}/types.js`));
const { McpServer, ResourceTemplate } = load("./server/mcp.js");
const { completable } = load("./server/completable.js");
const { StdioServerTransport } = load("./server/stdio.js");
const { z } = load("zod");

const server = new McpServer({ name: sdk, version: "1" }, { instructions: "Be brief." });
const text = (value) => ({ type: "text", text: value });
const said = (value) => ({ messages: [{ role: "user", content: text(value) }] });

const name = completable(z.string(), (typed) => [`${typed}da`]);
server.prompt("greet", { name }, ({ name }) => said(`Hello ${name}`));
server.prompt("review", { focus: z.string().optional() }, ({ focus }) => said(`On ${focus}`));
server.tool("count", { from: z.number().optional() }, ({ from }) => ({
  content: [text(`From ${from}`)],
}));
server.resource("readme", "note://readme", (uri) => ({ contents: [{ uri: uri.href, text: "Hi" }] }));
const pages = new ResourceTemplate("note://pages/{page}", { list: undefined });
server.resource("page", pages, (uri, { page }) => ({ contents: [{ uri: uri.href, text: page }] }));
await server.connect(new StdioServerTransport());
