"""A library in a git repository, which is followed with the installed `git`."""

import asyncio
import hashlib
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import AsyncFileLock

from gateway.background import backoff, wait_at_most, within
from gateway.config.model import Config, ServerConfig
from gateway.library import limits
from gateway.library.contents import Contents
from gateway.library.files.reader import Reader
from gateway.library.problems import LibraryError, Problem
from gateway.protocol.reasons import Reason
from gateway.telemetry.redact import excerpt

_FETCHED, _SERVED = "refs/library/fetched", "refs/library/served"

_NEVER_ASK = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "LC_ALL": "C",
}
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(?:DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|QUARANTINE_PATH|NAMESPACE"
    r"|ALTERNATE_OBJECT_DIRECTORIES|SHALLOW_FILE)"
)
"""Git sets these for a hook, and a hook may well run `check`."""
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
)
_BYTES_AS_COMMITTED = "* -text -filter -ident -working-tree-encoding\n"
_OUTPUT_BYTES, _COMPLAINT_BYTES = 32 * limits.MIB, limits.MIB
"""A few small trees can spell out endless paths, and a remote can talk without end."""


class _TooMuchOutput(LibraryError):
    """Git was stopped, since it printed more than is kept in memory."""


class Repository:
    """Keeps a bare copy in the state folder, whose last good commit outlives a restart.

    A commit is unpacked into a temporary folder and read whole before anybody is served from it.
    """

    transport = "git"
    outlives_errors = True

    def __init__(self, server: ServerConfig, config: Config) -> None:
        assert server.git
        self._url, self._ref, self._refresh = server.git, server.ref or "HEAD", server.refresh
        self._folder = server.folder.as_posix() if server.folder and server.folder.parts else ""
        self._timeout = config.timeouts.launch
        self._fetch_first = config.one_off
        identity = "\0".join((self._url, self._ref, self._folder))
        self._copy = config.state_dir / "git" / hashlib.sha256(identity.encode()).hexdigest()[:16]
        name = re.split(r"[/:\\]", self._url.rstrip("/"))[-1].removesuffix(".git")
        self._above = ("", name, *PurePosixPath(self._folder).parts)[-2:]
        self._contents: Contents | None = None
        self._hurried = asyncio.Event()

    async def versions(self) -> AsyncGenerator[Contents | LibraryError]:
        if not self._fetch_first and (stored := await self._stored()):
            yield stored
        failures = 0
        while True:
            try:
                latest = await self._latest()
            except LibraryError as error:
                failures += 1
                if not self._contents and (stored := await self._stored()):
                    yield stored
                yield error
            else:
                failures = 0
                yield latest
            # With nothing to serve, a long `refresh` would be a long outage.
            pause = self._refresh if self._contents else backoff(failures + 3, self._refresh)
            await wait_at_most(self._hurried.wait(), pause)
            self._hurried.clear()

    def hurry(self) -> None:
        self._hurried.set()

    async def _stored(self) -> Contents | None:
        with suppress(LibraryError):
            async with self._locked():
                return await self._read(await self._resolve(_SERVED))
        return None

    async def _latest(self) -> Contents:
        async with self._locked():
            try:
                return await self._fetch()
            except LibraryError:
                # A crash can leave files that git never mends. They go once they can be replaced.
                if await self._succeeds("rev-list", "--all", "--verify-objects", "--quiet"):
                    raise
                await self._git("ls-remote", "--", self._url, "HEAD")
                shutil.rmtree(self._copy)
                self._contents = None
        async with self._locked():
            return await self._fetch()

    async def _succeeds(self, *command: str) -> bool:
        with suppress(LibraryError):
            await self._git(*command)
            return True
        return False

    async def _fetch(self) -> Contents:
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        wanted = ("--", self._url, f"+{self._ref}:{_FETCHED}")
        try:
            await self._git(*fetch, "--depth=1", *wanted)
        except LibraryError as error:
            # A plain web server cannot give a part of the history.
            if "does not support shallow" not in error.detail:
                raise
            await self._git(*fetch, *wanted)
        commit = await self._resolve(_FETCHED)
        if self._contents and self._contents.commit == commit:
            return self._contents
        contents = await self._read(commit)
        await self._git("update-ref", _SERVED, commit)
        return contents

    async def _resolve(self, ref: str) -> str:
        return (await self._git("rev-parse", "--verify", f"{ref}^{{commit}}")).strip()

    async def _read(self, commit: str) -> Contents:
        tree = f"{commit}:{self._folder}"
        try:
            listed = await self._git("ls-tree", "-r", "-t", "-l", "-z", tree)
        except _TooMuchOutput:
            raise _too_large() from None
        except LibraryError:
            if await self._succeeds("ls-tree", tree):
                raise
            detail = f"commit {commit[:12]} has no folder {self._folder}"
            raise LibraryError("cannot read its folder", detail, Reason.NO_LIBRARY) from None
        skipped = _check_tree(listed)
        with tempfile.TemporaryDirectory(prefix="prompt-gateway-") as scratch:
            files = Path(scratch, "files")
            files.mkdir()
            place = {"GIT_WORK_TREE": str(files), "GIT_INDEX_FILE": str(Path(scratch, "index"))}
            await self._git("read-tree", "--reset", "-u", "--no-recurse-submodules", tree, **place)

            def read() -> Contents:
                prompts, problems = Reader(self._above).read(str(files))
                return Contents(prompts, problems + skipped, commit)

            self._contents = await asyncio.to_thread(read)
        return self._contents

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        """Other gateways and commands on this machine use the same copy."""
        try:
            self._copy.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._copy.parent.mkdir(mode=0o700, exist_ok=True)
            async with AsyncFileLock(f"{self._copy}.lock", run_in_executor=False):
                attributes = self._copy / "info" / "attributes"
                if not attributes.exists():
                    await self._git("init", "--quiet", "--bare", "--template=")
                    attributes.parent.mkdir(exist_ok=True)
                    attributes.write_text(_BYTES_AS_COMMITTED)
                # Git refuses to go on after a crash has left one of its own locks.
                for left in (*self._copy.glob("*.lock"), *self._copy.glob("refs/*/*.lock")):
                    left.unlink()
                yield
        except OSError as error:
            what = "cannot keep its copy of the repository"
            raise LibraryError(what, str(error), Reason.CANNOT_STORE) from None

    async def _git(self, command: str, *arguments: str, **variables: str) -> str:
        inherited = {k: v for k, v in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(k)}
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        try:
            # In a session of its own, ssh has no terminal at which to ask.
            process = await asyncio.create_subprocess_exec(
                *("git", *settings, command, *arguments),
                env=inherited | _NEVER_ASK | {"GIT_DIR": str(self._copy)} | variables,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise LibraryError("cannot run git", str(error), Reason.GIT_FAILED) from None
        printed = asyncio.gather(
            _read_to_end(process, process.stdout, _OUTPUT_BYTES),
            _read_to_end(process, process.stderr, _COMPLAINT_BYTES),
            process.wait(),
        )
        try:
            # The pipes are read on after a kill, since a process has not ended while one is full.
            output, complaint, _ = await within(asyncio.shield(printed), self._timeout)
        except BaseException as error:
            _kill(process)
            await printed
            if not isinstance(error, TimeoutError):
                raise
            what = f"was not fetched within {self._timeout:g} s (timeouts.launch)"
            raise LibraryError(what, "", Reason.GIT_FAILED) from None
        if len(output) > _OUTPUT_BYTES or len(complaint) > _COMPLAINT_BYTES:
            what = f"failed in git {command}, which printed too much"
            raise _TooMuchOutput(what, "", Reason.GIT_FAILED)
        if process.returncode:
            detail = excerpt(" ".join(complaint.decode(errors="replace").split()), 500)
            raise LibraryError(f"failed in git {command}", detail, Reason.GIT_FAILED)
        return output.decode(errors="replace")


async def _read_to_end(
    process: asyncio.subprocess.Process, stream: asyncio.StreamReader | None, most: int
) -> bytearray:
    """Ends the process once it has printed more than `most`."""
    assert stream
    data = bytearray()
    while chunk := await stream.read(limits.MIB):
        if len(data) <= most:
            data += chunk
        else:
            _kill(process)
    return data


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _check_tree(listed: str) -> list[Problem]:
    """Raises for a tree that is too large to unpack. Gives a warning for each submodule."""
    size, submodules = 0, []
    entries = listed.split("\0")[:-1]
    for entry in entries:
        about, _, path = entry.partition("\t")
        _, kind, _, length = about.split()
        if kind == "commit":
            submodules.append(Problem("warning", path, "is skipped, because it is a submodule"))
        elif kind == "blob":
            size += int(length)
    if size > limits.CHECKOUT_BYTES or len(entries) > limits.SCANNED_ENTRIES:
        raise _too_large()
    return submodules


def _too_large() -> LibraryError:
    return LibraryError(
        f"has more than {limits.CHECKOUT_BYTES // limits.MIB:,} MiB or "
        f"{limits.SCANNED_ENTRIES:,} files; name the folder with the prompts as `folder`"
    )
