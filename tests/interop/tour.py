"""A client's tour of all that a server offers, written down so that two tours can be compared.

A tour takes every name and URI from the lists and results that it gets, as an application would.
"""

import json
import re
from base64 import b64decode
from dataclasses import dataclass, field

from tests.bends.bend import OWN_ERROR
from tests.support.wire import LISTS, META

_OF_THE_HOP = {"ttlMs", "cacheScope", "resultType", "nextCursor", META + "serverInfo"}
_NOT_COMPARED = _OF_THE_HOP | {"execution"}
"""The stateless revision has no `execution`, so its clients drop the field."""
_NEVER_REWRITTEN = {"text", "structuredContent", "description", "inputSchema", "outputSchema"}
_CLOCK = re.compile(r"\d+:\d\d:\d\d(\.\d+)?")
_MOST_RESOURCES = 15
_ASKED_AT_ONCE = "Try the call again: it will then run alone"
"""Tours share a process. If two of their calls ask at one moment, both are told this."""


@dataclass(frozen=True)
class Plan:
    """What a tour may use of one server."""

    calls: dict | None = None
    """The arguments by tool. None calls every tool, without arguments."""
    prompts: bool = True
    values: dict = field(default_factory=dict)
    """For the arguments of prompts and templates, where "1" will not do."""
    repaired: tuple = ()
    """Fields that are not compared."""


class Stopped(Exception):
    """The client has no usable connection."""


class Tour:
    """`steps` holds the outcome of each step. `prefix` is the one that a gateway adds."""

    def __init__(self, client, target, plan, within, prefix=None):
        self._client, self._plan, self._within, self._prefix = client, plan, within, prefix
        self.steps, self.lists, self.instructions = {}, {}, None
        try:
            greeting = self._attempt("connect", "connect", {"target": target, "root": None})
            if greeting is None:
                raise Stopped
            self.instructions = greeting.get("instructions")
            self.steps["connect"] = {"result": {}}
            self._walk()
        except Stopped:
            pass
        finally:
            client.do("leave")

    def _attempt(self, step, action, params):
        outcome = self.steps[step] = self._client.attempt(action, params, self._within)
        if outcome.get("error", {}).get("late"):
            raise Stopped
        return outcome.get("result")

    def _walk(self):
        for kind in LISTS:
            self._list(kind)
        for at, prompt in enumerate(self.lists["prompts"] if self._plan.prompts else ()):
            self._get(f"prompt {at}", prompt)
        for at, tool in enumerate(self.lists["tools"]):
            self._call(f"tool {at}", tool["name"])
        for at, resource in enumerate(self.lists["resources"][:_MOST_RESOURCES]):
            self._attempt(f"resource {at}", "resources/read", {"uri": resource["uri"]})
        for at, template in enumerate(self.lists["resourceTemplates"]):
            uri = re.sub(r"\{(.*?)\}", lambda name: self._value(name[1]), template["uriTemplate"])
            self._attempt(f"template {at}", "resources/read", {"uri": uri})

    def _value(self, argument):
        return self._plan.values.get(argument, "1")

    def _list(self, kind):
        method, params = LISTS[kind][0], {}
        entries = self.lists[kind] = []
        while (page := self._attempt(method, method, params)) is not None:
            entries += page[kind]
            if not page.get("nextCursor"):
                self.steps[method] = {"result": {kind: entries}}
                return
            params = {"cursor": page["nextCursor"]}

    def _get(self, step, prompt):
        name, declared = prompt["name"], prompt.get("arguments") or []
        arguments = {each["name"]: self._value(each["name"]) for each in declared}
        result = self._attempt(step, "prompts/get", {"name": name, "arguments": arguments})
        self._follow(step, [message["content"] for message in (result or {}).get("messages", ())])
        if not any(each.get("required") for each in declared):
            self._attempt(f"{step} without arguments", "prompts/get", {"name": name})
        # The Python 1.6 client has no type for the reference.
        if declared and self._client.sdk != "python-1.6":
            reference = {"type": "ref/prompt", "name": name}
            params = {"ref": reference, "argument": {"name": declared[0]["name"], "value": "E"}}
            self._attempt(f"{step} completed", "completion/complete", params)

    def _call(self, step, name):
        calls, own = self._plan.calls, name.removeprefix(f"{self._prefix}__")
        if calls is not None and own not in calls:
            return
        params = {"name": name} | ({"arguments": calls[own]} if calls and calls[own] else {})
        reports = own == "steps" and self._client.sdk != "python-1.6"
        self._client.forget()
        action = "call with progress" if reports else "tools/call"
        result = self._attempt(step, action, params)
        if _ASKED_AT_ONCE in self.steps[step].get("error", {}).get("message", ""):
            result = self._attempt(step, action, params)
        if reports and (heard := self._client.heard("progress")):
            self.steps[f"{step} progress"] = {"result": heard}
        self._follow(step, (result or {}).get("content", ()))

    def _follow(self, step, blocks):
        for at, block in enumerate(blocks):
            if uri := block.get("uri") or block.get("resource", {}).get("uri"):
                self._attempt(f"{step} link {at}", "resources/read", {"uri": uri})

    def outcome(self, step):
        """A step's outcome without the prefix, and without what describes only the hop."""
        places = {
            entry[name]: f"<{kind} {at}>"
            for kind, name in (("tools", "name"), ("resources", "uri"))
            for at, entry in enumerate(self.lists.get(kind, ()))
        }
        return self._neutral(self.steps.get(step), places)

    def _neutral(self, value, places, key=None):
        """A listed tool or resource becomes its place, so a reference that was missed differs."""
        if key in _NEVER_REWRITTEN:
            return _CLOCK.sub("<time>", json.dumps(value, sort_keys=True))
        if isinstance(value, list):
            return [self._neutral(member, places, key) for member in value]
        if isinstance(value, dict):
            skipped = _NOT_COMPARED.union(self._plan.repaired)
            kept = ((k, v) for k, v in value.items() if k not in skipped and v is not None)
            members = {k: self._neutral(v, places, k) for k, v in kept}
            return {k: v for k, v in members.items() if v != {} or k != "_meta"}
        if not isinstance(value, str):
            return value
        if key == "blob":
            return _CLOCK.sub("<time>", b64decode(value).decode("latin-1"))
        if key == "name" and ":" in value:
            # Some servers name a resource by its URI, and a name is only for display.
            return value
        return places.get(value) or re.sub(f"(?i){self._prefix}__", "", value, count=1)


def differences(direct, through):
    """Where the tour through the gateway is worse than the direct one."""
    found = []
    for step in direct.steps | through.steps:
        own, got = direct.outcome(step), through.outcome(step)
        if own and ("result" in own or own["error"].get("code") == OWN_ERROR):
            agree = got == own
        elif got and "error" in got:
            # What fails directly may fail, but never by silence, and never a whole list.
            agree = not (got["error"].get("late") or step == "connect" or step.endswith("/list"))
        else:
            agree = True
        if not agree:
            found.append(
                f"{step}\n   direct: {_excerpt(own, got)}\n  gateway: {_excerpt(got, own)}"
            )
    if (direct.instructions or "").strip()[:1000] not in (through.instructions or ""):
        found.append(f"instructions: {through.instructions!r}")
    return found


def _excerpt(outcome, other):
    text, other_text = (json.dumps(each, sort_keys=True) for each in (outcome, other))
    pairs = enumerate(zip(text, other_text, strict=False))
    start = max(next((at for at, (a, b) in pairs if a != b), 0) - 80, 0)
    return text[start : start + 300]
