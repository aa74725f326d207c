import pytest

from tests.support import ERAS, HANDSHAKE, META, STATELESS

UI, OTHER = META + "ui", META + "oauth-client-credentials"
DECLARED = {
    "extensions": {UI: {"mimeTypes": ["text/html"]}, OTHER: {}},
    "experimental": {"com.example/x": {}},
    "tasks": {"requests": {"sampling": {"createMessage": {}}}},
}


@pytest.mark.parametrize("path", ["/mcp", "/servers/app/mcp"])
@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("upstream_era", ERAS)
async def test_only_extensions_that_work_through_the_gateway_are_declared(
    upstream, serve, upstream_era, era, path
):
    app = await upstream(upstream_era, capabilities={"tools": {}, **DECLARED})
    app.tool("show")
    client = await (await serve({"app": app})).connect(era, path, capabilities=DECLARED)

    await client.call((await client.names("tools"))[0])

    for seen in (
        (await client.describe())["capabilities"],
        app.calls("tools/call")[0].capabilities,
    ):
        assert seen["extensions"] == {UI: {"mimeTypes": ["text/html"]}}
        assert "tasks" not in seen


async def test_a_tools_ui_resource_can_be_read(upstream, serve):
    app = await upstream(STATELESS)
    app.tool("show", _meta={"ui": {"resourceUri": "ui://chart"}})
    app.resource("ui://chart", "<html>")
    client = await (await serve({"app": app, "other": await upstream()})).connect()

    [tool] = (await client.list("tools"))["tools"]

    assert await client.resource_text(tool["_meta"]["ui"]["resourceUri"]) == "<html>"


async def test_a_server_without_tasks_is_not_asked_for_one(upstream, serve):
    app = await upstream(HANDSHAKE, capabilities={"tools": {}, **DECLARED})
    app.tool("show")
    client = await (await serve({"app": app})).connect(HANDSHAKE)

    await client.request("tools/call", {"name": "app__show", "task": {"ttl": 1000}})

    assert "task" not in app.calls("tools/call")[0].params
