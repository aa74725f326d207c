"""A library as routing sees it."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Hashable
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from typing import Protocol

from msgspec import Raw

from gateway import clock
from gateway.background import BackgroundTasks, wait_at_most
from gateway.config.model import Config, ServerConfig
from gateway.library.answers import ANSWERS
from gateway.library.contents import Contents
from gateway.library.folder import Folder
from gateway.library.git import Repository
from gateway.library.problems import LibraryError
from gateway.protocol import methods, revisions, skills
from gateway.protocol.call import Call, Reply, Result
from gateway.protocol.capabilities import Offer
from gateway.protocol.claim import SMALL, Claim
from gateway.protocol.faults import Cause, Fault, UndeclaredError
from gateway.protocol.reasons import Reason
from gateway.routing.backend import ANNOUNCED, Audience, Backend, Change, Incident, Status, Watch
from gateway.telemetry.redact import redact

log = logging.getLogger(__name__)

_OFFER = Offer(
    revisions.STATELESS,
    {
        "prompts": {"listChanged": True},
        "resources": {"listChanged": True, "subscribe": True},
        "completions": {},
        "extensions": {skills.EXTENSION: {skills.DIRECTORY_READ: True}},
    },
)
_PLACE = ("folder", "git", "ref", "refresh", "follow_links")
_PAUSE_AFTER_A_CRASH = 10
_LOGGED_PROBLEMS = 5
_SHOWN_PROBLEMS = 1000


class Place(Protocol):
    """Where a library's files are."""

    transport: str
    outlives_errors: bool
    """Whether the last version is still served while no new one can be had."""

    def versions(self) -> AsyncGenerator[Contents | LibraryError]:
        """The outcome of each look that may have found something new, for ever."""

    def hurry(self) -> None:
        """Take the next look now."""


async def _counted(make: Callable[[], Result], claim: Claim) -> Result:
    """A large answer that finds no room in the budget is dropped, and made again when it has."""
    result = make()
    size = sum(len(value) for value in result.values() if isinstance(value, Raw))
    if size <= SMALL or claim.reply(size):
        return result
    del result
    await claim.wait_for_reply(size)
    return make()


class Library(Backend):
    """Answers from the latest version of its files, and says when there is a new one."""

    def __init__(self, name: str, config: Config, audience: Audience) -> None:
        self.name = name
        self._server = server = config.servers[name]
        self._place: Place = (
            Folder(server.folder, server.follow_links)
            if server.folder and not server.git
            else Repository(server, config)
        )
        self._audience = audience
        self._log_extra = {"upstream": name}
        self._contents: Contents | None = None
        self._error: LibraryError | None = None
        self._incident: Incident | None = None
        self._settled = asyncio.Event()
        self._waits_until = clock.now() + config.timeouts.start_wait
        self._watches: set[Watch] = set()
        self._tasks = BackgroundTasks()

    def start(self) -> None:
        self._tasks.spawn(self._follow())

    async def _follow(self) -> None:
        while True:
            try:
                await self._take_versions()
            except Exception as error:
                # A commit or an edit can take away the file that caused it.
                log.exception("Reading it failed", extra=self._log_extra)
                self._failed(LibraryError("could not be read", repr(error), Reason.GATEWAY_ERROR))
                self._settled.set()
                await asyncio.sleep(_PAUSE_AFTER_A_CRASH)

    async def _take_versions(self) -> None:
        async with aclosing(self._place.versions()) as versions:
            async for version in versions:
                if isinstance(version, LibraryError):
                    self._failed(version)
                else:
                    self._error = None
                    self._swap(version)
                self._settled.set()

    def _failed(self, error: LibraryError) -> None:
        text = redact(f"{error}: {error.detail}" if error.detail else str(error))
        if self._error is None or self._error.args != error.args:
            log.warning("It %s", text, extra=self._log_extra)
        self._error, self._incident = error, Incident(text, error.reason, clock.wall())
        if self._contents and not self._place.outlives_errors:
            self._contents = None
            self._audience.changed(self.name, Change())

    def _swap(self, new: Contents) -> None:
        old, self._contents = self._contents, new
        known = set(old.problems if old else ())
        errors = [each for each in new.problems if each.level == "error" and each not in known]
        for problem in errors[:_LOGGED_PROBLEMS]:
            log.warning("%s", problem, extra=self._log_extra)
        if old is None:
            self._audience.changed(self.name, Change())
            self._audience.recovered(self.name)
        elif kinds := tuple(kind for kind in new.lists if new.lists[kind] != old.lists[kind]):
            self._audience.changed(self.name, Change(kinds, sure=True))
        for watch in list(self._watches):
            if old is None or old.digest(watch.uri) != new.digest(watch.uri):
                watch.deliver({"uri": watch.uri})

    async def _first_contents(self) -> Contents:
        await wait_at_most(self._settled.wait(), self._waits_until - clock.now())
        if self._contents is None:
            waiting = Fault(
                self.name, Cause.TIMEOUT, "is still being read", reason=Reason.LIST_TIMEOUT
            )
            raise self.fault or waiting
        return self._contents

    async def call(self, call: Call) -> Reply:
        answer, kind = ANSWERS.get(call.method), methods.LISTS.get(call.method)
        if answer is None and kind in (None, methods.TOOLS):
            raise UndeclaredError(call.method, for_everyone=True)
        contents = self._contents or await self._first_contents()
        if answer:
            return await _counted(partial(answer, contents, call.params), call.claim)
        assert kind
        # Without a `ttlMs`, no client keeps a list past an edit. The gateway keeps it until one.
        return {kind.key: contents.lists[kind], "cacheScope": "public", ANNOUNCED: True}

    def offer(self, call: Call) -> Offer:
        return _OFFER

    def scope(self, call: Call) -> Hashable:
        return ""

    async def subscribe(self, watch: Watch) -> None:
        self._watches.add(watch)

    def unsubscribe(self, watch: Watch) -> None:
        self._watches.discard(watch)

    @property
    def fault(self) -> Fault | None:
        if self._contents or not self._error:
            return None
        return Fault(self.name, Cause.UNREACHABLE, str(self._error), reason=self._error.reason)

    def status(self) -> Status:
        contents = self._contents
        problems = contents.problems if contents else []
        worst_first = sorted(problems, key=lambda problem: problem.level != "error")
        return Status(
            "up" if contents else "down" if self._error else "starting",
            self._place.transport,
            revisions.STATELESS,
            self._incident,
            details={
                "era": None,
                "commit": (contents and contents.commit) or None,
                "prompt_files": len(contents.prompts) if contents else None,
                "outdated": bool(contents and self._error),
                "problems": [asdict(problem) for problem in worst_first[:_SHOWN_PROBLEMS]],
            },
        )

    def restart(self) -> None:
        self._place.hurry()

    def reconfigure(self, server: ServerConfig) -> bool:
        return all(getattr(server, key) == getattr(self._server, key) for key in _PLACE)

    async def close(self, patience: float = 0) -> None:
        await self._tasks.close()
