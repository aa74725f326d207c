"""What `check` has to say about a gateway, and what to do about each thing."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gateway.cli.lock_changes import LockChange
from gateway.cli.options import HEADER_VARIABLES
from gateway.config.errors import INTENDED_SKIPS
from gateway.config.model import Config
from gateway.console.snippets import KEY_VARIABLE
from gateway.protocol.encoding.wire import Json
from gateway.protocol.reasons import Reason
from gateway.routing.tools import prompt_tools
from gateway.routing.tools.search_tools import SEARCH

MOST_TOOLS = 128
LOCK_FIX = (
    "If this is as it should be, run `prompt-gateway lock`. "
    "Add the name of an upstream, a prompt or a tool to accept only that."
)

_TRY_BY_HAND = "Run its command by hand, or add --verbose to see all that it prints."
_CHECK_THE_URL = "Check the host and port in `url`, and that the server is running."
_SEE_ITS_LOG = "The server is failing or overloaded; see its own log."
_FIXES: dict[str, str] = {
    Reason.ARGUMENTS_IN_COMMAND: "`command` is the program alone: put its arguments in `args`. "
    "If that is its path, install it there.",
    Reason.COMMAND_NOT_FOUND: "Install the program, or give its full path as `command`.",
    Reason.NO_WORKING_FOLDER: "Create the folder, or correct `cwd`.",
    Reason.CANNOT_START: "Check that `command` is a program that this user may run.",
    Reason.EXITED: _TRY_BY_HAND,
    Reason.LAUNCH_TIMEOUT: "Check that the command is an MCP server on stdio. " + _TRY_BY_HAND,
    Reason.NO_TOKEN: "Check its `oauth` settings, or run `prompt-gateway login {name}`.",
    Reason.CREDENTIALS_REFUSED: "Correct the credential in its `headers`. If it uses OAuth, add "
    "`oauth: {{}}` and run `prompt-gateway login {name}`.",
    Reason.CERTIFICATE: "If a private authority signed its certificate, name that in `ca_file`.",
    Reason.NOT_AN_ENDPOINT: "Check that `url` is the MCP endpoint itself; most end in /mcp or "
    "/sse.",
    Reason.NO_LIBRARY: "Create the folder, or correct `folder`.",
    Reason.GIT_FAILED: "Check `git` and `ref`, and that `git ls-remote` works there without asking "
    "for a password.",
    Reason.CANNOT_STORE: "Set `state_dir` to a folder that this user may write to.",
    Reason.BUSY: _SEE_ITS_LOG,
    Reason.SERVER_FAILED: _SEE_ITS_LOG,
    Reason.UNREACHABLE: _CHECK_THE_URL,
    Reason.CONNECT_TIMEOUT: _CHECK_THE_URL,
    Reason.LIST_TIMEOUT: "Find out why it is slow, or raise `timeouts.list_wait`.",
    Reason.OVER_LIMIT: "If that is as it should be, raise the limit.",
}


@dataclass(frozen=True)
class Finding:
    """One thing that `check` reports, with the way to fix it."""

    level: Literal["error", "warning", "note"]
    upstream: str | None
    message: str
    fix: str | None = None
    diff: str | None = None


def failure(name: str, about: Json, cause: str) -> Finding:
    """For an upstream that is down or did not list. `about` is its status since then."""
    # Only one that turns down each caller without a token of their own is up with no revision.
    if about["state"] == "up" and about["revision"] is None:
        fix = (
            f"For `forward_headers`, set {HEADER_VARIABLES}<NAME>. For `oauth`, put a caller's key "
            f"or token in {KEY_VARIABLE}, or run `prompt-gateway login {shlex.quote(name)}`."
        )
        return Finding("warning", name, "needs each caller's own token, so it was not listed", fix)
    fix = _FIXES.get(about["reason"], "")
    return Finding("error", name, cause, fix.format(name=shlex.quote(name)) or None)


def hidden(name: str) -> Finding:
    return Finding("note", name, "this key's access rules hide it, so it was not listed")


def of_lock(change: LockChange) -> Finding:
    if change.change == "removed":
        message = f"{change.what} is in the lock file, but is no longer offered"
        return Finding("warning", change.upstream, message, LOCK_FIX)
    how = "is new" if change.change == "added" else "has changed"
    message = f"{change.what} {how}, and is withheld"
    return Finding("error", change.upstream, message, LOCK_FIX, change.diff)


def of_models(models: Json) -> Iterator[Finding]:
    for source, about in models.items():
        if about["error"]:
            message = f"Search goes by words only. The model {source!r} did not load: "
            fix = "Install the gateway with its `embeddings` extra, and check `search.model`."
            yield Finding("error", None, message + about["error"], fix)


def of_library(name: str, about: Json) -> Iterator[Finding]:
    """For an upstream's status, which has these fields only if it is a library."""
    for problem in about.get("problems", ()):
        where = problem["path"] + (f":{problem['line']}" if problem["line"] else "")
        yield Finding(problem["level"], name, f"{where}: {problem['message']}")
    if about.get("outdated"):
        yield failure(name, about, f"serves an earlier commit, because it {about['last_error']}")
    if about.get("prompt_files") == 0:
        fix = "Add a SKILL.md, a *.prompt.md, or Markdown files in a folder `commands`."
        yield Finding("error", name, "has no prompt or skill to serve", fix)


def of_config(config: Config) -> Iterator[Finding]:
    # Not an error, since a config may be checked on another machine than it runs on.
    audit = None if config.log.audit is False else config.log.audit_file
    if audit and not audit.parent.is_dir():
        message = f"log.audit_file: {audit.parent} does not exist, so `serve` would not start here."
        yield Finding("warning", None, message, "Create the folder.")


def of_running(status: Json, found: list[Finding]) -> list[Finding]:
    """What only a gateway that has been at work knows. `found` is not said twice."""
    at_fault = {each.upstream for each in found if each.level == "error"}
    more = [
        Finding("error", name, f"is failing its calls: it {about['last_error']}", _SEE_ITS_LOG)
        for name, about in status["upstreams"].items()
        if about.get("failing") and name not in at_fault
    ]
    if waiting := status["config"].get("waiting_for_restart"):
        message = f"These changes are not yet in force: {', '.join(waiting)}"
        more.append(Finding("warning", None, message, "Restart the gateway."))
    return more


def of_gateway(status: Json, tools: list[str]) -> Iterator[Finding]:
    """`tools` are the names that clients get."""
    if error := status["config"]["reload_error"]:
        message = f"The changed config was refused, and the last good one is in use: {error}"
        yield Finding("error", None, message, "Correct the file.")
    if (error := status["cluster"].get("last_error")) and not status["cluster"].get("up"):
        yield Finding("error", None, f"The store for shared state is failing: {error}")
    for name, reason in status["skipped"].items():
        intended = status["skip_kinds"].get(name) in INTENDED_SKIPS
        yield Finding("note" if intended else "error", name, f"not started: {reason}")
    for warning in status["warnings"]:
        yield Finding("warning", None, warning, "Correct it or remove it.")
    for clash in status["clashes"]:
        message = f"{clash['name']!r} is hidden by the same name among {clash['winner']}'s "
        yield Finding("warning", clash["loser"], message + clash["kind"], "Give it a `prefix`.")
    if len(tools) > MOST_TOOLS:
        yield Finding(
            "warning",
            None,
            f"Clients get {len(tools)} tools, and some refuse more than {MOST_TOOLS}.",
            "Set `search: true`, give such a client a profile, or hide some with `exclude`.",
        )
    if SEARCH not in tools and set(tools) - prompt_tools.TOOLS.keys():
        yield Finding(
            "note",
            None,
            f"Clients see tools as the gateway's, under names such as {tools[0]}. A client's own "
            "permission rules must follow the new names: those for the old ones no longer match.",
        )
