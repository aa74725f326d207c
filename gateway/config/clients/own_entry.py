"""Recognising the entry by which a client reaches this very gateway.

People point the gateway at a client's file and then add the gateway to that file. Another
gateway, with its own address or config, is an ordinary upstream.
"""

import os
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

from gateway.config.sections.base import resolve
from gateway.config.sections.listen import Listen, is_loopback
from gateway.config.sections.server import ServerConfig

_ANY_ADDRESS = ("0.0.0.0", "::")
# Matched against arguments joined by NUL. A space parts words only inside a shell's script.
_GATEWAY_COMMAND = re.compile(
    r"""(?:prompt-gateway[^\s\0/\\]*|-m[\0 ]?gateway)[\0 ](?:stdio|serve)(?![^\s\0])"""
)
_CONFIG_OPTION = re.compile(
    r"""\0(?:--config[\0=]|-c\0?)([^\0]+)"""
    r"""|\s(?:--config[ =]|-c ?)(?:"([^"]+)"|'([^']+)'|([^\s\0;&|]+))"""
)


def is_this_gateway(server: ServerConfig, listen: Listen | None, path: Path) -> bool:
    """`listen` is None for a gateway that opens no port."""
    if listen is None:
        return _starts_from(server, path)
    if server.url:
        return _is_own_url(server.url, listen)
    # A bridge such as mcp-remote takes the URL as an argument.
    bridged = any(_is_own_url(arg, listen) for arg in server.args if arg.startswith("http"))
    return bridged or _starts_from(server, path)


def _is_own_url(url: str, listen: Listen) -> bool:
    try:
        host, port, path = _split(url)
    except ValueError:
        return False
    if listen.public_url:
        *origin, public_path = _split(listen.public_url)
        base = re.escape(public_path)
        if [host, port] == origin and re.fullmatch(f"{base}(/sse|(/servers/.+)?/mcp)", path):
            return True
    if port != listen.port:
        return False
    own = listen.host.lower()
    if own in _ANY_ADDRESS:
        return is_loopback(host) or host in (*_ANY_ADDRESS, socket.gethostname().lower())
    aliases = "localhost" in (host, own) and is_loopback(host) and is_loopback(own)
    return host == own or aliases or (host in _ANY_ADDRESS and is_loopback(own))


def _split(url: str) -> tuple[str, int, str]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.hostname or "", port, parts.path.rstrip("/")


def _starts_from(server: ServerConfig, path: Path) -> bool:
    """Whether the command, through any wrapper or shell, runs the gateway on the file `path`."""
    line = "\0".join((server.command or "", *server.args))
    if not (command := _GATEWAY_COMMAND.search(line)):
        return False
    option = _CONFIG_OPTION.search(line, command.end())
    name = "".join(option.groups("")) if option else server.env.get("PROMPT_GATEWAY_CONFIG")
    if not name:
        return True
    # A client may start it in the file's folder as well as in the current one.
    folders = [server.cwd] if server.cwd else [Path.cwd(), path.parent]
    return os.path.realpath(path) in (os.path.realpath(resolve(name, one)) for one in folders)
