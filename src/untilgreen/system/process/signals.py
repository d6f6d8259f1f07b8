"""Signals become a request to stop, honoured at safe points, so that no record or swap is left half done."""

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from untilgreen.core import Interrupted

_pending: list[Interrupted] = []
_raise_at_once = False


def install() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
        if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
            continue  # started with nohup
        signal.signal(number, lambda received, _frame: _on_signal(received))


def _on_signal(number: int) -> None:
    _pending.append(Interrupted(number))
    if _raise_at_once:
        raise_if_requested()


def forget() -> None:
    _pending.clear()


def raise_if_requested() -> None:
    if _pending:
        first = _pending[0]
        forget()
        raise first


@contextmanager
def _handling(at_once: bool) -> Iterator[None]:
    global _raise_at_once
    before = _raise_at_once
    _raise_at_once = at_once
    try:
        if at_once:
            raise_if_requested()
        yield
    finally:
        _raise_at_once = before


def interruptible() -> AbstractContextManager[None]:
    """Mark work that blocks and can be dropped anywhere: a signal raises Interrupted at once."""
    return _handling(at_once=True)


def deferred() -> AbstractContextManager[None]:
    """Mark work that must stay whole: a signal waits for the next raise_if_requested()."""
    return _handling(at_once=False)
