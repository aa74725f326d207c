"""Where a request about a task finds the connection that holds it."""

from weakref import WeakValueDictionary

from gateway.state import names
from gateway.upstream.adapters.connection import Connection


class TaskHolders:
    """The connections of all upstreams that have had a task, so that tasks outlive a reload."""

    def __init__(self, replica: str) -> None:
        self._replica = replica
        self._connections: WeakValueDictionary[str, Connection] = WeakValueDictionary()

    def ticket_for(self, connection: Connection) -> str:
        held = connection.held
        if held.ticket is None:
            held.ticket = names.new_id(self._replica)
            self._connections[held.ticket] = connection
        return held.ticket

    def find(self, ticket: str) -> Connection | None:
        connection = self._connections.get(ticket)
        return connection if connection and connection.held.ticket == ticket else None
