"""The way back to one client."""

from abc import ABC, abstractmethod

from gateway.protocol.caller import LOCAL, Caller
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.wire import Fields


class Outlet(ABC):
    """Where the messages for a client go while its request or stream is open."""

    caller: Caller = LOCAL
    """The caller that it leads to. A reload renews this."""

    @abstractmethod
    def send(self, message: bytes) -> bool:
        """False if the client cannot be reached this way."""

    @abstractmethod
    def hold(self) -> None:
        """Stay open from now on. Raises if the client cannot take a stream, or there is no room."""

    def begin(self) -> None:  # noqa: B027
        """Show the client that a stream is open before there is a message for it."""

    def notify(self, method: str, params: Fields) -> None:
        self.send(wire.notification(method, params))
