"""Finding the values in a config that must never be shown."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import unquote, unquote_plus, urlsplit

from gateway.config.sections.auth import Auth
from gateway.config.sections.server import ServerConfig

_SECRET_NAME = re.compile(
    r"key|token|secret|pass(?:w|phrase|$|_)|pwd|credential|auth(?!or(?!iz))|cookie|signature"
    r"|(?:^|[_-])(?:pat|dsn|sig|jwt)(?:$|[_-])|bearer|private|connection.?string",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(
    r"(?:^|[_-])(?:home|user|username|path|dir|folder|file|root|host|hostname|port|level|lang"
    r"|region|appdata|userprofile|tmpdir|temp)$|(?-i:^(?:OLD)?PWD$)",
    re.IGNORECASE,
)
# How well-known providers' tokens, and JWTs, begin.
_TOKEN = re.compile(r"\b(?:sk-|[sr]k_|gh[pousr]_|github_pat_|glpat-|xox\w-|AKIA|eyJ)[\w.-]{12,}")
_URL = re.compile(r"\b[a-z][a-z0-9+.-]{0,30}://\S+", re.IGNORECASE)
_PLAIN_HEADERS = frozenset({"user-agent", "accept-language", "host", "origin"})
# Masking one of these would garble every log line that happens to hold the word.
_ORDINARY = re.compile(r"true|false|none|null|json|http|bearer|basic|oauth2?|\d{1,5}|.{0,3}", re.I)


def of_config(servers: Iterable[ServerConfig], auth: Auth, redis: str | None) -> Iterator[str]:
    yield from (key.key for key in auth.keys.values() if key.key)
    yield from _in_url(redis or "", whole_query=False)
    for server in servers:
        if server.oauth and server.oauth.client_secret:
            yield server.oauth.client_secret
        yield from (value for value in _of_server(server) if not _ORDINARY.fullmatch(value))


def variable_could_be_secret(name: str, value: str) -> bool:
    """Whether a `${NAME}` in what is handed to a server may hold a secret."""
    if _ORDINARY.fullmatch(value):
        return False
    return _names_a_secret(name) or (len(value) >= 8 and not _PLAIN_NAME.search(name))


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _PLAIN_NAME.search(name)


def _of_server(server: ServerConfig) -> Iterator[str]:
    yield from _in_url(server.url or "")
    # Elsewhere the user is `git`, or a person's name.
    if server.git and server.git.lower().startswith(("http:", "https:")):
        yield from _in_url(server.git)
    for name, value in server.headers.items():
        if name.lower() not in _PLAIN_HEADERS:
            yield from credential_parts(value)
    for name, value in server.env.items():
        if _names_a_secret(name):
            yield from credential_parts(value)
    for flag, value in pairwise(server.args):
        if re.fullmatch(r"--?[\w-]+", flag) and _names_a_secret(flag) and value[:1] != "-":
            yield from credential_parts(value)
    for name, fixed in (a for each in server.overrides.values() for a in each.arguments.items()):
        if isinstance(fixed, str):
            yield from credential_parts(fixed) if _names_a_secret(name) else _in_text(fixed)
    for text in (*server.args, *server.env.values()):
        yield from _in_text(text)


def credential_parts(value: str) -> Iterator[str]:
    """A value, and the parts that a server might echo alone: after `Bearer`, or in a cookie."""
    yield value.strip()
    if scheme := re.fullmatch(r"[A-Za-z-]+ +(\S+)", value.strip()):
        yield scheme[1]
    yield from re.findall(r"=\"?([^\s;,\"]{8,})", value)


def _in_text(text: str) -> Iterator[str]:
    """Secrets inside an argument or a variable: `--token=x`, `Authorization: x`, JSON, a URL."""
    yield from _TOKEN.findall(text)
    for url in _URL.findall(text):
        yield from _in_url(url)
    pairs = r"(?<![\w-])(?=([\w-]+)[\"']?\s*[=:]\s*[\"']?((?:[A-Za-z]+ )?[^\s\"';&]+))"
    for name, value in re.findall(pairs, text):
        # In an ODBC connection string, PWD is not the current folder.
        named = _names_a_secret(name) or (name == "PWD" and not os.path.isabs(value))
        if named and not value.startswith("//"):
            yield from credential_parts(value)


def _in_url(url: str, *, whole_query: bool = True) -> Iterator[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    # A user name with no password is a token, as is a long random segment of a path.
    found = [parts.password or parts.username or ""]
    found += re.findall(r"/(?=[^/]*\d)([\w=%-]{20,})(?=/|$)", parts.path)
    for pair in parts.query.split("&"):
        name, _, value = pair.partition("=")
        if whole_query or _names_a_secret(name):
            found.append(value or name)
    for value in filter(None, found):
        yield from (value, unquote(value), unquote_plus(value))
