"""One version of a library, in the forms that the protocol asks for."""

import base64
import mimetypes
from collections import defaultdict
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote

from msgspec import Raw

from gateway.library import names
from gateway.library.files.formats import Format
from gateway.library.files.reader import File, Prompt
from gateway.library.files.template import FREE_TEXT, Argument
from gateway.library.problems import Problem
from gateway.protocol import methods, skills
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.methods import Kind
from gateway.protocol.skills import SKILL_FILE, PromptOrigin

_FREE_TEXT = "Anything to add, in your own words."


class Contents:
    """The prompts, skills and files of a library at one moment. It never changes."""

    def __init__(self, prompts: list[Prompt], problems: list[Problem], commit: str = "") -> None:
        self.commit = commit
        self.prompts, clashes = names.assign(prompts)
        self.problems = sorted([*problems, *clashes], key=lambda each: (each.path, each.line or 0))
        self.has_errors = any(each.level == "error" for each in problems)
        self._skill_at = {each.parts: each for each in prompts if each.form is Format.SKILL}
        self.skills = {
            skill_uri(name, prompt, SKILL_FILE): name
            for name, prompt in self.prompts.items()
            if prompt.loadable
        }
        """The name of each skill's prompt, by the URI of its `SKILL.md`."""
        self.files = {
            skill_uri(name, self.prompts[name], path): (self.prompts[name], path)
            for name in self.skills.values()
            for path in self.prompts[name].files
        }
        """Each file's skill and its path there, by its URI."""
        listed = {
            methods.PROMPTS: [self._prompt_entry(*named) for named in self.prompts.items()],
            methods.RESOURCES: [self._resource_entry(uri) for uri in self.files],
            methods.SKILLS: [self.skill_entry(uri) for uri in self.skills],
            methods.TEMPLATES: [],
        }
        self.lists: dict[Kind, Raw] = {
            kind: Raw(wire.encode(entries)) for kind, entries in listed.items()
        }

    def digest(self, uri: str) -> str | None:
        skill, path = self.files.get(uri, (None, ""))
        return skill.files[path].digest if skill else None

    def _origin(self, name: str, prompt: Prompt) -> Fields:
        inner = (
            self._skill_at.get((*prompt.parts[:-1], *path.split("/")))
            for path in prompt.files
            if path.endswith(f"/{SKILL_FILE}")
        )
        origin = PromptOrigin(
            prompt.digest,
            "" if name == prompt.name else prompt.name,
            prompt.form is Format.SKILL,
            tuple(skill.digest for skill in inner if skill),
        )
        return {skills.ORIGIN: origin}

    def _prompt_entry(self, name: str, prompt: Prompt) -> Fields:
        document = prompt.document
        title = {"title": document.name} if document.name not in ("", prompt.name) else {}
        return {
            "name": name,
            **title,
            "description": document.description,
            "arguments": [_argument_entry(each) for each in document.template.arguments],
            "_meta": self._origin(name, prompt),
        }

    def skill_entry(self, uri: str) -> Fields:
        name = self.skills[uri]
        skill = self.prompts[name]
        return {
            "uri": uri,
            "frontmatter": skill.document.fields,
            "resources": [
                {"uri": skill_uri(name, skill, path), "digest": file.digest, "size": len(file.data)}
                for path, file in skill.files.items()
            ],
            "_meta": self._origin(name, skill),
        }

    def _resource_entry(self, uri: str) -> Fields:
        skill, path = self.files[uri]
        entry: Fields = {"uri": uri, "name": path.rpartition("/")[2], "mimeType": _media_type(path)}
        if path == SKILL_FILE:
            entry |= {"name": skill.name, "description": skill.document.fields["description"]}
        return entry | {"size": len(skill.files[path].data)}

    @cached_property
    def directories(self) -> dict[str, dict[str, Fields]]:
        """The entries of each directory's children, by its URI and theirs."""
        children: dict[str, dict[str, Fields]] = defaultdict(dict)
        for uri, (_, path) in self.files.items():
            entry = self._resource_entry(uri)
            for folder in reversed(["", *path.split("/")[:-1]]):
                parent = entry["uri"].rpartition("/")[0]
                children[parent][entry["uri"]] = entry
                entry = {"uri": parent, "name": folder, "mimeType": skills.DIRECTORY}
        return dict(children)


def skill_uri(name: str, skill: Prompt, path: str) -> str:
    """The last folder must be the skill's own name, so a qualified name goes before it."""
    folders = name if name == skill.name else f"{name}/{skill.name}"
    return f"skill://{quote(f'{folders}/{path}')}"


def file_contents(uri: str, path: str, file: File) -> Fields:
    """Text keeps its byte-order mark and its line ends, since hosts check the digest."""
    about = {"uri": uri, "mimeType": _media_type(path)}
    try:
        if b"\0" not in file.data:
            return about | {"text": file.data.decode()}
    except UnicodeDecodeError:
        pass
    return about | {"blob": base64.b64encode(file.data).decode()}


def _argument_entry(argument: Argument) -> dict[str, Any]:
    about = argument.description or (_FREE_TEXT if argument.name == FREE_TEXT else "")
    if argument.default:
        about = f"{about} (default: {argument.default})".lstrip()
    described = {"description": about} if about else {}
    return {"name": argument.name, **described, "required": argument.required}


@cache
def _media_types() -> dict[str, str]:
    """Python's own table and not the machine's, so that replicas list the same."""
    texts = dict.fromkeys((".ts", ".tsx", ".jsx", ".ps1", ".toml", ".sql", ""), "text/plain")
    yaml = dict.fromkeys((".yaml", ".yml"), "application/yaml")
    return mimetypes.MimeTypes().types_map[True] | texts | yaml | {".md": "text/markdown"}


def _media_type(path: str) -> str:
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return _media_types().get(f".{suffix.lower()}" if dot else "", "application/octet-stream")
