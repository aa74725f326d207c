"""Limits, time-outs and logging."""

from typing import Literal

from pydantic import Field

from gateway import memory
from gateway.config.sections.base import FilePath, Section, setting
from gateway.config.sections.units import MIB, Count, Duration, Positive, Size, Timeout


def _part_of_memory(divisor: int, most: int) -> int:
    """Of what the machine or container has, less 128 MiB for the gateway at rest and at work."""
    return min(most, max((memory.total() - 128 * MIB) // divisor, 16 * MIB))


class Limits(Section):
    """Bounds on sizes and counts."""

    request_bytes: Size = setting("One request from a client.", 16 * MIB)
    upstream_message_bytes: Size = setting(
        "One message from a server, also after decompression.", 64 * MIB
    )
    memory_bytes: Size = Field(
        default_factory=lambda: _part_of_memory(2, 512 * MIB),
        description="Memory for requests, replies, parked calls, streams and subscriptions, in "
        "total. By default 512MiB, or less in a small container.",
    )
    name_length: Positive = setting("Characters in a name, method, id or progress token.", 1024)
    uri_length: Positive = setting("Characters in a URI or cursor that a client sends.", 8192)
    list_pages: Positive = setting("Pages in one server's list.", 1000)
    list_entries: Positive = setting("Entries in one server's list.", 100_000)
    batch_size: Positive = setting("Messages in one JSON-RPC batch.", 100)
    nesting: Positive = setting("Depth of arrays and objects in a request.", 128)
    fields: Positive = setting("Fields in a request's outer three levels, together.", 10_000)
    question_rounds: Positive = setting("Rounds of questions in one call.", 32)
    parked_calls: Count = setting("Calls that wait for a client's answer to a question.", 1024)
    tasks: Count = setting("Tasks that run on one server, as each replica counts them.", 1024)
    open_streams: Count = setting("Event streams that clients hold open.", 20_000)
    session_requests: Positive = setting(
        "Requests in flight in one handshake session, `/sse` stream or stdio front.", 1024
    )
    subscriptions: Count = setting("Resource subscriptions of one stream or session.", 1000)
    stream_backlog_bytes: Size = setting("Events that one slow client has yet to read.", 4 * MIB)
    cache_bytes: Size = Field(
        default_factory=lambda: _part_of_memory(4, 256 * MIB),
        description="Cached answers, in total. By default 256MiB, or less in a small container.",
    )


class Timeouts(Section):
    """How long things may take."""

    list_wait: Duration = setting("How long a list waits for a running server.", 5)
    start_wait: Duration = setting(
        "How long after its launch a list waits for a stdio server that is starting.", 20
    )
    connect: Timeout = setting("How long an HTTP server may take to answer its first message.", 10)
    launch: Timeout = setting("How long a stdio server may take to answer its first message.", 120)
    probe_silence: Timeout = setting(
        "How long a stdio server may ignore `server/discover` before it also gets `initialize`.", 2
    )
    retry_max: Timeout = setting("The longest pause between tries of a server that is down.", 10)
    health_check: Timeout = setting("How long an HTTP server may be quiet before it is checked.", 5)
    question: Timeout = setting("How long a parked call waits for the client's answer.", 600)
    task: Timeout = setting("How long a task counts and keeps its session, if nobody asks.", 86400)
    idle_connection: Timeout = setting(
        "How long an idle session that has run a tool is kept.", 1800
    )
    handshake_list_reuse: Duration = setting(
        "How long a handshake server's list is reused while it can announce changes.", 60
    )
    stale_list: Duration = setting("How long the last list serves when a refresh fails.", 300)
    session: Timeout = setting("How long a client's session id is valid.", 30 * 86400)
    keep_alive: Timeout = setting("The pause between comments on a quiet event stream.", 15)
    slow_client: Timeout = setting(
        "How long a client may take to send a body or stall a reply.", 60
    )
    memory_wait: Duration = setting("How long work waits for room in `limits.memory_bytes`.", 5)
    config_poll: Timeout = setting("How often the config file is checked for changes.", 1)
    drain_delay: Duration = setting("How long requests are still accepted after SIGTERM.", 0)
    grace: Duration = setting("How long calls in flight then have to finish.", 30)


class Log(Section):
    """What is logged, and how."""

    level: Literal["debug", "info", "warning", "error"] = setting(
        "The least that is logged: `debug`, `info`, `warning` or `error`.", "info"
    )
    format: Literal["text", "json"] = setting("`text`, or `json` for an object a line.", "text")
    audit: bool | None = setting("Log each request. By default, on with auth or a file.", None)
    audit_file: FilePath | None = setting("Write audit lines here instead of to the log.", None)
