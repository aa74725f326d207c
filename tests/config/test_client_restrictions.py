"""What a client keeps off, in its config or in the files that it reads with it, stays off."""

import json

import pytest

from gateway.config.sections.tool_rules import passes

TOOLS = ["query", "drop_table", "drop.index"]
DB, DOCS = {"command": "db", "args": ["-v"]}, {"url": "https://docs.example.com/mcp"}
SERVERS = {"mcpServers": {"db": DB, "docs": DOCS}}
GEMINI, CLAUDE = "project/.gemini/settings.json", "project/.mcp.json"
CONFIGS = {
    GEMINI: SERVERS,
    CLAUDE: SERVERS,
    "project/.cursor/mcp.json": SERVERS,
    "home/.copilot/mcp-config.json": SERVERS,
    "project/.vscode/mcp.json": {"servers": SERVERS["mcpServers"]},
    "project/.zed/settings.json": {"context_servers": SERVERS["mcpServers"]},
    "project/opencode.json": {"mcp": SERVERS["mcpServers"]},
    "home/.config/goose/config.yaml": {"extensions": SERVERS["mcpServers"]},
    "home/.continue/config.yaml": {"mcpServers": [DB | {"name": "db"}, DOCS | {"name": "docs"}]},
    "project/.codex/config.toml": (
        '[mcp_servers]\ndb = {command = "db", args = ["-v"]}\n'
        'docs.url = "https://docs.example.com/mcp"'
    ),
}
CURSOR, COPILOT, VS_CODE, ZED, OPENCODE, GOOSE, CONTINUE, CODEX = list(CONFIGS)[2:]
CLAUDE_SETTINGS = "project/.claude/settings.json"
POLICY = "home/.gemini/policies/mine.toml"
REQUIREMENTS = "system/etc/codex/requirements.toml"
BUILD = "project/.opencode/agents/build.md"
VS_CODE_SETTINGS = "home/.config/Code/User/settings.json"
OFF = None


def policy(*rules):
    lines = (["[[rule]]", *(f"{k} = {json.dumps(v)}" for k, v in rule.items())] for rule in rules)
    return "\n".join(line for rule in lines for line in rule)


def deny(*patterns):
    return {"permissions": {"deny": patterns}}


def required(db):
    """Codex's list of allowed servers, with this identity for `db`."""
    docs = 'url = {match = "regex", expression = "https://docs.*"}'
    return f"[mcp_servers]\ndocs.identity.{docs}\n" + (db and f"db.identity.command = {db}")


def listed(*rules):
    """opencode's `permissions`."""
    keys = ("action", "resource", "effect")
    return {"permissions": [dict(zip(keys, rule.split(), strict=True)) for rule in rules]}


def markdown(fields):
    return f"---\ndescription: Use when: [asked]\n  to build\n{fields}\n---\nYou build.\n---\n"


def agent(**settings):
    return {"agent": settings}


@pytest.fixture
def offered(read, write, tmp_path):
    """The tools of `db` and of `docs`, when one of the client's files also says `content`."""

    def offered(config, file, content):
        if file != config:
            write(file, content)
        loaded = read(CONFIGS[config] | content if file == config else CONFIGS[config], config)
        assert set(loaded.skip_kinds.values()) <= {"disabled"}
        assert file == config or tmp_path / file in loaded.companions
        return [
            [tool for tool in TOOLS if all(passes(rules, tool) for rules in server.tool_rules)]
            if (server := loaded.servers.get(name))
            else OFF
            for name in ("db", "docs")
        ]

    return offered


DENY_DB = {"mcpName": "db", "toolName": "*", "decision": "deny", "priority": 10}
ALLOW_QUERY = {"mcpName": "db", "toolName": ["query"], "decision": "allow", "priority": 20}
NO_DROP = ["query", "drop.index"]
ONLY_DB = [
    (GEMINI, GEMINI, {"tools": {"exclude": ["mcp_db_drop_table", "run_shell_command"]}}, NO_DROP),
    (GEMINI, GEMINI, {"excludeTools": ["db__drop_table"]}, NO_DROP),
    (GEMINI, GEMINI, {"tools": {"exclude": ["mcp_db_*"]}}, []),
    (GEMINI, GEMINI, {"tools": {"core": ["mcp_db_query"], "allowed": ["mcp_docs_*"]}}, ["query"]),
    (GEMINI, GEMINI, {"mcp": {"excluded": [" DB"]}}, OFF),
    (GEMINI, "home/.gemini/mcp-server-enablement.json", {"db": {"enabled": False}}, OFF),
    (GEMINI, "home/.gemini/settings.json", {"mcp": {"allowed": ["docs"]}}, OFF),
    (GEMINI, "system/etc/gemini-cli/settings.json", {"mcp": {"excluded": ["db"]}}, OFF),
    (GEMINI, POLICY, policy(ALLOW_QUERY, DENY_DB), ["query"]),
    (GEMINI, POLICY, policy(ALLOW_QUERY | {"argsPattern": "select"}, DENY_DB), []),
    (GEMINI, POLICY, policy(DENY_DB | {"toolName": "drop_table", "argsPattern": "x"}), NO_DROP),
    (GEMINI, POLICY, policy(DENY_DB | {"modes": ["plan"]}), TOOLS),
    (CLAUDE, CLAUDE_SETTINGS, deny("mcp__db__drop_table", "Bash(rm *)", "mcp__dbs"), NO_DROP),
    (CLAUDE, CLAUDE_SETTINGS, deny("mcp__db__drop_index"), ["query", "drop_table"]),
    (CLAUDE, "home/.claude/settings.json", deny("mcp__db"), []),
    (CLAUDE, "project/.claude/settings.local.json", {"disabledMcpjsonServers": ["db"]}, OFF),
    (CLAUDE, CLAUDE_SETTINGS, {"deniedMcpServers": [{"serverCommand": ["db", "-v"]}]}, OFF),
    (CLAUDE, CLAUDE_SETTINGS, {"deniedMcpServers": [{"serverCommand": ["db"]}]}, TOOLS),
    (CLAUDE, CLAUDE_SETTINGS, {"allowedMcpServers": [{"serverUrl": "*://*.Example.com"}]}, OFF),
    (
        CLAUDE,
        "system/etc/claude-code/managed-settings.json",
        {
            "allowedMcpServers": [
                {"serverName": "db"},
                {"serverName": "docs"},
                {"serverCommand": ["x"]},
            ]
        },
        OFF,
    ),
    (CURSOR, "project/.cursor/cli.json", deny("Mcp(db:drop*)", "Shell(*)"), ["query"]),
    (COPILOT, "home/.copilot/settings.json", {"disabledMcpServers": ["db"]}, OFF),
    (OPENCODE, OPENCODE, {"tools": {"db_*": False, "db_query": True, "bash": False}}, ["query"]),
    (OPENCODE, OPENCODE, {"permission": {"*": "deny", "docs_*": "ask"}}, []),
    (OPENCODE, OPENCODE, {"permission": {"db_query": "allow", "db*": {"*": "deny"}}}, []),
    (OPENCODE, "home/.config/opencode/opencode.jsonc", {"tools": {"db_drop*": False}}, ["query"]),
    (OPENCODE, "project/.opencode/opencode.json", {"mcp": {"db": {"enabled": False}}}, OFF),
    (OPENCODE, OPENCODE, agent(build={"tools": {"db_drop*": False}}), ["query"]),
    (OPENCODE, OPENCODE, agent(plan={"permission": "deny"}), TOOLS),
    (
        OPENCODE,
        OPENCODE,
        {"default_agent": "ask", "tools": {"db_*": False}}
        | agent(ask={"permission": {"db_query": "allow"}}),
        ["query"],
    ),
    (OPENCODE, BUILD, markdown("permission:\n  db_drop_table: deny"), NO_DROP),
    (OPENCODE, BUILD, markdown("permissions:\n- {action: db_*, resource: '*', effect: deny}"), []),
    (OPENCODE, BUILD, "You build.", TOOLS),
    (OPENCODE, "home/.config/opencode/agent/build.md", markdown("tools: {db_*: false}"), []),
    (OPENCODE, "project/.opencode/agent/a/b.md", markdown("name: build\ntools: {db_*: false}"), []),
    (OPENCODE, "project/.opencode/agents/plan.md", markdown("permission: deny"), TOOLS),
    (OPENCODE, "project/.opencode/agents/plan.md", markdown("permission:\n  *: deny"), TOOLS),
    (OPENCODE, OPENCODE, listed("db_* * deny", "db_query * ask", "* *.env deny"), ["query"]),
    (OPENCODE, OPENCODE, {"agents": {"build": listed("db_drop_table * deny")}}, NO_DROP),
    (OPENCODE, OPENCODE, {"agents": {"plan": listed("* * deny")}}, TOOLS),
    (OPENCODE, "home/.config/opencode/config.json", {"tools": {"db_*": False}}, []),
    (OPENCODE, "system/etc/opencode/opencode.json", {"permission": {"db_*": "deny"}}, []),
    (CODEX, "home/.codex/config.toml", 'mcp_servers.db.disabled_tools = ["drop_table"]', NO_DROP),
    (CODEX, "system/etc/codex/config.toml", 'mcp_servers.db.enabled_tools = ["query"]', ["query"]),
    (CODEX, "system/etc/codex/managed_config.toml", "mcp_servers.db.enabled = false", OFF),
    (CODEX, REQUIREMENTS, required(""), OFF),
    (CODEX, REQUIREMENTS, required('"db"'), TOOLS),
    (CODEX, REQUIREMENTS, required('"other"'), OFF),
    (CODEX, REQUIREMENTS, required('{executable = "db", args = []}'), OFF),
    (CODEX, REQUIREMENTS, required('{executable="db", args=[{match="prefix", value="-"}]}'), TOOLS),
    (CODEX, REQUIREMENTS, required('{executable="db", args=[{match="exact", value="-"}]}'), OFF),
    (CODEX, REQUIREMENTS, 'allowed_approval_policies = ["never"]', TOOLS),
    (GEMINI, "system/etc/gemini-cli/system-defaults.json", {"mcp": {"excluded": ["db"]}}, OFF),
    (GOOSE, "home/.config/goose/permission.yaml", "user: {never_allow: [db__drop_table]}", NO_DROP),
    (
        ZED,
        ZED,
        agent(tool_permissions={"tools": {"mcp:db:drop_table": {"default": "deny"}}}),
        NO_DROP,
    ),
    (
        ZED,
        "home/.config/zed/settings.json",
        agent(profiles={"write": {"context_servers": {"db": {"tools": {"drop_table": False}}}}}),
        NO_DROP,
    ),
]


@pytest.mark.parametrize(("config", "file", "content", "tools"), ONLY_DB)
def test_a_restriction_on_one_server(offered, config, file, content, tools):
    assert offered(config, file, content) == [tools, TOOLS]


@pytest.mark.parametrize(
    ("config", "file", "content", "tools"),
    [
        (GEMINI, GEMINI, {"tools": {"exclude": ["drop_table"]}}, NO_DROP),
        (GEMINI, GEMINI, {"mcp": {"excluded": ["*"]}}, OFF),
        (GEMINI, GEMINI, {"admin": {"mcp": {"enabled": False}}}, OFF),
        (CLAUDE, CLAUDE_SETTINGS, deny("mcp__*__drop*"), ["query"]),
        (CLAUDE, CLAUDE_SETTINGS, {"allowedMcpServers": []}, OFF),
        (VS_CODE, "project/.vscode/settings.json", {"chat.mcp.access": "none"}, OFF),
        (VS_CODE, VS_CODE_SETTINGS, {"chat.mcp.access": "none"}, OFF),
        (CONTINUE, "home/.continue/permissions.yaml", "exclude: [drop_table]", NO_DROP),
        (OPENCODE, OPENCODE, {"permission": "deny"}, []),
        (ZED, ZED, agent(default_profile="minimal"), []),
        (CODEX, REQUIREMENTS, "[mcp_servers]", OFF),
        (ZED, ZED, {"disable_ai": True}, OFF),
    ],
)
def test_a_restriction_on_all_servers(offered, config, file, content, tools):
    assert offered(config, file, content) == [tools, tools]


CLAUDE_USER, CODEX_USER = "home/.claude.json", "home/.codex/config.toml"
OPENCODE_USER = "home/.config/opencode/opencode.json"
LOCAL = ".claude/settings.local.json"
DENIALS = {
    CLAUDE_USER: (CLAUDE, deny("mcp__db__drop_table")),
    CODEX_USER: (CODEX, 'mcp_servers.db.disabled_tools = ["drop_table"]'),
    OPENCODE_USER: (OPENCODE, {"tools": {"db_drop_table": False}}),
}


@pytest.mark.parametrize(
    ("config", "file", "in_git", "holds"),
    [
        (CLAUDE_USER, f"up/repo/{LOCAL}", True, True),
        (CLAUDE_USER, f"up/repo/{LOCAL}", False, False),
        (CLAUDE_USER, f"up/repo/a/{LOCAL}", True, False),
        (CLAUDE_USER, "up/repo/.claude/settings.json", True, False),
        (CODEX_USER, "up/repo/a/.codex/config.toml", True, True),
        (CODEX_USER, "up/repo/a/.codex/config.toml", False, False),
        (OPENCODE_USER, "up/repo/opencode.json", True, True),
        (OPENCODE_USER, "up/repo/a/.opencode/opencode.jsonc", True, True),
        (OPENCODE_USER, "up/opencode.json", True, False),
        (OPENCODE_USER, "up/opencode.json", False, True),
        (OPENCODE_USER, "home/.opencode/opencode.json", True, True),
    ],
)
def test_which_files_count_in_a_subfolder(
    read, write, tmp_path, monkeypatch, config, file, in_git, holds
):
    like, denial = DENIALS[config]
    write(file, denial)
    write("up/repo/a/b/README", "")
    if in_git:
        write("up/repo/.git/HEAD", "")
    monkeypatch.chdir(tmp_path / "up/repo/a/b")
    assert bool(read(CONFIGS[like], config).servers["db"].tool_rules) == holds


def test_opencode_lets_the_nearer_file_decide(offered, write):
    write(".git/HEAD", "")
    write("opencode.json", {"permission": {"db_query": "deny", "db_drop_table": "deny"}})
    assert offered(OPENCODE, OPENCODE, {"permission": {"db_query": "allow"}}) == [NO_DROP, TOOLS]


def test_opencode_lets_an_agents_file_override_the_config(offered, write):
    write(BUILD, markdown("tools: {db_drop_table: false}"))
    allowed = agent(build={"permission": {"db_drop_table": "allow"}})
    assert offered(OPENCODE, OPENCODE, allowed) == [NO_DROP, TOOLS]


def test_rules_of_the_default_agent_that_cannot_be_read_stop_the_start(refusal, write, tmp_path):
    write(BUILD, markdown("permission:\n  *: deny"))
    assert f"{tmp_path / BUILD}: line 5" in refusal(CONFIGS[OPENCODE], OPENCODE)


def test_vs_code_reads_the_settings_beside_the_users_servers(read, write):
    write("portable/User/settings.json", {"chat.mcp.access": "none"})
    assert read(CONFIGS[VS_CODE], "portable/User/mcp.json").servers == {}
    assert read(CONFIGS[VS_CODE], "portable/User/gateway.json").skipped == {}


def test_vs_code_lets_a_project_override_the_users_settings(offered, write):
    write(VS_CODE_SETTINGS, {"chat.mcp.access": "none"})
    allowed = {"chat.mcp.access": "all"}
    assert offered(VS_CODE, "project/.vscode/settings.json", allowed) == [TOOLS, TOOLS]


def test_claude_code_denies_a_command_whose_argument_is_left_to_the_program(read, write):
    write(CLAUDE_SETTINGS, {"deniedMcpServers": [{"serverCommand": ["db", "${NOT_SET}"]}]})
    db = {"command": "db", "args": ["${NOT_SET}"], "env": {"NOT_SET": "a"}}
    assert read({"mcpServers": {"db": db}}, CLAUDE).skip_kinds == {"db": "disabled"}


def test_claude_code_takes_a_linked_work_trees_rules_from_the_main_one(offered, write, tmp_path):
    write("project/.git", f"gitdir: {tmp_path / 'main/.git/worktrees/project'}\n")
    write("main/.git/worktrees/project/commondir", "../..\n")
    write(CLAUDE_USER, {"projects": {str(tmp_path / "main"): {"disabledMcpServers": ["docs"]}}})
    assert offered(CLAUDE, f"main/{LOCAL}", deny("mcp__db__drop_table")) == [NO_DROP, OFF]


def test_claude_code_keeps_a_projects_switches_in_the_home_folder(offered, tmp_path):
    projects = {str(tmp_path / "project"): {"disabledMcpServers": ["db"]}}
    assert offered(CLAUDE, "home/.claude.json", {"projects": projects}) == [OFF, TOOLS]


@pytest.mark.parametrize(
    ("key", "named", "tools"),
    [
        ("policyPaths", "~/rules", ["query"]),
        ("policyPaths", "~/rules/db.toml", ["query"]),
        ("adminPolicyPaths", "~/rules", []),
    ],
)
def test_gemini_cli_reads_the_policies_that_its_settings_name(offered, tmp_path, key, named, tools):
    (tmp_path / "home/rules").mkdir()
    (tmp_path / "home/rules/db.toml").write_text(policy(DENY_DB))
    settings = {key: [named], "tools": {"allowed": ["mcp_db_query"]}}
    assert offered(GEMINI, GEMINI, settings) == [tools, TOOLS]


def test_gemini_cli_cuts_the_middle_out_of_a_long_name(read):
    tool = "drop_" + "very_" * 12 + "table"
    name = f"mcp_db_{tool}"
    config = read(SERVERS | {"tools": {"exclude": [f"{name[:30]}...{name[-30:]}"]}})
    assert not passes(*config.servers["db"].tool_rules, tool)


def test_a_star_among_an_entrys_disabled_tools_is_no_name(server):
    assert not passes(*server(**DOCS, disabledTools=["*"]).tool_rules, "query")


def test_another_clients_files_do_not_restrict_the_gateways_own(read, tmp_path):
    (tmp_path / "home/.gemini").mkdir()
    (tmp_path / "home/.gemini/settings.json").write_text('{"mcp": {"excluded": ["db"]}}')
    assert list(read(SERVERS | {"tools": {"exclude": []}}, "gateway.json").servers) == [
        "db",
        "docs",
    ]


@pytest.mark.parametrize("text", ["{", '{"permissions": {"deny": "mcp__db"}}'])
def test_a_restriction_that_cannot_be_read_stops_the_start(refusal, tmp_path, text):
    (tmp_path / "project/.claude").mkdir(parents=True)
    (tmp_path / CLAUDE_SETTINGS).write_text(text)
    assert str(tmp_path / CLAUDE_SETTINGS) in refusal(SERVERS, CLAUDE)
