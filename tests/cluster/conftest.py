import pytest

from gateway.config.model import Config
from gateway.replicas.connect import cluster_for
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics
from tests.cluster.fleet import SECRET, Fleet
from tests.cluster.servers import Redis


@pytest.fixture
def configure(tmp_path):
    def configure(**settings):
        servers = {"unused": {"command": "unused"}}
        return Config.model_validate(
            {"mcpServers": servers, "state_dir": tmp_path / "state", **settings}
        )

    return configure


@pytest.fixture
async def redis(tmp_path, endings):
    return await endings.upstreams.enter_async_context(Redis(tmp_path / "redis"))


@pytest.fixture
async def join(configure, endings):
    """Starts a member: of the Redis at a URL, or by itself."""

    async def join(url=None, **settings):
        config = configure(**{"redis": url, "secret": SECRET, **settings})
        metrics = Metrics()
        member = cluster_for(config, Sealer(config), metrics)
        member.metrics = metrics
        endings.gateways.push_async_callback(member.close)
        await member.start()
        return member

    return join


@pytest.fixture
async def pair(redis, join):
    return await join(redis.url), await join(redis.url)


@pytest.fixture
async def replicate(connect, redis, endings, tmp_path):
    """Takes what `spawn` does, and starts three replicas behind nginx."""
    return (await endings.gateways.enter_async_context(Fleet(connect, tmp_path, redis))).start
