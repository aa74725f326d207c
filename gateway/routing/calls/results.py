"""What an upstream's result or error needs before a client gets it."""

from collections.abc import Callable
from functools import partial

from msgspec import Raw

from gateway.protocol import content, errors, methods
from gateway.protocol.call import Call, InputRequired, Reply, Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError
from gateway.protocol.methods import Kind
from gateway.routing.catalog.view import View
from gateway.routing.mount import Mount
from gateway.routing.naming import apps
from gateway.telemetry.metrics import Counter
from gateway.telemetry.redact import redact

_ABOUT_THE_HOP = (0, errors.METHOD_NOT_FOUND, errors.HEADER_MISMATCH, errors.UNSUPPORTED_VERSION)
_NONE = Raw(b"[]")
_ARRAY = ord("[")
_MAY_NEED_WORK = frozenset({"uri", "resource", "annotations"})


def checked(mount: Mount, kind: Kind, reply: Reply, empty_prompts: Counter) -> Reply:
    if isinstance(reply, InputRequired):
        return reply
    listed = reply.get(kind.content_key)
    if listed is None and kind is methods.TOOLS:
        reply[kind.content_key] = _NONE
    elif listed is None or memoryview(listed)[0] != _ARRAY:
        what = f"sent a result without an array of {kind.content_key}"
        raise mount.unusable(kind.use_method or "", what)
    elif kind is methods.PROMPTS and len(listed) < 100 and not wire.items(listed):
        empty_prompts[mount.name,] += 1
    return reply


def present(view: View, mount: Mount, kind: Kind, result: Result, call: Call, own: str) -> None:
    """Qualify the URIs and leave out null fields. Most results have neither, and stay bytes."""
    usual = content.usual(kind, result)
    if usual is None:
        _present_blocks(mount, kind, result, call, partial(_exposed, view, mount, kind, call, own))
    elif content.ResourceLink in map(type, usual):
        links = [block for block in usual if type(block) is content.ResourceLink]
        exposed = view.links(mount, [link.uri for link in links], call)
        for link, uri in zip(links, exposed, strict=True):
            link.uri = uri
        result[kind.content_key] = Raw(wire.encode(usual))
    if "_meta" in result:
        expose = partial(_exposed, view, mount, kind, call, own)
        result["_meta"] = apps.with_pages_exposed(result["_meta"], expose) or result["_meta"]


def _exposed(view: View, mount: Mount, kind: Kind, call: Call, own: str, uri: str) -> str:
    # Clients look for the content of a read under the URI by which they asked.
    asked = wire.text(call.params.get("uri")) if kind.by_uri and uri == own else None
    return asked or view.links(mount, [uri], call)[0]


def _present_blocks(
    mount: Mount, kind: Kind, result: Result, call: Call, expose: Callable[[str], str]
) -> None:
    members, blocks = content.unpacked(kind, result)
    if len(blocks) < len(members):
        what = f"sent a result with a malformed member in its {kind.content_key}"
        raise mount.unusable(call.method, what)
    for block in blocks:
        if not _MAY_NEED_WORK.isdisjoint(block) or wire.NULL in block.values():
            _present(block, expose)
            result[kind.content_key] = members


def _present(block: Fields, expose: Callable[[str], str]) -> None:
    if wire.NULL in block.values():
        for key in block.keys() - wire.without_nulls(block).keys():
            del block[key]
    if (uri := wire.text(block.get("uri"))) is not None:
        block["uri"] = expose(uri)
    for key in ("resource", "annotations"):
        if key in block and (inner := wire.fields(block[key])) is not None:
            _present(inner, expose)
            block[key] = inner


def cleaned(error: McpError) -> McpError:
    """An upstream's own error. It may quote the credential that the gateway sent."""
    data = error.data
    if data is not None:
        written = wire.encode(data).decode()
        data = data if redact(written) == written else None
    code = errors.INTERNAL_ERROR if error.code in _ABOUT_THE_HOP else error.code
    return McpError(code, redact(error.message), data, source="upstream")
