"""The base class for parsing a test runner's printed output."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from untilgreen.judge.runners.results_builder import Place, Reading, ResultsBuilder

Line = re.Match[str]
_LONGEST_LINE = 4000  # a longer line is data, and slow to search
PREFIX = r"^(?:[\w@./:\[\] -]{1,80}?[:\]] )??"  # monorepo tools put the package's name first


class Quotes(NamedTuple):
    """Marks the parts of the output where a runner quotes what a test printed."""

    hint: str  # plain text that every `start` contains, for a quick search
    start: str
    end: str


class OutputParser:
    """Parses one runner's part of a check's output. A subclass lists the lines to match, and handles each."""

    name = ""
    hints: tuple[str, ...] = ()  # only a line that contains one of these texts is tried against `lines`
    cut_short: tuple[str, ...] = ()  # texts that show that the runner stopped early, or could not load a test file
    quotes: Quotes | None = None

    def __init__(self, place: Place) -> None:
        self.builder = ResultsBuilder(self.name, place)
        self.has_quoted = False
        self._is_quoting = False
        self._programs: set[str] = set()  # of the present attempt
        self._earlier_attempts: list[Reading] = []

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        """Give a pattern for each kind of line, with the method that handles a match."""
        raise NotImplementedError

    def options(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Give the variables that make the runner print every test's name, where no probe can report them."""
        return {}

    def read(self, block: str) -> None:
        """Parse whole lines, already free of colour codes."""
        if any(_contains(block, sign) for sign in self.cut_short):
            self.builder.complete = False
        starts = self._starts_of_hinted_lines(block)
        if not starts:
            return
        handlers = {_line_pattern(pattern): handle for pattern, handle in self.lines().items()}
        for start in starts:
            for pattern, handle in handlers.items():
                if line := pattern.match(block, start):
                    handle(line)
                    break

    def _starts_of_hinted_lines(self, block: str) -> list[int]:
        starts: set[int] = set()
        for hint in self.hints:
            if _contains(block, hint):
                starts.update(_starts_of_lines_with(hint, block))
        return sorted(starts)

    def without_quoted_output(self, block: str) -> str:
        """Remove the test output that this runner quotes, since a test may have started another runner."""
        if self.quotes is None:
            return block
        if not self._is_quoting and not _contains(block, self.quotes.hint):
            return block
        return "".join(self._outside_quotes(block, self.quotes))

    def _outside_quotes(self, block: str, quotes: Quotes) -> Iterator[str]:
        position = 0
        while True:
            pattern = quotes.end if self._is_quoting else quotes.start
            boundary = re.compile(pattern, re.MULTILINE).search(block, position)
            if boundary is None:
                break
            if not self._is_quoting:
                yield block[position : boundary.start()]
            position = boundary.end()
            self._is_quoting = not self._is_quoting
            self.has_quoted = True
        if not self._is_quoting:
            yield block[position:]

    def begin_program(self, program: str) -> None:
        """Note the test program that is read next. If the program has run before, the runner was started again."""
        if program in self._programs:
            self._earlier_attempts.append(self.reading())
            self.builder = ResultsBuilder(self.name, self.builder.place)
            self._programs.clear()
        self._programs.add(program)

    def attempts(self) -> list[Reading]:
        return [*self._earlier_attempts, self.reading()]

    def reading(self) -> Reading:
        """Sum up the present attempt."""
        return self.builder.reading()

    def from_report(self, path: Path) -> Reading | None:
        """Read a report in a format of this runner's own. None means that the report has the probes' format."""
        return None


def _line_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(PREFIX + pattern, re.MULTILINE)


def _contains(block: str, text: str) -> bool:
    # Most output lacks some character of the text, and a single character is found many times faster than a string.
    return all(character in block for character in text) and text in block


def _starts_of_lines_with(hint: str, block: str) -> Iterator[int]:
    end = 0
    while (position := block.find(hint, end)) >= 0:
        start = block.rfind("\n", 0, position) + 1
        newline = block.find("\n", position)
        end = len(block) if newline < 0 else newline + 1
        if end - start <= _LONGEST_LINE:
            yield start


def numbers(counts: str, *words: str) -> int:
    """Add up the numbers before these words, in a line such as `3 passed, 1 failed`."""
    pairs = re.findall(r"(\d{1,9}) ([a-z]+)", counts)
    return sum(int(number) for number, word in pairs if word in words)
