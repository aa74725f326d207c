"""A running gateway follows a client's restrictions, also when they change."""

import json

from tests.support import failure, until
from tests.support.running import Process


async def test_gemini_clis_excluded_tool_and_disabled_server_do_not_run(
    upstream, connect, endings, tmp_path
):
    db, folder = await upstream(), tmp_path / "home/.gemini"
    for tool in ("query", "drop_table"):
        db.tool(tool)
    folder.mkdir()
    gateway = Process(connect, folder)
    endings.gateways.push_async_callback(gateway.close)
    exclude = ["mcp_db_drop_table", "mcp_db_qeury", "run_shell_command"]
    await gateway.start({"db": db}, tools={"exclude": exclude}, timeouts={"config_poll": 0.05})
    client = await gateway.connect()
    assert await client.names("tools") == ["db__query"]
    assert "Unknown tool" in (await failure(client.tool_text("db__drop_table"))).message
    assert db.count("tools/call") == 0
    assert (await gateway.status())["warnings"] == [
        "tools.exclude: 'mcp_db_qeury' matches nothing that is listed; did you mean 'mcp_db_query'?"
    ]

    (folder / "mcp-server-enablement.json").write_text(json.dumps({"db": {"enabled": False}}))

    async def disabled():
        return (await gateway.status())["skip_kinds"] == {"db": "disabled"}

    await until(disabled)
    assert await client.names("tools") == []
