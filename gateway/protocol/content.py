"""The content blocks of a result."""

from typing import Any

import msgspec
from msgspec import UNSET, Raw, UnsetType

from gateway.protocol import methods
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.methods import Kind


class Text(msgspec.Struct, tag="text", forbid_unknown_fields=True, gc=False):
    """A block of text that has no further field."""

    text: Raw


class ResourceLink(
    msgspec.Struct, tag="resource_link", rename="camel", forbid_unknown_fields=True, gc=False
):
    """A resource link that has no further field, and none that is null."""

    uri: str
    name: str
    title: str | UnsetType = UNSET
    description: str | UnsetType = UNSET
    mime_type: str | UnsetType = UNSET
    size: int | UnsetType = UNSET


class _TextMessage(msgspec.Struct, gc=False):
    content: Text


_USUAL: dict[Kind, msgspec.json.Decoder[Any]] = {
    methods.PROMPTS: msgspec.json.Decoder(list[_TextMessage]),
    methods.TOOLS: msgspec.json.Decoder(list[Text | ResourceLink]),
}


def usual(kind: Kind, result: Fields) -> list[Any] | None:
    """The result's array, if it has only text or, from a tool, text and links.

    That is true of most results, and much quicker to find out than `unpacked` is.
    """
    array = result[kind.content_key]
    try:
        return _USUAL[kind].decode(array) if kind in _USUAL and type(array) is Raw else None
    except ValueError:
        return None


def unpacked(kind: Kind, result: Fields) -> tuple[list[Any], list[Fields]]:
    """The result's array, and the blocks in it: each message's content, or else its members.

    To change the result, change the blocks in place and put the array back.
    """
    members = wire.objects(result[kind.content_key])
    objects = [member for member in members if type(member) is dict]
    if kind is not methods.PROMPTS:
        return members, objects
    blocks = []
    for message in objects:
        if (block := wire.fields(message.get("content"))) is not None:
            message["content"] = block
            blocks.append(block)
    return members, blocks
