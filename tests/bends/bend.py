"""What every bent server has in common."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.support import HANDSHAKE, FakeUpstream, RpcError
from tests.support.dispatch import Dispatcher
from tests.support.upstream_http import Stream

BENDS = {}
OWN_ERROR = -31000
"""The code of an error that means something only to the server and its client."""


@dataclass(frozen=True)
class Bend:
    """One way to bend a rule, on one transport."""

    apply: Callable
    revision: str
    transport: str
    tolerated: bool
    """Whether some official client can use all of the server directly."""
    repaired: tuple
    """The fields that the gateway changes, so that every client accepts them."""

    async def start(self, referee):
        fake = FakeUpstream(referee, self.revision, self.transport)
        furnish(fake)
        self.apply(fake)
        return await fake.start()


def bend(*transports, revision=HANDSHAKE, tolerated=True, repaired=()):
    """Registers a function that changes a `FakeUpstream`, once for each transport."""

    def register(apply):
        for transport in transports or ["http"]:
            name = apply.__name__.replace("_", "-")
            name += f"-{transport}" if len(transports) > 1 else ""
            BENDS[name] = Bend(apply, revision, transport, tolerated, repaired)
        return apply

    return register


def furnish(fake):
    fake.prompt("greet", "Hello {name}", required=["name"])
    fake.tool("plain")
    fake.tool("steps", steps())
    fake.tool("fail", RpcError(OWN_ERROR, "Out of paper", {"tray": 2}))
    fake.resource("note://board")
    fake.template("note://pages/{page}", lambda call: call.params["uri"].rpartition("/")[2])


def steps(token=lambda token: token, outlet=lambda call: call.outlet):
    async def report(call):
        for step in (1, 2) if "progressToken" in call.meta else ():
            params = {"progressToken": token(call.meta["progressToken"]), "progress": step}
            notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
            outlet(call).send(notice)
        # Clients drop progress that the result overtakes. The answer to a ping shows it was read.
        if not call.upstream.stateless:
            await call.session.ask({"method": "ping"}, outlet(call))
        return "steps"

    return report


def rewrite_replies(fake, rewrite):
    """`rewrite` takes each whole reply and its call, and gives what is sent."""

    class Rewriting(Dispatcher):
        async def _reply(self, call):
            return rewrite(await super()._reply(call), call)

    fake.dispatcher = Rewriting(fake)


def answer_lists(fake, respond):
    """`respond` makes the HTTP response to each list request from its reply."""

    async def intercept(request, message):
        id = request.headers.get("Mcp-Session-Id")
        if not (id and message.get("method", "").endswith("/list")):
            return None
        (session,) = (each for each in fake.sessions if each.id == id)
        stream = Stream()
        fake.dispatcher.take(session, message, stream, request.headers, b"")
        return respond(await stream.item(0))

    fake.intercept = intercept
