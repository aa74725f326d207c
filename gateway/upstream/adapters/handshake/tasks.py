"""The tasks of one handshake session, made to look like those of the extension.

Such a server gives a task's result, and often its questions, only in answer to `tasks/result`. So
that request is sent once a task has ended, and kept open from its first question on.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from gateway.background import BackgroundTasks, wait_while
from gateway.protocol import errors, methods, tasks
from gateway.protocol.call import Call, Result, Retry
from gateway.protocol.claim import UNCOUNTED, Claim
from gateway.protocol.encoding import wire
from gateway.protocol.encoding.lenient import own_id
from gateway.protocol.encoding.wire import Fields, Message
from gateway.protocol.errors import McpError
from gateway.protocol.faults import Cause, Fault, is_upstreams_own
from gateway.upstream.adapters.connection import Connection
from gateway.upstream.adapters.handshake import questions
from gateway.upstream.adapters.handshake.conversation import Conversation
from gateway.upstream.adapters.handshake.live_call import Question
from gateway.upstream.adapters.handshake.owner import Owner
from gateway.upstream.transports.base import Sink

_FIRST_QUESTION = 0.25
"""How long a request for a task's status waits for the question that the status announces."""
_ENDED = McpError(errors.INTERNAL_ERROR, "The task has ended")


class Request(Protocol):
    """Sends a request about a task on the session. `sink` gets what comes on its stream."""

    def __call__(
        self, method: str, task: str, sink: Sink | None = None, claim: Claim = UNCOUNTED
    ) -> Awaitable[Result]: ...


@dataclass(slots=True)
class _Open:
    """What a running task has sent, and its client has yet to fetch."""

    progress_token: int | None = None
    roots: str = ""
    """The roots that the session was bound to when the task began."""
    progress: Fields | None = None
    asked: dict[str, Question] = field(default_factory=dict)
    collecting: asyncio.Task[None] | None = None


class SessionTasks:
    """Answers requests about a session's tasks, and holds their open questions."""

    def __init__(
        self, connection: Connection, request: Request, conversation: Conversation, owner: Owner
    ) -> None:
        self._connection = connection
        self._held = connection.held
        self._held.on_release = self._released
        self._request = request
        self._conversation = conversation
        conversation.to_task = self._asked
        self._owner = owner
        self._open: dict[str, _Open] = {}
        self._hearers: dict[str, set[Callable[[], None]]] = {}
        self._background = BackgroundTasks(McpError)

    def created(self, request_id: int, call: Call, result: Result) -> Result:
        """The reply to a call that asked for a task. A server may give a result all the same."""
        sent = wire.fields(result.get("task"))
        if sent is None or not (id := wire.text(sent.get("taskId"))):
            return result
        task = tasks.from_older(sent, result.get("_meta"))
        self._open[id] = _Open(request_id, self._connection.key.roots)
        self._held.note(id, task, call)
        return task | {"resultType": tasks.CREATED}

    def _released(self, id: str) -> None:
        if left := self._open.pop(id, None):
            if left.collecting:
                left.collecting.cancel()
            for question in left.asked.values():
                self._conversation.refuse(question, _ENDED)

    # Requests about a task.

    async def call(self, call: Call) -> Result:
        id, connection = call.params["taskId"], self._connection
        if call.ticket is None or call.ticket != self._held.ticket:
            raise tasks.lost()
        connection.needed()
        refused: Result = {}
        try:
            if call.method == methods.GET_TASK:
                return await self._get(id, call)
            if call.method == methods.CANCEL_TASK:
                refused = await self._cancel(id)
            else:
                await self._update(id, call.retry or Retry())
        except Fault as fault:
            if fault.cause is not Cause.REFUSED:
                raise
            connection.lose(fault)
            raise tasks.lost() from None
        self._wake(id)
        return refused

    async def _status(self, id: str, call: Call | None = None) -> Fields:
        try:
            sent = await self._request(methods.GET_TASK, id)
        except McpError as error:
            if error.code == errors.INVALID_PARAMS:
                self._held.release(id)
            raise
        task = tasks.from_older(sent, sent.get("_meta"))
        self._held.note(id, task, call)
        if self._held.client(id):
            self._open.setdefault(id, _Open(roots=self._connection.key.roots))
        return task

    async def _get(self, id: str, call: Call) -> Result:
        task = await self._status(id, call)
        status = wire.text(task.get("status"))
        if status in (tasks.COMPLETED, tasks.FAILED):
            return await self._with_outcome(id, task, call.claim)
        if (sent := self._open.get(id)) is None:
            return task
        if status == tasks.INPUT_REQUIRED:
            # In the extension that status comes with a question.
            task["status"] = tasks.WORKING
            if not sent.collecting:
                sent.collecting = self._background.spawn(self._collect(id, sent))
                await wait_while(lambda: sent.collecting and not sent.asked, _FIRST_QUESTION)
        if sent.progress:
            task[tasks.PROGRESS] = sent.progress
        if sent.asked:
            asked = {k: {"method": q.method, "params": q.params} for k, q in sent.asked.items()}
            task.update(status=tasks.INPUT_REQUIRED, inputRequests=asked)
        return task

    async def _with_outcome(self, id: str, task: Fields, claim: Claim) -> Result:
        try:
            result = await self._request(methods.TASK_RESULT, id, None, claim)
        except McpError as error:
            if not is_upstreams_own(error):
                raise
            return task | {"status": tasks.FAILED, "error": error.body()}
        return tasks.ended_from_older(task, result)

    async def _collect(self, id: str, sent: _Open) -> None:
        """Keep open the stream on which the server sends the questions that it has queued."""

        def on_stream(message: Message) -> None:
            if not self.heard(message, certain=True, on=id):
                self._connection.transport.on_message(message)

        try:
            await self._request(methods.TASK_RESULT, id, on_stream)
            self._wake(id)
        finally:
            sent.collecting = None

    async def _update(self, id: str, retry: Retry) -> None:
        if (sent := self._open.get(id)) is None:
            await self._status(id)
            return
        for key in sent.asked.keys() & retry.refusals.keys():
            self._conversation.refuse(sent.asked.pop(key), retry.refusals[key])
        for key, answer in (retry.responses or {}).items():
            if question := sent.asked.pop(key, None):
                tagged = tasks.tagged(wire.fields(answer) or {}, id)
                await self._conversation.answer(question, tagged)

    async def _cancel(self, id: str) -> Result:
        """In the extension it is no error if the task has ended, or cannot be cancelled."""
        try:
            self._held.note(id, tasks.from_older(await self._request(methods.CANCEL_TASK, id)))
        except McpError as error:
            if isinstance(error, Fault):
                raise
            await self._status(id)
            return {tasks.REFUSED: error.body()}
        return {}

    # What the server sends of its own accord.

    def heard(self, message: Message, certain: bool, on: str | None = None) -> bool:
        """Take a message if it is about a task.

        It is `certain` if it came on a request's own stream. `on` is that request's task.
        """
        params, method = message.params or {}, message.method
        if method == methods.TASK_STATUS:
            id = wire.text(params.get("taskId")) or ""
            self._held.note(id, tasks.from_older(params))
            self._wake(id)
            return True
        if method == methods.CANCELLED:
            return self._withdraw(str(wire.value(params.get("requestId"))))
        if method == methods.PROGRESS:
            return self._progressed(params)
        if (about := tasks.related(params) or on) is None:
            return False
        if question := Question.read(message, certain):
            question.params = tasks.untagged(question.params)
            self._asked(about, question)
            return True
        if method == methods.LOG and (client := self._held.client(about)):
            self._owner.log(tasks.untagged(params), client.session)
        return method == methods.LOG

    def _progressed(self, params: Fields) -> bool:
        token = own_id(wire.value(params.get("progressToken")))
        for id, sent in self._open.items():
            if token is not None and sent.progress_token == token:
                sent.progress = tasks.untagged(wire.without_nulls(params))
                self._wake(id)
                return True
        return False

    def _withdraw(self, key: str) -> bool:
        for id, sent in self._open.items():
            if sent.asked.pop(key, None):
                self._wake(id)
                return True
        return False

    def _asked(self, id: str, question: Question, may_wait: bool = True) -> None:
        client, sent, conversation = self._held.client(id), self._open.get(id), self._conversation
        if client is None or sent is None:
            if may_wait and self._creating() and len(self._background) < questions.MOST:
                self._background.spawn(self._asked_early(id, question))
            else:
                conversation.refuse(question, _ENDED)
        elif self._may_take_sessions_roots(question, sent) and conversation.answered_here(question):
            return
        elif refusal := client.capabilities.refusal(question.method, question.params):
            conversation.refuse(question, refusal.recoded(errors.METHOD_NOT_FOUND))
        elif len(sent.asked) >= questions.MOST:
            conversation.refuse(question, questions.TOO_MANY)
        else:
            sent.asked[question.key] = question
            self._owner.expect_completion(question.params, client.session)
            self._wake(id)

    def _may_take_sessions_roots(self, question: Question, sent: _Open) -> bool:
        """Roots that the session was bound to after the task began may be another client's."""
        return question.method == methods.ROOTS and sent.roots == self._connection.key.roots

    def _creating(self) -> bool:
        return any(flight.call.task for flight in self._connection.waiting.values())

    async def _asked_early(self, id: str, question: Question) -> None:
        """A question can overtake the answer that names its task."""
        patience = self._connection.settings.server.call_timeout
        await wait_while(lambda: id not in self._open and self._creating(), patience)
        self._asked(id, question, may_wait=False)

    async def hear(self, id: str, wake: Callable[[], None]) -> None:
        hearers = self._hearers.setdefault(id, set())
        hearers.add(wake)
        try:
            await asyncio.Future()
        finally:
            hearers.remove(wake)
            if not hearers:
                del self._hearers[id]

    def _wake(self, id: str) -> None:
        for wake in self._hearers.get(id, ()):
            wake()

    async def close(self) -> None:
        self._held.close()
        self._open.clear()
        for id in self._hearers:
            self._wake(id)
        await self._background.close()
