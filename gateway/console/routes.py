"""The console's files, which are open to all, and its data, which the core guards."""

import functools
import json
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp.web_response import Response

from gateway.console.snippets import KEY_VARIABLE, snippets
from gateway.protocol.errors import INVALID_PARAMS, RESOURCE_NOT_FOUND
from gateway.telemetry.metrics import BUCKETS, Metrics

URL_MARK = "https://gateway.invalid/mcp"
"""Stands for the gateway's URL in snippets: behind a proxy only the browser knows the real one."""

_MISTAKES = (str(INVALID_PARAMS), str(RESOURCE_NOT_FOUND))
"""A wrong name or argument is the client's mistake, also when the upstream reports it."""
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


class Console:
    def __init__(self, status: Callable[[], dict[str, Any]], metrics: Metrics) -> None:
        self._status, self._metrics = status, metrics
        self._instance = uuid.uuid4().hex

    def page(self, path: str) -> Response | None:
        if path not in _files():
            return None
        body, media = _files()[path]
        return Response(body=body, content_type=media, charset="utf-8", headers=_HEADERS)

    def data(self) -> dict[str, Any]:
        """The status, and counts since the start. The page plots what changes between two polls."""
        metrics = self._metrics
        fetched: dict[str, list[list[int]]] = {}
        for (upstream, _), durations in metrics.fetched.items():
            fetched.setdefault(upstream, []).append(durations.counts)
        errors: dict[str, int] = {}
        for (code, source, upstream, _), count in metrics.errors.items():
            if source != "client" and code not in _MISTAKES:
                errors[upstream] = errors.get(upstream, 0) + count
        cache: dict[str, int] = {}
        for (_, result), count in metrics.cache.items():
            cache[result] = cache.get(result, 0) + count
        revisions: dict[str, int] = {}
        for (_, revision), durations in metrics.served.items():
            revisions[revision] = revisions.get(revision, 0) + sum(durations.counts)
        return {
            "status": self._status(),
            "instance": self._instance,
            "bounds": BUCKETS,
            "latency": {name: _added(rows) for name, rows in fetched.items()},
            "overhead": _added([durations.counts for durations in metrics.overhead.values()]),
            "errors": errors,
            "cache": cache,
            "revisions": revisions,
        }


def _added(rows: list[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]
