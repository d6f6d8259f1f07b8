"""The output of `go test`, with -v, with -json or with neither. A test is named after its package's import path."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from untilgreen.judge.runners.output_parser import Line, Runner
from untilgreen.judge.runners.results_builder import MOST_NAMES, Outcome, Place, Reading

_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}


class _Event(msgspec.Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""


class _Package:
    def __init__(self) -> None:
        self.tests: dict[str, Outcome] = {}
        self.running = 0
        self.is_verbose = self.has_panicked = False


class Go(Runner):
    name = "go test"
    hints = ("=== RUN ", "--- ", "ok  \t", "FAIL\t", '"Action":"', "panic: ")

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._open: dict[str, _Package] = {}  # in plain output, a package's name comes after its tests
        self._mute: set[str] = set()

    @staticmethod
    def options(env: Mapping[str, str]) -> Mapping[str, str]:
        """Unlike -v, -test.v means nothing to `go build`. GOFLAGS hides what `go env -w` saved, so that is repeated."""
        if not shutil.which("go", path=env.get("PATH")):
            return {}
        return {"GOFLAGS": "-test.v" if env.get("GOFLAGS") else f"-test.v {_saved_flags(env)}".strip()}

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"=== RUN   \S": lambda line: self._begins(""),
            r"panic: ": lambda line: self._panics(""),
            # A test's own output may lack its last newline. What it logs is indented, as are only subtests' results.
            r"(?:(?:\S.*?)?--- (PASS|FAIL|SKIP): (\S+)| +--- (PASS|FAIL|SKIP): (\S+/\S+)) \([\d.]+s\)$": self._result,
            r"(ok  |FAIL)\t(\S+)(?:\t(?:[\d.]+s|\(cached\))| \[\w+ failed\])(.*)$": self._closing,
            r'(\{(?:"Time":"[^"]+",)?"Action":"(?:run|pass|fail|skip|output.*:"panic: ).*\})$': self._event,
        }

    def _begins(self, package: str) -> None:
        found = self._open.setdefault(package, _Package())
        found.running, found.is_verbose = found.running + 1, True

    def _panics(self, package: str) -> None:
        self._open.setdefault(package, _Package()).has_panicked = True

    def _ends(self, package: str, test: str, outcome: Outcome) -> None:
        found = self._open.setdefault(package, _Package())
        found.running -= 1
        if len(found.tests) >= MOST_NAMES:
            self.sheet.counted[outcome] += 1
        elif found.tests.get(test) != "failed":  # with -count, one failure fails it
            found.tests[test] = outcome

    def _result(self, line: Line) -> None:
        self._ends("", line[2] or line[4], _OUTCOMES[(line[1] or line[3]).lower()])

    def _closing(self, line: Line) -> None:
        self._close(self._open.pop("", _Package()), line[2], line[1] == "FAIL", "no tests to run" in line[3])

    def _event(self, line: Line) -> None:
        with suppress(ValueError):
            event = msgspec.json.decode(line[1], type=_Event)
            if event.action == "run":
                self._begins(event.package)
            elif event.action == "output":
                self._panics(event.package)
            elif event.test:
                self._ends(event.package, event.test, _OUTCOMES[event.action])
            else:
                self._close(self._open.pop(event.package, _Package()), event.package, event.action == "fail", True)

    def _close(self, found: _Package, package: str, has_failed: bool, may_be_empty: bool) -> None:
        sheet = self.sheet
        sheet.runs += 1
        for test, outcome in found.tests.items():
            sheet.add(outcome, "", f"{package}::{test}")
        if found.running > 0 or (has_failed and found.has_panicked):
            sheet.broke_off(package)
        elif has_failed and "failed" not in found.tests.values():
            sheet.add("errors", "", package)  # it did not build, or its TestMain failed
            sheet.complete = False
        elif not (found.is_verbose or may_be_empty):  # all that is known is that the package passed, or what failed
            sheet.count(passed=not has_failed)
            self._mute.add(package)
            sheet.complete, sheet.hides_tests = False, True

    def reading(self) -> Reading:
        if any(found.is_verbose for found in self._open.values()):
            self.sheet.complete, self.sheet.hides_tests = False, True
        tally, results = self.sheet.reading()
        return Reading(tally, replace(results, mute=frozenset(self._mute)))


def _saved_flags(env: Mapping[str, str]) -> str:
    home = env.get("HOME", "")
    folder = f"{home}/Library/Application Support" if sys.platform == "darwin" else env.get("XDG_CONFIG_HOME")
    path = env.get("GOENV") or os.path.join(folder or f"{home}/.config", "go", "env")
    with suppress(OSError):
        return " ".join(re.findall(r"(?m)^GOFLAGS=(.*)$", Path(path).read_text(errors="replace"))[-1:])
    return ""
