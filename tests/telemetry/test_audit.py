import json
import sys

import pytest

import gateway.clock
from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.telemetry import sink
from gateway.telemetry.records.audit import Audit
from gateway.telemetry.records.record import Record
from gateway.telemetry.redact import register
from tests.support import ERAS, failure, until

KEYS = {"keys": {"ci": {"key": "ci-key-0123456789abcdef"}}}


def audit(**settings):
    return Audit(Config.model_validate({"mcpServers": {}, **settings}))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "audit.log"


@pytest.mark.parametrize(
    ("settings", "enabled"),
    [
        ({}, False),
        ({"auth": KEYS}, True),
        ({"auth": KEYS, "log": {"audit": False}}, False),
        ({"log": {"audit": True}}, True),
    ],
)
def test_it_is_on_with_auth_unless_set(settings, enabled):
    assert audit(**settings).enabled is enabled


def test_a_line_says_who_asked_for_what_and_how_it_ended(file, monkeypatch):
    trail = audit(log={"audit_file": file})
    for now in (1_800_000_000.0625, 1_800_000_061.5):
        monkeypatch.setattr(gateway.clock, "wall", lambda now=now: now)
        trail.write(
            Record("ci", "prompts/get", "docs__review", "docs", "ok", 12500, "", "app", "a-1")
        )
    trail.close()
    first, second = lines(file)
    assert first == {
        "time": "2027-01-15T08:00:00.062Z",
        "level": "audit",
        "version": 1,
        "caller": "ci",
        "method": "prompts/get",
        "name": "docs__review",
        "upstream": "docs",
        "outcome": "ok",
        "duration_us": 12500,
        "client": "app",
        "request_id": "a-1",
    }
    assert second["time"] == "2027-01-15T08:01:01.500Z"
    assert sys.platform == "win32" or file.stat().st_mode & 0o777 == 0o600


def test_a_name_from_a_client_is_bounded_escaped_and_redacted(file):
    register(["hunter2"])
    trail = audit(log={"audit_file": file})
    odd = '"}\n{"caller":"ops\x1b\x7f\u2028\ud83d %s'
    for name in (odd, "x" * 1_000_000, "is hunter2"):
        trail.write(Record("ci", "prompts/get", name, "", "-32602", 0))
    trail.close()
    assert [line["name"] for line in lines(file)] == [odd, "x" * 256 + "…", "is [redacted]"]
    assert all(line.isprintable() for line in file.read_text("ascii").splitlines())


def test_without_a_file_it_goes_to_the_log_in_the_logs_format(logged):
    text, as_json = logged("""
        for form in ("text", "json"):
            config = Config(mcpServers={}, log=Log(audit=True, format=form, level="error"))
            Audit(config).write(Record("ci", "tools/call", "a b", "docs", "tool_error", 1000000))
    """)
    assert text.endswith(
        'Z AUDIT   caller="ci" method="tools/call" name="a b" upstream="docs" '
        'outcome="tool_error" duration_us=1000000 client="" request_id=""'
    )
    assert json.loads(as_json)["outcome"] == "tool_error"


async def test_a_file_that_is_rotated_is_started_again(file):
    trail = audit(log={"audit_file": file})
    trail.write(Record("ci", "ping", "before", "", "ok", 0))
    await until(file.read_text)
    old = file.rename(file.with_suffix(".1"))
    trail.write(Record("ci", "ping", "after", "", "ok", 0))
    trail.close()
    assert [line["name"] for line in lines(old) + lines(file)] == ["before", "after"]


def test_a_request_that_outlives_a_reload_is_still_recorded(file):
    trail = audit(log={"audit_file": file})
    trail.close()
    trail.write(Record("ci", "ping", "", "", "ok", 0))
    trail.close()
    assert len(lines(file)) == 1


def test_a_file_that_cannot_be_opened_is_an_error_at_once(tmp_path):
    with pytest.raises(ConfigError, match="missing"):
        audit(log={"audit_file": tmp_path / "missing" / "audit.log"})


def test_a_file_that_fails_later_is_reported_and_counted(file, caplog):
    trail, before = audit(log={"audit_file": file}), sink.dropped_lines
    file.unlink()
    file.mkdir()
    trail.write(Record("ci", "ping", "", "", "ok", 0))
    trail.close()
    assert f"Cannot write to the audit file {file}" in caplog.text
    assert sink.dropped_lines == before + 1


@pytest.mark.parametrize("revision", ERAS)
async def test_requests_are_recorded_without_their_content(upstream, serve, file, revision):
    docs = await upstream()
    docs.prompt("review", "Review {code}", required=["code"])
    gateway = await serve({"docs": docs}, auth=KEYS, log={"audit_file": file})
    client = await gateway.connect(revision, key=KEYS["keys"]["ci"]["key"])
    await client.get("docs__review", code="private words")
    await failure(client.get("nobody__review"))
    await gateway.close()

    gets = [line for line in lines(file) if line["method"] == "prompts/get"]
    assert [(line["name"], line["upstream"], line["outcome"]) for line in gets] == [
        ("docs__review", "docs", "ok"),
        ("nobody__review", "", "-32602"),
    ]
    assert all("ci" in line["caller"] and line["duration_us"] > 0 for line in gets)
    assert "private words" not in file.read_text()
    assert "ci-key" not in file.read_text()


def test_a_caller_keeps_its_name_though_a_header_holds_the_same_word(file):
    register(["platform"])
    trail = audit(log={"audit_file": file})
    trail.write(Record("platform", "prompts/list", "", "platform", "ok", 0))
    trail.close()
    assert [(line["caller"], line["upstream"]) for line in lines(file)] == [("platform",) * 2]


async def test_a_page_refused_to_a_key_leaves_a_line(file, serve):
    gateway = await serve({}, auth=KEYS, log={"audit_file": file})
    sent = {"Authorization": f"Bearer {KEYS['keys']['ci']['key']}"}
    assert (await gateway.get("/status", sent))[0] == 403
    assert [line["outcome"] for line in await until(lambda: lines(file))] == ["http_403"]


def test_a_long_caller_shows_that_it_is_cut(file):
    trail = audit(log={"audit_file": file})
    trail.write(Record("x" * 300, "prompts/list", "", "", "ok", 0))
    trail.close()
    assert [line["caller"] for line in lines(file)] == ["x" * 256 + "…"]
