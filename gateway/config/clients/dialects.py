"""The clients whose files are read, one row each. `dialect.py` says what the fields mean."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from gateway.config.clients import env_files, folders
from gateway.config.clients.dialect import ANY, Dialect
from gateway.config.clients.folders import InFolders
from gateway.config.reading.variables import Syntax
from gateway.config.restrictions import claude_code, codex, gemini_cli, opencode, zed
from gateway.config.restrictions.base import PROJECT
from gateway.config.restrictions.lists import (
    AllServersOff,
    DeniedTools,
    ExceptServers,
    OnlyServers,
    ServerSwitches,
)

T = TypeVar("T")

_XDG = "${XDG_CONFIG_HOME:-${userHome}/.config}"
_APPLICATION_DATA = (_XDG, "${userHome}/Library/Application Support", "${APPDATA}")
_CONFIGS_FOLDER = "${extensionPath}"
_GEMINI = "${GEMINI_CLI_HOME:-${userHome}}/.gemini"
_GEMINI_SYSTEM = (
    "/etc/gemini-cli",
    "/Library/Application Support/GeminiCli",
    "${PROGRAMDATA}/gemini-cli",
)
_CLAUDE_SYSTEM = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "${PROGRAMFILES}/ClaudeCode",
)
_OPENCODE_SYSTEM = (
    "/etc/opencode",
    "/Library/Application Support/opencode",
    "${PROGRAMDATA}/opencode",
)


def _opencode_files(*places: str) -> tuple[str, ...]:
    return tuple(f"{place}/opencode.{suffix}" for place in places for suffix in ("json", "jsonc"))


def _opencode_agents(place: str) -> tuple[str, ...]:
    patterns = ("agent/**/*.md", "agents/**/*.md", "mode/*.md", "modes/*.md")
    return tuple(f"{place}/{pattern}" for pattern in patterns)


def _opencode_folder(place: str) -> tuple[str, ...]:
    return (*_opencode_files(place), *_opencode_agents(place))


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


COMMON = Dialect(
    "most clients",
    tables=(("mcpServers",),),
    tool_lists={
        **dict.fromkeys(("enabledTools", "allowedTools"), "include_tools"),
        "disabledTools": "exclude_tools",
    },
    ignored=_words("name title description note notes version icon timeout autoApprove"),
    oauth_renamed={"clientId": "client_id", "clientSecret": "client_secret"},
    oauth_ignored=("enabled", "redirectUri", "callbackPort"),
    top_keys=("name", "description", "version"),
)

DIALECTS = (
    COMMON,
    Dialect(
        "Claude Code",
        user_files=(".claude.json",),
        project_files=(".mcp.json",),
        marks=(("projects", ANY, "mcpServers"),),
        # A plugin's file may hold the servers with nothing around them.
        shared_tables=((),),
        ignored=("alwaysLoad",),
        unsupported={"headersHelper": "a command that makes its headers"},
        built_in_types=("sdk", "claudeaiproxy"),
        oauth_ignored=("authServerMetadataUrl",),
        restrictions=(
            ExceptServers(("disabledMcpjsonServers",), only_configured=False),
            ExceptServers(("projects", PROJECT, "disabledMcpServers"), only_configured=False),
            ExceptServers(("projects", PROJECT, "disabledMcpjsonServers"), only_configured=False),
            claude_code.ServerPolicy(),
            claude_code.DeniedPermissions(("permissions", "deny"), ("mcp__{server}__{tool}",)),
        ),
        top_keys=_words("projects permissions *McpServers *McpjsonServers"),
        open_files=(".claude.json",),
        companions=(
            "${CLAUDE_CONFIG_DIR:-${userHome}}/.claude.json",
            "${CLAUDE_CONFIG_DIR:-${userHome}/.claude}/settings.json",
            "${workspaceFolder}/.claude/settings.json",
            InFolders(folders.git_roots, (".claude/settings.local.json",)),
            "${workspaceFolder}/.claude/settings.local.json",
            *(f"{folder}/managed-settings.json" for folder in _CLAUDE_SYSTEM),
            *(f"{folder}/managed-settings.d/*.json" for folder in _CLAUDE_SYSTEM),
        ),
    ),
    Dialect(
        "Claude Desktop",
        user_files=("claude_desktop_config.json",),
        top_keys=("globalShortcut", "preferences"),
        open_files=(ANY,),
        prefers_own_env=True,
    ),
    Dialect(
        "Cline and Roo Code",
        user_files=("cline_mcp_settings.json", "mcp_settings.json"),
        project_files=(".roo/*", ".kilocode/*"),
        nested={"transport": {}},
        ignored=_words("alwaysAllow watchPaths remoteConfigured metadata"),
        oauth_ignored=_words(
            "tokens clientInformation codeVerifier discoveryState redirectUrl lastError "
            "lastAuthenticatedAt authorizationRequired"
        ),
    ),
    Dialect(
        "Codex",
        suffixes=(".toml",),
        project_files=(".codex/*",),
        marks=(("mcp_servers",),),
        tables=(("mcp_servers",),),
        renamed={"http_headers": "headers", "tool_timeout_sec": "call_timeout"},
        tool_lists={"enabled_tools": "include_tools", "disabled_tools": "exclude_tools"},
        ignored=_words(
            "required startup_timeout_sec startup_timeout_ms startup_readiness scopes "
            "oauth_resource supports_parallel_tool_calls default_tools_approval_mode "
            "tool_input_schema_max_bytes"
        ),
        unsupported={
            "http_headers_helper": "a command that makes its headers",
            "experimental_environment": "another machine to run on",
        },
        oauth_ignored=("callback_port", "callback_url"),
        restrictions=(
            ServerSwitches(("mcp_servers",)),
            codex.MergedToolLists(),
            codex.Requirements(),
        ),
        top_keys=_words(
            "model model_* *_model approval* sandbox_* shell_* mcp_oauth_* project* experimental_* "
            "*instructions* *_reasoning* features profile notify notice history tui tools agents "
            "apps skills plugins marketplaces memories hooks otel analytics feedback windows* "
            "personality service_tier web_search file_opener *permissions desktop "
            "tool_output_* suppress_* disable_* commit_attribution check_for_update_on_startup"
        ),
        clashing_keys=("profiles",),
        companions=(
            "/etc/codex/config.toml",
            "${CODEX_HOME:-${userHome}/.codex}/config.toml",
            InFolders(folders.down_within_git, (".codex/config.toml",)),
            "/etc/codex/managed_config.toml",
            "/etc/codex/requirements.toml",
        ),
    ),
    Dialect(
        "Continue",
        suffixes=(".yaml", ".yml", ".json"),
        project_files=(".continue/*", ".continue/mcpServers/*", ".continue/agents/*"),
        marks=(("mcpServers", ANY, "uses"), ("schema",), ("models", ANY, "provider")),
        tables=(("experimental", "modelContextProtocolServers"),),
        nested={"transport": {}, "requestOptions": {}},
        renamed={"caBundlePath": "ca_file"},
        ignored=_words("serverName faviconUrl connectionTimeout with override verifySsl noProxy"),
        unsupported={"clientCertificate": "a client certificate", "proxy": "a proxy of its own"},
        instead_of_server={"uses": "a block that Continue fetches from its hub"},
        restrictions=(DeniedTools(("exclude",), ("{tool}",), file="permissions.yaml"),),
        top_keys=_words(
            "name version schema metadata models context* docs data rules prompts experimental "
            "*Model *Provider *Commands *Options allowAnonymousTelemetry"
        ),
        companions=("${CONTINUE_GLOBAL_DIR:-${userHome}/.continue}/permissions.yaml",),
        syntax=Syntax.CONTINUE,
    ),
    Dialect(
        "Copilot CLI",
        user_files=(".copilot/mcp-config.json",),
        file_names=("mcp-config.json",),
        tool_lists={"tools": "include_tools"},
        ignored=_words("source sourcePath filterMapping disableSecretMasking oauthPublicClient"),
        restrictions=(ExceptServers(("disabledMcpServers",), only_configured=False),),
        companions=("${COPILOT_HOME:-${userHome}/.copilot}/settings.json",),
    ),
    Dialect(
        "Cursor",
        project_files=(".cursor/*",),
        oauth_renamed={"CLIENT_ID": "client_id", "CLIENT_SECRET": "client_secret"},
        restrictions=(DeniedTools(("permissions", "deny"), ("Mcp({server}:{tool})",)),),
        companions=("${userHome}/.cursor/cli-config.json", "${workspaceFolder}/.cursor/cli.json"),
    ),
    Dialect(
        "Goose",
        suffixes=(".yaml", ".yml"),
        user_files=("goose/config.yaml", "goose/config/config.yaml"),
        marks=(("extensions", ANY, "type"),),
        shared_tables=(("extensions",),),
        renamed={"cmd": "command", "uri": "url", "envs": "env"},
        tool_lists={"available_tools": "include_tools"},
        ignored=("bundled", "display_name"),
        unsupported={"socket": "a Unix socket"},
        built_in_types=("builtin", "platform", "frontend", "inlinepython"),
        restrictions=(
            DeniedTools(("user", "never_allow"), ("{server}__{tool}",), file="permission.yaml"),
        ),
        top_keys=("extensions", "[A-Z]*_*"),
        open_files=("config.yaml",),
        companions=("permission.yaml",),
        fills_from_env=True,
    ),
    Dialect(
        "opencode",
        user_files=(".config/opencode/*",),
        project_files=("opencode.json", "opencode.jsonc", ".opencode/*"),
        marks=(("mcp", ANY, "type"),),
        shared_tables=(("mcp",),),
        renamed={"environment": "env"},
        oauth_renamed={"scope": "scopes"},
        restrictions=(ServerSwitches(("mcp",)), opencode.Permissions(), opencode.PermissionLists()),
        top_keys=_words(
            "mcp permission tools agent *_agent mode command model *_model *provider* plugin "
            "instructions skills theme tui keybinds layout server share auto* snapshot watcher "
            "formatter lsp compaction experimental enterprise logLevel shell username "
            "permissions agents"
        ),
        companions=(
            f"{_XDG}/opencode/config.json",
            *_opencode_files(f"{_XDG}/opencode"),
            "${OPENCODE_CONFIG}",
            InFolders(folders.down_from_git_root, _opencode_files(".")),
            *_opencode_agents(f"{_XDG}/opencode"),
            InFolders(folders.up_to_git_root, _opencode_folder(".opencode")),
            *_opencode_folder("${userHome}/.opencode"),
            *_opencode_folder("${OPENCODE_CONFIG_DIR}"),
            *_opencode_files(*_OPENCODE_SYSTEM),
        ),
        readers={".md": opencode.read_agent},
        syntax=Syntax.OPENCODE,
    ),
    Dialect(
        "VS Code",
        user_files=("User/mcp.json", "User/settings.json"),
        project_files=(".vscode/*",),
        marks=(("servers",), ("mcp", "servers"), ("mcp.servers",)),
        tables=(("servers",), ("mcp.servers",), ("mcp", "servers")),
        ignored=("dev", "gallery"),
        restrictions=(
            AllServersOff(("chat.mcp.access",), "none", last_decides=True),
            AllServersOff(("chat.mcp.enabled",), False, last_decides=True),
        ),
        top_keys=("inputs", "mcp", "sandbox", "*.*", "[[]*"),
        companions=(
            *(f"{folder}/Code/User/settings.json" for folder in _APPLICATION_DATA),
            f"{_CONFIGS_FOLDER}/settings.json",
            "${workspaceFolder}/.vscode/settings.json",
        ),
        expands_home=True,
        extends_path=True,
    ),
    Dialect(
        "Windsurf",
        user_files=("mcp_config.json",),
        renamed={"serverUrl": "url"},
    ),
    Dialect(
        "Zed",
        user_files=("zed/settings.json", "Zed/settings.json"),
        project_files=(".zed/*",),
        marks=(("context_servers",),),
        tables=(("context_servers",),),
        nested={"command": {"path": "command"}},
        ignored=("source", "remote"),
        instead_of_server={"settings": "a server that an extension of Zed installs"},
        restrictions=(
            AllServersOff(("disable_ai",), True),
            zed.DefaultProfile(),
            zed.ToolPermissions(),
        ),
        open_files=(ANY,),
        clashing_keys=("profiles", "search", "log"),
        companions=(f"{_XDG}/zed/settings.json", "${workspaceFolder}/.zed/settings.json"),
    ),
    # Last, because other clients call their files `settings.json` too.
    Dialect(
        "Gemini CLI",
        user_files=("gemini-extension.json", "gemini-cli/settings.json"),
        project_files=(".gemini/*",),
        marks=(
            *(("mcpServers", ANY, key) for key in ("httpUrl", "trust")),
            *(("mcp", "allowed"), ("mcp", "excluded"), ("tools", "exclude")),
        ),
        file_names=("settings.json",),
        renamed={"httpUrl": "url"},
        tool_lists={"includeTools": "include_tools", "excludeTools": "exclude_tools"},
        ignored=("trust", "authProviderType"),
        unsupported={"targetServiceAccount": "a Google service account"},
        instead_of_server={"tcp": "a WebSocket server"},
        oauth_renamed={"tokenUrl": "token_url"},
        oauth_ignored=_words("issuer authorizationUrl registrationUrl audiences tokenParamName"),
        restrictions=(
            AllServersOff(("admin", "mcp", "enabled"), False),
            *map(OnlyServers, (("mcp", "allowed"), ("mcp.allowed",), ("allowMCPServers",))),
            *map(ExceptServers, (("mcp", "excluded"), ("mcp.excluded",), ("excludeMCPServers",))),
            ServerSwitches((), file="mcp-server-enablement.json"),
            gemini_cli.ExcludedTools(("tools", "exclude"), gemini_cli.SPELLINGS),
            gemini_cli.ExcludedTools(("excludeTools",), gemini_cli.SPELLINGS),
            gemini_cli.Policies(),
        ),
        top_keys=_words(
            "mcp mcp.allowed mcp.excluded *MCPServers tools *Tools general output ui ide privacy "
            "telemetry billing model* agents context* security advanced experimental extensions "
            "skills hooks* admin useWriteTodos theme selectedAuthType preferredEditor settings "
            "policyPaths adminPolicyPaths"
        ),
        companions=(
            "${GEMINI_CLI_SYSTEM_DEFAULTS_PATH}",
            *(f"{folder}/system-defaults.json" for folder in _GEMINI_SYSTEM),
            f"{_GEMINI}/settings.json",
            f"{_GEMINI}/mcp-server-enablement.json",
            f"{_GEMINI}/policies/*.toml",
            "mcp-server-enablement.json",
            "${workspaceFolder}/.gemini/settings.json",
            "${GEMINI_CLI_SYSTEM_SETTINGS_PATH}",
            *(f"{folder}/settings.json" for folder in _GEMINI_SYSTEM),
            *(f"{folder}/policies/*.toml" for folder in _GEMINI_SYSTEM),
        ),
        syntax=Syntax.BARE,
        env_syntax=Syntax.GEMINI_ENV,
        env_files=env_files.of_gemini_cli,
    ),
)


def _all(field: Callable[[Dialect], Iterable[T]]) -> tuple[T, ...]:
    return tuple(item for dialect in DIALECTS for item in field(dialect))


def _merged(field: Callable[[Dialect], Mapping[str, T]]) -> dict[str, T]:
    return dict(_all(lambda dialect: field(dialect).items()))


TABLES = _all(lambda dialect: dialect.tables)
SHARED_TABLES = sorted(_all(lambda dialect: dialect.shared_tables), key=len, reverse=True)
NESTED = _merged(lambda dialect: dialect.nested)
RENAMED = _merged(lambda dialect: dialect.renamed)
TOOL_LISTS = _merged(lambda dialect: dialect.tool_lists)
IGNORED = _all(lambda dialect: dialect.ignored)
UNSUPPORTED = _merged(lambda dialect: dialect.unsupported)
INSTEAD_OF_SERVER = _merged(lambda dialect: dialect.instead_of_server)
BUILT_IN_TYPES = _all(lambda dialect: dialect.built_in_types)
OAUTH_RENAMED = _merged(lambda dialect: dialect.oauth_renamed)
OAUTH_IGNORED = _all(lambda dialect: dialect.oauth_ignored)
