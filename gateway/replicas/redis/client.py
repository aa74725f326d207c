"""redis-py's client, set up so that it repeats nothing and hides no failure."""

from urllib.parse import parse_qsl, urlencode

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from gateway.config.errors import ConfigError

# The link keeps its own time, and a command that is sent twice would deliver a call twice.
_FIXED = {
    "protocol": 2,
    "decode_responses": False,
    "socket_timeout": None,
    "retry": Retry(NoBackoff(), 0),
}


def new_client(url: str) -> Redis:
    """A client that has not connected yet, with connections of its own."""
    # An option in the URL would win over one given beside it.
    address, _, query = url.partition("?")
    options = urlencode([pair for pair in parse_qsl(query) if pair[0] not in _FIXED])
    try:
        pool = ConnectionPool.from_url(f"{address}?{options}", **_FIXED)
        # This is where an unknown option is refused.
        pool.make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, RedisError):
        raise ConfigError(
            "`redis` is not a usable URL. Its form is redis://[user:password@]host[:port][/db],"
            " or rediss:// for TLS, with special characters in the password percent-encoded."
        ) from None
    return Redis.from_pool(pool)
