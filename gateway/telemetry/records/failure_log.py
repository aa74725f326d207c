"""A line in the log for each request that fails, with the id that its audit line has."""

import json
import logging

from gateway.protocol.call import Call
from gateway.protocol.errors import MISTAKES, McpError
from gateway.protocol.faults import Fault
from gateway.telemetry.logs import Ration
from gateway.telemetry.quoting import quoted
from gateway.telemetry.records.record import Record
from gateway.telemetry.redact import excerpt

log = logging.getLogger(__name__)

_LONGEST = 300


class FailureLog:
    """Logs failed requests. Clients' mistakes have their own ration, and crowd out nothing."""

    def __init__(self) -> None:
        self._rations = {logging.INFO: Ration("failures"), logging.WARNING: Ration("failures")}

    def write(
        self, record: Record, error: McpError | None, quotable: Call | None, caveat: str = ""
    ) -> None:
        """`error` is None for a tool's own error. An upstream's message needs a `quotable` call."""
        level, why = logging.INFO, caveat and f": {caveat}"
        if error and error.source != "client" and error.code not in MISTAKES:
            level = logging.WARNING
            # The message about a mistake is left out, since it tends to quote the arguments.
            if error.source == "gateway" or isinstance(error, Fault):
                why = f": {excerpt(error.message, _LONGEST)}"
            elif quotable:
                why = f": {quoted(error.message, quotable)}"
        if not log.isEnabledFor(level):
            return
        name = excerpt(record.name, _LONGEST)
        if " " in name or '"' in name:
            # The client chose it, and it must not pass for the gateway's own words.
            name = json.dumps(name, ensure_ascii=False)
        what = f"{record.method} {name}".strip()
        who = record.caller and f" for {excerpt(record.caller, _LONGEST)}"
        line = f"{what} failed{who} ({record.outcome}, {record.reason}){why}"
        if allowed := self._rations[level].allow(line):
            extra = {"upstream": record.upstream, "request_id": record.request_id}
            log.log(level, "%s", allowed, extra=extra)
