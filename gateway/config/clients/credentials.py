"""From the ways in which clients give a server its secrets to `headers`, `env` and `oauth`."""

import io
import os
import re
from pathlib import Path
from typing import Any

from gateway.config.clients.dialects import OAUTH_IGNORED, OAUTH_RENAMED
from gateway.config.errors import Invalid, Skip, SkipKind, without_value
from gateway.config.model import UpstreamOAuth
from gateway.config.reading.formats import read_text
from gateway.config.reading.variables import NAME

KEYS = (
    *("auth", "apiKey", "bearer_token_env_var", "env_http_headers", "env_vars", "env_keys"),
    *("oauthClientId", "authProviderType"),
)


def headers(written: dict[str, Any]) -> dict[str, Any]:
    """The headers that an entry gives outside `headers`, with variables as `${NAME}`."""
    found = {}
    for header, name in _shaped(written, "env_http_headers", dict, "a table").items():
        reference = _reference(name, "env_http_headers", without_value(header))
        # Codex leaves the header out if its variable is unset or blank.
        if os.environ.get(name, "").strip():
            found[header] = reference
    if (name := written.get("bearer_token_env_var")) is not None:
        found["Authorization"] = "Bearer " + _reference(name, "bearer_token_env_var")
    # Continue's key, and FastMCP's.
    for key in ("apiKey", "auth"):
        if isinstance(token := written.get(key), str) and token not in ("", "oauth"):
            found["Authorization"] = f"Bearer {token}"
    return found


def variables(written: dict[str, Any]) -> dict[str, str]:
    """The variables that an entry passes on by name, as `${NAME}`."""
    found = {}
    for key in ("env_vars", "env_keys"):
        for index, item in enumerate(_shaped(written, key, list, "a list")):
            name = item.get("name") if isinstance(item, dict) else item
            reference = _reference(name, key, index)
            # Codex passes on those that are set. Goose would find the others in its keyring.
            if key == "env_keys" or name in os.environ:
                found[str(name)] = reference
    return found


def oauth(written: dict[str, Any]) -> object:
    """The entry's `oauth` in the gateway's keys, or None."""
    if written.get("authProviderType") not in (None, "dynamic_discovery"):
        reason = "it signs in with Google's credentials, which the gateway cannot; set `headers`"
        raise Skip(SkipKind.UNSUPPORTED, reason)
    table, auth = written.get("oauth"), written.get("auth")
    if table is None and (auth == "oauth" or (isinstance(auth, dict) and "CLIENT_ID" in auth)):
        table = auth if isinstance(auth, dict) else True
    elif not isinstance(auth, str | None):
        raise Invalid(
            "is a kind of sign-in that the gateway lacks; use `headers` or `oauth`", "auth"
        )
    if table is None and written.get("oauthClientId"):
        table = {"client_id": written["oauthClientId"]}
    if isinstance(table, dict):
        return _oauth_table(table, written.get("scopes"))
    return {} if table is True else None if table is False else table


def _oauth_table(table: dict[str, Any], scopes: object) -> dict[str, Any] | None:
    own = {
        OAUTH_RENAMED.get(key, key): value
        for key, value in table.items()
        if key in UpstreamOAuth.names() or key not in OAUTH_IGNORED
    }
    # Cline notes its attempts here, also for a server that needs no sign-in.
    if table.keys() & {"lastError", "discoveryState"} and not own:
        return {} if table.get("tokens") or table.get("authorizationRequired") else None
    if scopes := own.get("scopes", scopes):
        own["scopes"] = scopes.split() if isinstance(scopes, str) else scopes
    return own


def read_env_file(path: Path, key: str, *, strict: bool = True) -> dict[str, str]:
    # `dotenv_values` would drop a bad line, and the server would start without its secret. Its
    # parser is not a documented interface, so pyproject.toml names the versions that were tested.
    from dotenv.parser import parse_stream

    try:
        lines = list(parse_stream(io.StringIO(read_text(path))))
    except Invalid as error:
        raise Skip(SkipKind.MISSING_VALUE, f"{key}: {path} {error}") from None
    if strict and (bad := next((line for line in lines if line.error), None)):
        reason = f"{key}: {path}, near line {bad.original.line}, is not NAME=value"
        raise Skip(SkipKind.INVALID, reason)
    return {line.key: line.value for line in lines if line.key and line.value is not None}


def _shaped(written: dict[str, Any], key: str, kind: type, noun: str) -> Any:
    value = written.get(key)
    if not isinstance(value, kind | None):
        raise Invalid(f"must be {noun} of variables' names", key)
    return value or kind()


def _reference(name: object, *at: str | int) -> str:
    # A token pasted here would be shown as the name of a variable that is not set.
    like_token = r"(?=.*[a-z])(?=.*\d).{20,}"
    if not isinstance(name, str) or not re.fullmatch(NAME, name) or re.fullmatch(like_token, name):
        raise Invalid("must be the name of an environment variable, not its value", *at)
    return f"${{env:{name}}}"
