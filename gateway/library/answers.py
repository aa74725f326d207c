"""What a library answers to each request. Nothing here waits."""

from collections.abc import Callable

from msgspec import Raw

from gateway.library.contents import Contents, file_contents, skill_uri
from gateway.library.files.reader import Prompt
from gateway.library.files.source import PromptSource
from gateway.protocol import errors, methods, skills
from gateway.protocol.call import Result
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import NoResourceError, quoted
from gateway.protocol.skills import SKILL_FILE

_MOST_COMPLETIONS = 100


def _prompt(contents: Contents, name: str) -> Prompt:
    if name not in contents.prompts:
        raise errors.invalid_params(f"Unknown prompt: {quoted(name)}")
    return contents.prompts[name]


def _text(fields: Fields, key: str) -> str:
    return wire.text(fields.get(key)) or ""


def _message(content: Fields) -> Raw:
    return Raw(wire.encode([{"role": "user", "content": content}]))


def _get_prompt(contents: Contents, params: Fields) -> Result:
    name = _text(params, "name")
    prompt = _prompt(contents, name)
    given: dict[str, str] = wire.value(params.get("arguments")) or {}
    if skills.FILE in given:
        return _file_as_prompt(name, prompt, given[skills.FILE])
    try:
        if skills.SOURCE in given:
            return {
                "messages": Raw(b"[]"),
                "_meta": {skills.SOURCE: PromptSource.of(prompt, given, contents.has_errors)},
            }
        text = prompt.document.template.render(given)
    except ValueError as error:
        raise errors.invalid_params(str(error)) from None
    result: Result = {
        "description": prompt.document.description,
        "messages": _message({"type": "text", "text": text}),
    }
    if len(prompt.files) > 1:
        result["_meta"] = {skills.FILES: [path for path in prompt.files if path != SKILL_FILE]}
    return result


def _file_as_prompt(name: str, skill: Prompt, path: str) -> Result:
    path = path.removeprefix("./")
    if path not in skill.files:
        raise errors.invalid_params(f"The prompt has no file {quoted(path)}")
    found = file_contents(skill_uri(name, skill, path), path, skill.files[path])
    if "text" in found:
        return {"messages": _message({"type": "text", "text": found["text"]})}
    return {"messages": _message({"type": "resource", "resource": found})}


def _read(contents: Contents, params: Fields) -> Result:
    uri = _text(params, "uri")
    if uri not in contents.files:
        raise NoResourceError(f"Resource not found: {quoted(uri)}", {"uri": uri})
    skill, path = contents.files[uri]
    return {"contents": Raw(wire.encode([file_contents(uri, path, skill.files[path])]))}


def _get_skill(contents: Contents, params: Fields) -> Result:
    uri = _text(params, "uri")
    if uri not in contents.skills:
        raise errors.invalid_params(f"Unknown skill: {quoted(uri)}")
    return {"skill": Raw(wire.encode(contents.skill_entry(uri)))}


def _read_directory(contents: Contents, params: Fields) -> Result:
    uri = _text(params, "uri")
    if uri not in contents.directories:
        raise errors.invalid_params(f"Unknown directory: {quoted(uri)}")
    if _text(params, "cursor"):
        raise errors.invalid_params("Unknown cursor: a directory always comes in one page")
    return {"resources": Raw(wire.encode(list(contents.directories[uri].values())))}


def _complete(contents: Contents, params: Fields) -> Result:
    reference, asked = (wire.fields(params.get(key)) or {} for key in ("ref", "argument"))
    choices: list[str] = []
    if "name" in reference:
        name, typed = _text(asked, "name"), _text(asked, "value").casefold()
        for argument in _prompt(contents, _text(reference, "name")).document.template.arguments:
            if argument.name == name:
                choices = [each for each in argument.choices if each.casefold().startswith(typed)]
    shown = choices[:_MOST_COMPLETIONS]
    completion = {"values": shown, "total": len(choices), "hasMore": len(shown) < len(choices)}
    return {"completion": Raw(wire.encode(completion))}


ANSWERS: dict[str, Callable[[Contents, Fields], Result]] = {
    methods.GET: _get_prompt,
    methods.READ: _read,
    methods.GET_SKILL: _get_skill,
    methods.READ_DIRECTORY: _read_directory,
    methods.COMPLETE: _complete,
}
"""All but the lists, which `Contents` keeps encoded."""
