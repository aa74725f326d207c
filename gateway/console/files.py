"""The console's files, which are open to all."""

import functools
import json
from pathlib import Path

from aiohttp.web_response import Response

from gateway.console.snippets import KEY_VARIABLE, snippets

URL_MARK = "https://gateway.invalid/mcp"
"""Stands for the gateway's URL in snippets: behind a proxy only the browser knows the real one."""

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_HEADERS = {
    # Trusted Types with no policy: the browser itself refuses to parse any string as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "media-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@functools.cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each path's body and type. A request's path is only ever a key here, never a file name."""
    files = {
        f"/console/{file.relative_to(_STATIC).as_posix()}": (file.read_bytes(), media)
        for suffix, media in _TYPES.items()
        for file in _STATIC.rglob(f"*.{suffix}")
    }
    files["/"] = files.pop("/console/index.html")
    clients = {
        "url": URL_MARK,
        "variable": KEY_VARIABLE,
        "open": [snippet._asdict() for snippet in snippets(URL_MARK)],
        "auth": [snippet._asdict() for snippet in snippets(URL_MARK, auth=True)],
    }
    files["/console/snippets.json"] = (json.dumps(clients).encode(), "application/json")
    return files


def page(path: str) -> Response | None:
    if path not in _files():
        return None
    body, media = _files()[path]
    return Response(body=body, content_type=media, charset="utf-8", headers=_HEADERS)
