"""Each official client uses a server directly and through the gateway, and the outcomes agree."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.bends import BENDS
from tests.conformance import processes
from tests.interop import published
from tests.interop.clients import COMMANDS, PATIENCE, PATIENT, started
from tests.interop.servers import http_servers
from tests.interop.tour import Plan, Tour, differences
from tests.support.referee import Referee
from tests.support.wire import LISTS

pytestmark = [pytest.mark.interop, pytest.mark.timeout(180)]

NEWEST = ("python-1", "python-2", "typescript-1", "typescript-2")
SILENCE = 2
"""How long a client waits for a bent server directly. Some never notice an odd answer."""


class NoReferee(Referee):
    """Here the official clients are the judges."""

    def judge(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("differential")


@pytest.fixture(scope="module")
def clients(folder):
    with (folder / "clients.log").open("w") as log, ExitStack() as running:
        yield {sdk: running.enter_context(started(sdk, log)) for sdk in COMMANDS}


@contextmanager
def bent_servers():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    fakes = {name: run(bend.start(NoReferee())) for name, bend in BENDS.items()}
    try:
        yield {name: fake.entry() for name, fake in fakes.items()}
    finally:
        for fake in fakes.values():
            run(fake.stop())
        loop.call_soon_threadsafe(loop.stop)


def front(gateway, sdk):
    return gateway.replace("/mcp", "/sse") if sdk == "python-1.6" else gateway


def compare(clients, sdks, gateway, name, entry, plan, within=PATIENCE):
    """Fails on any difference. Gives the direct tours."""
    target = [entry["url"]] if "url" in entry else [entry["command"], *entry["args"]]

    def both(sdk):
        direct = Tour(clients[sdk], target, plan, within)
        through = Tour(
            clients[sdk], [f"{front(gateway, sdk)}?servers={name}"], plan, PATIENCE, name
        )
        return direct, [f"{sdk}: {each}" for each in differences(direct, through)]

    with ThreadPoolExecutor(len(sdks)) as pool:
        tours, found = zip(*pool.map(both, sdks), strict=True)
    if any(found):
        pytest.fail("\n".join(line for lines in found for line in lines[:4]), pytrace=False)
    return tours


@pytest.fixture(scope="module")
def real(folder):
    """A gateway's URL, and the entry and plan of each published server behind it."""
    published.prepare(folder)
    with http_servers(folder, published.OVER_HTTP) as remote:
        servers = {name: (entry, published.OVER_HTTP[name]) for name, entry in remote.items()}
        servers |= published.over_stdio(folder)
        entries = {name: entry for name, (entry, _) in servers.items()}
        with processes.gateway(entries, folder / "published.log", **PATIENT) as url:
            yield url, servers


@pytest.fixture(scope="module")
def bent(folder):
    """A gateway's URL, and the entry of each bent server behind it."""
    with (
        bent_servers() as entries,
        processes.gateway(entries, folder / "bent.log", **PATIENT) as url,
    ):
        yield url, entries


@pytest.mark.parametrize("name", [*published.OVER_HTTP, *published.over_stdio(Path())])
def test_a_published_server(clients, real, name):
    gateway, servers = real
    entry, plan = servers[name]
    sdks = set(COMMANDS) if "url" in entry else set(NEWEST)
    if name.endswith("-http"):
        sdks.remove("python-1.6")
    if name == "sdk16-sse":
        # This server never answers again after these clients' probe for its era.
        sdks -= {"python-2", "typescript-2"}
    for tour in compare(clients, sorted(sdks), gateway, name, entry, plan):
        assert tour.lists.get("tools"), tour.steps


@pytest.mark.parametrize("name", BENDS)
def test_a_bent_server(clients, bent, name):
    gateway, entries = bent
    bend = BENDS[name]
    # The older client asks for an older revision, which is all that some servers accept.
    sdks = (*NEWEST, "python-1.12") if bend.revision == "2025-06-18" else NEWEST
    plan = Plan(repaired=bend.repaired)
    tours = compare(clients, sdks, gateway, name, entries[name], plan, SILENCE)
    if bend.tolerated:
        if not any(tour.lists.get("tools") for tour in tours):
            # A machine that stalls makes all the direct tours late.
            tours = compare(clients, sdks, gateway, name, entries[name], plan, 5 * SILENCE)
        assert any(tour.lists.get("tools") for tour in tours), [tour.steps for tour in tours]


@pytest.mark.parametrize("sdk", COMMANDS)
def test_every_client_accepts_the_bent_servers_merged(clients, bent, sdk):
    client = clients[sdk]
    client.do("connect", target=[front(bent[0], sdk)], root=None)
    lists = {kind: client.do(method)[kind] for kind, (method, _) in LISTS.items()}

    assert {f"{name}__plain" for name in BENDS} <= {tool["name"] for tool in lists["tools"]}
    for tool in ("schema-id__count", "same-schema-id__total"):
        client.call(tool)
    client.do("leave")
