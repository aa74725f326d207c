"""The two ways to offer a server: without sessions, and after a handshake."""

from gateway.demo.server import DemoServer, Json, RefusedError

STATELESS = "2026-07-28"
META = "io.modelcontextprotocol/"


def handshake(server: DemoServer, revision: str, method: str, params: Json) -> Json:
    if method == "initialize":
        return {"protocolVersion": revision, "serverInfo": server.info} | server.introduction
    return {} if method == "ping" else server.answer(method, params)


def stateless(server: DemoServer, method: str, params: Json) -> Json:
    requested = params.get("_meta", {}).get(META + "protocolVersion", params.get("protocolVersion"))
    if requested != STATELESS:
        data = {"supported": [STATELESS], "requested": str(requested)}
        raise RefusedError(-32022, "Unsupported protocol version", data)
    common = {"resultType": "complete", "_meta": {META + "serverInfo": server.info}}
    if method == "prompts/get":
        return common | _get(server, params)
    if method == "server/discover":
        result = {"supportedVersions": [STATELESS]} | server.introduction
    else:
        result = server.answer(method, params)
    if method not in ("tools/call", "completion/complete"):
        result |= {"ttlMs": 60_000, "cacheScope": "public"}
    return common | result


def _get(server: DemoServer, params: Json) -> Json:
    """Render a prompt, after asking for the argument that it would rather have."""
    asked = server.prompt(params.get("name")).asks
    given = params.get("arguments") or {}
    modes = params["_meta"].get(META + "clientCapabilities", {}).get("elicitation")
    has_forms = modes is not None and (modes == {} or "form" in modes)
    if asked and has_forms and not given.get(asked.name):
        response = params.get("inputResponses", {}).get(asked.name)
        if response is None:
            field = {"type": "string", "enum": asked.choices, "default": asked.default}
            form = {
                "mode": "form",
                "message": asked.description,
                "requestedSchema": {"type": "object", "properties": {asked.name: field}},
            }
            question = {"method": "elicitation/create", "params": form}
            return {"resultType": "input_required", "inputRequests": {asked.name: question}}
        given = given | (response.get("content") or {})
    return server.answer("prompts/get", params | {"arguments": given})
