"""Asking a gateway for all that it would give this caller, so its rules and lock apply."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

import msgspec

from gateway.export.item import FileContent, Item
from gateway.export.text import legend
from gateway.library import limits
from gateway.library.files import formats
from gateway.library.files.source import PromptSource
from gateway.library.files.template import FREE_TEXT, Argument, Template
from gateway.library.problems import FileError
from gateway.protocol import methods, skills
from gateway.protocol.encoding.wire import Json
from gateway.protocol.errors import McpError, quoted
from gateway.protocol.revisions import MISSING, STALE
from gateway.protocol.skills import SKILL_FILE

Request = Callable[[str, Json, str | None], Awaitable[Json]]
"""Takes a method, its parameters, and the one upstream to ask or else None."""

_AT_ONCE = 8


class Collector:
    """Turns a gateway's prompts and skills into items."""

    def __init__(self, request: Request) -> None:
        self.errors: list[str] = []
        """What could not be had. Whatever was exported for it earlier should stay."""
        self.library_has_errors = False
        """Whether a library that gave a prompt says that some of its files have errors."""
        self.pointers = 0
        """How many items only tell the model to call `get_prompt`."""
        self._request = request
        self._trusted: dict[str, tuple[str, str]] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def items(self, trusted: list[str]) -> list[Item]:
        """`trusted` names local libraries. Raises McpError if the gateway lists nothing."""
        for server in trusted:
            own = await self._request(methods.PROMPTS.list_method, {}, server)
            self._trusted |= {_digest(entry): (server, entry["name"]) for entry in own["prompts"]}
        prompts, listed = await self._list(methods.PROMPTS), await self._list(methods.SKILLS)
        # A library's skills are among its prompts.
        others = [skill for skill in listed if not _digest(skill)]
        found = await asyncio.gather(
            *(self._attempt(self._prompt, entry, entry["name"]) for entry in prompts),
            *(self._attempt(self._skill, entry, entry["uri"]) for entry in others),
        )
        return [item for item in found if item]

    async def _list(self, kind: methods.Kind) -> list[Json]:
        result = await self._request(kind.list_method, {}, None)
        meta = result.get("_meta", {})
        for name in (*meta.get(MISSING, ()), *meta.get(STALE, ())):
            self.errors.append(f"Upstream {quoted(name)} did not list its {kind.key}")
        entries: list[Json] = result[kind.key]
        return entries

    async def _attempt(
        self, make: Callable[[Json], Awaitable[Item]], entry: Json, name: str
    ) -> Item | None:
        try:
            async with self._turns:
                return await make(entry)
        except (McpError, FileError) as error:
            reason = error.message if isinstance(error, McpError) else f"it {error}"
        except (ValueError, LookupError, TypeError, AttributeError):
            reason = "the answer is malformed"
        self.errors.append(f"{quoted(name)} was not exported: {reason}")
        return None

    async def _prompt(self, entry: Json) -> Item:
        name, description = entry["name"], entry.get("description", "")
        arguments = [
            Argument(each["name"], each.get("description", ""), each.get("required", False))
            for each in entry.get("arguments", ())
        ]
        if not _digest(entry):
            self.pointers += 1
            return Item(name, description, _pointer(name, arguments))

        # Any upstream can claim a digest, so what is trusted is read from the folder itself.
        server, asked = self._trusted.get(_digest(entry), (None, name))

        async def get(key: str, value: str) -> Json:
            given = {each.name: "" for each in arguments if each.required} | {key: value}
            return await self._request(methods.GET, {"name": asked, "arguments": given}, server)

        source = msgspec.convert(
            (await get(skills.SOURCE, ""))["_meta"][skills.SOURCE], PromptSource
        )
        self.library_has_errors |= source.library_has_errors
        _check_count(source.files)
        files = {}
        for path, about in source.files.items():
            block = (await get(skills.FILE, path))["messages"][0]["content"]
            data = _verified(block.get("resource", block), about.digest, path)
            files[path] = FileContent(data, about.executable)
        trusted = server is not None
        return Item(name, description, source.template, source.skill, source.fields, files, trusted)

    async def _skill(self, entry: Json) -> Item:
        uri = entry["uri"]
        if not isinstance(entry["resources"], list):
            raise FileError("is made anew for each request, and has no list of files")
        _check_count(entry["resources"])
        files, root = {}, skills.root(uri) + "/"
        for listed in entry["resources"]:
            path = unquote(listed["uri"].removeprefix(root))
            contents = (await self._request(methods.READ, {"uri": listed["uri"]}, None))["contents"]
            files[path] = FileContent(_verified(contents[0], listed["digest"], path))
        document = formats.parse(formats.Format.SKILL, files.pop(SKILL_FILE).data)
        name = unquote(skills.root(uri).partition("://")[2])
        return Item(name, document.description, document.template, True, document.fields, files)


def _digest(entry: Json) -> str:
    """That of the file behind an entry, if it is a library's."""
    origin = entry.get("_meta", {}).get(skills.ORIGIN)
    return str(origin.get("digest", "")) if isinstance(origin, dict) else ""


def _check_count(files: Any) -> None:
    if len(files) > limits.SKILL_FILES:
        raise FileError(f"has more than {limits.SKILL_FILES} files")


def _verified(contents: Json, digest: str, path: str) -> bytes:
    text = contents.get("text")
    data: bytes = base64.b64decode(contents["blob"]) if text is None else text.encode()
    if skills.digest(data) != digest:
        raise FileError(f"has a file {quoted(path)} that differs from its digest; try again")
    return data


def _pointer(name: str, arguments: list[Argument]) -> Template:
    """For a prompt that only its server can render."""
    call = f"Call the MCP tool `get_prompt` with the name {json.dumps(name, ensure_ascii=False)}"
    text = f"{call}, and follow the messages that it gives.\n"
    if arguments:
        text += f"\n{legend(arguments)}\nPass them as its `arguments`.\n"
    return Template((text,), (Argument(FREE_TEXT, " ".join(f"[{a.name}]" for a in arguments)),))
