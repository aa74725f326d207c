"""Divides a stateless connection's subscriptions among its `subscriptions/listen` streams.

A stream's URIs are fixed, so a change sends all of them again. On one stream for everybody, each
subscription would cost more than the last, and one caller could make it too long for the server.
"""

import asyncio
from dataclasses import dataclass, field

_MOST_URIS = 200
_MOST_CHARACTERS = 1 << 16


@dataclass(eq=False)
class UriGroup:
    """The URIs of one stream."""

    members: set[str] = field(default_factory=set)
    characters: int = 0
    followed: frozenset[str] = frozenset()
    """What the open stream has asked for."""
    agreed: set[str | None] = field(default_factory=set)
    """What the server has acknowledged."""
    stream: asyncio.Task[None] | None = None
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)

    def has_room(self, uri: str) -> bool:
        return len(self.members) < _MOST_URIS and self.characters + len(uri) <= _MOST_CHARACTERS


class UriGroups:
    """Knows each URI's group. A new URI joins the first that has room."""

    def __init__(self) -> None:
        self._groups: list[UriGroup] = []
        self._of: dict[str, UriGroup] = {}

    def join(self, uri: str) -> UriGroup:
        if uri not in self._of:
            group = next((each for each in self._groups if each.has_room(uri)), None)
            if group is None:
                self._groups.append(group := UriGroup())
            self._of[uri] = group
            group.members.add(uri)
            group.characters += len(uri)
        return self._of[uri]

    def leave(self, uri: str) -> UriGroup | None:
        if group := self._of.pop(uri, None):
            group.members.remove(uri)
            group.characters -= len(uri)
            if not group.members:
                self._groups.remove(group)
        return group
