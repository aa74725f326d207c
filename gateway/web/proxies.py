"""Which proxy the environment names for a host, by curl's rules.

There are two differences. `HTTP_PROXY` counts in upper case too, as it does for Python, and a
loopback address never uses a proxy.
"""

import os
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from yarl import URL

from gateway.config.sections.listen import is_loopback
from gateway.web.base import WebError

_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")


def proxy_for(scheme: str, host: str) -> URL | None:
    """The proxy's URL. One that cannot be used is an error, and never a direct connection."""
    name, value = _variable(f"{scheme}_proxy", "all_proxy")
    if not value or is_loopback(host) or _exempt(host, _variable("no_proxy")[1]):
        return None
    text = value if "://" in value else f"http://{value}"
    with suppress(ValueError):
        url, parts = URL(text), urlsplit(text)
        if url.scheme in _SCHEMES and re.fullmatch(r"[\w.:%-]+", url.raw_host or ""):
            return url.with_port(parts.port or (443 if url.scheme == "https" else 1080))
    # The value may hold a password.
    reason = f"{name} is not a proxy's URL, such as http://host:3128 or socks5h://host:1080"
    raise WebError(reason, sent=False)


def _variable(*names: str) -> tuple[str, str]:
    """The name and value of the first variable that is not empty. Lower case comes first."""
    for name in names:
        for spelling in (name, name.upper()):
            if value := os.environ.get(spelling, "").strip():
                return spelling, value
    return "", ""


def _exempt(host: str, no_proxy: str) -> bool:
    entries = no_proxy.lower().replace(",", " ").split()
    return no_proxy == "*" or any(_covers(entry, host.lower()) for entry in entries)


def _covers(entry: str, host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host.removesuffix('.')}".endswith(f".{entry.strip('.')}")
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        return False
