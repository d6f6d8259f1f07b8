"""The output of `bun test`. Bun loads no probe, but prints every test's name under the name of its file."""

import shutil
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser, numbers
from untilgreen.judge.runners.results_builder import Outcome, Place, Reading

_OUTCOMES: dict[str, Outcome] = {"(pass)": "passed", "✓": "passed", "(fail)": "failed", "✗": "failed"}
_HINTS = (
    *("bun test v", "s:\n", "sx:\n", "# Unhandled error", " pass", " fail", " skip", " todo", " across "),
    *("(pass) ", "(fail) ", "(skip) ", "(todo) ", "✓ ", "✗ ", "» ", "✎ "),
)
_HOOKS = ("(unnamed)", "beforeAll", "afterAll")


class Bun(OutputParser):
    name = "bun test"
    hints = _HINTS

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._has_started = False
        self._open_runs = 0  # a monorepo tool may run several at a time
        self._file = ""
        self._has_counts = False
        self._errors = 0  # that the count of failures is still to include
        self._is_repeating = False  # after many tests, Bun lists the skipped and the failed tests again

    def options(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Bun leaves the passing tests out when it takes its reader for a coding agent."""
        is_quiet = "AGENT" not in env and ("CLAUDECODE" in env or "REPL_ID" in env)
        return {"AGENT": "0"} if is_quiet and shutil.which("bun", path=env.get("PATH")) else {}

    def read(self, block: str) -> None:
        # The hints are common in any output, so they are used only once Bun has started.
        if self._has_started or "bun test v" in block:
            super().read(block)

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"bun test v\d": self._begins,
            r"\d+ tests? (?:skipped|todo|failed):$": self._repeats,
            r"(?:::group::)?([^\s:][^\n:]*\.[cm]?[jt]sx?):$": self._heading,
            r"(\((?:pass|fail|skip|todo)\)|[✓✗»✎]) (.+?)(?: \(attempt \d+\))?(?: \[[\d.]+m?s\])?$": self._test,
            r"# Unhandled error between tests$": self._unloadable,
            r" ?\d{1,9} (?:pass|fail|skip|todo)$": self._count,
            r"Ran \d+ tests? across \d+ files?\.": self._closing,
        }

    def _begins(self, line: Line) -> None:
        self._has_started = True
        self._open_runs += 1
        self._is_repeating = False
        self._file = ""
        self._has_counts = False

    def _repeats(self, line: Line) -> None:
        self._is_repeating = True

    def _heading(self, line: Line) -> None:
        self._file = line[1]

    def _test(self, line: Line) -> None:
        if not self._open_runs or self._is_repeating:
            return
        mark, title = line.groups()
        outcome = _OUTCOMES.get(mark, "skipped")
        if outcome == "failed" and title.endswith(_HOOKS):
            self._error(title)
        else:
            self.builder.name(outcome, self._file, title)

    def _unloadable(self, line: Line) -> None:
        self._error("")

    def _error(self, title: str) -> None:
        """Record a failure outside any test. Bun counts such a failure as a failed test."""
        self.builder.add("errors", self._file, title)
        self.builder.complete = False
        self._errors += 1

    def _count(self, line: Line) -> None:
        if not self._has_started:  # counts after the closing line show that a test has printed that line
            return
        self._has_counts = True
        failed = numbers(line[0], "fail")
        errors = min(failed, self._errors)
        self._errors -= errors
        self.builder.count(numbers(line[0], "pass"), failed - errors, numbers(line[0], "skip", "todo"))

    def _closing(self, line: Line) -> None:
        if not self._open_runs:
            return
        self._open_runs -= 1
        self.builder.runs += 1
        if not self._has_counts:  # only --bail leaves them out
            self.builder.count(failed=1)
            self.builder.distrust_counts()

    def reading(self) -> Reading:
        if self._open_runs and self._file:  # with no file, Bun has found no tests
            self.builder.runs += 1
            self.builder.add_unfinished(self.name)
        return self.builder.reading()
