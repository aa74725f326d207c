"""The open connections by key, and the key that a call has."""

from collections.abc import Iterable

from gateway.protocol import methods
from gateway.protocol.call import Call
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.habits import Habits
from gateway.upstream.key import Key
from gateway.upstream.roots import NO_ROOTS, Roots
from gateway.upstream.settings import Forwarded, UpstreamSettings

_ALL = Key()


class Directory:
    """Says who shares which connection. Anyone may look here, but only the pool changes it."""

    def __init__(self, settings: UpstreamSettings, habits: Habits) -> None:
        self._settings = settings
        self._habits = habits
        self.connections: dict[Key, Connection] = {}
        self._by_caller: dict[str | None, set[Connection]] = {}
        self.for_all = False
        self.has_state = True
        self.common: Connection | None = None
        """The connection that every call gets, where no key can name another."""

    def expect(self, stateless: bool) -> None:
        self.for_all = stateless or self._settings.server.isolation == "shared"
        self.has_state = not stateless

    def add(self, key: Key, connection: Connection) -> None:
        connection.key = key
        self.connections[key] = connection
        self._by_caller.setdefault(key.caller, set()).add(connection)
        self.for_all, self.has_state = connection.for_all, connection.has_state
        alike = key == _ALL and not (self.has_state or self._settings.server.forward_headers)
        self.common = connection if alike else None

    def remove(self, connection: Connection) -> bool:
        """False if it was not here."""
        key = connection.key
        if self.connections.get(key) is not connection:
            return False
        del self.connections[key]
        self.common = None
        self._by_caller[key.caller].remove(connection)
        if not self._by_caller[key.caller]:
            del self._by_caller[key.caller]
        return True

    def of_caller(self, caller: str | None) -> Iterable[Connection]:
        return self._by_caller.get(caller, ())

    def of_clients(self, key: Key) -> list[Connection]:
        """The sessions of the clients that have this key, whatever their roots."""
        return [each for each in self.of_caller(key.caller) if each.key.unbound == key]

    def any_with(self, forwarded: Forwarded) -> bool:
        return any(key.forwarded == forwarded for key in self.connections)

    def is_oldest(self, connection: Connection) -> bool:
        others = (c for k, c in self.connections.items() if k.forwarded == connection.key.forwarded)
        return all(connection.opened_at <= other.opened_at for other in others)

    def own_key(self, call: Call) -> Key:
        """Whom a client shares its state with, before its roots are known."""
        settings, declared = self._settings, call.capabilities
        forwarded = settings.forwarded(call.headers)
        if self.for_all:
            return Key(forwarded) if forwarded else _ALL
        alone = declared.roots or settings.server.isolation == "session"
        session = call.session if alone else ""
        return Key(forwarded, settings.declared(declared).key, call.caller.name, session)

    def keeps_roots(self, call: Call) -> bool:
        """Whether a session that serves this call may keep the roots of the call's client."""
        passed_on = self._habits.asks_roots and self._settings.fixed_roots is None
        return passed_on and self.has_state and (call.capabilities.roots or self.for_all)

    def needs_roots(self, call: Call) -> bool:
        """Whether the client must say what its roots are before its call can be given a session."""
        if not (call.capabilities.roots and call.method in methods.USES and self.keeps_roots(call)):
            return False
        key = self.own_key(call)
        own = self.connections.get(key) if key.session else None
        return own is None or not own.has_roots

    def _current(self, key: Key, call: Call) -> Key:
        """A request that cannot ask for roots goes to its clients' most recently used session."""
        if key.session or not self.keeps_roots(call):
            return key
        latest = max(self.of_clients(key), key=lambda each: each.called_at, default=None)
        return latest.key if latest else key

    def list_key(self, call: Call) -> Key:
        """A client's own session if it has one, or else the spare."""
        return self._list_key(self.own_key(call), call)

    def _list_key(self, own: Key, call: Call) -> Key:
        key = self._current(own, call)
        return key if key in self.connections else key.spare

    def list_keys(self, call: Call) -> tuple[Key, ...]:
        """The list's key, and those whose changes concern the client too."""
        own = self.own_key(call)
        key = self._list_key(own, call)
        if key in self.connections:
            return key, own, own.spare
        # Without a session, it hears what the others announce.
        return key, own, Key(key.forwarded)

    def key_for(self, call: Call, roots: Roots | None = None) -> Key:
        if call.method in methods.LISTS:
            scope = call.scope
            fits = type(scope) is Key and self.for_all == (scope.capabilities is None)
            if fits and (scope.is_spare or scope in self.connections):
                return scope  # type: ignore[no-any-return]
            return self.list_key(call)
        key = self.own_key(call)
        if key.session or not self.keeps_roots(call):
            return key
        if call.method not in methods.USES:
            return self._current(key, call)
        return key._replace(roots=(roots or NO_ROOTS).digest)

    def list_queue(self, call: Call) -> Key:
        """Equal for the clients whose lists are held up together."""
        key = self.list_key(call)
        return Key(key.forwarded) if key.caller is None else key

    def lister(self, call: Call) -> Connection | None:
        return self.connections.get(self.list_key(call))
