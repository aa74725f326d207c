"""The settings that shape what clients are shown of a large catalog."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, WrapValidator

from gateway.config.errors import Invalid, quoted
from gateway.config.sections.auth import Access
from gateway.config.sections.base import Filled, FromFile, Section, matching, resolve, setting

NewName = Annotated[
    str, matching(r"[A-Za-z0-9_-]{1,64}", "must be 1 to 64 letters, digits, `-` and `_`")
]


def _hub_name_or_folder(value: str, info: ValidationInfo) -> str:
    """A folder becomes an absolute path, which is how the two are told apart from here on."""
    if not isinstance(info.context, FromFile):
        return value
    path = resolve(value, info.context.folder)
    on_hub = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", value) and not path.exists()
    return value if on_hub else str(path)


class Search(Section):
    """How tools are searched where they are not listed."""

    pinned: tuple[Filled, ...] = setting(
        "Tools that stay in the list, as globs on `<prefix>__<own name>`.", ()
    )
    model: Annotated[Filled, AfterValidator(_hub_name_or_folder)] | None = setting(
        "An ONNX embedding model, to search by meaning too: a folder, or a name on the Hugging "
        "Face Hub. Needs the `embeddings` extra.",
        None,
    )


def _one_form(value: Any, either: Any, info: ValidationInfo) -> Any:
    """Judges only the form that was meant, so that a mistake gets one message and not two."""
    if isinstance(value, dict):
        return Search.model_validate(value, context=info.context)
    try:
        return either(value)
    except ValueError:
        raise Invalid("must be true, false, or a table with `pinned` or `model`") from None


SearchChoice = Annotated[bool | Search, WrapValidator(_one_form)]


class Profile(Access):
    """A named part of the catalog, which can be granted and has an endpoint of its own."""

    search: SearchChoice | None = setting("Replaces the top-level `search` at its endpoint.", None)
    prompts_as_tools: bool | None = setting(
        "Replaces the top-level `prompts_as_tools` at its endpoint.", None
    )


def _fit_for_urls(profiles: dict[str, Profile]) -> dict[str, Profile]:
    for name in profiles:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
            raise Invalid("a profile's name may hold only letters, digits, `-`, `_` and `.`", name)
    return profiles


ProfileTable = Annotated[dict[str, Profile], AfterValidator(_fit_for_urls)]


class Override(Section):
    """How one tool or prompt is shown and called."""

    guards = ("arguments",)

    name: NewName | None = setting("Its new name. The server's prefix still comes first.", None)
    description: Filled | None = setting("Its new description.", None)
    arguments: dict[str, Any] = Field(
        default={},
        repr=False,
        description="Values that every call gets. Clients neither see nor set these arguments.",
    )

    def __eq__(self, other: Any) -> bool:
        """To Python, `true` equals 1 and a bare 5 a quoted one. A reload must see the change."""
        return super().__eq__(other) and repr(self.arguments) == repr(other.arguments)


def _distinct(overrides: dict[str, Override]) -> dict[str, Override]:
    owners: dict[str, str] = {}
    for own, override in overrides.items():
        first = owners.setdefault(override.name or own, own)
        if first != own:
            raise Invalid(f"would have the same name as {quoted(first)}; rename one", own)
    return overrides


OverrideTable = Annotated[dict[str, Override], AfterValidator(_distinct)]
