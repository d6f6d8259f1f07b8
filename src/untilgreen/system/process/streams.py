"""Sinks that take output of any size in bounded memory."""

from collections.abc import Callable
from pathlib import Path

from untilgreen.system.secrets import StreamMask

LOG_HEAD_BYTES = 9 * 2**20
LOG_TAIL_BYTES = 2**20
LONGEST_LINE_BYTES = 4 * 2**20


class Tail:
    """Keeps the last `limit` bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.data = bytearray()

    def write(self, data: bytes) -> None:
        self.data += data
        del self.data[: -self._limit]

    def text(self) -> str:
        return self.data.decode(errors="replace")


class BothEnds:
    """Passes on a stream's first `head` bytes as they come and, at `close`, its last `tail` bytes."""

    def __init__(self, sink: Callable[[bytes], object], head: int, tail: int) -> None:
        self._sink = sink
        self._room = head
        self._tail = Tail(tail)
        self._left_out = -tail  # above zero once the tail has overflowed

    def write(self, data: bytes) -> None:
        head = data[: self._room]
        rest = data[self._room :]
        if head:
            self._sink(head)
            self._room -= len(head)
        self._tail.write(rest)
        self._left_out += len(rest)

    def close(self) -> None:
        if self._left_out > 0:
            self._sink(f"\n[... {self._left_out:,} bytes left out ...]\n".encode())
        self._sink(bytes(self._tail.data))


class CappedLog:
    """A log file with secrets masked. Past its cap it keeps the start and the end. Appends to what is there."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        room = max(0, LOG_HEAD_BYTES - self._file.tell())
        self._ends = BothEnds(self._file.write, room, LOG_TAIL_BYTES)
        self._mask = StreamMask()

    def write(self, data: bytes) -> None:
        self._ends.write(self._mask.feed(data))

    def close(self) -> None:
        with self._file:
            self._ends.write(self._mask.flush())
            self._ends.close()


class Lines:
    """Splits a stream on LF alone: JSON may hold other line breaks unescaped. An overlong line is dropped."""

    def __init__(self, on_line: Callable[[bytes], object]) -> None:
        self._on_line = on_line
        self._pending = bytearray()
        self._overlong = False

    def write(self, data: bytes) -> None:
        *line_ends, unfinished = data.split(b"\n")
        for line_end in line_ends:
            if not self._overlong:
                self._on_line(bytes(self._pending) + line_end if self._pending else line_end)
            self._pending.clear()
            self._overlong = False
        if len(self._pending) + len(unfinished) > LONGEST_LINE_BYTES:
            self._overlong = True
        if self._overlong:
            self._pending.clear()
        else:
            self._pending += unfinished

    def close(self) -> None:
        if self._pending:
            self.write(b"\n")
