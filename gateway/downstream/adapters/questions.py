"""A round of questions, put to a handshake client as requests."""

import asyncio
from typing import Any

from gateway.background import BackgroundTasks
from gateway.downstream.handshake_sessions.streams import Streams, UnansweredError
from gateway.downstream.outlet import Outlet
from gateway.protocol import errors
from gateway.protocol.call import Call, InputRequired, Retry
from gateway.protocol.encoding.wire import Fields
from gateway.protocol.errors import McpError


async def put(
    streams: Streams, call: Call, asked: InputRequired, outlet: Outlet, rounds: int
) -> Retry:
    """Gives the client's answers and refusals."""
    responses: Fields = {}
    refusals: dict[str, McpError] = {}

    async def ask(key: str, method: str, params: Fields) -> None:
        try:
            answer = await streams.ask(call.session, method, params, outlet.send, call.claim)
        except UnansweredError:
            raise
        except McpError as refusal:
            refusals[key] = refusal
            return
        if answer is None:
            message = "The server has a question, but this client takes no event stream"
            raise UnansweredError(errors.INTERNAL_ERROR, message)
        responses[key] = answer

    tasks = BackgroundTasks(McpError)
    waiting: set[Any] = {tasks.spawn(ask(key, *request)) for key, request in asked.requests.items()}
    withdrawn = asked.withdrawal() if asked.withdrawal else None
    try:
        while waiting and not (withdrawn and withdrawn.done()):
            watched = waiting | {withdrawn} if withdrawn else waiting
            done, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
            for task in done & waiting:
                task.result()
            waiting -= done
    finally:
        if withdrawn:
            withdrawn.cancel()
        await tasks.close()
    answers = responses if asked.requests else None
    return Retry(answers, refusals, asked.state, asked.ticket, asked.upstream, rounds)
