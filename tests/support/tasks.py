"""Tasks of both forms, for a fake upstream and for a raw client.

jobs = Jobs(await upstream(HANDSHAKE))
jobs.tool("build")                          # or support="required"
task = await start(client, "ci__build")     # in the client's own form
job = await jobs.started()
job.finish("built")
assert await task.text() == "built"
"""

import asyncio
import itertools
import uuid

from tests.support.calls import Call
from tests.support.upstream import text
from tests.support.waiting import until
from tests.support.wire import META, RpcError

EXTENSION, RELATED = META + "tasks", META + "related-task"
TAKES_TASKS = {"extensions": {EXTENSION: {}}}
ENDED = ("completed", "failed", "cancelled")


class Job:
    """One task as its server has it. A test moves it on."""

    def __init__(self, jobs, call):
        self.jobs, self.call, self.id = jobs, call, uuid.uuid4().hex
        self.status, self.message, self.outcome = "working", None, None
        self.questions, self.ended = {}, asyncio.Event()
        self.streams = []
        """The open `tasks/result` requests."""
        self._keys = map("q{}".format, itertools.count())

    @property
    def tag(self):
        return {"_meta": {RELATED: {"taskId": self.id}}}

    def state(self, detailed=True):
        jobs, moment = self.jobs, "2026-01-02T03:04:05Z"
        task = {"taskId": self.id, "status": self.status}
        task |= {"createdAt": moment, "lastUpdatedAt": moment}
        task |= {"statusMessage": self.message} if self.message else {}
        if not jobs.upstream.stateless:
            return task | {"ttl": jobs.ttl, "pollInterval": jobs.interval}
        task |= {"ttlMs": jobs.ttl, "pollIntervalMs": jobs.interval}
        payload = {
            "input_required": {"inputRequests": {k: q for k, (q, _) in self.questions.items()}},
            "completed": {"result": self.outcome},
            "failed": {"error": getattr(self.outcome, "reply", lambda _: {})(0).get("error")},
        }
        return task | payload.get(self.status, {}) if detailed else task

    def move(self, status, message=None):
        if self.ended.is_set():
            return
        self.status, self.message, upstream = status, message, self.jobs.upstream
        if status in ENDED:
            self.ended.set()
        if not self.jobs.notices:
            return
        if not upstream.stateless:
            self.call.session.notify("notifications/tasks/status", self.state())
        for listen in upstream.listens:
            if self.id in listen.params["notifications"].get("taskIds", ()):
                tag = {"_meta": {META + "subscriptionId": listen.id}}
                listen.notify("notifications/tasks", self.state() | tag)

    def finish(self, outcome):
        """With a text, a whole result or an `RpcError`."""
        self.outcome = {"content": [text(outcome)]} if isinstance(outcome, str) else outcome
        failed = isinstance(outcome, RpcError) or (
            self.outcome.get("isError") and not self.jobs.upstream.stateless
        )
        self.move("failed" if failed else "completed")

    def progress(self, done):
        """Only the older form has this."""
        token = self.call.meta["progressToken"]
        params = {"progressToken": token, "progress": done, **self.tag}
        self.call.session.notify("notifications/progress", params)

    async def ask(self, question, queued=True):
        """In the older form a `queued` question waits for `tasks/result`, as in both SDKs."""
        key, answer = next(self._keys), asyncio.get_running_loop().create_future()
        self.questions[key] = question, answer
        self.move("input_required")
        try:
            if self.jobs.upstream.stateless:
                return await answer
            outlet = (await until(lambda: self.streams))[-1].outlet if queued else None
            tagged = question | {"params": question.get("params", {}) | self.tag}
            return await self.call.session.ask(tagged, outlet)
        finally:
            del self.questions[key]
            if not self.questions:
                self.move("working")


class Jobs:
    """Makes a fake upstream run tasks in the form of its revision."""

    def __init__(self, upstream, *, ttl=60_000, interval=20, notices=True, obeys=True):
        self.upstream, self.ttl, self.interval, self.notices = upstream, ttl, interval, notices
        self.obeys = obeys
        """Whether a request to cancel has any effect."""
        self.stored = False
        self.all, self._taken = [], 0
        if upstream.stateless:
            upstream.capabilities |= TAKES_TASKS
            upstream.on("tasks/update", self._update)
        else:
            upstream.capabilities["tasks"] = {"cancel": {}, "requests": {"tools": {"call": {}}}}
            upstream.on("tasks/result", self._result)
        upstream.on("tasks/get", lambda call: self._job(call).state())
        upstream.on("tasks/cancel", self._cancel)

    def tool(self, name, support="optional", before=None, **fields):
        """An ordinary call of it gives "at once". `before` is awaited with the call first."""
        stateless = self.upstream.stateless

        async def run(call: Call):
            if EXTENSION in call.capabilities.get("extensions", ()) or "task" in call.params:
                if before:
                    await before(call)
                self.all.append(job := Job(self, call))
                created = job.state(detailed=False)
                return {"resultType": "task", **created} if stateless else {"task": created}
            if support == "optional":
                return "at once"
            if stateless:
                raise RpcError(-32021, "Only as a task", {"requiredCapabilities": TAKES_TASKS})
            raise RpcError(-32601, "Only as a task")

        listed = {} if stateless else {"execution": {"taskSupport": support}}
        self.upstream.tool(name, run, **listed, **fields)

    async def started(self):
        """Waits for the next task that this method has not yet returned."""
        self._taken += 1
        return (await until(lambda: self.all[self._taken - 1 :]))[0]

    def _job(self, call):
        stateless = self.upstream.stateless
        if stateless and EXTENSION not in call.capabilities.get("extensions", ()):
            self.upstream.referee.fault("a request about a task without the extension", call)
        # A program keeps its tasks in the memory of one process.
        anywhere = self.stored or (stateless and self.upstream.transport != "stdio")
        for job in self.all:
            if job.id == call.params["taskId"] and (anywhere or job.call.session is call.session):
                return job
        raise RpcError(-32602, "No such task")

    def _update(self, call):
        questions = self._job(call).questions
        for key, response in call.params["inputResponses"].items():
            if key in questions and not questions[key][1].done():
                questions[key][1].set_result(response)
        return {}

    async def _result(self, call):
        job = self._job(call)
        job.streams.append(call)
        try:
            await job.ended.wait()
        finally:
            job.streams.remove(call)
        if isinstance(job.outcome, dict):
            return job.outcome | job.tag
        raise job.outcome or RpcError(-32603, "Cancelled")

    def _cancel(self, call):
        job, stateless = self._job(call), self.upstream.stateless
        if job.ended.is_set() and not stateless:
            raise RpcError(-32602, "It has ended")
        if self.obeys:
            job.move("cancelled")
        return {} if stateless else job.state()


class Task:
    """A task as a client of either form has it."""

    def __init__(self, client, id):
        self.client, self.id = client, id

    async def request(self, verb, **params):
        return await self.client.request(f"tasks/{verb}", {"taskId": self.id, **params})

    async def status(self):
        return (await self.request("get"))["status"]

    async def reaches(self, *statuses):
        async def reached():
            task = await self.request("get")
            return task if task["status"] in statuses else None

        return await until(reached)

    async def result(self):
        """Answers the task's questions on the way. Raises the error of a task that has failed."""
        if not self.client.stateless:
            return await self.request("result")
        answered = set()
        while (task := await self.reaches("input_required", *ENDED))["status"] not in ENDED:
            asked = {k: q for k, q in task["inputRequests"].items() if k not in answered}
            answered |= asked.keys()
            if answers := await self.client.retry_fields({"inputRequests": asked}):
                await self.request("update", **answers)
        if "result" not in task:
            raise RpcError(**task.get("error", {"code": -32603, "message": task["status"]}))
        return task["result"]

    async def text(self):
        return (await self.result())["content"][0]["text"]


async def start(client, name, meta=None, **arguments):
    """Calls a tool as a task. From now on, a stateless client declares the extension."""
    params = {"name": name, "arguments": arguments, **({"_meta": meta} if meta else {})}
    if client.stateless:
        client.capabilities |= TAKES_TASKS
        created = await client.request("tools/call", params)
        assert created["resultType"] == "task", created
    else:
        created = (await client.request("tools/call", {**params, "task": {"ttl": 9000}}))["task"]
    return Task(client, created["taskId"])


async def listen(client, *ids):
    if not client.stateless:
        return await client.listen()
    wanted = {"notifications": {"taskIds": ids}}
    client.start(client.link.exchange(client.message("subscriptions/listen", wanted)))
    return (await client.hears("subscriptions/acknowledged"))["notifications"]
