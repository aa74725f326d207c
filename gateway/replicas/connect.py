"""Choosing where shared state lives."""

from importlib.util import find_spec

from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.state.interface import Cluster
from gateway.state.local import LocalCluster
from gateway.state.seal import Sealer
from gateway.telemetry.metrics import Metrics


def cluster_for(config: Config, sealer: Sealer, metrics: Metrics) -> Cluster:
    """The cluster that a config asks for, not yet started."""
    if config.redis is None:
        return LocalCluster(config, sealer)
    if find_spec("redis") is None:
        raise ConfigError(
            "`redis` is set, but the Redis client is not installed. "
            'Install the gateway with its `redis` extra, as in: pipx install --force ".[redis]"'
        )
    from gateway.replicas.redis.cluster import RedisCluster

    return RedisCluster(config.redis, sealer, metrics)
