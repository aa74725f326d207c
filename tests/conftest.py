"""The shared fixtures. tests/support/__init__.py shows how they are used."""

import asyncio
import contextlib
import signal
from types import SimpleNamespace

import pytest

import gateway.clock
from gateway.telemetry import redact
from tests.support import STATELESS, Client, FakeUpstream
from tests.support.links import HttpLink, SseLink, StdioLink
from tests.support.referee import NO_SCHEMAS, SCHEMA_DIR, Referee
from tests.support.running import InProcess, Process
from tests.support.waiting import Clock


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # `nohup` does the same with SIGHUP. A handler, unlike that, is not passed on.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_report_header():
    return None if SCHEMA_DIR else NO_SCHEMAS


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """One test's secrets would be masked in the next one's messages."""
    monkeypatch.setattr(redact, "_lasting", {})
    monkeypatch.setattr(redact, "_expiring", {})
    monkeypatch.setattr(redact, "_spellings", None)


@pytest.fixture
def referee():
    referee = Referee()
    yield referee
    if referee.faults:
        pytest.fail("The gateway sent:\n" + "\n".join(referee.faults[:10]), pytrace=False)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(gateway.clock, "now", clock.now)
    monkeypatch.setattr(gateway.clock, "wall", clock.wall)
    return clock


@pytest.fixture
async def endings(referee):
    """Clients end first and upstreams last, so that a gateway has nothing to wait for."""
    async with (
        contextlib.AsyncExitStack() as upstreams,
        contextlib.AsyncExitStack() as gateways,
        contextlib.AsyncExitStack() as holds,
        contextlib.AsyncExitStack() as clients,
    ):
        yield SimpleNamespace(upstreams=upstreams, gateways=gateways, holds=holds, clients=clients)


@pytest.fixture
def upstream(referee, endings):
    async def start(revision=STATELESS, transport="http", **options):
        fake = FakeUpstream(referee, revision, transport, **options)
        endings.upstreams.push_async_callback(fake.stop)
        endings.holds.callback(fake.release)
        return await fake.start()

    return start


@pytest.fixture
def attach(referee, endings):
    async def attach(link, revision, initialize=True, **options):
        client = Client(referee, link, revision, **options)
        endings.clients.push_async_callback(client.close)
        await link.open(client)
        if initialize:
            await client.initialize()
        return client

    return attach


@pytest.fixture
def connect(attach):
    async def connect(url, revision=STATELESS, *, key=None, headers=None, **options):
        headers = {**({"Authorization": f"Bearer {key}"} if key else {}), **(headers or {})}
        link = SseLink if url.partition("?")[0].endswith("/sse") else HttpLink
        return await attach(link(url, headers), revision, **options)

    return connect


def starter(kind, connect, endings, folder):
    async def start(servers, *, wait=True, **settings):
        """With `wait`, returns once every upstream is up or down."""
        running = kind(connect, folder)
        endings.gateways.push_async_callback(running.close)
        await running.start(servers, **settings)
        # With auth on and no admin key, /status is closed to the test too.
        auth = settings.get("auth", {})
        if wait and (running.operator_key or not (auth.get("keys") or auth.get("oauth"))):
            await running.settled()
        return running

    return start


@pytest.fixture
def serve(connect, endings, tmp_path):
    return starter(InProcess, connect, endings, tmp_path)


@pytest.fixture
def spawn(connect, endings, tmp_path):
    return starter(Process, connect, endings, tmp_path)


@pytest.fixture
def launch(attach, endings, tmp_path):
    async def launch(servers, revision=STATELESS, *, settings=None, **options):
        running, pipe = Process(None, tmp_path), asyncio.subprocess.PIPE
        endings.gateways.push_async_callback(running.close)
        running.write_config(servers, **(settings or {}))
        await running.run("stdio", stdin=pipe, stdout=pipe, limit=2**28)
        return await attach(StdioLink(running.process), revision, **options)

    return launch


@pytest.fixture
async def tcp_server():
    """Starts a server on loopback that runs `serve(reader, writer)`, and gives its port."""
    servers, tasks = [], set()

    async def start(serve, tls=None):
        def accept(*streams):
            tasks.add(asyncio.create_task(serve(*streams)))

        servers.append(await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls))
        return servers[-1].sockets[0].getsockname()[1]

    yield start
    for server in servers:
        server.close()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
