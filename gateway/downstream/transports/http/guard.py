"""Which `Host` and `Origin` values are served. This is what stops DNS rebinding."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from gateway.config.model import Config
from gateway.config.sections.listen import is_loopback
from gateway.protocol import errors
from gateway.protocol.errors import McpError

_EXPOSED = "Mcp-Session-Id, WWW-Authenticate, Retry-After"


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _refusal(header: str, value: str, setting: str) -> McpError:
    message = f"The {header} {errors.quoted(value)} is not allowed; add it to listen.{setting}"
    return McpError(errors.INVALID_REQUEST, message, status=403)


class Guard:
    """Refuses a request whose `Host` or `Origin` the config does not allow."""

    def __init__(self, config: Config) -> None:
        listen = config.listen
        public = urlsplit(listen.public_url or "")
        self._any_host = "*" in listen.allowed_hosts or (
            config.auth.enabled and not listen.allowed_hosts
        )
        self._hosts = {host.lower() for host in (*listen.allowed_hosts, listen.host)}
        self._hosts.add(public.hostname or listen.host)
        self._any_address = not (is_loopback(listen.host) or listen.allowed_hosts)
        self._own_origin = f"{public.scheme}://{public.netloc}".lower()
        self._origins = {origin.lower().rstrip("/") for origin in listen.allowed_origins}
        self.check_host = lru_cache(maxsize=64)(self._check_host)

    def _check_host(self, host: str) -> None:
        name = _host_name(host)
        if self._any_host or is_loopback(name) or {name, host.lower()} & self._hosts:
            return
        try:
            # An address cannot be rebound.
            if self._any_address and ipaddress.ip_address(name):
                return
        except ValueError:
            pass
        raise _refusal("Host", host, "allowed_hosts")

    def check_origin(self, origin: str, host: str) -> dict[str, str] | None:
        """The CORS headers, for an origin that is allowed and is not the gateway's own."""
        lowered = origin.lower()
        if lowered in self._origins or "*" in self._origins:
            return {
                "Access-Control-Allow-Origin": origin,
                "Access-Control-Expose-Headers": _EXPOSED,
                "Vary": "Origin",
            }
        site = lowered.partition("://")[2]
        if lowered == self._own_origin or site == host.lower():
            return None
        same_port = site.rpartition(":")[2] == host.rpartition(":")[2]
        if same_port and is_loopback(_host_name(site)) and is_loopback(_host_name(host)):
            return None
        raise _refusal("Origin", origin, "allowed_origins")


def preflight(cors: dict[str, str], wanted_headers: str) -> dict[str, str]:
    return {
        **cors,
        "Access-Control-Allow-Methods": "POST, GET, DELETE",
        "Access-Control-Allow-Headers": wanted_headers,
        "Access-Control-Max-Age": "600",
    }
