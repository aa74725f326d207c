"""What replicas, the things that they hold, and stored keys are called."""

import hashlib
import secrets

from gateway.state.interface import Cluster


def new_replica() -> str:
    return secrets.token_hex(8)


def new_id(replica: str) -> str:
    """An id that cannot be guessed, for something that only this replica holds."""
    return f"{replica}.{secrets.token_urlsafe(16)}"


def held_elsewhere(cluster: Cluster, id: str) -> str | None:
    """The other replica that an id names, if it names one."""
    replica = id.partition(".")[0]
    return replica if cluster.shared and replica != cluster.replica and replica.isalnum() else None


def digest(key: str) -> str:
    """A key as it is stored: short, and not showing the caller or session that it names.

    It does not depend on the secret, so replicas agree on it while the secret is rotated.
    """
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]
