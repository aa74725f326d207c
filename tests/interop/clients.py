"""Clients on the official SDKs, each a process in its own environment, steered line by line.

An order is `{"action", "params", "within"}`. The client prints one `{"result"}` or `{"error"}` for
it, and an `{"event", "value"}` for whatever its SDK's callbacks hear. The action `connect` replaces
its connection, so one process serves for many servers.
It answers a form with the colour teal, sampling with the text in capitals, and roots with its root.
"""

import json
import queue
import subprocess
import threading
from contextlib import contextmanager

from tests.interop.servers import NODE, PEERS, SCRIPTS, python

TYPESCRIPT = [NODE, SCRIPTS / "client.mjs", PEERS / "typescript"]
COMMANDS = {
    "python-1.6": [python("sdk-1.6"), SCRIPTS / "client_sdk1.py"],
    "python-1.12": [python("sdk-1.12"), SCRIPTS / "client_sdk1.py"],
    "python-1": [python("sdk-1"), SCRIPTS / "client_sdk1.py"],
    "python-2": [python("sdk-2"), SCRIPTS / "client_sdk2.py"],
    "typescript-1.12": [*TYPESCRIPT, "sdk-1.12.3"],
    "typescript-1.25": [*TYPESCRIPT, "sdk-1.25.3"],
    "typescript-1": [*TYPESCRIPT, "@modelcontextprotocol/sdk"],
    "typescript-2": [*TYPESCRIPT, "@modelcontextprotocol/client"],
}
WITH_TASKS_EXTENSION = {
    "typescript-2-tasks": [*TYPESCRIPT, "@modelcontextprotocol/client", "with-tasks"],
    "fastmcp": [python("fastmcp-tasks"), SCRIPTS / "client_fastmcp.py"],
}
PATIENCE = 30
PATIENT = {"list_wait": PATIENCE, "start_wait": PATIENCE, "connect": 10}
"""A gateway's time-outs, since all its servers start at once."""


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.data = error.get("code"), error.get("data")


class SdkClient:
    def __init__(self, sdk, process):
        self.sdk, self._process = sdk, process
        self.pid = process.pid
        self.root = self.revision = None
        self._replies = queue.Queue()
        self._heard = []
        self._hearing = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    def attempt(self, action, params, within=PATIENCE):
        """The `{"result"}` or `{"error"}`. An error with `late` means that no answer came."""
        order = {"action": action, "params": params, "within": within}
        print(json.dumps(order, default=str), file=self._process.stdin, flush=True)
        return self._replies.get(timeout=within + PATIENCE)

    def do(self, action, **params):
        reply = self.attempt(action, params)
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def names(self, kind):
        return [entry["name"] for entry in self.do(f"{kind}/list")[kind]]

    def get(self, prompt, /, **arguments):
        result = self.do("prompts/get", name=prompt, arguments=arguments)
        return result["messages"][0]["content"]["text"]

    def call(self, tool, /, **arguments):
        result = self.do("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return result

    def said(self, tool, /, **arguments):
        return self.call(tool, **arguments)["content"][0]["text"]

    def read(self, uri):
        return self.do("resources/read", uri=uri)["contents"][0]["text"]

    def forget(self):
        with self._hearing:
            self._heard.clear()

    def hears(self, event, value=None, within=10):
        with self._hearing:
            return self._hearing.wait_for(lambda: (event, value) in self._heard, within)

    def heard(self, event):
        with self._hearing:
            return [value for name, value in self._heard if name == event]

    def _read(self):
        for line in map(json.loads, self._process.stdout):
            if "event" not in line:
                self._replies.put(line)
                continue
            with self._hearing:
                self._heard.append((line["event"], line["value"]))
                self._hearing.notify_all()
        self._replies.put({"error": {"message": f"the {self.sdk} client has ended"}})


@contextmanager
def started(sdk, stderr=None):
    pipe = subprocess.PIPE
    command = (COMMANDS | WITH_TASKS_EXTENSION)[sdk]
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, text=True)
    try:
        yield SdkClient(sdk, process)
    finally:
        try:
            process.stdin.close()
            process.wait(PATIENCE)
        finally:
            process.kill()


@contextmanager
def connected(sdk, *target):
    """`target` is a URL, or a command and its arguments."""
    with started(sdk) as client:
        client.root = f"file:///projects/{sdk}"
        client.revision = client.do("connect", target=target, root=client.root)["revision"]
        yield client
