import pytest

from tests.accounts.people import PER_CALLER, personal
from tests.auth.conftest import provider, start_provider
from tests.cluster.conftest import redis, replicate
from tests.support.running import TWO_CALLERS

__all__ = ["provider", "redis", "replicate", "start_provider"]


@pytest.fixture
def start_notes(upstream, provider):
    async def start(*revision, **options):
        return personal(await upstream(*revision, **options), provider)

    return start


@pytest.fixture
async def notes(start_notes):
    return await start_notes()


@pytest.fixture
async def gateway(notes, serve):
    return await serve({"notes": notes.entry(oauth=PER_CALLER)}, auth=TWO_CALLERS)


@pytest.fixture(params=["one", pytest.param("two", marks=pytest.mark.replicas)])
def start_gateways(request, spawn):
    """Starts one gateway's process, or two replicas, and gives the list of them."""
    replicate = request.getfixturevalue("replicate") if request.param == "two" else None

    async def start(servers, **settings):
        if replicate:
            return (await replicate(servers, count=2, **settings)).replicas
        return [await spawn(servers, **settings)]

    return start
