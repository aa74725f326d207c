"""What MCP Apps, and OpenAI's Apps SDK before it, keep in `_meta`."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.routing.naming.listing import Listing

_PAGE_KEYS = ("ui/resourceUri", "openai/outputTemplate")


def with_pages_exposed(raw: Any, expose: Callable[[str], str]) -> Fields | None:
    """A tool's or a result's `_meta` with each page's URI replaced, or None if it names no page."""
    meta = dict(wire.fields(raw) or {})
    ui = dict(wire.fields(meta.get("ui")) or {})
    places = [*((meta, key) for key in _PAGE_KEYS), (ui, "resourceUri")]
    found = [(holder, key, uri) for holder, key in places if (uri := wire.text(holder.get(key)))]
    for holder, key, uri in found:
        holder[key] = expose(uri)
    if not found:
        return None
    return {**meta, "ui": ui} if ui else meta


def meta_of(tool: bytes) -> Fields:
    entry = wire.fields(Raw(tool)) if b'"_meta"' in tool else None
    return wire.fields((entry or {}).get("_meta")) or {}


def _visibility(meta: Fields) -> Any:
    return wire.value((wire.fields(meta.get("ui")) or {}).get("visibility"))


def hidden_from_model(tool: bytes) -> bool:
    """Whether a tool is only for its app's page, such as a button that a person must press."""
    meta = meta_of(tool)
    if isinstance(visibility := _visibility(meta), list):
        return "model" not in visibility
    return wire.text(meta.get("openai/visibility")) == "private"


def may_call(tools: Listing, name: str) -> bool:
    """Whether a server lists a tool for its apps. One that says nothing is, if there is an app."""
    if name not in tools.entries:
        return False
    visibility = _visibility(meta_of(tools.entries[name].body))
    if isinstance(visibility, list):
        return "app" in visibility
    return any(with_pages_exposed(meta_of(tool.body), str) for tool in tools.entries.values())
