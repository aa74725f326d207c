"""The settings that say where the gateway is reached."""

from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from gateway.config.errors import Invalid
from gateway.config.sections.base import FilePath, Filled, HttpUrl, Section, matching, setting
from gateway.config.sections.units import Port

_AUTHORITY = r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d+)?"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def _address(host: str) -> str:
    bare = host.removeprefix("[").removesuffix("]")
    try:
        ip_address(bare)
    except ValueError:
        if not all(letter.isalnum() or letter in "._-" for letter in host):
            raise Invalid("must be an address or a host name alone, such as 127.0.0.1") from None
    return bare


def _base(url: str) -> str:
    # People paste the URL that their clients use.
    url = url.rstrip("/")
    return url.removesuffix("/mcp") if url.count("/") > 2 else url


Address = Annotated[Filled, AfterValidator(_address)]
Host = Annotated[
    Filled,
    matching(
        rf"\*|{_AUTHORITY}",
        "must be * or one host, such as mcp.example.com, without scheme or path",
    ),
]
Origin = Annotated[
    Filled,
    matching(
        rf"\*|[A-Za-z][\w+.-]*://{_AUTHORITY}/?",
        "must be * or one origin, such as https://app.example.com, with a scheme and no path",
    ),
    AfterValidator(lambda origin: origin.removesuffix("/")),
]
PublicUrl = Annotated[
    HttpUrl, matching(r"[^?#@]+", "must have no user, query or fragment"), AfterValidator(_base)
]


class Tls(Section):
    """The certificate with which the gateway serves HTTPS."""

    cert_file: FilePath = setting("The PEM certificate chain.")
    key_file: FilePath = setting("Its PEM private key.")


class Listen(Section):
    """Where the gateway is reached, and by which hosts and pages."""

    guards = ("tls",)

    host: Address = setting("The address to bind. `--host` overrides it.", "127.0.0.1")
    port: Port = setting("The port; 0 takes a free one. `--port` overrides it.", 8808)
    public_url: PublicUrl | None = setting(
        "The base URL that clients use, such as a proxy's. A final `/mcp` is dropped.", None
    )
    allowed_hosts: tuple[Host, ...] = setting(
        "Accepted values of the `Host` header, or `*` for any.", ()
    )
    allowed_origins: tuple[Origin, ...] = setting(
        "Origins of web pages that may call, or `*` for any.", ()
    )
    tls: Tls | None = setting("Serve HTTPS.", None)

    @property
    def is_local(self) -> bool:
        """Whether nothing says that clients come from other machines, directly or by a proxy."""
        urls = (self.public_url or "//localhost", *(f"//{host}" for host in self.allowed_hosts))
        hosts = (self.host, *(urlsplit(url).hostname or "" for url in urls))
        return all(map(is_loopback, hosts))
