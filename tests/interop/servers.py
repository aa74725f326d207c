"""The real servers that the gateway fronts, as `mcpServers` entries."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.conformance.processes import TOOLS, listening

PEERS = TOOLS / "peers"
SCRIPTS = Path(__file__).with_name("peers")
NODE = TOOLS / "node/bin/node"
EVERYTHING_JS = (
    PEERS / "typescript/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
)

# The labels of the sample servers (peers/server_sdk*.py), by what they can do.
OLDEST = ("sdk16-stdio", "sdk16-sse")
HANDSHAKE = ("sdk1-stdio", "sdk1-http", "sdk1-sse")
STATELESS = ("sdk2-stdio", "sdk2-http")
CURRENT = HANDSHAKE + STATELESS
SAMPLES = OLDEST + CURRENT
EVERYTHING = ("everything-stdio", "everything-http", "everything-sse")


def python(peer):
    return PEERS / peer / "bin/python"


def command(label):
    family, _, transport = label.partition("-")
    if family == "everything":
        mode = transport.replace("http", "streamableHttp")
        return [NODE, "--import", SCRIPTS / "loopback.mjs", EVERYTHING_JS, mode]
    peer, script = {
        "sdk16": ("sdk-1.6", "server_sdk1.py"),
        "sdk112": ("sdk-1.12", "server_sdk1.py"),
        "sdk126": ("sdk-1.26", "server_sdk1.py"),
        "sdk1": ("sdk-1", "server_sdk1.py"),
        "sdk2": ("sdk-2", "server_sdk2.py"),
        "jobs1": ("sdk-1", "server_jobs1.py"),
        "jobs2": ("fastmcp-tasks", "server_jobs2.py"),
    }[family]
    return [python(peer), SCRIPTS / script, label, transport.replace("http", "streamable-http")]


def launched(program, *args):
    return {"command": str(program), "args": [str(arg) for arg in args]}


def stdio_servers(folder):
    return {
        **{n: launched(*command(n)) for n in SAMPLES + EVERYTHING if n.endswith("-stdio")},
        "sqlite": launched(PEERS / "sqlite/bin/mcp-server-sqlite", "--db-path", folder / "a.db"),
        "fetch": launched(PEERS / "fetch/bin/mcp-server-fetch"),
    }


@contextmanager
def http_servers(folder, labels=SAMPLES + EVERYTHING):
    """Each entry has only a URL: the gateway has to find the era and the transport."""
    with ExitStack() as running:
        entries = {}
        for label in labels:
            if path := {"http": "/mcp", "sse": "/sse"}.get(label.partition("-")[2]):
                server = listening(command(label), folder / f"{label}.log", r" on (http://\S+)\s")
                entries[label] = {"url": running.enter_context(server) + path}
        yield entries
