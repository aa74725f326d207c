"""Several gateways that act as one: Redis, and forwarding to the replica that holds a session."""
