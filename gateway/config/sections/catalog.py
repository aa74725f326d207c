"""The settings that shape what clients are shown of a large catalog."""

from typing import Annotated

from gateway.config.sections.auth import Access
from gateway.config.sections.base import matching

ProfileName = Annotated[
    str, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "may hold only letters, digits, `-`, `_` and `.`")
]


class Profile(Access):
    """A named part of the catalog, which can be granted and has an endpoint of its own."""
