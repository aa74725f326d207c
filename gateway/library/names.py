"""A name for each prompt of a library, whatever the order in which the files were found."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable

from gateway.library.files.formats import Format
from gateway.library.files.reader import Prompt, usable_name
from gateway.library.problems import Problem


def assign(prompts: Iterable[Prompt]) -> tuple[dict[str, Prompt], list[Problem]]:
    """Equal copies count once. Different files with one name are all given qualified names."""
    groups: dict[str, dict[str, Prompt]] = defaultdict(dict)
    for prompt in sorted(prompts, key=lambda each: (each.form, len(each.parts), each.parts)):
        groups[prompt.name].setdefault(prompt.digest, prompt)
    named: dict[str, Prompt] = {}
    clashing: list[tuple[str, Prompt]] = []
    for name, group in groups.items():
        rivals = list(group.values())
        if len(rivals) == 1:
            named[name] = rivals[0]
        else:
            clashing += zip(_qualified(rivals), rivals, strict=True)
    uses = Counter([*groups, *(name for name, _ in clashing)])
    problems = []
    for name, prompt in clashing:
        if uses[name] > 1:
            name += "-" + hashlib.sha256(prompt.path.encode()).hexdigest()[:8]
        named[name] = prompt
        message = f"is served as {name}, because another file is also named {prompt.name}"
        problems.append(Problem("warning", prompt.path, message))
    return dict(sorted(named.items())), problems


def _qualified(rivals: list[Prompt]) -> list[str]:
    """Each name follows the folders that not all rivals have, or else its format."""
    folders = [rival.parts[:-1] for rival in rivals]
    common = set(folders[0]).intersection(*folders) | {rivals[0].name}
    names = []
    for rival, own in zip(rivals, folders, strict=True):
        marks = [folder.strip(".") for folder in own if folder not in common]
        telling = [mark for mark in marks if mark not in ("commands", "prompts", "skills")]
        mark = "-".join(telling) or Format(rival.form).name
        names.append(f"{usable_name(mark.lower())}-{rival.name}")
    return names
