"""A call and its reply as bytes, for the way between two replicas."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from gateway.config.model import ServerConfig
from gateway.protocol import capabilities
from gateway.protocol.call import (
    Call,
    InputRequired,
    Notify,
    Progress,
    Reply,
    Retry,
    as_result,
    ignore,
)
from gateway.protocol.caller import Caller
from gateway.protocol.encoding import wire
from gateway.protocol.errors import McpError, Source
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.reasons import Reason
from gateway.protocol.tasks import Wish

T = TypeVar("T")
Object = dict[str, Raw]


class _Fault(msgspec.Struct):
    upstream: str
    cause: str
    what: str
    http_status: int
    about_caller: bool


class _Error(msgspec.Struct):
    body: Object
    source: Source
    reason: Reason
    undeclared: bool = False
    fault: _Fault | None = None


class _Retry(msgspec.Struct):
    responses: Object | None
    refusals: dict[str, _Error]
    ticket: str | None


class _Call(msgspec.Struct):
    method: str
    params: Object
    caller: tuple[str, str]
    headers: dict[str, str]
    capabilities: Raw
    session: str
    meta: Object | None
    progress_token: Raw
    log_level: str | None
    trace: dict[str, str] | None
    retry: _Retry | None = None
    task: Wish | None = None
    vetted: bytes = b""


class _Reply(msgspec.Struct):
    result: Object | None = None
    requests: dict[str, tuple[str, Object]] | None = None
    ticket: str | None = None
    error: _Error | None = None


def unpack(payload: bytes, type: type[T]) -> T:
    return msgspec.json.decode(payload, type=type)


def _pack_error(error: McpError) -> _Error:
    packed = _Error(error.body(), error.source, error.reason, isinstance(error, UndeclaredError))
    if isinstance(error, Fault):
        packed.fault = _Fault(
            error.upstream, error.cause.name, error.what, error.http_status, error.about_caller
        )
    return packed


def _unpack_error(packed: _Error) -> McpError:
    sent = wire.error_of(packed.body)
    if fault := packed.fault:
        return Fault(
            *(fault.upstream, Cause[fault.cause], fault.what),
            reason=packed.reason,
            http_status=fault.http_status,
            about_caller=fault.about_caller,
        )
    if packed.undeclared:
        undeclared = UndeclaredError("")
        undeclared.message = sent.message
        return undeclared
    return McpError(sent.code, sent.message, sent.data, source=packed.source, reason=packed.reason)


def pack_call(call: Call, server: ServerConfig) -> bytes:
    sent = {name: call.headers[name] for name in server.forward_headers if name in call.headers}
    packed = _Call(
        method=call.method,
        params=call.params,
        caller=(call.caller.name, call.caller.credential),
        headers=sent,
        capabilities=call.capabilities.raw,
        session=call.session,
        meta=call.meta,
        progress_token=call.progress.token if call.progress else wire.NULL,
        log_level=call.log_level,
        trace=call.trace,
        task=call.task,
        vetted=call.vetted,
    )
    if retry := call.retry:
        refusals = {key: _pack_error(error) for key, error in retry.refusals.items()}
        packed.retry = _Retry(retry.responses, refusals, retry.ticket)
    return wire.encode(packed)


def unpack_call(payload: bytes, notify: Notify = ignore) -> Call:
    """The sender has checked the caller's rules."""
    sent, retry = unpack(payload, _Call), None
    params: dict[str, Any] = sent.params
    for name in params.keys() & {"name", "uri", "taskId"}:
        params[name] = wire.value(params[name])
    if sent.retry:
        refusals = {key: _unpack_error(error) for key, error in sent.retry.refusals.items()}
        retry = Retry(sent.retry.responses, refusals, ticket=sent.retry.ticket)
    return Call(
        *(sent.method, params, Caller(*sent.caller), sent.headers),
        notify=notify,
        capabilities=capabilities.read(bytes(sent.capabilities)) or capabilities.NONE,
        session=sent.session,
        meta=sent.meta,
        progress=None if sent.progress_token == wire.NULL else Progress(sent.progress_token),
        log_level=sent.log_level,
        retry=retry,
        trace=sent.trace,
        task=sent.task,
        vetted=sent.vetted,
    )


def pack_reply(reply: Reply | McpError) -> bytes:
    if isinstance(reply, McpError):
        return wire.encode(_Reply(error=_pack_error(reply)))
    if isinstance(reply, InputRequired):
        error = _pack_error(reply.url_error) if reply.url_error else None
        return wire.encode(_Reply(requests=reply.requests, ticket=reply.ticket, error=error))
    return wire.encode(_Reply(reply))


def unpack_reply(payload: bytes) -> Reply:
    sent = unpack(payload, _Reply)
    error = _unpack_error(sent.error) if sent.error else None
    if sent.requests is not None:
        return InputRequired(sent.requests, ticket=sent.ticket, url_error=error)
    if error:
        raise error
    return as_result(sent.result or {})
