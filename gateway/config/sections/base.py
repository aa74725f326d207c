"""What every section of a config shares, and the kinds of text that settings hold."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from gateway.config.errors import Invalid, without_value
from gateway.config.spelling import suggestion


@dataclass(frozen=True)
class FromFile:
    """The context of validation when the settings come from a file."""

    folder: Path


class Section(BaseModel):
    """A frozen table of settings that refuses keys which it does not know."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        populate_by_name=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    guards: ClassVar[tuple[str, ...]] = ()
    """Settings that restrict. Left blank in a file they are a slip, not a wish for no limit."""

    @classmethod
    def names(cls) -> list[str]:
        """The keys that a file may set."""
        fields = cls.model_fields.items()
        return [field.alias or name for name, field in fields if not field.exclude]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        names = cls.names()
        for key in data:
            if key not in names and key not in cls.model_fields:
                meant = suggestion(str(key), names)
                advice = f"did you mean `{meant}`?" if meant else f"use one of {', '.join(names)}"
                raise Invalid(f"unknown setting; {advice}", without_value(str(key)))
        if not isinstance(info.context, FromFile):
            return data
        for key in cls.guards:
            if data.get(key, ...) is None:
                raise Invalid(
                    "is blank, which would restrict nothing; fill it in or remove it", key
                )
        return {key: value for key, value in data.items() if value is not None}


def setting(description: str, default: Any = ..., **options: Any) -> Any:
    """A field. Its description is what editors show; without a default it is required."""
    return Field(default, description=description, **options)


def resolve(path: str | Path, folder: Path) -> Path:
    # Links are not followed: Kubernetes swaps them, and a virtual environment's Python is one.
    return Path(os.path.abspath(folder / os.path.expanduser(path)))


def located_command(command: str, cwd: Path | None) -> str:
    """A relative path to a program means what it would in a shell in `cwd`."""
    return str(resolve(command.strip(), cwd or Path.cwd())) if os.path.dirname(command) else command


def _locate(value: object, info: ValidationInfo) -> object:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)
    if not isinstance(value, str | Path) or value == "" or "\0" in str(value):
        raise Invalid("must be a path")
    return resolve(value, info.context.folder) if isinstance(info.context, FromFile) else value


def _filled(value: str) -> str:
    # A secret read from a file or pasted from a page often brings a line break along.
    if not value.strip():
        raise Invalid("is empty; give it a value, and check any variable that it comes from")
    return value.strip()


def _own_text(value: str) -> str:
    # Taken as it stands it would work, and be the same easy guess on every gateway.
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*|\$\{.*\}|\$\(.*\)|%\w+%|\{\{.*\}\}", value):
        raise Invalid("is a reference that was not filled in; write ${NAME} for a variable")
    return value


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise Invalid(advice)
        return value

    return AfterValidator(check)


def _url(*schemes: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        try:
            parts = urlsplit(value)
            sound = parts.port != 0 and bool(parts.hostname or parts.scheme == "unix")
        except ValueError:
            sound = False
        if not value.lower().startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise Invalid(f"must be a URL that starts with {':// or '.join(schemes)}://")
        if not sound or re.search(r"[\x00-\x20\x7f]", value):
            raise Invalid(
                "is not a valid URL; check its host and port, and percent-encode any space "
                "and any punctuation in a password"
            )
        return value

    return check


def _spelled(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


FilePath = Annotated[Path, BeforeValidator(_locate)]
Filled = Annotated[str, AfterValidator(_filled)]
Secret = Annotated[Filled, AfterValidator(_own_text)]
HttpUrl = Annotated[Filled, AfterValidator(_url("http", "https"))]
RedisUrl = Annotated[Filled, AfterValidator(_url("redis", "rediss", "unix"))]
Word = Annotated[str, BeforeValidator(_spelled), matching(r"[^\0]*", "must not contain a NUL")]
"""Text for a process or a header, where people also write bare numbers and `true`."""
