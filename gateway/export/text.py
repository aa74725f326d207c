"""A template as text in one client's syntax."""

import re
from collections.abc import Iterable
from itertools import pairwise

from gateway.export.clients import SLOT, PlaceholderSyntax, Rule
from gateway.library.files.template import FREE_TEXT, Argument, Slot, Template

_JOINS_A_PLACEHOLDER = re.compile(r"[\w\[]", re.ASCII)
_INDEX = re.compile(r"\[\d")
"""To Claude Code, `$ARGUMENTS[0]` is only the first word."""


def spell(template: Template, syntax: PlaceholderSyntax, trusted: bool) -> tuple[str, list[str]]:
    """The text, and the argument names that its front matter must declare.

    Where the client has no placeholder for a slot, the text says in words what belongs there.
    Every client then gives the model what the person typed, after the text.
    """
    named = [each for each in template.arguments if each.name != FREE_TEXT]
    native = _placeholders(template, [each.name for each in named], syntax)
    slots = template.slots
    text = _with_open_slots(template)
    if native is None:
        text = _filled(text, map(_in_words, slots))
    placed = {slot.name for slot in slots}
    if (native is None and slots) or any(a.default or a.name not in placed for a in named):
        free = [each for each in template.arguments if each.name == FREE_TEXT in placed]
        text = f"{text.rstrip()}\n\n{legend(named if native else [*named, *free])}\n"
    tokens = [native[slot] for slot in slots] if native else []
    declared = [a.name for a in named] if any(f"${a.name}" in tokens for a in named) else []
    if not _stays_verbatim(template, syntax):
        text = _rewritten(text, _for_names(syntax.literal, declared))
    return _filled(text if trusted else _rewritten(text, syntax.inert), tokens), declared


def caveat(template: Template, syntax: PlaceholderSyntax) -> str | None:
    """What becomes of plain text that the client takes for a placeholder and cannot escape."""
    text = _with_open_slots(template)
    for pattern, _ in () if syntax.escapes else syntax.literal:
        if found := pattern.search(text):
            shown = found[0] + re.split(r"\W", text[found.end() :], maxsplit=1)[0][:20]
            outcome = (
                "The model loads it intact, but running it as a command replaces such text."
                if _stays_verbatim(template, syntax)
                else "A space was put into such text."
            )
            return f"has `{shown}`, which the client takes for a placeholder. {outcome}"
    return None


def _with_open_slots(template: Template) -> str:
    return "".join(SLOT if isinstance(p, Slot) else p.replace(SLOT, "") for p in template.parts)


def _stays_verbatim(template: Template, syntax: PlaceholderSyntax) -> bool:
    """A skill with slots is meant to be run by a person, and any other to be loaded by a model."""
    return syntax.loaded_verbatim and not template.slots


def legend(arguments: list[Argument]) -> str:
    lines = ["Take these values from the user's own words, which come with this request:"]
    for each in arguments:
        about = each.description or ("all of those words" if each.name == FREE_TEXT else "")
        notes = [
            about,
            "required" if each.required else "",
            f"one of {', '.join(each.choices)}" if each.choices else "",
            f"by default {each.default}" if each.default else "",
        ]
        lines.append(f"- <{each.name}> {'; '.join(filter(None, notes))}".rstrip())
    return "\n".join(lines).replace(SLOT, "")


def _placeholders(
    template: Template, names: list[str], syntax: PlaceholderSyntax
) -> dict[Slot, str] | None:
    slots = set(template.slots)
    if not syntax.whole or not slots:
        return None
    following = [
        after.replace(SLOT, "")
        for part, after in pairwise(template.parts)
        if isinstance(part, Slot) and isinstance(after, str)
    ]
    if syntax.names and any(map(_INDEX.match, following)):
        return None
    # A lone argument takes all that was typed, and so may be a sentence.
    if len(names) <= 1 and slots == {Slot(names[0] if names else FREE_TEXT)}:
        return dict.fromkeys(slots, syntax.whole)
    if syntax.first_number is None or any(map(_JOINS_A_PLACEHOLDER.match, following)):
        return None
    by_name = syntax.names and all(re.fullmatch(r"[A-Za-z_]\w*", n, re.ASCII) for n in names)
    spelled = {Slot(): syntax.whole}
    for at, name in enumerate(names, syntax.first_number):
        spelled[Slot(name)] = f"${name if by_name else at}"
    for slot in slots:
        if slot.word is not None:
            spelled[slot] = f"${syntax.first_number + len(names) + slot.word}"
    return spelled if slots <= spelled.keys() else None


def _in_words(slot: Slot) -> str:
    if slot.absent:
        return slot.absent.replace(SLOT, "")
    name = slot.name.replace(SLOT, "")
    return f"<{name}>" if slot.word is None else f"<word {slot.word + 1} of {name}>"


def _for_names(rules: tuple[Rule, ...], names: list[str]) -> list[Rule]:
    any_name = "|".join(rf"{name}\b" for name in names) or "(?!)"
    return [(re.compile(p.pattern.replace("NAMES", any_name), p.flags), to) for p, to in rules]


def _rewritten(text: str, rules: Iterable[Rule]) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


def _filled(text: str, fillings: Iterable[str]) -> str:
    remaining = iter(fillings)
    return re.sub(SLOT, lambda _: next(remaining), text)
