"""The output of `cargo test`. A test is named after the file that its test program is built from."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.judge.runners.output_parser import Line, OutputParser, numbers
from untilgreen.judge.runners.results_builder import Outcome, Place, Reading

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


class Cargo(OutputParser):
    name = "cargo"
    hints = ("Running ", "running ", "Doc-tests ", " ... ", "failures:", "test result: ", "error: ")

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._file = ""
        self._is_inline = False
        self._is_running = False
        self._may_have_stopped = False
        self._failed: set[str] = set()

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r" +Running (unittests )?(.+\.rs) \((.+)\)$": self._program,
            r" +Doc-tests \S+$": self._doctests,
            r"running \d+ tests?$": self._begins,
            r"test (.+?)(?: - should panic)? \.\.\. (ok$|FAILED$|ignored\b)": self._test,
            r"failures:$((?:\n    \S.*)+)": self._failures,
            r"test result: \w+\. (\d+ passed; \d+ failed; \d+ ignored)": self._closing,
            r"error: could not compile `([^`]+)`": self._compile_error,
            r"error: test failed, to rerun": self._program_failed,
            r"error: \d+ targets? failed:": self._ran_every_program,
        }

    def _program(self, line: Line) -> None:
        self._note_an_early_exit()
        unittests, file, program = line.groups()
        self.begin_program(program)
        self._file = _source_file(file, program, self.builder.place.cwd)
        self._is_inline = bool(unittests)

    def _doctests(self, line: Line) -> None:
        self._note_an_early_exit()
        self.begin_program(line[0])
        self._file = ""
        self._is_inline = True

    def _begins(self, line: Line) -> None:
        self._is_running = True
        self._failed = set()

    def _test(self, line: Line) -> None:
        self._name(_OUTCOMES[line[2]], line[1])

    def _failures(self, line: Line) -> None:
        """With -q or --nocapture, only this list names the failed tests."""
        for test in line[1].split("\n    ")[1:]:
            self._name("failed", test)

    def _name(self, outcome: Outcome, test: str) -> None:
        doctest = re.fullmatch(r"((.+?) - (.*?) ?\(line \d+\)).*", test)
        if outcome == "failed":  # a failure is printed as it happens, and again in the list
            key = doctest[1] if doctest else test
            if key in self._failed:
                return
            self._failed.add(key)
        if doctest:
            _, file, item = doctest.groups()
            self.builder.name(outcome, file, f"{item} (doctest)".strip(), inline=True)
        else:
            self.builder.name(outcome, self._file, test, self._is_inline)

    def _closing(self, line: Line) -> None:
        self.builder.runs += 1
        self._is_running = False
        counts = line[1]
        self.builder.count(numbers(counts, "passed"), numbers(counts, "failed"), numbers(counts, "ignored"))

    def _compile_error(self, line: Line) -> None:
        self.builder.name("errors", "", line[1], once=True)
        self.builder.complete = False

    def _program_failed(self, line: Line) -> None:
        self._may_have_stopped = True
        self._note_an_early_exit()

    def _ran_every_program(self, line: Line) -> None:
        self._may_have_stopped = False  # only --no-fail-fast prints this

    def _note_an_early_exit(self) -> None:
        if self._is_running and (self._file or self.builder.runs):
            self.builder.runs += 1
            self.builder.add_unfinished(self.builder.place.name(self._file, "") or self.name)
            self.builder.distrust_counts()
        self._is_running = False

    def reading(self) -> Reading:
        self._note_an_early_exit()
        if self._may_have_stopped:
            self.builder.complete = False
        self._may_have_stopped = False
        return self.builder.reading()


def _source_file(file: str, program: str, cwd: Path) -> str:
    """Find a test program's source. Cargo prints a path within the package, but does not say which package."""
    with suppress(OSError, ValueError):
        in_workspace = _first_dependency(cwd / f"{program}.d")
        if in_workspace.endswith(file):
            for folder in (cwd, *cwd.parents):
                if (folder / in_workspace).exists():
                    return str(folder / in_workspace)
    return file


def _first_dependency(dependency_file: Path) -> str:
    """Read the first source from a rule in Make's syntax. Its path starts at the top of Cargo's workspace."""
    with open(dependency_file, errors="replace") as file:
        rule = file.readline(4096)
    sources = rule.partition(": ")[2].strip()
    first = re.split(r"(?<!\\) ", sources)[0]
    return first.replace("\\ ", " ")
