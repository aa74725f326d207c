import pytest

from tests.support import ERAS
from tests.support.tasks import Jobs


@pytest.fixture(params=ERAS, ids="server-{}".format)
def server_era(request):
    return request.param


@pytest.fixture(params=ERAS, ids="client-{}".format)
def client_era(request):
    return request.param


@pytest.fixture
def runner(upstream):
    """Starts an upstream with the tools `build`, which may be a task, and `deploy`, which must."""

    async def start(era, transport="http", **options):
        jobs = Jobs(await upstream(era, transport), **options)
        jobs.tool("build")
        jobs.tool("deploy", "required")
        jobs.upstream.tool("ping", "pong")
        return jobs

    return start


@pytest.fixture
async def jobs(runner, server_era):
    return await runner(server_era)


@pytest.fixture
async def gateway(serve, jobs):
    return await serve({"ci": jobs.upstream})


@pytest.fixture
async def client(gateway, client_era):
    return await gateway.connect(client_era, answers={"answer": "yes"})
