"""Jest's output: the closing line, and the headings of failures."""

from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, Runner, numbers


class Jest(Runner):
    name = "jest"
    hints = ("Tests:", "Test Suites:", "FAIL ", "PASS ", "  ● ")
    cut_short = ("Test suite failed to run",)
    _file = ""

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"Tests: +((?:\d+ \w+, )*\d+ total)": self._closing,
            r"Test Suites: .*\d+ of \d+ total": self._some_files,
            r" ?(PASS|FAIL) +(.+?\.\w+)(?: \([\d.]+ m?s.*\))?$": self._heading,
            r"  ● (?!Console$)(.+)$": self._failure,
        }

    def _closing(self, line: Line) -> None:
        self.sheet.runs += 1
        self.sheet.count(numbers(line[1], "passed"), numbers(line[1], "failed"), numbers(line[1], "skipped", "todo"))

    def _some_files(self, line: Line) -> None:
        """`1 failed, 1 of 3 total` is a bail. Skipped files are left out of that number too."""
        if numbers(line[0], "of", "skipped") < numbers(line[0], "total"):
            self.sheet.complete = False

    def _heading(self, line: Line) -> None:
        self._file = line[2] if line[1] == "FAIL" else ""

    def _failure(self, line: Line) -> None:
        if self._file and line[1] == "Test suite failed to run":
            self.sheet.add("errors", self._file, "")
        elif self._file:
            self.sheet.name("failed", self._file, line[1].replace(" \u203a ", " > "), once=True)
