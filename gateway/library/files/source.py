"""A prompt as `export` needs it: with its slots open, and with all its front matter."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from gateway.library.files.formats import Format
from gateway.library.files.reader import Prompt
from gateway.library.files.template import Template
from gateway.protocol.skills import SKILL_FILE


class SourceFile(msgspec.Struct, frozen=True):
    """One of a skill's other files."""

    digest: str
    executable: bool = False


class PromptSource(msgspec.Struct, frozen=True):
    """What a library gives in place of a rendered prompt when it is asked for the source."""

    template: Template
    skill: bool = False
    fields: dict[str, Any] = {}
    files: dict[str, SourceFile] = {}
    library_has_errors: bool = False
    """If so, a prompt that is not listed may only be broken. Only admins may learn more."""

    @classmethod
    def of(cls, prompt: Prompt, fixed: Mapping[str, str], library_has_errors: bool) -> Self:
        """`fixed` are the arguments of the request, such as those that an override adds."""
        files = {
            path: SourceFile(file.digest, file.executable)
            for path, file in prompt.files.items()
            if path != SKILL_FILE
        }
        template = prompt.document.template.filled(fixed)
        skill = prompt.form is Format.SKILL
        return cls(template, skill, prompt.document.fields, files, library_has_errors)
