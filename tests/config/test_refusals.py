"""A bad config names the file, the key and what to do, and never a secret."""

import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.config.clients import dialects, keys
from gateway.config.errors import ConfigError
from gateway.config.load import load
from gateway.config.model import Config

URL = "https://docs.example.com/mcp"
ONE = f"mcpServers: {{a: {{url: {URL}}}}}\n"
KEYS = "auth: {keys: {ci: {key: hunter2}}}\n"
HASH = "sha256:f52fbd32b2b3b86ff88ef6c490628285f482af15ddcb29541f94bcf526a3f6c7"


def entry(keys):
    return f"mcpServers: {{a: {{url: {URL}, {keys}}}}}\n"


def key(keys):
    return ONE + f"auth: {{keys: {{ci: {{{keys}}}}}}}"


MISSPELLINGS = [
    (ONE + "auht: {keys: {}}", "auht: unknown setting; did you mean `auth`?"),
    (ONE + "Auth: {}", "did you mean `auth`?"),
    (ONE + "authentication: {keys: {ci: {key: hunter2}}}", "did you mean `auth`?"),
    (ONE + "promptsAsTools: true", "did you mean `prompts_as_tools`?"),
    (ONE + "secrets: [hunter2]", "did you mean `secret`?"),
    (ONE + "timeout: {grace: 1}", "did you mean `timeouts`?"),
    (ONE + "keys: {ci: {key: hunter2}}", "keys: belongs under `auth`"),
    (ONE + "exclude: [x]", "exclude: belongs under `mcpServers.<name>`"),
    (ONE + KEYS + "\u00a0\u00a0deny: [a__b]", "indent with plain spaces"),
    (ONE + "port: 9000", "port: belongs under `listen`"),
    (ONE + "mcp: {exclude: [a]}", "mcp.exclude: unknown setting; did you mean `excluded`?"),
    (ONE + "limits: {colour: 1}", "limits.colour: unknown setting; use one of request_bytes, "),
    ("mcpServer: {}", "did you mean `mcpServers`?"),
    (key("key: hunter2, alow: [x]"), "auth.keys.ci.alow: unknown setting; did you mean `allow`?"),
    (entry("exlude: [x]"), "mcpServers.a.exlude: unknown setting; did you mean `exclude`?"),
    (entry("disabeld: true"), "did you mean `disabled`?"),
    (entry("includeTool: [x]"), "did you mean `include_tools`?"),
    (entry("deny: [x]"), "use `include` or `exclude`"),
    (entry("disabledPrompts: [x]"), "use `include` or `exclude`"),
    (entry("secret: hunter2"), "mcpServers.a.secret: belongs at the top of the file"),
    (entry("auth: {keys: {ci: {key: hunter2}}}"), "a.auth: belongs at the top of the file"),
]
OPEN_DOORS = [
    (ONE + "auth:", "auth: is blank"),
    (ONE + "auth: {}", "auth: has no keys and no `oauth`"),
    (ONE + "auth: {keys: {}, rate_limit: {requests: 1}}", "auth: has no keys and no `oauth`"),
    (ONE + "auth: {oauth: }", "auth.oauth: is blank"),
    (ONE + "auth: {oauth: {issuer: https://a.example.com}}", "needs `listen.public_url` or"),
    (key('key: "${NOT_SET:-}"'), "auth.keys.ci.key: is empty"),
    (key("key: $OPS_KEY"), "auth.keys.ci.key: is a reference that was not filled in"),
    (key('key: "${OPS-KEY}"'), "key: is a reference that was not filled in"),
    (key('key: "${OPS_KEY:?}"'), "key: is a reference that was not filled in"),
    (key('key: "%OPS_KEY%"'), "key: is a reference that was not filled in"),
    (ONE + "secret: $GATEWAY_SECRET", "secret: is a reference that was not filled in"),
    (ONE + "secret: $(cat hunter2)", "secret: is a reference that was not filled in"),
    (ONE + "previous_secrets: ['{{ old }}']", "previous_secrets[0]: is a reference"),
    (key("admin: true"), "auth.keys.ci: needs exactly one of"),
    (key("key_hash: hunter2"), "key_hash: must be `sha256:`"),
    (key("key: hunter2 x"), "key: must be ASCII without spaces"),
    (key("key: hunter2, allow: "), "auth.keys.ci.allow: is blank"),
    (key("key: hunter2, allow: a__b"), "allow: must be a list"),
    (key("key: hunter2, deny: [a]"), "auth.keys.ci.deny[0]: matches nothing"),
    (ONE + f"auth: {{keys: {{a: {{key: hunter2}}, b: {{key_hash: {HASH}}}}}}}", "same key as a"),
    (entry("include: "), "mcpServers.a.include: is blank"),
    (entry("disabled: maybe"), "disabled: must be true or false"),
    (entry("disabledTools: rm"), "disabledTools: must be a list of tool names"),
    (ONE + "mcp: {allowed: a}", "mcp.allowed: must be a list"),
    (entry("forward_headers: {authorization: X-A}") + KEYS, "never goes upstream"),
    (entry("oauth: {}") + KEYS, "set `shared_identity: true`"),
    (entry("forward_headers: {Cookie: X-A}"), "Cookie cannot be forwarded"),
    (entry("forward_headers: {X-A: Mcp-Param-B}"), "Mcp-Param-B cannot be forwarded"),
    (entry("forward_headers: {X-A: Transfer-Encoding}"), "cannot be forwarded"),
]
VALUES = [
    ("", "has no servers"),
    ("mcpServers: {}", "has no servers"),
    ("- a", "must hold a table of settings"),
    ("mcpServers: [a]", "mcpServers: must be a table from each server's name"),
    (f"mcpServers: {{url: {URL}}}", "mcpServers.url: must be a table with `url` or `command`"),
    ("servers: {My Server: {args: []}}", 'servers."My Server": needs `url`'),
    ("servers: {a: {serverUrl: x.com/hunter2}}", "servers.a.serverUrl: must be a URL that starts"),
    ("servers: {a: {url: 'http://u:hunter2/@h'}}", "url: is not a valid URL"),
    ("servers: {a: {command: x, args: -k hunter2}}", "args: must be a list"),
    ("servers: {a: {command: x, args: [[hunter2]]}}", "args[0]: must be text"),
    ("servers: {a: {command: x, env: {TOKEN=hunter2}}}", 'env."TOKEN=...": has no value'),
    ("servers: {a: {command: x, oauth: true}}", "oauth: works only with `url`"),
    (entry("command: x"), "has both `url` and `command`"),
    (entry("type: htpp"), "type: must be stdio, http or sse"),
    (entry("isolation: none"), "isolation: must be 'shared', 'caller' or 'session'"),
    (entry("prefix: a__b"), "prefix: may hold only"),
    (entry("prefix: a_"), "prefix: may hold only"),
    (entry("prefix: false"), "prefix: must be text"),
    (entry("type: sse, protocol: 2026-07-28"), "has no HTTP+SSE transport"),
    (entry('headers: {A: "hunter2\\r\\nB: c"}'), "headers.A: must be one line of ASCII"),
    (entry("headers: {Authorization:Bearer hunter2}"), '"Authorization:...": has no value'),
    (entry("headers: {a: x, A: y}"), "headers.A: is given twice"),
    (entry("forward_headers: {X-A: Bearer hunter2}"), "fixed values belong under `headers`"),
    (entry("forward_headers: {X-A: B, X-B: b}"), "fills the same upstream header"),
    (entry("bearer_token_env_var: ghp_hunter2hunter2hunter2"), "not its value"),
    (entry("oauth: {grant: client_credentials}"), "needs `client_id` and `client_secret`"),
    (entry("oauth: {}, headers: {authorization: hunter2}"), "keep one"),
    (entry("call_timeout: 0"), "call_timeout: must be more than 0"),
    (entry("max_in_flight: true"), "max_in_flight: must be a whole number"),
    (key("key:hunter2"), 'auth.keys.ci."key:...": unknown setting'),
    (ONE + "auth: {keys: {ci: hunter2}}", "auth.keys.ci: must be a table of settings"),
    (ONE + "auth: {rate_limit: {per: 1m}}", "rate_limit.requests: is missing"),
    (ONE + "redis: redis://:hunter2@localhost", "redis: needs `secret`"),
    (ONE + "listen: 8808", "listen: must be a table of settings"),
    (ONE + "listen: {port: 70000}", "listen.port: must be at most 65535"),
    (ONE + "listen: {host: 'localhost:80'}", "listen.host: must be an address"),
    (ONE + "listen: {allowed_origins: [example.com]}", "allowed_origins[0]: must be * or one"),
    (ONE + "listen: {allowed_hosts: ['*.example.com']}", "must be * or one host"),
    (ONE + "listen: {allowed_hosts: ['https://example.com']}", "without scheme or path"),
]
SYNTAX = [
    (ONE + "secret: 'hunter2\n", "line 3, column 1: not valid YAML"),
    (ONE + "secret: *hunter2", "line 2, column 9: not valid YAML"),
    (ONE + "secret: !hunter2", "line 2, column 9: not valid YAML"),
    (ONE + "secret: !!int hunter2", "remove the tag"),
    (ONE + "log: !!python/name:os.getcwd ''", "not valid YAML"),
    (key("key: ${X}"), "quote values that hold ${...}"),
    ("mcpServers:\n\ta: {}", "indent with spaces"),
    ("mcpServers: &a {b: *a}", "not valid YAML"),
    (ONE + ONE.replace("a:", "b:"), "mcpServers: is given twice"),
    (ONE + KEYS + "auth: {single_caller: true}", "auth: is given twice"),
    (key("key: hunter2, deny: [a__b], deny: []"), "auth.keys.ci.deny: is given twice"),
    (ONE + "servers: {a: {command: x}}", "servers.a: is also defined at mcpServers.a"),
]


@pytest.mark.parametrize(("text", "expected"), MISSPELLINGS + OPEN_DOORS + VALUES + SYNTAX)
def test_refusal(refusal, tmp_path, text, expected):
    message = refusal(text)
    assert message.startswith(f"{tmp_path / 'gateway.yaml'}: ")
    assert expected in message
    assert "hunter2" not in message


@pytest.mark.parametrize("value", ["false", "/srv/shared", "None", "[a, [b]]", "{a: b}"])
def test_roots_of_another_form_get_one_plain_message(refusal, tmp_path, value):
    advice = "must be `client`, `none` or a list of folders, such as [/srv/docs]"
    assert (
        refusal(entry(f"roots: {value}"))
        == f"{tmp_path / 'gateway.yaml'}: mcpServers.a.roots: {advice}"
    )


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.json", '{/* a\nb */ "secret": "hunter2" "x": 1}', "line 2, column 26: not valid JSON"),
        ("a.json", r'{"secret": "C:\data\hunter2"}', "write each backslash twice"),
        ("a.json", '{"servers": {"a": {"url": "x"}, "a": {}}}', "servers.a: is given twice"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "{}".encode("utf-16"), "save it with the encoding UTF-8"),
        ("a.toml", 'secret = "hunter2"\nsecret = "x"\n', "line 2"),
        ("a.toml", r'secret = "C:\Users"', "single quotes"),
        ("a.json", "```json\n{}\n```", "Line 1 has a Markdown fence"),
        ("a.json", "{\n\u201cservers\u201d: {}}", "Line 2 has curly quotes"),
        ("a.toml", 'secret =\u00a0"hunter2"', "Line 1 has a no-break space"),
        ("a.txt", "{}", "name the file .json, .yaml or .toml"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_unreadable_file(refusal, name, content, expected):
    message = refusal(content, name)
    assert expected in message
    assert "hunter2" not in message


def test_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: cannot be read: No such file"):
        load(tmp_path / "gone.yaml")


def test_a_repeat_that_loses_nothing_of_ours_is_let_be(read):
    assert list(read("theme: a\ntheme: b\n" + ONE + ONE).servers) == ["a"]


def test_several_faults_are_reported_at_once(refusal):
    lines = refusal(entry("prefix: a b") + "auht: {}\nlimits: {nesting: 0}").splitlines()
    keys = [line.split(": ")[1] for line in lines]
    assert keys == ["auht", "mcpServers.a.prefix", "limits.nesting"]


def test_a_file_cannot_set_what_the_loader_fills_in(read):
    assert read(ONE + "skipped: {b: c}").skipped == {}


def test_control_characters_in_a_key_do_not_reach_the_terminal(refusal):
    assert '"a\\u001b[2J": a server' in refusal({"mcpServers": {"a\x1b[2J": {"url": URL}}})


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.com"])
def test_beyond_loopback_needs_auth_or_consent(read, refusal, host):
    for message in (refusal(ONE, host=host), refusal(ONE + f"listen: {{host: '{host}'}}")):
        assert "`auth.keys`" in message
        assert "`auth: {single_caller: true}`" in message
    assert read(ONE + KEYS, host=host).listen.host == host
    assert not read(ONE + "auth: {single_caller: true}", host=host).auth.enabled


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1.2.3", "::1", "[::1]", "localhost"])
def test_loopback_needs_neither(read, host):
    assert read(ONE + "listen: {host: 0.0.0.0}", host=host).listen.host == host.strip("[]")


def test_a_key_may_hold_a_dollar_sign(read):
    assert read(key("key: $x7Qm2vLp9")).auth.keys["ci"].key == "$x7Qm2vLp9"


def test_what_is_refused_only_with_auth_on(read):
    assert read(entry("forward_headers: {Authorization: Authorization}")).servers
    assert read(entry("oauth: {}")).servers
    assert read(entry("oauth: {}, shared_identity: true") + KEYS).servers


ENTRY_KEYS = [*keys.ENTRY_KEYS, *dialects.NESTED]
TOP_KEYS = [*Config.names(), "mcp", "projects", "inputs", "tools", "servers", "extensions", "agent"]
TOP_KEYS += ["permission", "permissions", "allowedMcpServers", "deniedMcpServers"]
TEXTS = st.sampled_from(["", "\0", "a/\0", "~\0", "\ud800", "${X}", "http://[", URL, "1e99", "~x"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            TEXTS | st.sampled_from(["keys", "key", "id", "port", "cache_bytes", "allowed"]),
            inner,
            max_size=2,
        )
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from([{"url": URL}, {"command": "./x"}]),
    st.dictionaries(st.sampled_from(ENTRY_KEYS), ANYTHING, max_size=2),
    st.dictionaries(st.sampled_from(TOP_KEYS), ANYTHING, max_size=1),
)
def test_no_shape_of_value_ends_in_a_traceback(read, base, more, top):
    with contextlib.suppress(ConfigError):
        assert isinstance(read({"mcpServers": {"a": base | more}, **top}), Config)
