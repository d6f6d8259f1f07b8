"""pytest's output: the closing line, the short summary, and the lines of -v."""

from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser, Quotes, numbers
from untilgreen.judge.runners.results_builder import Outcome, Reading

_WORDS = "x?passed|x?failed|skipped|deselected|errors?|warnings?"
_CLOSING = rf"=* ?(\d+ (?:{_WORDS})(?:, \d+ [a-z ]+)*|no tests ran) in [\d.]+(?:s| seconds)\b"
_OUTCOMES: dict[str, Outcome] = {"PASSED": "passed", "FAILED": "failed", "ERROR": "failed"}
_OUTCOMES |= dict.fromkeys(("SKIPPED", "XFAIL", "XPASS"), "skipped")
_FILE = r"(?P<file>[^\s:\[][^\n:]{0,300}?\.\w+)"
_TEST = r"(?P<test>[^\s\[]+(?:\[.*?\])?)"
_OUTCOME = f"(?P<outcome>{'|'.join(_OUTCOMES)})"


class Pytest(OutputParser):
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
        self.builder.runs += 1
        counts = line[1]
        passed = numbers(counts, "passed")
        failed = numbers(counts, "failed")
        skipped = numbers(counts, "skipped", "xfailed", "xpassed")
        errors = numbers(counts, "error", "errors")
        self.builder.count(passed, failed, skipped, errors)

    def _test(self, line: Line) -> None:
        outcome, file, test = line.group("outcome", "file", "test")
        self.builder.name(_OUTCOMES[outcome], file, test, is_doctest(file, test), once=True)

    def _unloadable(self, line: Line) -> None:
        self.builder.name("errors", line["file"], "", once=True)

    def reading(self) -> Reading:
        if self.has_quoted and self.builder.runs > 1:  # a closing line may come from a pytest that a test started
            self.builder.distrust_counts()
        return self.builder.reading()


def is_doctest(file: str, test: str) -> bool:
    """Whether the test is named after a module or a module's member, such as `calc.double`, as a doctest is."""
    name = test.partition("[")[0]
    names_its_module = f"/{file}".endswith(f"/{name}.py") or file.endswith(f"{name}/__init__.py")
    return "." in name or names_its_module
