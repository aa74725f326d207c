"""What both stand-ins know of the wire format."""

import base64
import json
import re

HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
HANDSHAKE = HANDSHAKES[-1]
STATELESS = "2026-07-28"
REVISIONS = (*HANDSHAKES, STATELESS)
ERAS = (HANDSHAKE, STATELESS)
"""The newest revision of each era."""

META = "io.modelcontextprotocol/"
LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
LISTS = {
    "prompts": ("prompts/list", "name"),
    "tools": ("tools/list", "name"),
    "resources": ("resources/list", "uri"),
    "resourceTemplates": ("resources/templates/list", "uriTemplate"),
}
"""A list's result key: its method, and the field that names an entry."""
NAMED_BY = {"prompts/get": "name", "tools/call": "name", "resources/read": "uri"}
USES = tuple(NAMED_BY)


class RpcError(Exception):
    def __init__(self, code, message="Refused", data=None):
        super().__init__(code, message, data)
        self.code, self.message, self.data = code, message, data

    def reply(self, id):
        error = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": id, "error": error}


class Raw(bytes):
    """A result that is sent byte for byte."""


def envelope(method, params=None, id=None):
    fields = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return {key: value for key, value in fields.items() if value is not None}


def encode(message):
    if isinstance(message, bytes):
        return message
    if isinstance(message, dict) and isinstance(message.get("result"), Raw):
        return b'{"jsonrpc":"2.0","id":%s,"result":%s}' % (
            json.dumps(message["id"]).encode(),
            message["result"],
        )
    return json.dumps(message).encode()


def meta_of(message):
    params = message.get("params")
    meta = params.get("_meta") if isinstance(params, dict) else None
    return meta if isinstance(meta, dict) else {}


def header_value(value):
    text = value if isinstance(value, str) else json.dumps(value)
    if re.fullmatch(r"[!-~]([ -~]*[!-~])?|", text) and not re.fullmatch(r"=\?base64\?.*\?=", text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


def header_text(value):
    if value and (encoded := re.fullmatch(r"=\?base64\?(.*)\?=", value)):
        return base64.b64decode(encoded[1]).decode(errors="surrogatepass")
    return value


def mirrored_headers(message):
    """The headers that a stateless request repeats from its body."""
    method = message["method"]
    headers = {"MCP-Protocol-Version": meta_of(message).get(META + "protocolVersion", STATELESS)}
    headers["Mcp-Method"] = method
    field = "taskId" if method.startswith("tasks/") else NAMED_BY.get(method)
    if (name := message.get("params", {}).get(field)) is not None:
        headers["Mcp-Name"] = header_value(name)
    return headers


def parameter_headers(schema, arguments):
    """The headers that a tool's `x-mcp-header` annotations ask for."""
    headers = {}
    for name, part in schema.get("properties", {}).items():
        value = arguments.get(name)
        if isinstance(value, dict):
            headers |= parameter_headers(part, value)
        elif value is not None and "x-mcp-header" in part:
            headers["Mcp-Param-" + part["x-mcp-header"]] = header_value(value)
    return headers


async def events(response):
    """Yields the name and data of each event in an HTTP response."""
    name, data, rest = "message", [], b""
    async for chunk in response.content.iter_any():
        # A bare CR ends a line too, which is what shows a line break left in raw JSON.
        *lines, rest = re.split(rb"\r\n|\n|\r(?=[^\n])", rest + chunk)
        for line in lines:
            field, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if field == b"event":
                name = value.decode()
            elif field == b"data":
                data.append(value)
            elif not line:
                if any(data):
                    yield name, b"\n".join(data)
                name, data = "message", []
