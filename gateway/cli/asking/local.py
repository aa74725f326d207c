"""A core that a command starts for itself, and that opens no port."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from gateway.app import Core
from gateway.auth.errors import DeniedError
from gateway.auth.inbound.callers import Authenticator
from gateway.cli.options import caller_headers
from gateway.cli.terminal import console, line
from gateway.config.errors import ConfigError
from gateway.config.model import Auth, Config, Log, ServerConfig
from gateway.config.secrets import credential_parts
from gateway.config.sections.server import ACCOUNT_HEADER
from gateway.console.snippets import KEY_VARIABLE
from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.encoding.wire import Json
from gateway.telemetry import logs

_REFRESH = 0.1
_PATIENCE = 2
"""Seconds after which a log that is no terminal is told what the wait is for."""


@asynccontextmanager
async def started(config: Config, verbose: bool) -> AsyncIterator["_Local"]:
    logs.configure(Log(level="debug" if verbose else "error"))
    caller, headers = await _account_holder(config)
    core = Core(_private(config))
    try:
        await core.start()
        await _show_start(core, animate=not verbose)
        yield _Local(core, caller, headers)
    finally:
        await core.close()


async def _account_holder(config: Config) -> tuple[Caller, dict[str, str]]:
    """Whose accounts on upstreams are used: the key's in the environment, or else `login`'s."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key and config.auth.enabled and any(s.has_accounts for s in config.servers.values())):
        return LOCAL, {}
    callers, headers = Authenticator(config), {"authorization": f"Bearer {key}"}
    try:
        caller = await callers.verify(headers["authorization"], "")
    except DeniedError as denial:
        raise ConfigError(f"{KEY_VARIABLE} is not accepted: {denial.message}") from None
    finally:
        await callers.close()
    # The config's own commands see all that it offers, whatever this caller's rules.
    return replace(caller, rules=None, admin=True), headers


def _private(config: Config) -> Config:
    """The same upstreams, with nothing that a running gateway has or would notice."""
    # A refresh token may work only once, so replicas must learn of its successor.
    shares_login = any(
        s.oauth and s.oauth.grant in ("login", "per_caller") for s in config.servers.values()
    )
    sent = caller_headers()
    return config.model_copy(
        update={
            "servers": {name: _as_caller(server, sent) for name, server in config.servers.items()},
            "secrets": config.secrets.union(*map(credential_parts, sent.values())),
            "auth": Auth(),
            "one_off": True,
            "rules_set_aside": tuple(config.rules()),
            "log": Log(audit=False),
            "redis": config.redis if shares_login else None,
        }
    )


def _as_caller(server: ServerConfig, sent: dict[str, str]) -> ServerConfig:
    """This core has one caller, whose forwarded headers can stand as fixed ones."""
    wanted = server.forward_headers.items()
    own = {to: sent[name.lower()] for name, to in wanted if name.lower() in sent}
    if not own:
        return server
    kept = {name: to for name, to in wanted if name == ACCOUNT_HEADER}
    return server.model_copy(update={"headers": server.headers | own, "forward_headers": kept})


class _Local:
    def __init__(self, core: Core, caller: Caller, headers: dict[str, str]) -> None:
        self._core = core
        self._as = caller, headers

    async def request(
        self, method: str, params: Json, server: str | None = None, capabilities: Json | None = None
    ) -> Json:
        return await self._core.request(method, params, server, capabilities, *self._as)

    async def status(self) -> Json:
        return self._core.status()


async def _show_start(core: Core, animate: bool) -> None:
    out = console(stderr=True)
    animate = animate and out.is_terminal
    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=out, transient=True, disable=not animate) as progress:
        row = progress.add_task("")
        pause = _REFRESH if animate else _PATIENCE
        while waiting := _starting(core):
            progress.update(row, description=waiting)
            try:
                async with asyncio.timeout(pause):
                    await core.settled()
            except TimeoutError:
                if not animate:
                    out.print(_starting(core))
                    pause *= 2


def _starting(core: Core) -> str:
    upstreams = core.status()["upstreams"]
    names = [name for name, about in upstreams.items() if about["state"] == "starting"]
    done = f"{len(upstreams) - len(names)}/{len(upstreams)}"
    return line(f"{done} upstreams, waiting for {', '.join(names)}").plain if names else ""
