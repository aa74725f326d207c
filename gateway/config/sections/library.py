"""The settings of an upstream that is a folder or a git repository of prompt files."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from gateway.config.errors import Invalid
from gateway.config.sections.base import FilePath, Filled, FromFile, matching, resolve

LIBRARY_ONLY = ("ref", "refresh", "follow_links")
ALSO_FOR_LIBRARIES = ("folder", "git", "prefix", "include", "exclude", "overrides")


def _remote(value: str, info: ValidationInfo) -> str:
    if value.startswith("-") or not value.isprintable():
        raise Invalid("must be a URL or a path that git can fetch from")
    # To git, a colon before any slash makes it a URL or an scp address.
    is_path = not re.match(r"[^/\\]{2,}:", value)
    if is_path and isinstance(info.context, FromFile):
        return str(resolve(value, info.context.folder))
    return value


def _folder(value: Any, on_disk: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if not info.data.get("git") or not isinstance(value, str | Path):
        return on_disk(value)
    inside = PurePosixPath(str(value).replace("\\", "/").strip("/"))
    if ".." in inside.parts or not str(inside).isprintable():
        raise Invalid("must be a folder inside the repository, such as `prompts`")
    return Path(inside)


GitUrl = Annotated[Filled, AfterValidator(_remote)]
GitRef = Annotated[
    Filled, matching(r"(?![-+])[^\x00-\x20\x7f~^:?*\[\\]+", "must be a branch, a tag or a commit")
]
Folder = Annotated[FilePath, WrapValidator(_folder)]
"""On disk, or inside the repository if `git` comes before it."""
