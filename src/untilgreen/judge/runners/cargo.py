"""The output of `cargo test`. A test is named after the file that its test program is built from."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from untilgreen.judge.runners.output_parser import Line, Runner, numbers
from untilgreen.judge.runners.results_builder import Outcome, Place, Reading

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


class Cargo(Runner):
    name = "cargo"
    hints = ("Running ", "running ", "Doc-tests ", " ... ", "failures:", "test result: ", "error: ")

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._file = ""
        self._is_inline = self._is_running = self._may_have_stopped = False
        self._failed: set[str] = set()

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r" +Running (unittests )?(.+\.rs) \((.+)\)$": self._program,
            r" +Doc-tests \S+$": self._doctests,
            r"running \d+ tests?$": self._begins,
            r"test (.+?)(?: - should panic)? \.\.\. (ok$|FAILED$|ignored\b)": self._test,
            r"failures:$((?:\n    \S.*)+)": self._failures,
            r"test result: \w+\. (\d+ passed; \d+ failed; \d+ ignored)": self._closing,
            r"error: could not compile `([^`]+)`": self._unbuilt,
            r"error: test failed, to rerun": self._program_failed,
            r"error: \d+ targets? failed:": self._went_on,
        }

    def _program(self, line: Line) -> None:
        self._note_an_early_exit()
        self._file, self._is_inline = self._source(line[2], line[3]), bool(line[1])

    def _source(self, file: str, program: str) -> str:
        """Cargo prints the path within the package. The list of sources beside the program has it from the top."""
        cwd = self.sheet.place.cwd
        with suppress(OSError, ValueError), open(cwd / f"{program}.d", errors="replace") as sources:
            first = re.split(r"(?<!\\) ", sources.readline(4096).partition(": ")[2].strip())[0].replace("\\ ", " ")
            found = (folder / first for folder in (cwd, *cwd.parents) if first.endswith(file))
            return next((str(path) for path in found if path.exists()), file)
        return file

    def _doctests(self, line: Line) -> None:
        self._note_an_early_exit()
        self._file, self._is_inline = "", True

    def _begins(self, line: Line) -> None:
        self._is_running, self._failed = True, set()

    def _test(self, line: Line) -> None:
        self._name(_OUTCOMES[line[2]], line[1])

    def _failures(self, line: Line) -> None:
        """With -q or --nocapture, only this list names them."""
        for test in line[1].split("\n    ")[1:]:
            self._name("failed", test)

    def _name(self, outcome: Outcome, test: str) -> None:
        doctest = re.fullmatch(r"((.+?) - (.*?) ?\(line \d+\)).*", test)
        if outcome == "failed":
            if (key := doctest[1] if doctest else test) in self._failed:
                return
            self._failed.add(key)
        if doctest:
            self.sheet.name(outcome, doctest[2], f"{doctest[3]} (doctest)".strip(), inline=True)
        else:
            self.sheet.name(outcome, self._file, test, self._is_inline)

    def _closing(self, line: Line) -> None:
        self.sheet.runs += 1
        self._is_running = False
        self.sheet.count(numbers(line[1], "passed"), numbers(line[1], "failed"), numbers(line[1], "ignored"))

    def _unbuilt(self, line: Line) -> None:
        self.sheet.name("errors", "", line[1], once=True)
        self.sheet.complete = False

    def _program_failed(self, line: Line) -> None:
        self._may_have_stopped = True
        self._note_an_early_exit()

    def _went_on(self, line: Line) -> None:
        self._may_have_stopped = False  # only --no-fail-fast prints this

    def _note_an_early_exit(self) -> None:
        if self._is_running and (self._file or self.sheet.runs):
            self.sheet.runs += 1
            self.sheet.broke_off(self.sheet.place.name(self._file, "") or self.name)
            self.sheet.hides_tests = True
        self._is_running = False

    def reading(self) -> Reading:
        self._note_an_early_exit()
        self.sheet.complete = self.sheet.complete and not self._may_have_stopped
        return self.sheet.reading()
