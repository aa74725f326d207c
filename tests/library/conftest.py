import pytest

from tests.support.library import entry


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "team"


@pytest.fixture
def library(serve, folder):
    async def start(files, **settings):
        """A gateway over these files, without a prefix, and a client of it."""
        gateway = await serve({"team": entry(folder, files, prefix="", **settings)})
        return gateway, await gateway.connect()

    return start
