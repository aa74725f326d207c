"""Published servers that need no network, and servers on older SDKs, each with its tour's plan."""

import subprocess

from tests.interop.servers import NODE, PEERS, SCRIPTS, launched
from tests.interop.tour import Plan

MODULES = PEERS / "typescript/node_modules"

_SAMPLE = Plan({"add": {"a": 2, "b": 3}, "link": {}, "steps": {}})
_EVERYTHING = Plan(
    {
        "echo": {"message": "Zoë"},
        "get-tiny-image": {},
        "get-annotated-message": {"messageType": "error", "includeImage": True},
        "get-structured-content": {"location": "Chicago"},
        "get-resource-reference": {},
        "trigger-sampling-request": {"prompt": "quiet words"},
    },
    values={"resourceType": "Text"},
)
OVER_HTTP = {
    "sdk16-sse": _SAMPLE,
    "sdk112-http": _SAMPLE,
    "sdk126-http": _SAMPLE,
    "sdk2-http": _SAMPLE,
    "everything-http": _EVERYTHING,
}
"""By the labels of servers.py. Every client tours these, since a tour starts no process."""


def _node(package, *args):
    scope = "" if package.startswith("everything") else "@modelcontextprotocol/server-"
    return launched(NODE, MODULES / f"{scope}{package}/dist/index.js", *args)


def _python(peer, name, *args):
    return launched(PEERS / peer / f"bin/mcp-server-{name}", *args)


def prepare(folder):
    subprocess.run(["git", "init", "--quiet", folder / "repo"], check=True)
    (folder / "repo/notes.txt").write_text("Zoë's notes\n", encoding="utf-8")


def over_stdio(folder):
    """The config entry and the plan, by name. No plan changes anything or uses the network."""
    repo = str(folder / "repo")
    thought = {"thought": "a", "thoughtNumber": 0, "totalThoughts": 1, "nextThoughtNeeded": False}
    typescript = (NODE, SCRIPTS / "server.mjs", PEERS / "typescript")
    times = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    return {
        "everything-2025": (
            _node("everything-2025"),
            Plan({"add": {"a": 2, "b": 3}, "getTinyImage": {}, "sampleLLM": {"prompt": "a"}}),
        ),
        "filesystem": (
            _node("filesystem", repo),
            Plan(
                {"read_text_file": {"path": f"{repo}/notes.txt"}, "list_directory": {"path": "/"}}
            ),
        ),
        "memory": (_node("memory"), Plan({"read_graph": {}, "search_nodes": {"query": "a"}})),
        "thinking": (_node("sequential-thinking"), Plan({"sequentialthinking": thought})),
        "github": (_node("github"), Plan({})),
        "clock-app": (_node("basic-vanillajs", "--stdio"), Plan()),
        "budget-app": (_node("budget-allocator", "--stdio"), Plan({})),
        "sqlite": (
            _python("sqlite", "sqlite", "--db-path", folder / "tour.db"),
            Plan({"read_query": {"query": "SELECT 6 * 7"}, "list_tables": {}}),
        ),
        "fetch": (_python("fetch", "fetch"), Plan({}, prompts=False)),
        "git": (_python("fetch", "git"), Plan({"git_status": {"repo_path": repo}})),
        "time": (_python("fetch", "time"), Plan({"convert_time": times})),
        "ts112": (launched(*typescript, "sdk-1.12.3"), Plan()),
        "ts125": (launched(*typescript, "sdk-1.25.3"), Plan({"count": {"from": 2}})),
    }
