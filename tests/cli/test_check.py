import asyncio
import sys

from aiohttp import web

from gateway.console.snippets import KEY_VARIABLE
from tests.support import ANN, HANDSHAKE, RpcError, failure


def findings(ran, level):
    return {each["upstream"]: each for each in ran.json["findings"] if each["level"] == level}


async def test_a_sound_config_gets_a_row_for_each_upstream(cli, docs, upstream):
    old = await upstream("2024-11-05", "sse", capabilities={"resources": {}})
    old.resource("memo://a")
    old.template("memo://{id}")
    cli.configure({"docs": docs, "old": old, "off": {"command": "x", "disabled": True}})
    ran = await cli("check")
    assert ran.status == 0
    assert [row.split()[:7] for row in ran.out.splitlines()[:4]] == [
        ["Upstream", "State", "Transport", "Revision", "Prompts", "Tools", "Resources"],
        ["docs", "up", "http", "2026-07-28", "1", "1", "0"],
        ["old", "up", "sse", "2024-11-05", "0", "0", "2"],
        ["off", "skipped", "-", "-", "-", "-", "-"],
    ]
    assert "docs__search. A client's own permission rules must follow the new names" in ran.out


async def test_latency_is_that_of_a_real_list(cli, docs):
    async def slowly(call):
        await asyncio.sleep(0.2)
        return await docs.usual(call)

    docs.on("prompts/list", slowly)
    docs.ttl_ms = 60_000
    cli.configure({"docs": docs})
    assert (await cli("check", "--json")).json["upstreams"]["docs"]["latency_ms"] >= 200


async def test_each_kind_of_trouble_comes_with_its_fix(cli, upstream):
    dead, guarded, page, broken, hung = [await upstream() for _ in range(5)]
    await dead.stop()
    guarded.refuse(401)
    page.refuse(404, "<html></html>", headers={"Content-Type": "text/html"})
    broken.on("tools/list", RpcError(-32000, "The index is corrupt"))
    hung.hold("prompts/list")
    token = "planted-secret-token"
    cli.configure(
        {
            "dead": dead,
            "guarded": guarded.entry(headers={"Authorization": f"Bearer {token}"}),
            "page": page,
            "broken": broken,
            "hung": hung,
            "absent": {"command": "no-such-program"},
            "dies": {"command": sys.executable, "args": ["-c", f"exit('bad {token}')"]},
            "unset": {"command": "${NO_SUCH_VARIABLE}"},
        },
        timeouts={"list_wait": 2},
    )
    ran = await cli("check", "--json")
    assert (ran.status, ran.json["ok"]) == (1, False)
    said = {name: f"{f['message']} {f['fix']}" for name, f in findings(ran, "error").items()}
    for name, advice in {
        "dead": "that the server is running",
        "guarded": "prompt-gateway login guarded",
        "page": "`url` is the MCP endpoint",
        "broken": "The index is corrupt",
        "hung": "raise `timeouts.list_wait`",
        "absent": "Install the program",
        "dies": "exited with code 1: bad [redacted] Run its command by hand",
        "unset": "NO_SUCH_VARIABLE is not set",
    }.items():
        assert advice in said[name]
    assert token not in ran.out + ran.err


async def test_many_tools_and_clashes_are_warnings(cli, docs, upstream):
    twin = await upstream()
    twin.tool("search")
    for number in range(127):
        twin.tool(f"tool{number}")
    cli.configure({"docs": docs.entry(prefix=""), "twin": twin.entry(prefix="")})
    assert list(findings(await cli("check", "--json"), "warning")) == ["twin"]
    twin.tool("one_too_many")
    ran = await cli("check", "--json")
    assert ran.status == 0
    assert "129 tools" in findings(ran, "warning")[None]["message"]


async def test_an_upstream_that_wants_the_callers_token_gets_it_from_the_environment(
    cli, docs, serve
):
    async def guard(request, message):
        if request.headers.get("Authorization") != "Bearer mine":
            return web.Response(status=401)
        return None

    docs.intercept = guard
    servers = {"docs": docs.entry(forward_headers={"X-Docs-Token": "Authorization"})}
    cli.configure(servers)
    ran = await cli("check", "--json")
    assert ran.status == 0
    assert "GATEWAY_HEADER_" in findings(ran, "warning")["docs"]["fix"]
    for where in ([], ["--url", (await serve(servers)).url]):
        ran = await cli("check", "--json", *where, GATEWAY_HEADER_X_DOCS_TOKEN="Bearer mine")
        row = ran.json["upstreams"]["docs"]
        assert (row["counts"]["prompts"], row["revision"]) == (1, "2026-07-28")


async def test_a_running_gateway_is_checked_as_it_is(cli, docs, serve):
    key = "k" * 32
    running = await serve(
        {"My Docs": docs, "absent": {"command": "no-such-program"}},
        auth={"keys": {"ops": {"key": key, "admin": True}}},
    )
    ran = await cli("check", "--json", "--url", running.url, GATEWAY_KEY=key)
    assert ran.json["upstreams"]["My Docs"]["counts"]["tools"] == 1
    assert (ran.status, list(findings(ran, "error"))) == (1, ["absent"])


async def test_a_running_gateway_tells_of_failing_calls_and_waiting_settings(cli, docs, serve):
    docs.tool("breaks", RpcError(-32001, "The quota is used up"))
    gateway = await serve({"docs": docs})
    await gateway.apply({"docs": docs}, listen={"port": 1})
    client = await gateway.connect()
    for _ in range(3):
        await failure(client.call("docs__breaks"))
    ran = await cli("check", "--json", "--url", gateway.url)
    assert "The quota is used up" in findings(ran, "error")["docs"]["message"]
    assert "listen.port" in findings(ran, "warning")[None]["message"]


async def test_what_would_stop_serve_is_found(cli, docs):
    for name in ("cert.pem", "key.pem"):
        (cli.folder / name).write_text("not PEM")
    cli.configure({"docs": docs}, listen={"tls": {"cert_file": "cert.pem", "key_file": "key.pem"}})
    ran = await cli("check")
    assert ran.status == 1
    assert "listen.tls" in ran.err


async def test_a_redis_url_is_checked_without_contacting_redis(cli, docs, tmp_path):
    absent = f"unix://:hunter2@{tmp_path.as_posix()}/absent"
    cli.configure({"docs": docs}, redis=absent, secret="s" * 32)
    assert (await cli("check")).status == 0
    cli.configure({"docs": docs}, redis=f"{absent}?db=first", secret="s" * 32)
    ran = await cli("check")
    assert ran.status == 1
    assert "`redis` is not a usable URL" in ran.err
    assert "hunter2" not in ran.out + ran.err


async def test_rules_that_match_nothing_are_warnings(cli, upstream):
    everything = await upstream()
    everything.tool("get-env")
    servers = {"everything": everything.entry(exclude=["everything__get-env"])}
    servers["off"] = {"command": "x", "disabled": True}
    rules = {"deny": ["everything__get_env", "off__*", "off__x"], "allow": ["evrything__*"]}
    cli.configure(servers, auth={"keys": {"ci": {"key": "k" * 32, **rules}}}, prompts="./prompts")
    ran = await cli("check", "--json")
    assert [each["message"] for each in ran.json["findings"] if each["level"] == "warning"] == [
        "prompts: is ignored: it is not a setting of the gateway or of a known client",
        "auth.keys.ci.allow: 'evrything__*' fits no server's prefix, so it matches nothing; "
        "did you mean 'everything__*'?",
        "auth.keys.ci.deny: 'everything__get_env' matches nothing that is listed; "
        "did you mean 'everything__get-env'?",
        "mcpServers.everything.exclude: 'everything__get-env' matches nothing that is listed; "
        "did you mean 'get-env'?",
    ]
    ran = await cli("check")
    assert (ran.status, ran.out.splitlines()[-1]) == (0, "1 of 2 upstreams up, 4 warnings.")


async def test_the_callers_token_is_masked_when_echoed_without_its_scheme(cli, docs):
    docs.on("tools/list", RpcError(-32000, "Bad token planted-token"))
    cli.configure({"docs": docs.entry(forward_headers={"X-Token": "Authorization"})})
    ran = await cli("check", GATEWAY_HEADER_X_TOKEN="Bearer planted-token")
    assert "Bad token [redacted]" in ran.out


async def test_what_would_fail_only_in_serve_is_found(cli, docs):
    cli.configure({"docs": docs}, log={"audit_file": "nowhere/audit.log"})
    assert "log.audit_file" in findings(await cli("check", "--json"), "warning")[None]["message"]
    assert "log.audit_file" in (await cli("serve")).err
    cli.configure({"docs": docs})
    (cli.folder / "state").mkdir(exist_ok=True)
    (cli.folder / "state/key.json").write_text("{")
    assert "key.json is damaged" in (await cli("check")).err


async def test_a_deny_may_name_the_prefix_of_a_disabled_server(cli, docs):
    auth = {"keys": {"ci": {"key": ANN, "deny": ["db__*"]}}}
    cli.configure(
        {"docs": docs, "sqlite": docs.entry(prefix="${PREFIX:-db}", disabled=True)}, auth=auth
    )
    assert findings(await cli("check", "--json"), "warning") == {}


async def test_a_server_that_the_key_may_not_use_is_no_problem(cli, docs, serve):
    auth = {"keys": {"ops": {"key": ANN, "admin": True, "allow": ["docs__*"]}}}
    gateway = await serve({"docs": docs, "hidden": docs}, auth=auth)
    ran = await cli("check", "--json", "--url", gateway.url, **{KEY_VARIABLE: ANN})
    assert (ran.status, ran.json["upstreams"]["hidden"]["state"]) == (0, "up")
    assert "access rules" in findings(ran, "note")["hidden"]["message"]


async def test_a_check_does_not_make_the_gateway_start_a_server_twice(cli, upstream, serve):
    old = await upstream(HANDSHAKE, "stdio")
    cli.configure({"old": old})

    async def starts():
        before = len(old.sessions)
        gateway = await serve({"old": old})
        await (await gateway.connect(capabilities={"elicitation": {}})).list()
        await gateway.close()
        return len(old.sessions) - before

    assert await starts() == 2
    await cli("check")
    assert await starts() == 1
