"""`get`: render one prompt."""

import difflib
import shlex
import sys
from contextlib import suppress
from typing import Annotated

import typer

from gateway.cli import completion
from gateway.cli.asking import forms, source
from gateway.cli.commands.list import parameters
from gateway.cli.options import AsJson, GatewayUrl, LibraryFolder, OptionalConfigFile, Verbose
from gateway.cli.running import interrupt
from gateway.cli.terminal import console, line, lines, print_json, warn
from gateway.config.errors import ConfigError
from gateway.config.model import Config, Limits
from gateway.protocol import errors, methods
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError

_ENVELOPE = ("resultType", "ttlMs", "cacheScope")


def command(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="As `list` shows it.", autocompletion=completion.prompt_names
        ),
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=VALUE",
            help="The prompt's arguments.",
            autocompletion=completion.argument_names,
        ),
    ] = None,
    config: OptionalConfigFile = None,
    folder: LibraryFolder = None,
    url: GatewayUrl = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Render a prompt, and print its messages."""
    try:
        "".join([name, *(arguments or ())]).encode()
    except UnicodeEncodeError:
        raise typer.BadParameter("an argument is not valid text in this locale.") from None
    given = _pairs(arguments or [])
    asked = source.chosen(context, config, url, folder)
    if isinstance(asked, Config):
        asked = _narrowed(asked, name)
    result = source.run(_get(asked, name, given, verbose), as_json)
    if as_json:
        print_json({key: value for key, value in result.items() if key not in _ENVELOPE})
    else:
        _print_messages(result["messages"])


def _pairs(arguments: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not (key and equals):
            raise typer.BadParameter(f"{argument!r} is not KEY=VALUE. Quote a value with spaces.")
        if key in given:
            raise typer.BadParameter(f"{key!r} is given twice.")
        given[key] = value
    return given


def _narrowed(config: Config, name: str) -> Config:
    """Without the upstreams that cannot own this name, which then need not be started."""
    prefix = name.partition(config.separator)[0]
    if prefix not in map(config.prefix, config.servers):
        for key, reason in config.skipped.items():
            if config.label(key) == prefix != name:
                raise ConfigError(line(f"{key} is not started: {reason}").plain)
        return config
    servers = {
        k: server for k, server in config.servers.items() if config.prefix(k) in (prefix, "")
    }
    return config.model_copy(update={"servers": servers})


async def _get(asked: Config | str, name: str, given: dict[str, str], verbose: bool) -> Json:
    async with source.opened(asked, verbose) as gateway:
        try:
            result = await _converse(gateway, {"name": name, "arguments": given})
        except McpError as error:
            if error.code == errors.INVALID_PARAMS:
                error.add_note(await _advice(gateway, name, isinstance(asked, Config)))
            elif error.code == errors.MISSING_CAPABILITY and not sys.stdin.isatty():
                error.add_note("On a terminal, this command can answer forms.")
            raise
        if given and (known := (await _prompts(gateway)).get(name)) is not None:
            for key in sorted(given.keys() - known.keys()):
                warn(f"The prompt declares no argument {key!r}. {_usage(name, known)}")
        return result


async def _converse(gateway: source.Source, params: Json) -> Json:
    capabilities = forms.CAPABILITIES if sys.stdin.isatty() else None
    retry: Json = {}
    for _ in range(Limits().question_rounds + 1):
        result = await gateway.request(methods.GET, params | retry, capabilities=capabilities)
        if result.get("resultType") != "input_required":
            return result
        retry = {"requestState": result["requestState"]} if "requestState" in result else {}
        if questions := result.get("inputRequests"):
            with interrupt.blocking():
                retry["inputResponses"] = {key: _answer(each) for key, each in questions.items()}
    raise McpError(errors.INTERNAL_ERROR, "The server does not stop asking questions")


def _answer(question: Json) -> Json:
    try:
        return forms.answer(question["params"])
    except (KeyError, TypeError, AttributeError):
        raise McpError(errors.INTERNAL_ERROR, "The server's question is malformed") from None


async def _prompts(gateway: source.Source) -> dict[str, dict[str, bool]]:
    with suppress(McpError):
        listed = await gateway.request(methods.PROMPTS.list_method, {})
        return {entry["name"]: parameters(entry) for entry in listed["prompts"]}
    return {}


async def _advice(gateway: source.Source, name: str, has_status: bool) -> str:
    prompts = await _prompts(gateway)
    if name in prompts:
        return _usage(name, prompts[name])
    for about in (await gateway.status())["upstreams"].values() if has_status else ():
        if any(name.endswith(withheld["name"]) for withheld in about["withheld"]):
            return "The lock file withholds it; `check` shows why."
    # The likeliest slip is to leave out the prefix.
    near = [known for known in prompts if known.endswith(name)][:3]
    near = near or difflib.get_close_matches(name, prompts, n=1)
    return f"Did you mean {' or '.join(near)}?" if near else "`list` shows the names."


def _usage(name: str, known: dict[str, bool]) -> str:
    pairs = (f"{key}=..." if needed else f"[{key}=...]" for key, needed in known.items())
    return " ".join(["Usage: get", shlex.quote(name), *pairs])


def _print_messages(messages: list[Json]) -> None:
    """Roles are named only if they differ, so that a plain prompt can be piped as it is."""
    if not messages:
        warn("The prompt has no messages.")
    role = None
    named = any(not isinstance(m, dict) or m.get("role") != "user" for m in messages)
    for number, message in enumerate(messages):
        if number:
            print()
        fields = message if isinstance(message, dict) else {}
        if named and fields.get("role") != role:
            role = fields.get("role")
            console().print(line(f"{role}:", "bold"))
        print(lines(_shown(fields.get("content", message))))


def _shown(content: object) -> str:
    match content:
        case {"type": "text", "text": text}:
            return str(text)
        case {"type": "resource", "resource": {"uri": uri, "text": text}}:
            return f"[resource {uri}]\n{text}"
        case {"type": "resource", "resource": {"uri": uri}}:
            return f"[resource {uri}, binary: --json has the data]"
        case {"type": "resource_link", "uri": uri}:
            return f"[link to {uri}]"
        case {"type": sort, "mimeType": media}:
            return f"[{sort}, {media}: --json has the data]"
    return "[content of an unknown type: --json has it]"
