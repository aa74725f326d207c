"""Which of the gateway's endpoints a token was issued for."""

from collections.abc import Iterable
from urllib.parse import parse_qs, unquote

from yarl import URL

from gateway.auth.errors import DeniedError
from gateway.config.model import Config, OAuth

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
        self._whole: set[str] = set()
        self._single: dict[str, str] = {}
        # As in routing, one server's key comes before another's prefix.
        by_key = {name: config.label(name) for name in config.servers}
        self._labels = {label: label for label in by_key.values()} | by_key
        # Only the configured URL is an audience: the client chooses the Host header.
        if base := config.listen.public_url:
            self._whole = {_comparable(base + path) for path in ("", *_TRANSPORTS)}
            self._single = {
                _comparable(f"{base}/servers/{segment}{path}"): label
                for segment, label in self._labels.items()
                for path in _TRANSPORTS
            }

    def servers(self, audiences: Iterable[str]) -> frozenset[str] | None:
        """The labels of the servers that a token is for, or None if it is for the whole gateway."""
        labels: set[str] = set()
        for audience in audiences:
            if (some := self._shown_at(audience)) is None:
                return None
            labels |= some
        if not labels:
            raise DeniedError(
                401,
                "The token's audience is not this gateway's listen.public_url "
                "or one of its auth.oauth.audiences",
            )
        return frozenset(labels)

    def _shown_at(self, audience: str) -> set[str] | None:
        if audience in self._configured:
            return None
        url, _, query = audience.partition("?")
        url = _comparable(url)
        if url not in self._whole:
            return {self._single[url]} if url in self._single else set()
        chosen = parse_qs(query, keep_blank_values=True).get("servers")
        if chosen is None:
            return None
        names = (name.strip() for each in chosen for name in each.split(","))
        return {self._labels[name] for name in names if name in self._labels}
