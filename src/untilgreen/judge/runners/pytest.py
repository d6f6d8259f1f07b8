"""pytest's output: the closing line, the short summary, and the lines of -v."""

from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, Quotes, Runner, numbers
from untilgreen.judge.runners.results_builder import Outcome, Reading

_WORDS = "x?passed|x?failed|skipped|deselected|errors?|warnings?"
_CLOSING = rf"=* ?(\d+ (?:{_WORDS})(?:, \d+ [a-z ]+)*|no tests ran) in [\d.]+(?:s| seconds)\b"
_OUTCOMES: dict[str, Outcome] = {"PASSED": "passed", "FAILED": "failed", "ERROR": "failed"}
_OUTCOMES |= dict.fromkeys(("SKIPPED", "XFAIL", "XPASS"), "skipped")
_FILE = r"(?P<file>[^\s:\[][^\n:]{0,300}?\.\w+)"
_TEST = r"(?P<test>[^\s\[]+(?:\[.*?\])?)"
_OUTCOME = f"(?P<outcome>{'|'.join(_OUTCOMES)})"


class Pytest(Runner):
    name = "pytest"
    hints = ("ed in ", " passed, ", " failed, ", "1 error", " errors", " warning", "no tests ran", *_OUTCOMES)
    cut_short = (
        *("error during collection", "errors during collection", "!! stopping after", "!! KeyboardInterrupt"),
        *("outcomes.Exit", "SUBFAIL", " failed subtest"),  # a failed subtest is counted beside its test
    )
    quotes = Quotes("- Captured std", "- Captured std", rf"^(?:___|===|{_CLOSING})")

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            _CLOSING: self._closing,
            rf"(?:\[gw\d+\] \[ *\d+%\] )?{_OUTCOME} {_FILE}::{_TEST}(?: - .*| ?)$": self._test,
            rf"(?=.*::){_FILE}::{_TEST} {_OUTCOME}\b": self._test,
            rf"ERROR {_FILE}(?: - .*)?$": self._unloadable,
        }

    def _closing(self, line: Line) -> None:
        self.sheet.runs += 1
        passed, failed = numbers(line[1], "passed"), numbers(line[1], "failed")
        skipped = numbers(line[1], "skipped", "xfailed", "xpassed")
        self.sheet.count(passed, failed, skipped, numbers(line[1], "error", "errors"))

    def _test(self, line: Line) -> None:
        inline = is_doctest(line["file"], line["test"])
        self.sheet.name(_OUTCOMES[line["outcome"]], line["file"], line["test"], inline, once=True)

    def _unloadable(self, line: Line) -> None:
        self.sheet.name("errors", line["file"], "", once=True)

    def reading(self) -> Reading:
        if self.has_quoted and self.sheet.runs > 1:  # one of the closing lines may be that of a test's own pytest
            self.sheet.complete, self.sheet.hides_tests = False, True
        return self.sheet.reading()


def is_doctest(file: str, test: str) -> bool:
    """Whether a name is that of a module or of something in one, as `calc.double` is, and not a test function's."""
    function = test.partition("[")[0]
    return "." in function or file.endswith((f"/{function}.py", f"{function}/__init__.py")) or file == f"{function}.py"
