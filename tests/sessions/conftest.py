import pytest

from tests.sessions.server import StatefulServer
from tests.support import HANDSHAKE


@pytest.fixture
def stateful(upstream, endings):
    """Starts a `StatefulServer`. On stdio, each of its sessions is a process."""

    async def start(transport="stdio", **habits):
        server = StatefulServer(await upstream(HANDSHAKE, transport), **habits)
        endings.holds.callback(server.open_all)
        return server

    return start
