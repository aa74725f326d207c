"""What a small MCP server offers, and its answers to the methods that both eras share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from gateway import __version__

Json = dict[str, Any]


class RefusedError(Exception):
    """Ends a request with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        super().__init__(message)
        self.error: Json = {"code": code, "message": message} | ({"data": data} if data else {})


@dataclass(frozen=True)
class DemoArgument:
    """One argument of a prompt or a tool."""

    name: str
    description: str
    default: str | None = None
    """An argument without one is required."""
    choices: Sequence[str] = ()


@dataclass(frozen=True)
class DemoPrompt:
    """A prompt that is filled in from a template."""

    name: str
    title: str
    description: str
    arguments: Sequence[DemoArgument]
    template: str
    attachment: str | None = None
    """A template for the URI of a resource to embed."""
    asks: DemoArgument | None = None
    """An optional argument to ask the user for, if it is left out and the client can ask."""


@dataclass(frozen=True)
class DemoTool:
    """A tool that is a function of its arguments."""

    name: str
    description: str
    arguments: Sequence[DemoArgument]
    run: Callable[..., str]


@dataclass(frozen=True)
class DemoResource:
    """A resource that is a fixed text."""

    name: str
    uri: str
    text: str

    def contents(self) -> Json:
        return {"uri": self.uri, "mimeType": "text/markdown", "text": self.text}


@dataclass(frozen=True)
class DemoServer:
    """All that one demo server offers."""

    name: str
    instructions: str
    prompts: Sequence[DemoPrompt]
    tools: Sequence[DemoTool] = ()
    resources: Sequence[DemoResource] = ()

    @property
    def info(self) -> Json:
        return {"name": f"demo-{self.name}", "version": __version__}

    @property
    def introduction(self) -> Json:
        offered = {"prompts": self.prompts, "tools": self.tools, "resources": self.resources}
        capabilities: Json = {kind: {} for kind, entries in offered.items() if entries}
        return {
            "capabilities": capabilities | {"completions": {}},
            "instructions": self.instructions,
        }

    def prompt(self, name: object) -> DemoPrompt:
        return _named(self.prompts, name, "prompt")

    def answer(self, method: str, params: Json) -> Json:
        match method:
            case "prompts/list":
                return {"prompts": [_prompt_entry(prompt) for prompt in self.prompts]}
            case "prompts/get":
                return self._render(self.prompt(params.get("name")), params.get("arguments") or {})
            case "completion/complete":
                return self._complete(self.prompt(params["ref"].get("name")), params["argument"])
            case "tools/list":
                return {"tools": [_tool_entry(tool) for tool in self.tools]}
            case "tools/call":
                tool = _named(self.tools, params.get("name"), "tool")
                text = tool.run(**_filled(tool.arguments, params.get("arguments") or {}))
                return {"content": [{"type": "text", "text": text}]}
            case "resources/list":
                return {"resources": [{"name": r.name, "uri": r.uri} for r in self.resources]}
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "resources/read":
                return {"contents": [self._resource(params.get("uri")).contents()]}
        raise RefusedError(-32601, "Method not found")

    def _resource(self, uri: object) -> DemoResource:
        for resource in self.resources:
            if resource.uri == uri:
                return resource
        known = ", ".join(resource.uri for resource in self.resources)
        raise RefusedError(-32602, f"There is no {uri}. There are: {known}")

    def _render(self, prompt: DemoPrompt, given: Json) -> Json:
        values = _filled(prompt.arguments, given)
        contents: list[Json] = [{"type": "text", "text": prompt.template.format_map(values)}]
        if prompt.attachment:
            resource = self._resource(prompt.attachment.format_map(values))
            contents.append({"type": "resource", "resource": resource.contents()})
        messages = [{"role": "user", "content": content} for content in contents]
        return {"description": prompt.description, "messages": messages}

    def _complete(self, prompt: DemoPrompt, partial: Json) -> Json:
        choices = _named(prompt.arguments, partial.get("name"), "argument").choices
        start = str(partial.get("value", "")).casefold()
        values = [choice for choice in choices if choice.casefold().startswith(start)]
        return {"completion": {"values": values, "total": len(values), "hasMore": False}}


def reply(message: Json, answer: Callable[[str, Json], Json]) -> Json:
    """The response to a request, with the result or the refusal that `answer` gives."""
    try:
        outcome = {"result": answer(message["method"], message.get("params") or {})}
    except RefusedError as refusal:
        outcome = {"error": refusal.error}
    except (KeyError, TypeError, AttributeError):
        outcome = {"error": {"code": -32602, "message": "The parameters are malformed"}}
    return {"jsonrpc": "2.0", "id": message["id"]} | outcome


class _Named(Protocol):
    @property
    def name(self) -> str: ...


N = TypeVar("N", bound=_Named)


def _named(entries: Sequence[N], name: object, noun: str) -> N:
    for entry in entries:
        if entry.name == name:
            return entry
    raise RefusedError(-32602, f"Unknown {noun}: {name}")


def _filled(arguments: Sequence[DemoArgument], given: Mapping[str, Any]) -> dict[str, str]:
    values = {}
    for argument in arguments:
        # Clients with a form send an empty text for a field that was left blank.
        value = given.get(argument.name) or argument.default
        if not isinstance(value, str):
            raise RefusedError(-32602, f"The argument {argument.name} needs a text")
        values[argument.name] = value
    return values


def _prompt_entry(prompt: DemoPrompt) -> Json:
    return {
        "name": prompt.name,
        "title": prompt.title,
        "description": prompt.description,
        "arguments": [
            {"name": a.name, "description": a.description, "required": a.default is None}
            for a in prompt.arguments
        ],
    }


def _tool_entry(tool: DemoTool) -> Json:
    properties = {a.name: {"type": "string", "description": a.description} for a in tool.arguments}
    required = [a.name for a in tool.arguments if a.default is None]
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": True},
    }
