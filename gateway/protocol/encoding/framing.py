"""Messages in a byte stream: lines on stdio, and server-sent events on HTTP."""

import io

KEEP_ALIVE = b": keep-alive\n\n"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_BEFORE_DATA = len(_BYTE_ORDER_MARK + b"data: ")
_FRAGMENT = 200


def flat(message: bytes) -> bytes:
    # Raw JSON may hold line breaks, with which its sender could start a message of its own.
    return message.replace(b"\n", b" ").replace(b"\r", b" ")


def line(message: bytes) -> bytes:
    return flat(message) + b"\n"


def event(data: bytes, name: bytes = b"message") -> bytes:
    return b"".join((b"event: ", name, b"\ndata: ", flat(data), b"\n\n"))


class Overlong(bytes):
    """The start of a line that is over the limit."""


class OverlongEnd(bytes):
    """The end of such a line."""


class Lines:
    """Cuts a stream at line feeds, holding no more than `limit` bytes."""

    __slots__ = ("_pending", "_skipping", "limit")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._pending: io.BytesIO | None = None
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes]:
        found: list[bytes] = []
        start = 0
        # `find` is many times faster over a long line than `split` is.
        while (end := chunk.find(b"\n", start)) >= 0:
            if self._pending is None and end - start <= self.limit:
                found.append(chunk[start:end])
            else:
                line = self._add(memoryview(chunk)[start:end], found).getvalue()
                found.append(OverlongEnd(line) if self._skipping else line)
                self._pending, self._skipping = None, False
            start = end + 1
        if start < len(chunk):
            self._add(memoryview(chunk)[start:], found)
        return found

    @property
    def pending(self) -> int:
        """How much is held of a line that has not ended."""
        return self._pending.tell() if self._pending else 0

    def skip(self) -> Overlong:
        """Treat the line that has not ended as over the limit. Gives its start."""
        start = self._pending.getvalue()[:_FRAGMENT] if self._pending else b""
        self._skipping = True
        self._add(memoryview(b""), [])
        return Overlong(start)

    def _add(self, piece: memoryview, found: list[bytes]) -> io.BytesIO:
        pending = self._pending = self._pending or io.BytesIO()
        pending.write(piece)
        if not self._skipping and pending.tell() > self.limit:
            self._skipping = True
            found.append(Overlong(pending.getvalue()[:_FRAGMENT]))
        if self._skipping:
            self._pending = io.BytesIO()
            self._pending.write(pending.getvalue()[-_FRAGMENT:])
        return self._pending


class EventTooLargeError(Exception):
    """A server-sent event is over the limit that its reader was given."""


class Events:
    """Reads server-sent events, as the HTML standard's section 9.2.6 describes."""

    __slots__ = (
        *("_after_cr", "_data", "_first", "_id", "_lines", "_name", "_skipped"),
        *("last_id", "limit", "retry"),
    )

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.last_id = b""
        """Where to resume."""
        self.retry: float | None = None
        """How many seconds the server wants before a reconnection."""
        self.restart()

    def restart(self) -> None:
        """Begin a new connection to the same stream."""
        self._lines = Lines(self.limit)
        self._data: bytes | bytearray | None = None
        self._name = b""
        self._id = self.last_id
        self._first = True
        self._after_cr = self._skipped = False

    @property
    def pending(self) -> int:
        """How much is held of an event that has not ended."""
        return self._lines.pending + len(self._data or b"")

    def skip(self) -> Overlong:
        """Drop the data that is pending. Gives its start; its end comes as an event's data."""
        earlier, self._data, self._skipped = self._data, None, True
        start = self._lines.skip().removeprefix(b"data:")
        return Overlong(earlier[:_FRAGMENT] if earlier else start)

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """The name and data of each event that this chunk completes, but for empty ones."""
        if chunk:
            split_crlf, self._after_cr = self._after_cr, chunk[-1] == 13
            if split_crlf:
                chunk = chunk.removeprefix(b"\n")
        if 13 in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        events: list[tuple[bytes, bytes]] = []
        self._lines.limit = self.limit + _BEFORE_DATA
        for text in self._lines.feed(chunk):
            if type(text) is not bytes:
                if not self._skipped:
                    raise EventTooLargeError
                self._skipped = False
                events.append((b"message", text))
                continue
            if self._first:
                self._first, text = False, text.removeprefix(_BYTE_ORDER_MARK)
            if not text:
                self._end_event(events)
                continue
            if self._data is None and text.startswith(b"data: "):
                self._data = text[6:]
            else:
                field, _, content = text.partition(b":")
                self._set(field, content.removeprefix(b" "))
            if self._data and len(self._data) > self.limit:
                raise EventTooLargeError
        return events

    def _end_event(self, events: list[tuple[bytes, bytes]]) -> None:
        self.last_id = self._id
        if self._data and not self._data.isspace():
            events.append((self._name or b"message", bytes(self._data)))
        self._data, self._name = None, b""

    def _set(self, field: bytes, content: bytes) -> None:
        if field == b"data":
            if self._data is None:
                self._data = content
            else:
                self._data = bytearray(self._data) if type(self._data) is bytes else self._data
                self._data += b"\n" + content
        elif field == b"event":
            self._name = content
        elif field == b"id" and 0 not in content:
            self._id = content
        elif field == b"retry" and content.isdigit() and len(content) < 10:
            self.retry = int(content) / 1000
