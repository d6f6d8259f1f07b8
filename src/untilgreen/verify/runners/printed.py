"""What the runners' modules share: how a runner says which lines of the output are its own."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from untilgreen.verify.runners.sheet import Place, Reading, Sheet

Line = re.Match[str]
PREFIX = r"^(?:[\w@./:\[\] -]{1,80}?[:\]] )??"  # monorepo tools put the package's name first


class Runner:
    """Reads one runner's part of a check's output. A subclass says which lines, and what each means."""

    name = ""
    hints: tuple[str, ...] = ()  # the output is searched for `lines` from the first block that holds one of these
    cut_short: tuple[str, ...] = ()  # signs that it stopped early, or could not load a test file
    quotes: tuple[str, str] | None = None  # patterns for the start and the end of what it quotes of a test's output

    def __init__(self, place: Place) -> None:
        self.sheet = Sheet(self.name, place)
        self.has_quoted = self._is_quoting = self._is_awake = False

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        """Give a pattern for each kind of line, with the method that takes it."""
        raise NotImplementedError

    @staticmethod
    def options(env: Mapping[str, str]) -> Mapping[str, str]:
        """Give the variables that make the runner print every test's name, where no probe can report them."""
        return {}

    def read(self, block: str) -> None:
        """Take whole lines, already free of colour codes."""
        if any(sign in block for sign in self.cut_short):
            self.sheet.complete = False
        self._is_awake = self._is_awake or any(hint in block for hint in self.hints)
        if self._is_awake:
            kinds = self.lines().items()
            found = [(line, take) for pattern, take in kinds for line in re.finditer(PREFIX + pattern, block, re.M)]
            for line, take in sorted(found, key=lambda pair: pair[0].start()):
                take(line)

    def unquoted(self, block: str) -> str:
        """Leave out what this runner quotes, since a test may have started another runner."""
        return "".join(self._outside_quotes(block, *self.quotes)) if self.quotes else block

    def _outside_quotes(self, block: str, start: str, end: str) -> Iterator[str]:
        at = 0
        while edge := re.compile(end if self._is_quoting else start, re.M).search(block, at):
            if not self._is_quoting:
                yield block[at : edge.start()]
            at, self._is_quoting, self.has_quoted = edge.end(), not self._is_quoting, True
        if not self._is_quoting:
            yield block[at:]

    def reading(self) -> Reading:
        return self.sheet.reading()

    def from_report(self, path: Path) -> Reading | None:
        """Read a report of a form that only this runner writes."""
        return None


def numbers(counts: str, *words: str) -> int:
    """Add up the numbers before these words, in a line such as `3 passed, 1 failed`."""
    return sum(int(number) for number, word in re.findall(r"(\d{1,9}) ([a-z]+)", counts) if word in words)
