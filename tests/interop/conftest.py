"""One gateway over every peer server, and one client of each SDK, shared by all tests here."""

import pytest

from tests.conformance import processes
from tests.interop.clients import PATIENT, connected
from tests.interop.servers import http_servers, stdio_servers


@pytest.fixture(scope="session")
def front(tmp_path_factory):
    """The gateway's base URL."""
    folder = tmp_path_factory.mktemp("interop")
    with (
        http_servers(folder) as remote,
        processes.gateway(stdio_servers(folder) | remote, folder / "gateway.log", **PATIENT) as url,
    ):
        yield url.removesuffix("/mcp")


@pytest.fixture(scope="session", params=["python-1", "python-2", "typescript-1", "typescript-2"])
def sdk(request, front):
    with connected(request.param, f"{front}/mcp") as client:
        yield client
