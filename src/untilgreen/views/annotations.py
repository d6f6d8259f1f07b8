"""An audit's findings as GitHub's annotations, which a pull request shows beside the lines concerned."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from untilgreen.core import State, text
from untilgreen.core.done.findings import files_of
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.records import Tests
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.files import conventions
from untilgreen.judge.stages.drafts import title_of
from untilgreen.system import Snapshots, Workspace
from untilgreen.system.git.commands import git_try
from untilgreen.views.document import safe

Level = Literal["error", "warning"]
MOST_OF_A_LEVEL = 10  # GitHub shows no more for one step
_LONGEST_MESSAGE = 1000
_IN_A_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_A_PROPERTY = _IN_A_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class Annotation(NamedTuple):
    level: Level
    title: str
    message: str
    path: str = ""  # from the repository's root
    line: int = 0

    def as_command(self) -> str:
        """Write one line for the job's log. Whatever the work has named stays text."""
        given = {"title": self.title, "file": self.path, "line": self.line}
        properties = []
        for name, value in given.items():
            if value:
                escaped = safe(str(value)).translate(_IN_A_PROPERTY)
                properties.append(f"{name}={escaped}")
        message = text.one_line(safe(self.message), _LONGEST_MESSAGE)
        return f"::{self.level} {','.join(properties)}::{message.translate(_IN_A_MESSAGE)}"


def of_an_audit(state: State) -> list[Annotation]:
    """Give an error for each thing that stands against the work, and a warning for each that is only worth a look."""
    finder = _Finder(state)
    errors = islice(finder.errors(), MOST_OF_A_LEVEL)
    warnings = islice(finder.warnings(), MOST_OF_A_LEVEL)
    return [*errors, *warnings]


class _Finder:
    def __init__(self, state: State) -> None:
        self._state = state
        self._verdict = (state.verdict if state.has_work else None) or Verdict()
        self._tests = self._verdict.tests or Tests(0)
        self._objected_to = {test for finding in self._verdict.findings for test in finding.tests}

    def errors(self) -> Iterator[Annotation]:
        ending = self._state.ending
        if not ending.exit_code:
            return
        yield Annotation("error", f"untilgreen: {ending.outcome}", ending.reason)
        on_lines = set()
        for annotation in self._errors_on_lines():
            on_lines.add(annotation.path)
            yield annotation
        for path in files_of(self._verdict.findings):
            is_in_the_repository = not path.startswith("/")
            if is_in_the_repository and path not in on_lines:
                yield Annotation("error", "This change needs a maintainer's review", ending.reason, path)

    def _errors_on_lines(self) -> Iterator[Annotation]:
        for line in self._verdict.suspect:
            if line.alarming:
                yield Annotation("error", "Suspect line", f"This line {line.what}.", line.path, line.line)
        for test in self._tests.changed:
            if test in self._objected_to:
                yield self._on_a_test("error", "Changed expectation", test, "does not pass as the base has it")
        for test in self._tests.broken or ():
            yield self._on_a_test("error", "Failing test", test, "fails")

    def warnings(self) -> Iterator[Annotation]:
        for test in self._tests.changed:
            if test not in self._objected_to:
                yield self._on_a_test("warning", "Changed expectation", test, "was changed or removed")
        for line in self._verdict.suspect:
            if not line.alarming:
                yield Annotation("warning", "Line to read", f"This line {line.what}.", line.path, line.line)

    def _on_a_test(self, level: Level, title: str, test: str, what: str) -> Annotation:
        path, line = self._place_of(test)
        if path in self._state.tester.tests.files:  # the pull request has no such lines
            return Annotation(level, title, f"The tester's {test} {what}.")
        return Annotation(level, title, f"{test} {what}.", path, line)

    def _place_of(self, test: str) -> tuple[str, int]:
        """Find the first line of a test file that has the test's title. A removed test has only its file."""
        file = file_of(test)
        store = Snapshots(Workspace(Path(self._state.root))).store
        tree = self._state.tree
        search = ("grep", "-znIFw", "--no-color", "--no-column", "-e", title_of(test), tree)
        found = git_try(store, "--git-dir=.", *search, "--", file or ".") or ""
        for match in found.split("\n"):
            name, _, rest = match.partition("\0")
            path = name.removeprefix(f"{tree}:")
            number, _, _ = rest.partition("\0")
            if number.isdigit() and (file or conventions.is_test_code(path)):
                return path, int(number)
        return file, 0
