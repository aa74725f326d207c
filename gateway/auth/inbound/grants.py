"""What a verified token may use, by its audience, scopes and groups."""

from collections.abc import Mapping
from typing import Any

from gateway.auth.errors import DeniedError
from gateway.auth.inbound.audiences import Audiences
from gateway.auth.inbound.groups import Membership
from gateway.auth.inbound.rules import both, rules_for
from gateway.config.model import Config, Grant, OAuth
from gateway.protocol.caller import Caller

_UNKNOWN_GROUPS = "The token's groups are unknown, so the `deny` of every group applies to it: "


def _texts(claim: object) -> list[str]:
    values = claim if isinstance(claim, list) else [claim]
    return [value for value in values if isinstance(value, str)]


def _allowed(grant: Grant) -> tuple[str, ...]:
    if grant.allow is not None:
        return grant.allow
    # Being in a group that exists to take something away must not open the rest.
    return () if (grant.deny or grant.scrape) and not grant.admin else ("*",)


class Grants:
    """Turns the claims of a verified token into a caller with rules."""

    def __init__(self, config: Config, oauth: OAuth) -> None:
        self._oauth = oauth = oauth.model_copy(
            update={
                kind: {name: config.with_profiles(grant) for name, grant in grants.items()}
                for kind, grants in (("scopes", oauth.scopes), ("groups", oauth.groups))
            }
        )
        self._separator = config.separator
        self._audiences = Audiences(config, oauth)
        self._members_only = any(
            grant.allow is not None or grant == Grant()
            for grant in (*oauth.scopes.values(), *oauth.groups.values())
        )

    def caller(self, claims: Mapping[str, Any], credential: str) -> Caller:
        bounds = self._audiences.bounds(_texts(claims["aud"]))
        member = Membership(claims, self._oauth)
        held = self._held(claims, member)
        admin = bounds is None and any(grant.admin for grant in held)
        scrape = bounds is None and any(grant.scrape for grant in held)
        allow = [glob for grant in held for glob in _allowed(grant)]
        if not self._members_only and not scrape:
            allow = ["*"]
        if not (allow or admin or scrape):
            message = "The token has no scope or group that this gateway lets in"
            if member.unknown and self._oauth.groups:
                message += f". Its groups are unknown: {member.unknown}"
            raise DeniedError(403, message)
        groups = self._oauth.groups.items()
        denying = [grant for group, grant in groups if grant.deny and member.maybe_in(group)]
        deny = [glob for grant in (*held, *denying) for glob in grant.deny]
        caveat = _UNKNOWN_GROUPS + member.unknown if member.unknown and denying else ""
        rules = both(rules_for(allow, deny, self._separator), bounds)
        name = f"{self._oauth.issuer}#{claims['sub']}"
        return Caller(name, credential, rules, admin, scrape, claims["exp"], caveat=caveat)

    def _held(self, claims: Mapping[str, Any], member: Membership) -> list[Grant]:
        # RFC 9068 says `scope`; Entra and Okta say `scp`.
        scopes = " ".join(_texts(claims.get("scope")) + _texts(claims.get("scp"))).split()
        return [
            *(grant for scope, grant in self._oauth.scopes.items() if scope in scopes),
            *(grant for group, grant in self._oauth.groups.items() if member.surely_in(group)),
        ]
