"""Judges each message that the gateway sends by the revision of the peer that gets it."""

import json
import os
from functools import cache
from pathlib import Path

from tests.support.wire import META, STATELESS, meta_of

SCHEMA_DIR = os.environ.get("MCP_SCHEMA_DIR")
NO_SCHEMAS = "MCP_SCHEMA_DIR is not set, so messages are not checked against the protocol's schemas"

STATELESS_FIELDS = {"resultType", "ttlMs", "cacheScope", "inputResponses", "requestState"}
STATELESS_META = {
    META + key
    for key in (
        *("protocolVersion", "clientInfo", "clientCapabilities"),
        *("logLevel", "subscriptionId", "serverInfo"),
    )
}
ERROR_TYPES = {
    -32020: "HeaderMismatchError",
    -32021: "MissingRequiredClientCapabilityError",
    -32022: "UnsupportedProtocolVersionError",
}


class Schema:
    def __init__(self, revision):
        self.root = json.loads(Path(SCHEMA_DIR, f"{revision}.json").read_bytes())
        self.section = "$defs" if "$defs" in self.root else "definitions"
        self.types = self.root[self.section]
        self.by_method = {
            method: name
            for name, shape in self.types.items()
            if (method := shape.get("properties", {}).get("method", {}).get("const"))
        }
        self.validators = {}
        self.lacks_tasks = revision == STATELESS
        """They are an extension there, which the schema does not cover."""

    def faults(self, name, value):
        import jsonschema

        if name not in self.validators:
            dialect = jsonschema.validators.validator_for(self.root)
            self.validators[name] = dialect({**self.root, "$ref": f"#/{self.section}/{name}"})
        error = jsonschema.exceptions.best_match(self.validators[name].iter_errors(value))
        return [f"not a {name}: {error.json_path}: {error.message[:200]}"] if error else []

    def check(self, message, answering):
        if self.lacks_tasks and "tasks" in (message.get("method") or answering or "").split("/"):
            return []
        if "taskId" in message.get("result", {}).get("task", ()):
            return self.faults("CreateTaskResult", message["result"])
        if message.get("result", {}).get("resultType") == "task":
            return self.faults("Result", message["result"])
        if "method" in message:
            if name := self.by_method.get(message["method"]):
                return self.faults(name, message)
            if message["method"].startswith(("skills/", "resources/directory/")):
                return []
            return ["this revision has no such method"]
        if "error" in message:
            name = ERROR_TYPES.get(message["error"].get("code"))
            return self.faults(name, message) if name in self.types else []
        if message["result"].get("resultType") == "input_required":
            return self.faults("InputRequiredResult", message["result"])
        name = self.by_method.get(answering, "").removesuffix("Request") + "Result"
        return self.faults(name if name in self.types else "Result", message["result"])


schema = cache(Schema)


def envelope_faults(message):
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        return ["not JSON-RPC 2.0"]
    if len({"method", "result", "error"} & message.keys()) != 1:
        return ["not exactly one of method, result and error"]
    if not isinstance(message.get("result", message.get("params", {})), dict):
        return ["its result or params is not an object"]
    match message.get("error"):
        case None | {"code": int(), "message": str()}:
            return []
    return ["an error without a code and a message"]


def era_faults(revision, message, answering):
    body = message.get("result", message.get("params", {}))
    if revision != STATELESS:
        foreign = STATELESS_FIELDS & body.keys() | STATELESS_META & meta_of({"params": body}).keys()
        return [f"stateless fields {sorted(foreign)}"] if foreign else []
    if message.get("error", {}).get("code") in (-32002, -32042):
        return ["an error code that the stateless revision forbids"]
    if "result" in message and "resultType" not in body:
        return [f"no resultType in the answer to {answering}"]
    return []


class Referee:
    """Collects faults; the fixture fails the test if any is left at its end."""

    def __init__(self):
        self.faults = []

    def fault(self, why, message):
        self.faults.append(f"{why}: {str(message)[:600]}")

    def judge(self, revision, message, answering=None):
        faults = envelope_faults(message) or era_faults(revision, message, answering)
        if SCHEMA_DIR and not faults:
            faults = schema(revision).check(message, answering)
        for why in faults:
            self.fault(f"to a {revision} peer, {why}", message)

    def forgive(self):
        """For a test that has made one side send what is invalid, and the gateway pass it on."""
        self.faults.clear()
