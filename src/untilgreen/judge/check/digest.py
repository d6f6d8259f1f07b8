"""Boil a check's output down to a few kilobytes that still hold the failure, wherever it was printed."""

import re
import zlib

from msgspec import Struct, field

_KEPT = 6000  # characters at each end; output that fits is kept whole
_WIDEST_LINE = 300
_MOST_LINES = 40
_MOST_ALIKE = 3
_NO_DIGITS = dict.fromkeys(b"0123456789")
_MOST_EXAMINED = 300_000  # lines; past this the search would hold up the check itself
# Words that runners and compilers use for a failure, then words that may only be part of a name.
_SURE = re.compile(r"FAIL|[Ee]rror:|error\[|ERROR|Traceback|panicked|not ok|^E  |[✕✖●]", re.M)
_LIKELY = re.compile("fail|error|exception|assert|expected|fatal|panic", re.I)
# Go is asked to name every test. That also puts a test's messages above its result, where they were under it.
_GO_PROGRESS = r"(?m)^(?:=== (?:RUN  |PAUSE|CONT |NAME ) \S+| *--- (?:PASS|SKIP): \S+ \([\d.]+s\))\n"
_GO_MESSAGES = r"(?m)(?:^ {4}\S+\.go:\d+: .*\n(?: {8}.*\n){0,8}){1,3}\Z"
_VOLATILE = (
    r"0x[0-9a-fA-F]+|\b[0-9a-f-]{8,}\b|\d+(?::\d\d)+(?:[.,]\d+)?|\d{4}-\d\d-\d\dT?|\d{6,}"
    r"|\d[\d.,m]* ?(?:[nµum]?s|secs?|seconds?)\b|(?:duration|elapsed|time|pid|seed|port|round)\w*\W+[\d.]+"
    r"|/tmp\S+|/var/folders/\S+|\(\d+\)|node:\d+"
)


class Digest(Struct):
    """Keeps both ends and the failing lines. Takes blocks of whole lines, already free of colour codes."""

    _size: int = 0
    _head: str = ""
    _tail: str = ""
    _found: list[dict[int, str]] = field(default_factory=lambda: [{}, {}])  # by position: the sure, the likely
    _shapes: dict[str, int] = {}
    _examined: list[int] = field(default_factory=lambda: [0, 0])

    def read(self, block: str) -> None:
        if "=== RUN " in block or "--- PASS: " in block:
            block = re.sub(_GO_PROGRESS, "", block)
        self._head += block[: _KEPT - len(self._head)]
        self._tail = (self._tail + block[-_KEPT:])[-_KEPT:]
        for rank, signs in enumerate((_SURE, _LIKELY)):
            if len(self._found[rank]) < _MOST_LINES and self._examined[rank] < _MOST_EXAMINED:
                self._collect(rank, block, [sign.start() for sign in signs.finditer(block)])
        self._size += len(block)

    def _collect(self, rank: int, block: str, positions: list[int]) -> None:
        found, end = self._found[rank], 0
        for at in positions:
            if at < end or len(found) >= _MOST_LINES:
                continue
            start, end = _line_around(block, at)
            line = block[start:end]
            shape = line.translate(_NO_DIGITS)
            self._examined[rank] += 1
            if self._shapes.get(shape, 0) < _MOST_ALIKE and self._size + start not in self._found[0]:
                self._shapes[shape] = self._shapes.get(shape, 0) + 1
                found[self._size + start] = line
                # What explains a failure is often indented under it.
                detail = re.compile(r"(?:\n{1,2}[ \t]+\S.{0,200}){1,3}").match(block, end)
                if detail and rank == 0 and not _SURE.search(detail[0]):
                    found[self._size + start] += detail[0]
                if "--- FAIL: " in line and (above := re.search(_GO_MESSAGES, block[max(0, start - 800) : start])):
                    found[self._size + start] += "\n" + above[0].rstrip()

    def text(self, limit: int) -> str:
        """The digest, in at most `limit` bytes of UTF-8."""
        if self._size <= _KEPT and len(self._head.encode()) <= limit:
            return self._head.strip("\n")
        head = _first_bytes(self._head, limit // 8)
        tail = _first_bytes(self._tail[::-1], limit * 3 // 8)[::-1]
        room, chosen = limit - len(head.encode()) - len(tail.encode()) - 80, {}
        for at, line in (*self._found[0].items(), *self._found[1].items()):
            if len(head) <= at + len(line) and at < self._size - len(tail) and len(line.encode()) < room:
                chosen[at] = line
                room -= len(line.encode()) + 1
        tail = _first_bytes(self._tail[::-1], len(tail.encode()) + room)[::-1] if not chosen else tail
        middle = ["[... failing lines from the middle ...]", *(chosen[at] for at in sorted(chosen))] if chosen else []
        return "\n".join([head.rstrip("\n"), *middle, "[...]", tail.strip("\n")])

    def headline(self) -> str:
        sure = [line for line in self._found[0].values() if _SURE.search(line)]
        telling = [line for line in sure if re.search(r"Error: |^FAILED \S+::|error(\[\w+\])?: ", line)]
        last = self._tail.strip().rpartition("\n")[2]
        return next(iter([*telling, *sure, *self._found[1].values(), last])).strip(" |\n").partition("\n")[0]

    def signature(self) -> int:
        """A checksum that is equal for outputs that differ only in times, addresses and the like."""
        ends = [self._head] if self._size <= _KEPT else [*self._head.split("\n")[:20], *self._tail.split("\n")[-20:]]
        lines = "\n".join([*ends, *self._found[0].values()])
        return zlib.crc32(re.sub(_VOLATILE, "", lines).encode())


def _first_bytes(text: str, limit: int) -> str:
    cut = text.encode()[:limit].decode(errors="ignore")
    whole_lines = cut.rpartition("\n")[0]
    return whole_lines if len(whole_lines) > len(cut) // 2 else cut


def _line_around(block: str, at: int) -> tuple[int, int]:
    """The line's bounds; of a very long one, the part around `at`."""
    earliest = max(0, at - _WIDEST_LINE // 2)
    start = block.rfind("\n", earliest, at) + 1 or earliest
    end = block.find("\n", at, start + _WIDEST_LINE)
    return start, min(len(block), start + _WIDEST_LINE) if end < 0 else end
