"""The addresses at which a browser reaches the gateway."""

from urllib.parse import urlsplit

from gateway.config.model import Config
from gateway.config.sections.listen import is_loopback


def own_url(config: Config, host: str) -> str | None:
    """The gateway's base URL. A client chooses its `host` header, so only loopback is believed."""
    if config.listen.public_url:
        return config.listen.public_url
    try:
        parts = urlsplit(f"{'https' if config.listen.tls else 'http'}://{host}")
        port = f":{parts.port}" if parts.port else ""
    except ValueError:
        return None
    name = parts.hostname or ""
    address = f"[{name}]" if ":" in name else name
    return f"{parts.scheme}://{address}{port}" if is_loopback(name) else None


def connect_url(config: Config, host: str, upstream: str) -> str | None:
    """Both the link that clients are given and the redirect URI. It is the same for everybody."""
    base = own_url(config, host)
    return base and f"{base}/connect/{config.label(upstream)}"
