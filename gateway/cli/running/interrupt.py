"""Running a command's coroutine so that a signal still lets it end its child processes."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def run(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C, `kill` or a closed terminal cancels `work`, then raises KeyboardInterrupt."""

    async def guarded() -> T:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()

        def cancel_once() -> None:
            # Children have process groups of their own: a clean-up cut short would orphan them.
            if not task.cancelling():
                task.cancel()

        with _handling(lambda *_: loop.call_soon_threadsafe(cancel_once)):
            return await task

    try:
        return asyncio.run(guarded())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


@contextmanager
def blocking() -> Iterator[None]:
    """Let a signal end a wait for the keyboard, during which the event loop does not turn."""
    try:
        with _handling(signal.default_int_handler):
            yield
    except KeyboardInterrupt:
        raise asyncio.CancelledError from None


@contextmanager
def _handling(handler: Callable[..., object]) -> Iterator[None]:
    # A signal that is ignored, as under `nohup`, stays ignored.
    stops = [stop for stop in _STOPS if signal.getsignal(stop) is not signal.SIG_IGN]
    before = {stop: signal.signal(stop, handler) for stop in stops}
    try:
        yield
    finally:
        for stop, previous in before.items():
            signal.signal(stop, previous)
