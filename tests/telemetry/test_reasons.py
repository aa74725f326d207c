"""Why a request failed, which application sent it, and the id that joins its lines."""

import json
import logging

import pytest

from gateway.routing.naming.lock import Lock
from tests.support import ANN, BOB, ERAS, HANDSHAKE, RpcError, failure, text

CALLERS = {"keys": {"ann": {"key": ANN, "admin": True}, "bob": {"key": BOB, "deny": ["*secret"]}}}


@pytest.fixture
async def docs(upstream):
    docs = await upstream()
    docs.prompt("review", "Review {code}", required=["code"])
    docs.prompt("secret")
    docs.prompt("breaks", RpcError(-32603, "The disk is full"))
    docs.tool("fails", {"content": [text("private words")], "isError": True})
    docs.tool("hangs")
    return docs


@pytest.fixture
def audited(serve, tmp_path):
    """Starts a gateway, whose `lines()` stops it and gives the audit lines that name something."""
    file = tmp_path / "audit.log"

    async def start(servers, **settings):
        gateway = await serve(servers, log={"audit_file": file}, **settings)

        async def lines():
            await gateway.close()
            return [line for line in map(json.loads, file.read_text().splitlines()) if line["name"]]

        gateway.lines = lines
        return gateway

    return start


@pytest.mark.parametrize("prefix", ["docs__", ""])
@pytest.mark.parametrize("revision", ERAS)
async def test_failures_with_one_code_have_their_own_reasons(docs, audited, revision, prefix):
    entry = docs.entry(prefix=prefix[:4], call_timeout=0.5)
    gateway = await audited({"docs": entry}, auth=CALLERS)
    client = await gateway.connect(revision, key=BOB)
    denied, typo, *_ = [
        await failure(client.get(prefix + name)) for name in ("secret", "revew", "review", "breaks")
    ]
    await client.call(prefix + "fails")
    docs.hold("tools/call")
    await failure(client.call(prefix + "hangs"))

    lines = await gateway.lines()
    assert [(line["outcome"], line["reason"]) for line in lines] == [
        ("-32602", "denied"),
        ("-32602", "unknown_name"),
        ("-32602", "missing_argument"),
        ("-32603", "upstream_error"),
        ("tool_error", "tool_error"),
        ("-32603", "timeout"),
    ]
    assert {line["client"] for line in lines} == {"raw"}
    assert len({line["request_id"] for line in lines}) == len(lines)
    assert denied.message.replace("secret", "revew") == typo.message


async def test_a_typo_is_one_however_it_is_refused(docs, audited):
    auth = {"keys": {**CALLERS["keys"], "bob": {"key": BOB, "allow": ["docs__review"]}}}
    gateway = await audited({"docs": docs}, auth=auth)
    ann, bob = await gateway.connect(key=ANN), await gateway.connect(key=BOB)
    for client, name in ((ann, "docs__revew"), (bob, "docs__revew"), (bob, "nobody__review")):
        await failure(client.get(name))
    assert [line["reason"] for line in await gateway.lines()] == ["unknown_name"] * 3


async def test_what_the_lock_withholds_is_told_apart(docs, audited, tmp_path):
    Lock.of([]).write(tmp_path / "lock.json")
    gateway = await audited({"docs": docs}, lock_file=str(tmp_path / "lock.json"))
    await failure((await gateway.connect()).call("docs__fails"))
    assert [line["reason"] for line in await gateway.lines()] == ["withheld"]


async def test_a_call_over_the_rate_limit_is_recorded_with_its_name(docs, audited):
    gateway = await audited({"docs": docs}, auth=CALLERS | {"rate_limit": {"requests": 1}})
    client = await gateway.connect(key=BOB)
    await client.list()
    await client.post(client.message("prompts/get", {"name": "docs__review"}))
    [line] = await gateway.lines()
    wanted = {"caller": "bob", "client": "raw", "name": "docs__review", "reason": "rate_limited"}
    assert wanted.items() <= line.items()


async def test_get_prompt_is_audited_as_the_prompt(docs, audited):
    gateway = await audited({"docs": docs}, prompts_as_tools=True)
    client = await gateway.connect()
    for arguments in ({"code": "x"}, {}):
        params = {"name": "docs__review", "arguments": arguments}
        await client.request("tools/call", {"name": "get_prompt", "arguments": params})
    assert [(x["method"], x["name"], x.get("reason")) for x in await gateway.lines()] == [
        ("prompts/get", "docs__review", None),
        ("prompts/get", "docs__review", "missing_argument"),
    ]


async def test_a_session_keeps_its_clients_name_through_a_restart(docs, serve, audited):
    first = await serve({"docs": docs})
    client = await first.connect(HANDSHAKE)
    await first.close()
    second = await audited({"docs": docs}, listen={"port": int(first.url.rpartition(":")[2])})
    await client.get("docs__secret")
    assert [line["client"] for line in await second.lines()] == ["raw"]


async def test_a_session_of_the_first_release_carries_on_without_a_clients_name(docs, audited):
    issued = (
        "AQYgYUnpwcncVi3CNRbwNwP_kwwKixZTo5cY0f8oCgOMhZeQd5KS_iH6MXsX5GVHf-ikDUkuTJUzsM7Koq8pHBBg"
        "oN_V25l7yyKT1n0CBo4tEhQjzRksj1Bq2c0LP7RD"
    )
    gateway = await audited({"docs": docs}, secret="s" * 32)
    client = await gateway.connect(HANDSHAKE, initialize=False)
    await client.request(
        "prompts/get", {"name": "docs__secret"}, headers={"Mcp-Session-Id": issued}
    )
    assert [(line["outcome"], line["client"]) for line in await gateway.lines()] == [("ok", "")]


async def test_a_failures_log_line_has_the_id_of_its_audit_line(docs, spawn, tmp_path):
    docs.prompt("picky", RpcError(-32602, "'private words' is no colour"))
    gateway = await spawn({"docs": docs}, log={"audit": True, "format": "json"})
    client = await gateway.connect()
    await failure(client.get("docs__breaks"))
    await failure(client.get("docs__picky"))
    await client.call("docs__fails")
    await gateway.close()

    lines = [json.loads(line) for line in gateway.log.splitlines() if line.startswith("{")]
    logged = {x["request_id"]: x for x in lines if x["level"] != "audit" and "request_id" in x}
    breaks, picky, fails = [logged[line["request_id"]] for line in lines if line.get("reason")]
    assert breaks["message"].endswith("(-32603, upstream_error): The disk is full")
    assert [each["level"] for each in (breaks, picky, fails)] == ["warning", "info", "info"]
    assert "private words" not in gateway.log


async def test_an_error_that_may_quote_a_callers_token_is_not_repeated(docs, serve, caplog):
    docs.prompt("echo", lambda call: RpcError(-32001, f"Bad token {call.headers['x-token']}"))
    gateway = await serve({"docs": docs.entry(forward_headers={"X-Token": "X-Token"})})
    await failure((await gateway.connect(headers={"X-Token": "hunter2"})).get("docs__echo"))
    assert "-32001" in caplog.text
    assert "hunter2" not in caplog.text + (await gateway.get("/console/data"))[1]


LONG = "private words " * 40


@pytest.mark.parametrize(
    ("value", "message", "shown"),
    [
        ("private.txt", "No file 'private.txt' here", "No file '[argument]' here"),
        ({"in": [48151623]}, "Card 48151623 is over", "Card [argument] is over"),
        ("private\nwords", "Bad 'private\\nwords'", "Bad '[argument]'"),
        (LONG, f"Bad {LONG[:25]}...{LONG[-25:]}", "Bad [argument]…"),
        (LONG, "x" * 305 + LONG, "x" * 300),
        (LONG * 300, f"Bad {LONG}", "left out"),
        ([f"private{n}" for n in range(1001)], "Bad private0", "left out"),
    ],
    ids=["whole", "nested", "escaped", "shortened", "at the cut", "large", "many"],
)
async def test_a_message_is_quoted_without_the_arguments(
    docs, serve, caplog, value, message, shown
):
    docs.tool("parse", RpcError(-32001, message))
    gateway = await serve({"docs": docs})
    error = await failure((await gateway.connect()).call("docs__parse", input=value))
    assert error.message == message
    for seen in (caplog.text, (await gateway.status("docs"))["last_error"]):
        assert shown in seen
        assert "private" not in seen


async def test_a_flood_of_mistakes_is_cut_short_and_hides_no_failure(docs, serve, caplog, clock):
    caplog.set_level(logging.INFO, "gateway")
    client = await (await serve({"docs": docs})).connect()
    for _ in range(150):
        await failure(client.get("nobody__review"))
    await failure(client.get("docs__breaks"))
    assert caplog.text.count("unknown_name") < 150
    assert "further failures are left out" in caplog.text
    assert "The disk is full" in caplog.text
