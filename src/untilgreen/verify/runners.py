"""Count the tests that ran, from the test runners' own output. Each runner is one line of RUNNERS."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from msgspec.structs import replace

from untilgreen.core import Tally

QUOTED = "  | "  # `loop verify` quotes output behind this, and states the counts itself
_PREFIX = r"^(?:[\w@./:\[\] -]{1,80}?[:\]] )?"  # monorepo tools put the package's name first
_CARGO_COUNTS = r"\d+ passed; \d+ failed; \d+ ignored"
_PYTEST_WORDS = "x?passed|x?failed|skipped|deselected|errors?|warnings?"
# node:test counts a file that reported no test, because it crashed or exited early, as one test.
_WHOLE_FILE = r"(?:(not )?ok \d+ - \S+\.[cm]?[jt]s$|(?:\u2714|(\u2716)) \S+\.[cm]?[jt]s \([\d.]+ms\)$)"


def _number_then_word(name: str, counts: str) -> Tally:
    """Count a line such as `3 passed, 1 failed`."""

    def sum_of(*words: str) -> int:
        return sum(int(number) for number, word in re.findall(r"(\d+) ([a-z]+)", counts) if word in words)

    passed, failed = sum_of("passed", "pass", "xpassed"), sum_of("failed", "fail")
    skipped = sum_of("skipped", "ignored", "todo", "xfailed", "expected")
    return Tally((name,), passed + failed, skipped, failed + sum_of("error", "errors"))


def _unittest(name: str, counts: str) -> Tally:
    if counts.startswith("Ran"):
        return Tally((name,), ran=int(counts.split()[1]))
    said = {word.strip(): int(number) for word, number in re.findall(r"([a-z ]+)=(\d+)", counts)}
    skipped = said.get("skipped", 0)  # "Ran" includes them
    return Tally((), -skipped, skipped, said.get("failures", 0) + said.get("errors", 0))


class Runner(NamedTuple):
    name: str
    hint: str  # text that is in every closing line, to search for first; `|` parts alternatives
    closing_line: str  # a regular expression, whose last group holds the counts
    cut_short: tuple[str, ...] = ()  # signs that it stopped early, or could not load a test file
    read: Callable[[str, str], Tally] = _number_then_word
    asked_with: tuple[str, ...] = ()  # a variable, and the options in it that make the runner write a report to `{}`


RUNNERS = [
    Runner(
        "pytest",
        " in ",
        rf"=* ?(\d+ (?:{_PYTEST_WORDS})(?:, \d+ [a-z ]+)*|no tests ran) in [\d.]+s\b",
        ("error during collection", "errors during collection", "!! stopping after", "SUBFAIL", "outcomes.Exit"),
        asked_with=("PYTEST_ADDOPTS", "--junitxml={}"),
    ),
    Runner(
        "unittest",
        "Ran ",
        r"(Ran \d+ tests?) in [\d.]+s$|(?:OK|FAILED|NO TESTS RAN)( \([a-z =\d,]+\))$",
        ("_FailedTest",),
        _unittest,
    ),
    Runner("jest", "Tests:", r"Tests: +((?:\d+ \w+, )*\d+ total)", ("Test suite failed to run",)),
    Runner("vitest", "Tests  ", r" +Tests  ((?:\d+ [a-z ]+(?:\| )?){1,6}\(\d+\)|no tests)", ("Failed Suites",)),
    Runner(
        "node:test",
        " pass | fail | skipped | todo ",
        r"(?:#|\u2139) ((?:pass|fail|skipped|todo) \d+)$",
        read=lambda name, counts: _number_then_word(name, " ".join(reversed(counts.split()))),
        asked_with=("NODE_OPTIONS", "--test-reporter=tap --test-reporter-destination={}"),
    ),
    Runner("cargo", "test result: ", rf"test result: \w+\. ({_CARGO_COUNTS})", ("could not compile",)),
    Runner(
        "loop verify",
        "[tests: ",
        r"\S.*\[tests: (\d+ passed, \d+ failed, \d+ skipped)(?:, incomplete)?\]$",
        (", incomplete]",),
    ),
]


class TallyReader:
    """Takes blocks of whole lines, already free of colour codes."""

    def __init__(self) -> None:
        self._sum = Tally()
        self._lines = self._empty_files = self._broken_files = 0
        self._cut_short = self._captured = False

    def read(self, block: str) -> None:
        self._captured = self._captured or "- Captured std" in block
        if any(sign in block for sign in ("ok ", "\u2714", "\u2716")):
            failed = [any(marks) for marks in re.findall(_PREFIX + _WHOLE_FILE, block, re.M)]
            self._empty_files += failed.count(False)
            self._broken_files += failed.count(True)
        for runner in RUNNERS:
            self._read_for(runner, block)

    def _read_for(self, runner: Runner, block: str) -> None:
        self._cut_short = self._cut_short or any(sign in block for sign in runner.cut_short)
        if any(hint in block for hint in runner.hint.split("|")):
            for found in re.finditer(f"{_PREFIX}(?:{runner.closing_line})", block, re.M):
                self._sum = total([self._sum, runner.read(runner.name, found[found.lastindex or 0])])
                self._lines += 1

    def tally(self) -> Tally:
        # A failing test's captured output may hold the closing line of a runner that the test started.
        complete = not (self._cut_short or (self._captured and self._lines > 1))
        ran, skipped = self._sum.ran, self._sum.skipped
        if "node:test" in self._sum.runners:
            ran, skipped = ran - self._empty_files - self._broken_files, skipped + self._empty_files
        return Tally(self._sum.runners, max(0, ran), skipped, self._sum.failed, complete)


def total(tallies: Iterable[Tally]) -> Tally:
    parts = list(tallies)
    return Tally(
        tuple(sorted({runner for part in parts for runner in part.runners})),
        sum(part.ran for part in parts),
        sum(part.skipped for part in parts),
        sum(part.failed for part in parts),
        all(part.complete for part in parts),
    )


def stated(tally: Tally) -> str:
    """Write the closing line of one criterion of `loop verify`."""
    counts = f"{max(0, tally.ran - tally.failed)} passed, {tally.failed} failed, {tally.skipped} skipped"
    return f"[tests: {counts}{'' if tally.complete else ', incomplete'}]" if tally.runners else ""


def from_report(runner: Runner, path: Path) -> Tally:
    """Read a report that the runner was asked for: JUnit, or its usual output."""
    if reported := from_junit(path):
        return replace(reported, runners=(runner.name,))
    reader = TallyReader()
    reader.read(path.read_text(errors="replace"))
    return reader.tally()


def from_junit(path: Path) -> Tally | None:
    ran = skipped = failed = 0
    complete = True
    try:
        for _, element in ElementTree.iterparse(path):
            if element.tag == "testcase":
                marks = {child.tag for child in element}
                skipped += "skipped" in marks
                ran += not marks & {"skipped", "error"}
                failed += bool(marks & {"failure", "error"})
                complete = complete and "error" not in marks
                element.clear()
    except (OSError, ElementTree.ParseError, ValueError, LookupError):
        return None
    return Tally(("junit",), ran, skipped, failed, complete)
