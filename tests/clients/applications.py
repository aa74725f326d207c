"""How each client application is run without a terminal, against a model at another address.

Nothing here is about the gateway: that part of a client's settings comes from the manual.
"""

import json
import shlex
from dataclasses import dataclass, field

import pytest

from tests.conformance.processes import TOOLS

MODEL = "{model}"
"""Stands for the model's base URL in `command` and `env`."""


@dataclass(frozen=True)
class Application:
    """A client application. `name` is its heading in the manual."""

    name: str
    command: str
    """A shell command, to which the user's message is appended."""
    env: dict
    files: dict = field(default_factory=dict)
    """JSON files under the home folder. A snippet for the same file is merged into it."""

    def __str__(self):
        return self.name.replace(" ", "")


CLAUDE_CODE = Application(
    "Claude Code",
    "claude --allowedTools mcp__gw -p",
    {
        "ANTHROPIC_BASE_URL": MODEL,
        "ANTHROPIC_API_KEY": "mock",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "false",
    },
)

_CODEX_SETTINGS = (
    "model=mock",
    "model_provider=mock",
    "model_providers.mock.name=mock",
    f"model_providers.mock.base_url={MODEL}/v1",
    "mcp_servers.gw.default_tools_approval_mode=approve",
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "features.plugins=false",
)
CODEX = Application(
    "Codex",
    "codex exec --skip-git-repo-check " + " ".join(f"-c {each}" for each in _CODEX_SETTINGS),
    {},
)

GEMINI_CLI = Application(
    "Gemini CLI",
    "gemini --model gemini-2.5-pro --yolo -p",
    {
        "GOOGLE_GEMINI_BASE_URL": MODEL,
        "GEMINI_API_KEY": "mock",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        # It would otherwise start twice, the second time with a larger heap.
        "GEMINI_CLI_NO_RELAUNCH": "true",
    },
    {
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
    },
)

_OPENCODE_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": f"{MODEL}/v1", "apiKey": "mock"},
    "models": {"mock": {}},
}
OPENCODE = Application(
    "opencode",
    "opencode run --pure --model mock/mock --title mock",
    {
        "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"mock": _OPENCODE_PROVIDER}}),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    },
)

COPILOT_CLI = Application(
    "Copilot CLI",
    "copilot --allow-all-tools --disable-builtin-mcps --no-auto-update -p",
    {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{MODEL}/v1",
        "COPILOT_MODEL": "gpt-4.1",
    },
)

APPLICATIONS = (CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, COPILOT_CLI)


def _library(name, environment):
    """An agent library. The manual's program for it takes no message."""
    env = {"OPENAI_BASE_URL": f"{MODEL}/v1", "OPENAI_API_KEY": "mock"}
    env["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    python = shlex.quote(str(TOOLS / "clients" / environment / "bin/python"))
    return Application(name, f"{python} ~/agent.py", env)


LIBRARIES = (
    _library("Pydantic AI", "pydantic-ai"),
    _library("OpenAI Agents SDK", "openai-agents"),
    _library("LangChain", "langchain"),
)


def only(*applications):
    """Runs a test with these applications instead of all."""
    return pytest.mark.parametrize("application", applications, ids=str)
