"""The operator's paths: probes, metrics, status and the console."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response

from gateway.downstream.transports.http.routes import Page
from gateway.protocol.caller import Caller
from gateway.protocol.headers import JSON
from gateway.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from gateway.console.routes import Console


def _json(document: dict[str, Any]) -> Response:
    # Not orjson, which refuses the half surrogate pair that an upstream's text may hold.
    body = json.dumps(document, separators=(",", ":")).encode()
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(body=body, content_type=JSON, headers=headers)


class OperatorPages:
    def __init__(
        self, status: Callable[[], dict[str, Any]], ready: Callable[[], bool], metrics: Metrics
    ) -> None:
        self._status = status
        self._ready = ready
        self._metrics = metrics

    @cached_property
    def _console(self) -> "Console":
        from gateway.console.routes import Console

        return Console(self._status, self._metrics)

    def probe(self, path: str) -> Response | None:
        if path not in ("/healthz", "/readyz"):
            return None
        well = path == "/healthz" or self._ready()
        return Response(text="ok\n" if well else "stopping\n", status=200 if well else 503)

    def open(self, path: str) -> Response | None:
        return self._console.page(path)

    def guarded(self, path: str) -> tuple[Page, Callable[[Caller], bool]] | None:
        if path == "/metrics":
            return self._scrape, lambda caller: caller.admin or caller.scrape
        if path == "/status":
            return lambda _: _json(self._status()), lambda caller: caller.admin
        if path == "/console/data":
            return lambda _: _json(self._console.data()), lambda caller: caller.admin
        return None

    def _scrape(self, request: BaseRequest) -> Response:
        from gateway.telemetry import exposition

        body, kind = exposition.render(self._metrics, request.headers.get("accept"))
        return Response(body=body, headers={"Content-Type": kind})
