"""One line for each request: who asked for what, and how it ended.

It is on the path of every request, so it bypasses `logging` and quotes each text only once.
"""

import json
import os
from collections.abc import Callable
from io import RawIOBase
from pathlib import Path

from cachetools import FIFOCache

from gateway import clock
from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.telemetry.records.record import Record
from gateway.telemetry.redact import excerpt, shortened
from gateway.telemetry.sink import LogSink, standard_error

LONGEST_FIELD = 256
MOST_REMEMBERED = 16_384


class _Quoted(FIFOCache[str, str]):
    """Each text bounded and in JSON's quotes, with nothing but printable ASCII."""

    def __init__(self, bound: Callable[[str, int], str]) -> None:
        super().__init__(MOST_REMEMBERED)
        self._bound = bound

    def __missing__(self, text: str) -> str:
        quoted = json.dumps(self._bound(text, LONGEST_FIELD))
        if len(text) <= LONGEST_FIELD:
            self[text] = quoted
        return quoted


class Audit:
    """The audit trail. Raises ConfigError if `log.audit_file` cannot be opened."""

    def __init__(self, config: Config) -> None:
        log, path = config.log, config.log.audit_file
        self.enabled = config.auth.enabled or path is not None if log.audit is None else log.audit
        self._json = path is not None or log.format == "json"
        # Only a client's own texts are redacted. A caller may be called what some header holds.
        self._quoted, self._redacted = _Quoted(shortened), _Quoted(excerpt)
        self._millisecond, self._stamp = 0.0, ""
        self._file: LogSink | None = None
        if path and self.enabled:
            try:
                _append_to(path).close()
            except OSError as error:
                raise ConfigError(f"log.audit_file: cannot open {path}: {error.strerror}") from None
            self._file = LogSink(f"the audit file {path}", lambda: _append_to(path))
        self._put = (self._file or standard_error()).put

    def write(self, record: Record) -> None:
        if not self.enabled:
            return
        millisecond = clock.wall() * 1000 // 1
        if millisecond != self._millisecond:
            self._millisecond, self._stamp = (
                millisecond,
                clock.timestamp((millisecond + 0.5) / 1000),
            )
        quoted, reason, micros = self._quoted, record.reason, record.duration_us
        caller, method = quoted[record.caller], quoted[record.method]
        upstream, outcome = quoted[record.upstream], quoted[record.outcome]
        name, client = self._redacted[record.name], self._redacted[record.client]
        if self._json:
            why = reason and f',"reason":"{reason}"'
            if record.task:
                why += f',"task":"{record.task}","task_status":"{record.task_status}"'
            self._put(
                f'{{"time":"{self._stamp}","level":"audit","version":1,"caller":{caller},'
                f'"method":{method},"name":{name},"upstream":{upstream},"outcome":{outcome},'
                f'"duration_us":{micros}{why},"client":{client},'
                f'"request_id":"{record.request_id}"}}\n'
            )
        else:
            why = reason and f' reason="{reason}"'
            if record.task:
                why += f' task="{record.task}" task_status="{record.task_status}"'
            self._put(
                f"{self._stamp} AUDIT   caller={caller} method={method} name={name} "
                f"upstream={upstream} outcome={outcome} duration_us={micros}{why} "
                f'client={client} request_id="{record.request_id}"\n'
            )

    def close(self) -> None:
        if self._file:
            self._file.close()


def _append_to(path: Path) -> RawIOBase:
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))
