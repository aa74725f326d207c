"""The content blocks of a result."""

from typing import Any

from gateway.protocol import methods, wire
from gateway.protocol.methods import Kind
from gateway.protocol.wire import Fields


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
