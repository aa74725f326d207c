"""The files that stand for each prompt or skill in one client's folder."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from gateway.export.clients import CODEX_SETTINGS, ClientFormat, PlaceholderSyntax
from gateway.export.item import FileContent, Item
from gateway.export.text import caveat, spell
from gateway.library.files import formats
from gateway.library.files.front_matter import HINT
from gateway.library.files.template import FREE_TEXT, Template
from gateway.library.problems import FileError
from gateway.protocol.errors import quoted
from gateway.protocol.skills import SKILL_FILE

Files = dict[str, FileContent]
"""By their paths below the client's folder. The first is the one that the client looks for."""

_ONLY_ON_REQUEST = "disable-model-invocation"
_KEPT = (
    *("license", "compatibility", "when_to_use"),
    *(_ONLY_ON_REQUEST, "user-invocable", "disallowed-tools"),
)
"""The fields that only describe or restrict."""
_ACTIVE_FILES = re.compile(rf"(?i)(?:.*/)?(?:claude(?:\.local)?\.md|gemini\.md|{CODEX_SETTINGS})")
"""Clients load these unasked, and they can include other files or add servers."""
_MARKUP = re.compile(r"(?<=--)-|!(?=[`{$])|(?<=`)!|(?<!\w)@|(?<=\\[nrt])@|#(?=file:)")
"""Claude Code ends front matter at any `---`, and some clients give a model the whole file."""
_DEVICE = r"(?i:con|prn|aux|nul|com\d|lpt\d)"
_STEP = re.compile(rf'(?!\.|{_DEVICE}(?:\.|\Z))[^\\/:<>"|?*]+(?<![. ])')
_STEP_BYTES = 200
_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024


def is_plain_path(path: str) -> bool:
    """Whether a path stays below its folder, and reaches no hidden file, on every system."""
    return path.isprintable() and all(
        _STEP.fullmatch(step) and len(step.encode()) <= _STEP_BYTES for step in path.split("/")
    )


def write(items: list[Item], client: ClientFormat, warn: Callable[[str], None]) -> list[Files]:
    """`warn` is told of each file that is left out, or whose text may not arrive intact."""
    uses = Counter(_file_name(item.name) for item in items)
    written = []
    for item in items:
        name = _file_name(item.name)
        if uses[name] > 1:
            name = _file_name(item.name, unique=True)
        if client.commands and not item.skill:
            syntax = client.commands
            written.append(_command(item, name, client, syntax))
        else:
            syntax = client.skills
            files = _skill(item, name, client, warn)
            written.append({f"skills/{name}/{path}": content for path, content in files})
        if problem := caveat(item.template, syntax):
            warn(f"{next(iter(written[-1]))} {problem}")
    return written


def _file_name(name: str, unique: bool = False) -> str:
    """A name that every client takes for a skill, and that is no path."""
    plain = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
    fits = name.isascii() and 0 < len(plain) <= _LONGEST_NAME and not re.fullmatch(_DEVICE, plain)
    if fits and not unique:
        return plain
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{plain[: _LONGEST_NAME - 9].rstrip('-') or 'prompt'}-{digest}"


def _command(item: Item, name: str, client: ClientFormat, syntax: PlaceholderSyntax) -> Files:
    if client.command_form == "front matter":
        return {f"commands/{name}.md": _markdown(item, {}, syntax)}
    body, _ = spell(item.template, syntax, item.trusted)
    if client.command_form == "plain":
        # Text that starts with `---` must not become front matter.
        text = re.sub(r"\A[\s\ufeff]*-{3,}", "***", body)
        return {f"commands/{name}.md": _content(text)}
    text = f"description = {_one_line(_description(item))}\nprompt = {_toml(body)}\n"
    return {f"commands/{name}.toml": _content(text)}


def _skill(
    item: Item, name: str, client: ClientFormat, warn: Callable[[str], None]
) -> Iterator[tuple[str, FileContent]]:
    yield SKILL_FILE, _markdown(item, {"name": name}, client.skills)
    if client.only_on_request and item.fields.get(_ONLY_ON_REQUEST) is True:
        yield client.only_on_request[0], FileContent(client.only_on_request[1])
    for path, content in item.files.items():
        try:
            yield path, _other_file(item, path, content, client)
        except FileError as error:
            warn(f"{quoted(path)} of {quoted(item.name)} is left out: it {error}")


def _other_file(item: Item, path: str, content: FileContent, client: ClientFormat) -> FileContent:
    if not is_plain_path(path) or path.casefold() == SKILL_FILE.casefold():
        raise FileError("has a name that is hidden, or not safe on every system")
    if item.trusted:
        return content
    if _ACTIVE_FILES.fullmatch(path):
        raise FileError("is a file that clients act on by themselves")
    folder, _, name = path.rpartition("/")
    if name.casefold() != SKILL_FILE.casefold():
        return FileContent(content.data)
    # Some clients find skills at any depth.
    inner = formats.parse(formats.Format.SKILL, content.data)
    nested = replace(
        item, description=inner.description, template=inner.template, fields=inner.fields
    )
    return _markdown(nested, {"name": _file_name(f"{item.name}/{folder}", True)}, client.skills)


def _markdown(item: Item, own: dict[str, Any], syntax: PlaceholderSyntax) -> FileContent:
    body, declared = spell(item.template, syntax, item.trusted)
    fields = own | {"description": _description(item)}
    if hint := _hint(item.template):
        fields[HINT] = hint
    if declared:
        fields["arguments"] = declared
    for key, value in item.fields.items():
        if (item.trusted or key in _KEPT) and key not in ("name", "arguments"):
            fields.setdefault(key, value)
    lines = "".join(f"{_yaml(key)}: {_yaml(value)}\n" for key, value in fields.items())
    return _content(f"---\n{lines}---\n{body}")


def _description(item: Item) -> str:
    return " ".join(item.description.split())[:_LONGEST_DESCRIPTION] or item.name


def _hint(template: Template) -> str:
    return " ".join(
        each.description if each.name == FREE_TEXT else f"[{each.name}]"
        for each in template.arguments
    ).strip()


def _yaml(value: Any) -> str:
    """One line of JSON, which is YAML too."""
    if isinstance(value, str) and re.fullmatch(r"[a-z]+(?:[-_][a-z0-9]+)*", value):
        ambiguous = value in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
        return json.dumps(value) if ambiguous else value
    return _one_line(value)


def _one_line(value: Any) -> str:
    """JSON that parses to `value`, and in which no client finds its own syntax."""
    return _MARKUP.sub(_code_point, _escaped(json.dumps(value, ensure_ascii=False)))


def _toml(text: str) -> str:
    if "\n" not in text:
        return _escaped(json.dumps(text, ensure_ascii=False))
    lines = re.sub(r'\\|"(?="|\Z)', r"\\\g<0>", text)
    return f'"""\n{_escaped(lines)}"""'


def _escaped(text: str) -> str:
    """YAML and TOML refuse control characters, or take them for the end of a line."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", _code_point, text)


def _code_point(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def _content(text: str) -> FileContent:
    return FileContent(text.encode(errors="replace"))
