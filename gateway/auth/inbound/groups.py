"""Which groups a token's holder is in.

A group grants only what a token surely shows. It denies whenever the holder may be a member.
"""

import re
from collections.abc import Mapping
from typing import Any

from gateway.config.model import OAuth

# Keycloak's /staff/contractors, CORP\contractors, CN=contractors,OU=..., contractors@example.com.
_BETWEEN_NAMES = re.compile(r'[/\\,;=@"\[\]]')


class Membership:
    """What the claims of one token say about its holder's groups."""

    def __init__(self, claims: Mapping[str, Any], oauth: OAuth) -> None:
        claim = _claim(claims, oauth.group_claim)
        listed = claim if isinstance(claim, list) else [claim]
        self._groups = {group for group in listed if isinstance(group, str)}
        words = claim.split() if isinstance(claim, str) else []
        self._paths = [_path(group) for group in (*self._groups, *words)]
        self.unknown = _why_unknown(claims, claim, oauth)
        """Why the holder may be in groups that the token does not show; empty if it shows all."""

    def surely_in(self, group: str) -> bool:
        return group in self._groups or f"/{group}" in self._groups

    def maybe_in(self, group: str) -> bool:
        if self.unknown:
            return True
        wanted = _path(group)
        # Keycloak can be set to send only the last name of a group's path.
        last = _path(group.rpartition("/")[2]) if group.startswith("/") else None
        return any(wanted in path or path == last for path in self._paths)


def _path(group: str) -> str:
    """`group` as `/one/two/`, so that a run of whole names can be looked for as text."""
    names = (name.strip() for name in _BETWEEN_NAMES.split(group.casefold()))
    return "/" + "".join(f"{name}/" for name in names if name)


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """A claim by its name, or by a path such as Keycloak's `realm_access.roles`."""
    if name in claims:
        return claims[name]
    value: object = claims
    for step in name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _why_unknown(claims: Mapping[str, Any], claim: object, oauth: OAuth) -> str:
    name = oauth.group_claim
    # OpenID Connect's distributed claims, which Entra ID uses above 200 groups, and its short form.
    elsewhere = claims.get("_claim_names")
    if (isinstance(elsewhere, dict) and name in elsewhere) or (
        name == "groups" and claims.get("hasgroups") and not claim
    ):
        return f"the issuer left the `{name}` claim out, as it does when there are too many"
    if claim is None:
        if oauth.omits_empty_groups:
            return ""
        return f"it has no `{name}` claim (see auth.oauth.group_claim and omits_empty_groups)"
    listed = claim if isinstance(claim, list) else [claim]
    if not all(isinstance(group, str) for group in listed):
        return f"its `{name}` claim is not a list of names"
    return ""
