"""The adapter for handshake servers: a session, its questions, its roots and its tasks."""
