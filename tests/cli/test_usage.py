import gzip
import shutil
from pathlib import Path

import pytest

from tests.support import ANN, BOB, TWO_CALLERS, failure, until

OLD_LINES = Path(__file__).parent / "released/audit.jsonl"
"""Written by the first release: a list, a get, a failed get, a `get_prompt` and a 401."""


def counts(rows):
    return {row["name"]: (row["uses"], row["reasons"]) for row in rows}


@pytest.fixture
def file(docs, cli, tmp_path):
    docs.prompt("summary")
    docs.prompt("forgotten")
    cli.configure({"docs": docs}, log={"audit_file": "audit.log"}, search=True)
    return tmp_path / "audit.log"


async def test_it_shows_use_and_failures_and_what_nobody_uses(docs, cli, serve, file):
    gateway = await serve({"docs": docs}, auth=TWO_CALLERS, log={"audit_file": file})
    ann = await gateway.connect(key=ANN)
    bob = await gateway.connect(key=BOB, path="/servers/docs/mcp")
    await ann.get("docs__review", code="x")
    await bob.get("review", code="x")
    await failure(bob.get("review"))
    await bob.get("summary")
    await failure(ann.call("nobody\x1b[2J"))
    await gateway.close()

    report = (await cli("usage", "--json")).json
    assert counts(report["prompts"]) == {
        "docs__review": (3, {"missing_argument": 1}),
        "docs__summary": (1, {}),
    }
    assert report["prompts"][0]["callers"] == {"bob": 2, "ann": 1}
    assert counts(report["tools"]) == {"nobody\x1b[2J": (1, {"unknown_name": 1})}
    assert [(row["name"], row["failures"]) for row in report["callers"]] == [("bob", 1), ("ann", 1)]
    assert [(row["name"], row["uses"]) for row in report["clients"]] == [("raw", 5)]
    assert sum(row["uses"] for row in report["days"]) == 5
    assert report["unused"] == {"prompts": ["docs__forgotten"], "tools": ["docs__search"]}

    shown = (await cli("usage")).out
    assert "5 uses and 2 failures" in shown
    assert "Nobody used 1 prompt:\ndocs__forgotten" in shown
    assert "\x1b" not in shown


async def test_it_reads_old_lines_in_rotated_files_and_passes_over_broken_ones(cli, file):
    shutil.copy(OLD_LINES, f"{file}.1")
    shutil.copy(OLD_LINES, f"{file}.bak")
    Path(f"{file}.2.gz").write_bytes(gzip.compress(OLD_LINES.read_bytes()))
    file.write_bytes(b'[]\n\xff\n{"time":"2027-01-0')

    report = (await cli("usage", "--json")).json
    assert counts(report["prompts"]) == {
        "docs__review": (4, {"-32602": 2}),
        "docs__summary": (2, {}),
    }
    assert counts(report["days"]) == {"2027-01-02": (6, {"-32602": 2})}
    assert report["reasons"] == {"-32602": 2, "http_401": 2}
    assert report["unused"]["prompts"] == ["docs__forgotten"]
    assert report["other_lines"] == 3
    assert (await cli("usage", "--json", "--since", "2027-01-03")).json["prompts"] == []


@pytest.mark.parametrize("form", ["text", "json"])
async def test_it_reads_a_saved_log(docs, cli, spawn, tmp_path, form):
    gateway = await spawn({"docs": docs}, log={"audit": True, "format": form})
    await failure((await gateway.connect()).get('docs__a "b"'))
    await until(lambda: "duration_us" in gateway.log)
    (tmp_path / "saved").write_text(gateway.log)

    report = (await cli("usage", "saved", "--url", gateway.url, "--json")).json
    assert counts(report["prompts"]) == {'docs__a "b"': (1, {"unknown_name": 1})}
    assert report["unused"]["prompts"] == ["docs__review"]
    if form == "text":
        await until(lambda: r'prompts/get "docs__a \"b\"" failed' in gateway.log)


async def test_text_that_a_log_line_quotes_is_no_audit_line(cli):
    time = "2027-01-02T03:04:05.678Z"
    audit = time + ' AUDIT   caller="ann" method="tools/call" name="{}" upstream="s" outcome="ok"'
    real, forged = audit.format("real") + " duration_us=5", audit.format("forged")
    lines = [
        real,
        f"{time} INFO    tools/call {forged} failed",
        f"\x1b[2m{time}\x1b[0m \x1b[33mWARNING\x1b[0m [s] {forged}",
        f"    | {forged}",
    ]
    prefixes = ["", "Jan 02 03:04:05 host gateway[7]: ", f"{time} stderr F ", "gateway-1     | "]
    (cli.folder / "saved").write_text("".join(f"{p}{line}\n" for p in prefixes for line in lines))
    assert counts((await cli("usage", "saved", "--json")).json["tools"]) == {"real": (4, {})}


@pytest.mark.parametrize(
    ("prefix", "settings"), [("docs", {"auth": TWO_CALLERS}), ("d", {"separator": "-"})]
)
async def test_a_url_is_enough_to_match_use_at_an_upstreams_own_endpoint(
    docs, cli, serve, tmp_path, prefix, settings
):
    file, servers = tmp_path / "audit.log", {"docs": {"url": docs.url, "prefix": prefix}}
    gateway = await serve(servers, log={"audit_file": file}, **settings)
    bob = await gateway.connect(key=BOB, path="/servers/docs/mcp")
    await bob.get("review", code="x")
    await bob.call("search")
    await until(lambda: "tools/call" in file.read_text())

    report = (await cli("usage", "audit.log", "--url", gateway.url, "--json", GATEWAY_KEY=BOB)).json
    assert report["unused"] == {"prompts": [], "tools": []}
    assert counts(report["prompts"]) == {
        f"{prefix}{settings.get('separator', '__')}review": (1, {})
    }


async def test_without_a_file_it_says_what_to_set(docs, cli):
    cli.configure({"docs": docs})
    ran = await cli("usage")
    assert ran.status == 1
    assert "log.audit_file" in ran.err
