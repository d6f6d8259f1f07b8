"""What the runners' modules share: how a runner says which lines of the output are its own."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from untilgreen.judge.runners.results_builder import Place, Reading, Sheet

Line = re.Match[str]
_LONGEST_LINE = 4000  # a longer one is data, and slow to search
PREFIX = r"^(?:[\w@./:\[\] -]{1,80}?[:\]] )??"  # monorepo tools put the package's name first


class Quotes(NamedTuple):
    """Where a runner quotes a test's output: a text to search for first, and a pattern for each end."""

    hint: str
    start: str
    end: str


class Runner:
    """Reads one runner's part of a check's output. A subclass says which lines, and what each means."""

    name = ""
    hints: tuple[str, ...] = ()  # only a line that holds one of these is tried against `lines`
    cut_short: tuple[str, ...] = ()  # signs that it stopped early, or could not load a test file
    quotes: Quotes | None = None

    def __init__(self, place: Place) -> None:
        self.sheet = Sheet(self.name, place)
        self.has_quoted = self._is_quoting = False

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        """Give a pattern for each kind of line, with the method that takes it."""
        raise NotImplementedError

    @staticmethod
    def options(env: Mapping[str, str]) -> Mapping[str, str]:
        """Give the variables that make the runner print every test's name, where no probe can report them."""
        return {}

    def read(self, block: str) -> None:
        """Take whole lines, already free of colour codes."""
        if any(_holds(block, sign) for sign in self.cut_short):
            self.sheet.complete = False
        starts = sorted({start for hint in self.hints if _holds(block, hint) for start in _lines_with(hint, block)})
        kinds = [(re.compile(PREFIX + pattern, re.M), take) for pattern, take in self.lines().items()] if starts else []
        for start in starts:
            for pattern, take in kinds:
                if line := pattern.match(block, start):
                    take(line)
                    break

    def unquoted(self, block: str) -> str:
        """Leave out what this runner quotes, since a test may have started another runner."""
        may_quote = self.quotes and (self._is_quoting or _holds(block, self.quotes.hint))
        return "".join(self._outside_quotes(block, self.quotes)) if self.quotes and may_quote else block

    def _outside_quotes(self, block: str, quotes: Quotes) -> Iterator[str]:
        at = 0
        while edge := re.compile(quotes.end if self._is_quoting else quotes.start, re.M).search(block, at):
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


def _holds(block: str, sign: str) -> bool:
    """Most output lacks some character of a sign, and one character is found many times faster than several."""
    return all(character in block for character in sign) and sign in block


def _lines_with(hint: str, block: str) -> Iterator[int]:
    """Find where each line that holds the hint starts."""
    end = 0
    while (at := block.find(hint, end)) >= 0:
        start, end = block.rfind("\n", 0, at) + 1, block.find("\n", at) + 1 or len(block)
        if end - start <= _LONGEST_LINE:
            yield start


def numbers(counts: str, *words: str) -> int:
    """Add up the numbers before these words, in a line such as `3 passed, 1 failed`."""
    return sum(int(number) for number, word in re.findall(r"(\d{1,9}) ([a-z]+)", counts) if word in words)
