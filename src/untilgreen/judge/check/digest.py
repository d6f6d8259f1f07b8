"""Shorten a check's output to a few kilobytes that still show the failure, wherever it was printed."""

import re
import zlib
from itertools import takewhile

from msgspec import Struct, field

_KEPT = 6000  # characters at each end; output that fits is kept whole
_WIDEST_LINE = 300
_MOST_LINES = 40
_MOST_ALIKE = 3  # lines that differ only in their digits
_NO_DIGITS = dict.fromkeys(b"0123456789")
_MOST_EXAMINED = 300_000  # lines; past this limit the search would slow down the check itself
# Words that runners and compilers use for a failure.
_SURE = re.compile(r"FAIL|[Ee]rror:|error\[|ERROR|Traceback|panicked|not ok|^E  |^\(fail\) |[✕✖✗✘●]", re.M)
# Words that may mean a failure, but may also be part of a name.
_LIKELY = re.compile("fail|error|exception|assert|expected|fatal|panic", re.I)
# A line that reports a success or a skip, whatever words the test's name has.
_PASSING = re.compile(
    r"""
    ^(?:\S+:\ )?\s*(?:\[gw\d+\]\ \[\ *\d+%\]\ )?
      (?:PASS(?:ED)?|SKIP(?:PED)?|XFAIL|XPASS|ok|[✓✔√○↓]|\((?:pass|skip|todo)\))\s
    | ^\ *\[\d+/\d+\]\ .*\ \u203a\s  # Playwright's progress
    | ::.*\ (?:PASSED|SKIPPED|XFAIL|XPASS)\b
    | \ \.\.\.\ (?:ok$|skipped\b|ignored\b|expected\ failure$)
    | ^\S+\.py\ [.sxX]+\ *(?:\[\ *\d+%\])?$
    | ^(?:\S+:\ )?\s*(?:\#\ Subtest:|test\ result:\ ok\.|[\#\u2139]\ fail\ 0$|0\ fail$)
    | ^[=\ ]*\d+\ passed(?:,\ \d+\ (?:skipped|deselected|xfailed|xpassed|warnings?))*\ in\b
    """,
    re.VERBOSE,
)
_SURE_RANK = 0
_LIKELY_RANK = 1
_STATES_THE_CAUSE = re.compile(r"Error: |^FAILED \S+::|error(\[\w+\])?: ")
_INDENTED_DETAIL = re.compile(r"(?:\n{1,2}[ \t]+\S.{0,200}){1,3}")
_ROOM_FOR_MARKERS = 80  # bytes, for the lines that mark the cuts
# We run Go verbosely, to learn the tests' names. Go then prints progress, and a test's messages above its result.
_GO_PROGRESS = r"(?m)^(?:=== (?:RUN  |PAUSE|CONT |NAME ) \S+| *--- (?:PASS|SKIP): \S+ \([\d.]+s\))\n"
_GO_MESSAGES = r"(?m)(?:^ {4}\S+\.go:\d+: .*\n(?: {8}.*\n){0,8}){1,3}\Z"
_TAP_DETAILS_OF_A_PASS = r"(?m)^( *ok \d+ .*\n) +---\n(?: +\w+: .*\n){1,4} +\.\.\.\n"
_FEWEST_LEFT_OUT = 5  # fewer lines are no shorter than the remark that replaces them, and may be a coincidence
_VOLATILE = (
    r"0x[0-9a-fA-F]+|\b[0-9a-f-]{8,}\b|\d+(?::\d\d)+(?:[.,]\d+)?|\d{4}-\d\d-\d\dT?|\d{6,}"
    r"|\d[\d.,m]* ?(?:[nµum]?s|secs?|seconds?)\b|(?:duration|elapsed|time|pid|seed|port|round)\w*\W+[\d.]+"
    r"|/tmp\S+|/var/folders/\S+|\(\d+\)|node:\d+"
)


class Digest(Struct):
    """Keeps both ends of the output, and the lines that show a failure."""

    _size: int = 0
    _head: str = ""
    _tail: str = ""
    _found: list[dict[int, str]] = field(default_factory=lambda: [{}, {}])  # for each rank, lines by position
    _shapes: dict[str, int] = {}  # how many lines were kept, by their text without digits
    _examined: list[int] = field(default_factory=lambda: [0, 0])  # for each rank

    def read(self, block: str) -> None:
        """Take whole lines, already free of colour codes."""
        if "=== RUN " in block or "--- PASS: " in block:
            block = re.sub(_GO_PROGRESS, "", block)
        self._head += block[: _KEPT - len(self._head)]
        tail = self._tail + block[-_KEPT:]
        self._tail = tail[-_KEPT:]
        self._collect(_SURE_RANK, _SURE, block)
        self._collect(_LIKELY_RANK, _LIKELY, block)
        self._size += len(block)

    def _collect(self, rank: int, signs: re.Pattern[str], block: str) -> None:
        found = self._found[rank]
        if len(found) >= _MOST_LINES or self._examined[rank] >= _MOST_EXAMINED:
            return
        end = 0
        for sign in signs.finditer(block):
            if sign.start() < end:  # another sign on the same line
                continue
            start, end = _line_around(block, sign.start())
            self._examined[rank] += 1
            if _is_in_a_passing_line(block, sign.start()):
                continue
            position = self._size + start
            shape = block[start:end].translate(_NO_DIGITS)
            alike = self._shapes.get(shape, 0)
            if alike >= _MOST_ALIKE or position in self._found[_SURE_RANK]:
                continue
            self._shapes[shape] = alike + 1
            found[position] = _with_explanation(block, start, end, is_sure=rank == _SURE_RANK)
            if len(found) >= _MOST_LINES:
                return

    def text(self, limit: int) -> str:
        """Return the digest, in at most `limit` bytes of UTF-8."""
        if self._size <= _KEPT and _byte_length(self._head) <= limit:
            return self._head.strip("\n")
        head = _first_bytes(self._head, limit // 8)
        tail = _last_bytes(self._tail, limit * 3 // 8)
        room = limit - _byte_length(head) - _byte_length(tail) - _ROOM_FOR_MARKERS
        middle = self._failing_lines_between(len(head), self._size - len(tail), room)
        if middle:
            middle.insert(0, "[... failing lines from the middle ...]")
        else:
            tail = _last_bytes(self._tail, _byte_length(tail) + room)
        return "\n".join([head.rstrip("\n"), *middle, "[...]", tail.strip("\n")])

    def _failing_lines_between(self, start: int, end: int, room: int) -> list[str]:
        """Choose the lines that fit into `room` bytes, sure failures first. They are returned in the output's order."""
        chosen = {}
        for found in self._found:
            for position, line in found.items():
                is_between = start <= position + len(line) and position < end
                if is_between and _byte_length(line) < room:
                    chosen[position] = line
                    room -= _byte_length(line) + 1
        return [chosen[position] for position in sorted(chosen)]

    def headline(self) -> str:
        """Return the one line that says most about the failure."""
        sure = [line for line in self._found[_SURE_RANK].values() if _SURE.search(line)]
        with_a_cause = [line for line in sure if _STATES_THE_CAUSE.search(line)]
        likely = self._found[_LIKELY_RANK].values()
        last_lines = reversed(self._tail.strip().split("\n"))
        others = [line for line in last_lines if line.strip() and not _PASSING.search(line)]
        best_first = [*with_a_cause, *sure, *likely, *others, ""]
        return best_first[0].strip(" |\n").partition("\n")[0]

    def signature(self) -> int:
        """Return a checksum that is equal for outputs that differ only in times, addresses and the like."""
        if self._size <= _KEPT:
            lines = [self._head]
        else:
            lines = self._head.split("\n")[:20]
            lines += self._tail.split("\n")[-20:]
        lines += self._found[_SURE_RANK].values()
        stable = re.sub(_VOLATILE, "", "\n".join(lines))
        return zlib.crc32(stable.encode())


def without_passing_tests(output: str) -> str:
    """Leave out the lines that only say that a test has passed. The last line stays, as it may be the summary."""
    shortened = re.sub(_GO_PROGRESS, "", output)
    shortened = re.sub(_TAP_DETAILS_OF_A_PASS, r"\1", shortened)
    *lines, last_line = shortened.rstrip().split("\n")
    kept = [line for line in lines if not _is_in_a_passing_line(line, 0)]
    left_out = output.rstrip().count("\n") - len(kept)
    if left_out < _FEWEST_LEFT_OUT:
        return output
    return "\n".join([f"[... {left_out:,} lines on passing tests left out ...]", *kept, last_line])


def _is_in_a_passing_line(block: str, position: int) -> bool:
    """Look at more of the line than is ever shown, since the outcome may stand after a long name."""
    start, end = _line_around(block, position, width=4 * _WIDEST_LINE)
    return bool(_PASSING.search(block[start:end]))


def _with_explanation(block: str, start: int, end: int, is_sure: bool) -> str:
    """Return a failing line with the text that explains it: indented lines below, or Go's messages above."""
    line = block[start:end]
    explanation = ""
    below = _INDENTED_DETAIL.match(block, end)
    if is_sure and below and not _SURE.search(below[0]):
        details = takewhile(lambda detail: not _PASSING.search(detail), below[0].split("\n"))
        explanation += "\n".join(details)
    if "--- FAIL: " in line:
        before = block[max(0, start - 800) : start]
        if messages := re.search(_GO_MESSAGES, before):
            explanation += "\n" + messages[0].rstrip()
    return line + explanation


def _byte_length(text: str) -> int:
    return len(text.encode())


def _first_bytes(text: str, limit: int) -> str:
    """Cut the text to `limit` bytes, at the end of a line unless that would lose half of the text."""
    cut = text.encode()[:limit].decode(errors="ignore")
    whole_lines = cut.rpartition("\n")[0]
    return whole_lines if len(whole_lines) > len(cut) // 2 else cut


def _last_bytes(text: str, limit: int) -> str:
    return _first_bytes(text[::-1], limit)[::-1]


def _line_around(block: str, position: int, width: int = _WIDEST_LINE) -> tuple[int, int]:
    """Find the bounds of the line at `position`. Of a very long line, only the part around `position` is taken."""
    earliest = max(0, position - width // 2)
    previous_newline = block.rfind("\n", earliest, position)
    start = earliest if previous_newline < 0 else previous_newline + 1
    latest = min(len(block), start + width)
    next_newline = block.find("\n", position, latest)
    end = latest if next_newline < 0 else next_newline
    return start, end
