import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gateway.config.errors import ConfigError
from gateway.config.model import Config, Limits, ServerConfig, Timeouts
from gateway.config.restart import applicable

DOCS = {"url": "https://docs.example.com/mcp"}
KEYS = {"keys": {"ci": {"key": "k-123456"}}}


def config(servers=None, **more):
    return Config.model_validate({"mcpServers": servers or {"a": DOCS}, **more})


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(2, 2), ("1.5", 1.5), ("500ms", 0.5), ("2m", 120), ("1h30m", 5400), ("7 d", 604800), (0, 0)],
)
def test_durations(written, seconds):
    assert Timeouts(grace=written).grace == seconds


@pytest.mark.parametrize("written", ["", "soon", "1,5s", "1m30", "-1s", -1, True, "inf", "2w"])
def test_bad_durations(written):
    with pytest.raises(ValidationError):
        Timeouts(grace=written)


@pytest.mark.parametrize(
    ("written", "size"),
    [(10, 10), ("10", 10), ("16MiB", 2**24), ("1.5 kb", 1500), ("1Gi", 2**30), ("0.1KiB", 102)],
)
def test_sizes(written, size):
    assert Limits(cache_bytes=written).cache_bytes == size


@pytest.mark.parametrize("written", ["16M", "1,5MB", 0, "big", float("inf")])
def test_bad_sizes(written):
    with pytest.raises(ValidationError):
        Limits(cache_bytes=written)


def test_a_long_call_timeout_is_not_cut_by_the_default_maximum():
    assert ServerConfig(**DOCS, call_timeout="2h").max_call_time == 7200
    assert ServerConfig(**DOCS, call_timeout="2h", max_call_time=5).max_call_time == 5


@pytest.mark.parametrize(
    ("key", "prefix"),
    [
        ("docs", "docs"),
        ("My Server", "My_Server"),
        ("__a__b.c-d_", "a_b_c-d"),
        ("github.com/owner/name/", "name"),
        ("@scope/server-x", "server-x"),
        (r"C:\tools\lint", "lint"),
        ("Café (dev)", "Cafe_dev"),
    ],
)
def test_prefix_from_a_key(key, prefix):
    made = config({key: DOCS})
    assert made.prefix(key) == made.label(key) == prefix


def test_keys_in_another_script_get_distinct_prefixes():
    made = config({"文档": DOCS, "工单": DOCS})
    assert len({"", made.prefix("文档"), made.prefix("工单")}) == 3


def test_unprefixed_servers_keep_their_labels():
    made = config({"My Server": DOCS | {"prefix": ""}, "b": DOCS | {"prefix": ""}})
    assert (made.prefix("My Server"), made.label("My Server")) == ("", "My_Server")


@pytest.mark.parametrize(
    "servers",
    [
        {"a b": DOCS, "a_b": DOCS},
        {"Docs": DOCS, "docs": DOCS},
        {"x/a": DOCS, "y/a": DOCS},
        {"a": DOCS | {"prefix": ""}, "b": DOCS | {"prefix": "A"}},
    ],
)
def test_equal_prefixes_or_labels_are_refused(refusal, servers):
    message = refusal({"servers": servers})
    assert ": servers." in message
    assert "would both go by the prefix" in message


@pytest.mark.parametrize(("key", "separator"), [("a-b", "-"), ("a-", "--"), ("a b", "_")])
def test_a_prefix_may_not_run_into_the_separator(key, separator):
    with pytest.raises(ValidationError, match="runs into the separator"):
        config({key: DOCS}, separator=separator)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("a_-./ é文", min_size=1).filter(str.strip), st.text("a_-"))
def test_any_key_gives_names_that_cut_back(key, own):
    prefix = config({key: DOCS}).prefix(key)
    assert prefix
    assert f"{prefix}__{own}".split("__", 1) == [prefix, own]


def test_settings_that_need_a_restart_keep_their_running_values():
    running = config(secret="old-secret", redis="redis://:old-password@localhost")
    listen = {"port": 1, "allowed_hosts": ["example.com"]}
    applied, waiting = applicable(running, config({"b": DOCS}, secret="new-secret", listen=listen))
    assert waiting == ["listen.port", "redis"]
    assert (applied.listen.port, applied.redis) == (8808, running.redis)
    assert (list(applied.servers), applied.listen.allowed_hosts) == (["b"], ("example.com",))
    assert applied.secrets == {"old-password", "new-secret"}


def test_a_reload_cannot_open_a_gateway_that_is_still_bound_to_the_world():
    with pytest.raises(ConfigError, match=r"listen\.host cannot change without a restart"):
        applicable(config(listen={"host": "0.0.0.0"}, auth=KEYS), config())
