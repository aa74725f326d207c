"""The lock file: the prompt, tool and skill definitions that an operator has accepted."""

import difflib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from msgspec import Raw

from gateway.config.errors import ConfigError
from gateway.protocol import methods
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Json
from gateway.routing.naming import canonical, entries
from gateway.state.files import write_whole

FORMAT_VERSION = 1
KINDS = {kind.key: kind for kind in methods.KINDS if kind.lockable}

Entry = tuple[str, str, str]
"""A server's key in the config, a kind, and the server's own name or URI for the entry."""


@dataclass(frozen=True, slots=True, order=True)
class Form:
    """One definition. Two that differ only in their order are equal."""

    unordered: str
    text: str = field(compare=False)
    """With its arrays as the upstream had them, which is how the file holds it."""

    @classmethod
    def of(cls, definition: Json) -> Self:
        return cls(canonical.unordered(definition), canonical.text(definition))


@dataclass(frozen=True, slots=True)
class Lock:
    """The definitions that a lock file accepts."""

    accepted: Mapping[Entry, frozenset[Form]] = field(default_factory=dict)
    """There are several for a name if its server suits it to the client's capabilities."""

    @classmethod
    def of(cls, definitions: Iterable[tuple[str, str, Json]]) -> Self:
        """Accept these definitions, each given after its server and kind."""
        accepted: dict[Entry, frozenset[Form]] = {}
        for server, kind, definition in definitions:
            entry = (server, kind, definition[KINDS[kind].name_field])
            accepted[entry] = accepted.get(entry, frozenset()) | {Form.of(definition)}
        return cls(accepted)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = json.loads(path.read_bytes())
            version = document["version"]
            if version != FORMAT_VERSION:
                raise ConfigError(
                    f"{path}: the lock file has format version {version!r}, and this gateway "
                    f"reads version {FORMAT_VERSION}. Upgrade the gateway."
                )
            lock = cls.of(
                (server, kind, definition)
                for server, kinds in document["servers"].items()
                for kind, definitions in kinds.items()
                for definition in definitions
            )
            if not all(isinstance(name, str) for _, _, name in lock.accepted):
                raise TypeError
        except FileNotFoundError:
            raise ConfigError(
                f"{path}: the lock file does not exist. Write it with `prompt-gateway lock`."
            ) from None
        except OSError as error:
            raise ConfigError(f"{path}: cannot read the lock file: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
            raise ConfigError(
                f"{path}: the lock file is damaged{cause}. Restore it, or delete it and run "
                "`prompt-gateway lock`."
            ) from None
        return lock

    def write(self, path: Path) -> None:
        """Replace the file in one step, since a running gateway may read it at any moment."""
        servers: dict[str, dict[str, list[Json]]] = {}
        for (server, kind, _), forms in sorted(self.accepted.items()):
            listed = servers.setdefault(server, {}).setdefault(kind, [])
            listed.extend(json.loads(form.text) for form in sorted(forms))
        lines = _lines({"version": FORMAT_VERSION, "servers": servers})
        try:
            write_whole(path.resolve(), "\n".join([*lines, ""]).encode(), mode=0o666)
        except OSError as error:
            raise ConfigError(f"{path}: cannot write the lock file: {error.strerror}.") from None

    def difference(self, server: str, kind: str, name: str, definition: Json) -> str | None:
        """None if the definition is accepted, else a unified diff from the nearest that is."""
        return self._difference((server, kind, name), Form.of(definition))

    def differences(self, other: "Lock") -> dict[Entry, str]:
        """A diff for each entry of `other` that this lock does not wholly accept."""
        return {
            entry: "\n".join(diffs)
            for entry, forms in other.accepted.items()
            if (
                diffs := [diff for form in sorted(forms) if (diff := self._difference(entry, form))]
            )
        }

    def _difference(self, entry: Entry, form: Form) -> str | None:
        accepted = self.accepted.get(entry, frozenset())
        if form in accepted or any(form == _as_served(entry, known) for known in accepted):
            return None
        offered = _lines(json.loads(form.unordered))
        candidates = [_lines(json.loads(known.unordered)) for known in sorted(accepted)] or [[]]
        diffs = (
            "\n".join(difflib.unified_diff(locked, offered, "locked", "offered", lineterm=""))
            for locked in candidates
        )
        return min(diffs, key=len)


def _as_served(entry: Entry, accepted: Form) -> Form:
    """With the repairs that offered definitions get, of which a newer gateway may have more."""
    _, kind, name = entry
    try:
        served = entries.define(KINDS[kind], name, wire.fields(Raw(accepted.text.encode())) or {})
    except ValueError:
        return accepted
    return Form.of(wire.value(Raw(served.body)))


def _lines(value: Any) -> list[str]:
    """JSON for a reviewer, who must see even the characters that hide or reorder text."""
    return [
        line if line.isprintable() else "".join(map(_visible, line))
        for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    ]


def _visible(character: str) -> str:
    return character if character.isprintable() else json.dumps(character)[1:-1]
