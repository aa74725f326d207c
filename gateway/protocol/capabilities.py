"""What clients and servers declare, reduced to what the gateway can carry."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from msgspec import Raw

from gateway.protocol import methods, revisions, tasks
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import MISSING_CAPABILITY, McpError, invalid_params

MAX_BYTES = 4096
"""A session id holds its client's capabilities, and must fit in a header."""

_OFFICIAL = "io.modelcontextprotocol/"
_CARRIED = frozenset({_OFFICIAL + "ui", _OFFICIAL + "skills"})
"""The other official extensions are translated, are not routed, or describe one hop."""
_NOT_ROUTED = frozenset({"events", "claude/channel", "claude/channel/permission"})
"""Experiments that are known to have methods of their own."""

_QUESTIONS = {methods.ELICIT: "elicitation", methods.SAMPLE: "sampling", methods.ROOTS: "roots"}
_FEATURES = ("form", "url", "tools")


def _objects(declared: Any) -> Fields:
    if not isinstance(declared, dict):
        return {}
    return {name: settings for name, settings in declared.items() if isinstance(settings, dict)}


def _carried(extension: str) -> bool:
    return extension in _CARRIED or not (
        extension.startswith(_OFFICIAL) or extension in _NOT_ROUTED
    )


def _passing(declared: Fields) -> Fields:
    """The extensions and experiments that work through the gateway."""
    groups = {
        group: {k: v for k, v in _objects(declared.get(group)).items() if _carried(k)}
        for group in ("extensions", "experimental")
    }
    return {group: members for group, members in groups.items() if members}


class Capabilities:
    """A client's capabilities, in the stateless form."""

    __slots__ = ("_features", "key", "raw", "roots", "tasks")

    def __init__(self, declared: Fields) -> None:
        groups = _objects(declared)
        asked = {n: _objects(groups[n]) for n in _QUESTIONS.values() if n in groups}
        encoded = wire.canonical(asked | _passing(groups))
        if len(encoded) > MAX_BYTES:
            raise invalid_params(f"The client's capabilities are over {MAX_BYTES} bytes")
        self.key = encoded.decode()
        self.raw = Raw(encoded)
        self.roots = "roots" in asked
        self.tasks = tasks.EXTENSION in _objects(groups.get("extensions"))
        """It is no part of `key`, since a client may declare it for single requests."""
        if asked.get("elicitation") == {}:
            asked["elicitation"] = {"form": {}}
        self._features = {
            name: tuple(feature for feature in _FEATURES if feature in have)
            for name, have in asked.items()
        }

    @property
    def declared(self) -> Fields:
        """Decoded at each use, since that takes twenty times the memory and sessions are many."""
        declared: Fields = wire.value(self.raw)
        return declared

    @property
    def takes_questions(self) -> bool:
        return bool(self._features)

    def with_roots(self, roots: bool) -> "Capabilities":
        return _with_roots(self.key, roots)

    def for_handshake(self) -> Fields:
        return self.declared | ({"roots": {"listChanged": True}} if self.roots else {})

    def refusal(self, method: str, params: Fields) -> McpError | None:
        """The error for a question that this client cannot answer."""
        name = _QUESTIONS[method]
        have = self._features.get(name)
        feature = None
        if method == methods.ELICIT:
            feature = "url" if wire.text(params.get("mode")) == "url" else "form"
        elif method == methods.SAMPLE and ("tools" in params or "toolChoice" in params):
            feature = "tools"
        if have is not None and (feature is None or feature in have):
            return None
        if have is None and feature == "form":
            feature = None
        return McpError(
            MISSING_CAPABILITY,
            f"The server asked for {method}, but this client does not declare the capability "
            + (f"{name}.{feature}" if feature else name),
            {"requiredCapabilities": {name: {feature: {}} if feature else {}}},
        )


@lru_cache(maxsize=512)
def _with_roots(key: str, roots: bool) -> Capabilities:
    declared = wire.value(Raw(key.encode()))
    return Capabilities(declared | {"roots": {} if roots else None})


@lru_cache(maxsize=512)
def with_tasks(key: str) -> Raw:
    """The capabilities that have this `key`, and the extension for tasks."""
    declared = wire.value(Raw(key))
    declared.setdefault("extensions", {})[tasks.EXTENSION] = {}
    return Raw(wire.canonical(declared))


def is_question(method: object) -> bool:
    return isinstance(method, str) and method in _QUESTIONS


def input_requests(questions: dict[str, tuple[str, Fields]]) -> Fields:
    """Questions as a stateless client gets them."""
    return {
        key: {"method": method, "params": {k: v for k, v in params.items() if k != "elicitationId"}}
        for key, (method, params) in questions.items()
    }


NONE = Capabilities({})
EVERY = Capabilities(
    {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}}
)
"""What a connection that serves all clients declares."""


def _read(data: bytes) -> Capabilities | None:
    declared = wire.value(Raw(data))
    return Capabilities(declared) if isinstance(declared, dict) else None


_recall = lru_cache(maxsize=512)(_read)


def read(data: bytes) -> Capabilities | None:
    """A client's declaration, or None if it is not an object."""
    return _recall(data) if len(data) <= MAX_BYTES else _read(data)


def _declared_by_server(declared: Any) -> Fields:
    """PHP writes `{}` as `[]`, and some servers write `true`."""
    members = declared.items() if isinstance(declared, dict) else ()
    groups = _objects({name: {} if given in ([], True) else given for name, given in members})
    if groups.keys().isdisjoint(kind.capability for kind in methods.KINDS):
        # Many clients list tools whatever is declared, so such a server is in use for its tools.
        groups["tools"] = {}
    return groups


def _runs_tasks(revision: str, groups: Fields) -> bool:
    if revision == revisions.STATELESS:
        return tasks.EXTENSION in _objects(groups.get("extensions"))
    requests = _objects(_objects(groups.get("tasks")).get("requests"))
    return revision == tasks.OLDER_REVISION and "call" in requests.get("tools", ())


@dataclass(frozen=True, slots=True)
class Offer:
    """What a server says of itself."""

    revision: str
    capabilities: Fields
    instructions: str = ""

    @classmethod
    def read(cls, revision: str, result: Fields) -> "Offer":
        """From the result of `initialize` or `server/discover`."""
        groups = _declared_by_server(wire.value(result.get("capabilities")))
        if revision < revisions.COMPLETIONS_DECLARED_SINCE:
            groups["completions"] = {}
        carried = {
            name: {flag: True for flag in flags if groups[name].get(flag) is True}
            for name, flags in ROUTED.items()
            if name in groups
        }
        passing = _passing(groups)
        if _runs_tasks(revision, groups):
            passing.setdefault("extensions", {})[tasks.EXTENSION] = {}
        return cls(revision, carried | passing, wire.text(result.get("instructions")) or "")

    def task_support(self, listed: str) -> str:
        """Whether a tool can run as a task, given the `taskSupport` in its entry, if any."""
        if not self.serves(methods.GET_TASK):
            return tasks.FORBIDDEN
        return tasks.OPTIONAL if self.revision == revisions.STATELESS else listed or tasks.FORBIDDEN

    def serves(self, method: str) -> bool:
        """Whether the server has declared what this routed method needs."""
        if method in methods.EXTENSION:
            extension, setting = methods.EXTENSION[method]
            settings = self.capabilities.get("extensions", {}).get(extension)
            if settings is None or (setting and settings.get(setting) is not True):
                return False
        return methods.CAPABILITY[method] in self.capabilities

    def has(self, capability: str, flag: str) -> bool:
        return flag in self.capabilities.get(capability, ())


ROUTED: Fields = {
    "prompts": {"listChanged": True},
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
"""All that the gateway can route."""
