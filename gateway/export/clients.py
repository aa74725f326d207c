"""Where each client keeps its commands and skills, and what it reads into their text."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

SLOT = "\0"
"""Stands for a slot while the rules below are applied. A slot may come to hold nothing."""

Rule = tuple[re.Pattern[str], str]

_SHELL: tuple[Rule, ...] = (
    (re.compile(r"!(?=(?:[\0$][\0$\w]*+)?`)"), "! "),
    (re.compile(r"((?:`\0*+){3})!"), r"\1 !"),
)
"""Every Markdown file gets these, because clients also read each other's folders of skills."""
_MENTION: Rule = (re.compile(r"(?<![!-~])@(?=\S)"), r"\\@")


@dataclass(frozen=True, slots=True)
class PlaceholderSyntax:
    """What a client does with the text of one kind of file."""

    inert: tuple[Rule, ...] = _SHELL
    """Rewrites whatever would run a command or include a file."""
    whole: str = ""
    """The placeholder for all that a person types, if there is one."""
    first_number: int | None = None
    """The `$N` of the first word that a person types."""
    names: bool = False
    """Whether `arguments` in the front matter declares `$name`."""
    literal: tuple[Rule, ...] = ()
    """Rewrites plain text that would be taken for a placeholder. `NAMES` are those declared."""
    escapes: bool = False
    """Whether the client undoes `literal`, so that the model gets the text as it was."""
    loaded_verbatim: bool = False
    """Whether placeholders are filled only if a person runs the file, and not if a model does."""


@dataclass(frozen=True, slots=True)
class ClientFormat:
    """One client's folder, and the two kinds of file below it."""

    folder: str
    skills: PlaceholderSyntax
    commands: PlaceholderSyntax | None = None
    """Without commands, each prompt becomes a skill."""
    command_form: Literal["front matter", "plain", "toml"] = "front matter"
    home_folder: str | None = None
    """In place of `folder`, in a person's home."""
    moved_by: tuple[str, str] = ("", "")
    """An environment variable, and the folder of the home that it stands in for."""
    only_on_request: tuple[str, bytes] | None = None
    """The file that says so of a skill, where `disable-model-invocation` does not."""

    def place(self, to: Path) -> tuple[Path, Path]:
        """The folder that no link may leave, and the client's own folder as a path from there."""
        if to.resolve() != Path.home().resolve():
            return to, Path(self.folder)
        variable, usual = self.moved_by
        folder, moved = Path(self.home_folder or self.folder), Path(os.environ.get(variable, ""))
        if not moved.is_absolute():
            return to, folder
        top = Path.home() if moved.is_relative_to(Path.home()) else moved
        return top, moved.relative_to(top) / folder.relative_to(usual)


_CLAUDE = PlaceholderSyntax(
    (*_SHELL, _MENTION),
    "$ARGUMENTS",
    first_number=0,
    names=True,
    escapes=True,
    literal=(
        # After a backslash, a second one would not escape.
        (re.compile(r"(?<=\\)\$(?=\d|ARGUMENTS|NAMES)"), "$ "),
        (re.compile(r"\$(?=\d+(?!\w)|ARGUMENTS|NAMES)", re.ASCII), r"\\$"),
    ),
)
_OPENCODE = PlaceholderSyntax(
    (
        *_SHELL,
        # A `$1` that stays in the text may come to hold nothing, too.
        (re.compile(r"(\$(?:\d|ARGUMENTS)\w*+|(?<![\w`]))@(?=[^\s`,])", re.ASCII), r"\1@ "),
    ),
    "$ARGUMENTS",
    first_number=1,
    literal=((re.compile(r"\$(?=[\0\d]|ARGUMENTS)"), "$ "),),
)
_GEMINI = PlaceholderSyntax(
    ((re.compile(r"([!@])(?=[\0{])"), r"\1 "),),
    "{{args}}",
    literal=((re.compile(r"\{\{args\}\}"), "{{ args }}"),),
)
_CURSOR = PlaceholderSyntax((*_SHELL, _MENTION))
_COPILOT = PlaceholderSyntax((*_SHELL, (re.compile(r"#file:(?=\S)"), "#file: ")))

CODEX_SETTINGS = "agents/openai.yaml"

CLIENTS = {
    "claude-code": ClientFormat(
        ".claude", _CLAUDE, _CLAUDE, moved_by=("CLAUDE_CONFIG_DIR", ".claude")
    ),
    "codex": ClientFormat(
        ".agents",
        PlaceholderSyntax(),
        only_on_request=(CODEX_SETTINGS, b"policy:\n  allow_implicit_invocation: false\n"),
    ),
    # Neither Copilot CLI nor VS Code's default agent reads prompt files. Both read skills.
    "copilot": ClientFormat(
        ".github", _COPILOT, home_folder=".copilot", moved_by=("COPILOT_HOME", ".copilot")
    ),
    "cursor": ClientFormat(".cursor", _CURSOR, _CURSOR, "plain"),
    "gemini": ClientFormat(
        ".gemini", PlaceholderSyntax(), _GEMINI, "toml", moved_by=("GEMINI_CLI_HOME", ".")
    ),
    "opencode": ClientFormat(
        ".opencode",
        replace(_OPENCODE, loaded_verbatim=True),
        _OPENCODE,
        home_folder=".config/opencode",
        moved_by=("XDG_CONFIG_HOME", ".config"),
    ),
}
