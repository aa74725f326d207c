"""Which of the gateway's endpoints a token was issued for."""

from collections.abc import Iterable, Iterator
from urllib.parse import parse_qs, unquote

from yarl import URL

from gateway.auth.errors import DeniedError
from gateway.auth.inbound.rules import both, either, of_profile, rules_for
from gateway.config.model import Config, OAuth
from gateway.protocol.caller import Rules

_TRANSPORTS = ("/mcp", "/sse")


def _comparable(audience: str) -> str:
    """A URL whatever the case of its scheme and host, its default port or its last slash."""
    try:
        return unquote(str(URL(audience))).rstrip("/")
    except ValueError:
        return audience


class Audiences:
    """Accepts each URL that the gateway's metadata names as a resource, for what that URL shows."""

    def __init__(self, config: Config, oauth: OAuth) -> None:
        self._configured = set(oauth.audiences)
        self._separator = config.separator
        self._merged: dict[str, Rules | None] = {}
        self._single: dict[str, str] = {}
        # As in routing, one server's key comes before another's prefix.
        by_key = {name: config.label(name) for name in config.servers}
        self._labels = {label: label for label in by_key.values()} | by_key
        # Only the configured URL is an audience: the client chooses the Host header.
        if base := config.listen.public_url:
            self._merged = {_comparable(base + path): None for path in ("", *_TRANSPORTS)}
            for name in config.profiles:
                self._merged[_comparable(f"{base}/profiles/{name}/mcp")] = of_profile(config, name)
            self._single = {
                _comparable(f"{base}/servers/{segment}{path}"): label
                for segment, label in self._labels.items()
                for path in _TRANSPORTS
            }

    def bounds(self, audiences: Iterable[str]) -> Rules | None:
        """What a token's endpoints show together, or None if it is for the whole gateway."""
        shown = [rules for audience in audiences for rules in self._shown_at(audience)]
        if not shown:
            raise DeniedError(
                401,
                "The token's audience is not this gateway's listen.public_url "
                "or one of its auth.oauth.audiences",
            )
        return either(shown)

    def _shown_at(self, audience: str) -> Iterator[Rules | None]:
        """Yields nothing for an audience that is no endpoint of this gateway."""
        url, _, query = audience.partition("?")
        url = _comparable(url)
        chosen = parse_qs(query, keep_blank_values=True).get("servers")
        if audience in self._configured:
            yield None
        elif url in self._single:
            yield self._only({self._single[url]})
        elif url in self._merged and chosen is None:
            yield self._merged[url]
        elif url in self._merged:
            names = (name.strip() for each in chosen or () for name in each.split(","))
            if labels := {self._labels[name] for name in names if name in self._labels}:
                yield both(self._merged[url], self._only(labels))

    def _only(self, labels: set[str]) -> Rules | None:
        return rules_for(None, (), self._separator, frozenset(labels))
