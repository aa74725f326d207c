"""The operator's paths: probes, metrics, status and the console."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response

from gateway.console.admin import Admin, Operated
from gateway.downstream.transports.http.routes import Action, Page, Submitted
from gateway.protocol.caller import Caller
from gateway.protocol.encoding.headers import JSON
from gateway.telemetry.records.recorder import Recorder

if TYPE_CHECKING:
    from gateway.console.members import Members

_CONNECT = "/connect/"
_FOR_MEMBERS = {
    ("GET", "/console/me"): "me",
    ("POST", "/console/connect/begin"): "begin_connection",
    ("POST", "/console/connect/finish"): "finish_connection",
    ("POST", "/console/disconnect"): "disconnect",
}
_FOR_ANYBODY = {
    ("GET", "/console/sign-in"): "ways_to_sign_in",
    ("POST", "/console/sign-in/begin"): "begin_sign_in",
    ("POST", "/console/sign-in/finish"): "finish_sign_in",
}
"""The methods of `Members`, by request."""


def _json(document: dict[str, Any]) -> Response:
    # Not orjson, which refuses the half surrogate pair that an upstream's text may hold.
    body = json.dumps(document, separators=(",", ":")).encode()
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(body=body, content_type=JSON, headers=headers)


async def _to_the_console(name: str, submitted: Submitted) -> Response:
    """A link and a provider's answer both lead to the page, where the person is known."""
    query = f"connect={quote(unquote(name), errors='replace')}&{submitted.query}".rstrip("&")
    headers = {"Location": f"../?{query}", "Cache-Control": "no-store"}
    return Response(status=303, headers=headers)


class OperatorPages:
    """All paths that are no MCP endpoint."""

    def __init__(
        self, gateway: Operated, recorder: Recorder, members: Callable[[], "Members"]
    ) -> None:
        self._members = cache(members)
        self._gateway = gateway
        self._admin = Admin(gateway, recorder)
        self._metrics = recorder.metrics

    def probe(self, path: str) -> Response | None:
        if path not in ("/healthz", "/readyz"):
            return None
        well = path == "/healthz" or self._gateway.ready
        return Response(text="ok\n" if well else "stopping\n", status=200 if well else 503)

    def open(self, path: str) -> Response | None:
        from gateway.console.files import page

        return page(path)

    def guarded(self, path: str) -> tuple[Page, Callable[[Caller], bool]] | None:
        if path == "/metrics":
            return self._scrape, lambda caller: caller.admin or caller.scrape
        admin = self._admin
        documents: dict[str, Callable[[BaseRequest], dict[str, Any]]] = {
            "/status": lambda _: self._gateway.status(),
            "/console/data": lambda _: admin.data(),
            "/console/output": lambda request: admin.output(request.query.get("upstream", "")),
        }
        if path not in documents:
            return None
        return lambda request: _json(documents[path](request)), lambda caller: caller.admin

    def action(self, method: str, path: str) -> Action | None:
        if method == "GET" and path.startswith(_CONNECT) and path.count("/") == 2:
            return Action(partial(_to_the_console, path.removeprefix(_CONNECT)), needs_caller=False)
        if (method, path) == ("POST", "/console/restart"):
            return Action(self._restart, needs_caller=True)
        name = _FOR_MEMBERS.get((method, path)) or _FOR_ANYBODY.get((method, path))
        if name is None:
            return None

        async def run(submitted: Submitted) -> Response:
            return _json(await self._members().run(name, submitted))

        return Action(run, needs_caller=(method, path) in _FOR_MEMBERS)

    async def _restart(self, submitted: Submitted) -> Response:
        return _json(await self._admin.restart(submitted))

    def _scrape(self, request: BaseRequest) -> Response:
        from gateway.telemetry import exposition

        body, kind = exposition.render(self._metrics, request.headers.get("accept"))
        return Response(body=body, headers={"Content-Type": kind})
