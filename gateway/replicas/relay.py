"""A call and its reply as bytes, for the way between two replicas."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from gateway.protocol import capabilities, wire
from gateway.protocol.call import Call, InputRequired, Reply, as_result
from gateway.protocol.caller import Caller
from gateway.protocol.errors import McpError, Source
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.upstream.site import Site

T = TypeVar("T")
Object = dict[str, Raw]


class _Fault(msgspec.Struct):
    cause: str
    reason: str
    http_status: int
    about_caller: bool


class _Error(msgspec.Struct):
    body: Object
    source: Source
    undeclared: bool = False
    fault: _Fault | None = None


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
    responses: Object | None
    refusals: dict[str, _Error]
    ticket: str | None
    trace: dict[str, str] | None


class _Reply(msgspec.Struct):
    result: Object | None = None
    requests: dict[str, tuple[str, Object]] | None = None
    ticket: str | None = None
    error: _Error | None = None


def unpack(payload: bytes, type: type[T]) -> T:
    return msgspec.json.decode(payload, type=type)


def _pack_error(error: McpError) -> _Error:
    packed = _Error(error.body(), error.source, isinstance(error, UndeclaredError))
    if isinstance(error, Fault):
        packed.fault = _Fault(error.cause.name, error.reason, error.http_status, error.about_caller)
    return packed


def _unpack_error(packed: _Error) -> McpError:
    sent = error = wire.error_of(packed.body)
    if fault := packed.fault:
        error = Fault("", Cause[fault.cause], fault.reason, http_status=fault.http_status)
        error.about_caller = fault.about_caller
    elif packed.undeclared:
        error = UndeclaredError("")
    error.message, error.source = sent.message, packed.source
    return error


def pack_call(call: Call, site: Site) -> bytes:
    sent = {
        name: call.headers[name] for name in site.server.forward_headers if name in call.headers
    }
    refusals = {key: _pack_error(error) for key, error in (call.refusals or {}).items()}
    return wire.encode(
        _Call(
            method=call.method,
            params=call.params,
            caller=(call.caller.name, call.caller.credential),
            headers=sent,
            capabilities=call.capabilities.raw,
            session=call.session,
            meta=call.meta,
            progress_token=call.progress_token,
            log_level=call.log_level,
            responses=call.responses,
            refusals=refusals,
            ticket=call.ticket,
            trace=call.trace,
        )
    )


def unpack_call(payload: bytes) -> Call:
    """The sender has checked the caller's rules."""
    sent = unpack(payload, _Call)
    params: dict[str, Any] = sent.params
    for name in params.keys() & {"name", "uri"}:
        params[name] = wire.value(params[name])
    return Call(
        *(sent.method, params, Caller(*sent.caller), sent.headers),
        capabilities=capabilities.read(bytes(sent.capabilities)) or capabilities.NONE,
        session=sent.session,
        meta=sent.meta,
        progress_token=wire.value(sent.progress_token),
        log_level=sent.log_level,
        responses=sent.responses,
        refusals={key: _unpack_error(error) for key, error in sent.refusals.items()},
        ticket=sent.ticket,
        trace=sent.trace,
        relayed=True,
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
