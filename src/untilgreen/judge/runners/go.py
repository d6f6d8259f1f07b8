"""The output of `go test`, with -v, with -json or with neither. A test is named after its package's import path."""

import re
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from untilgreen.judge.runners.output_parser import Line, OutputParser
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
        self.is_verbose = False
        self.has_panicked = False


class Go(OutputParser):
    name = "go test"
    hints = ("=== RUN ", "--- ", "ok  \t", "FAIL\t", '"Action":"', "panic: ")

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._open: dict[str, _Package] = {}  # in plain output, a package's name comes after its tests
        self._mute: set[str] = set()  # packages whose output names no passing test

    def options(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Ask for -test.v, which unlike -v means nothing to `go build`."""
        if not shutil.which("go", path=env.get("PATH")):
            return {}
        if env.get("GOFLAGS"):
            return {"GOFLAGS": "-test.v"}
        # Setting the variable overrides the flags that `go env -w` saved, so those flags are repeated.
        return {"GOFLAGS": f"-test.v {_saved_flags(env)}".strip()}

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"=== RUN   \S": lambda line: self._begins(""),
            r"panic: ": lambda line: self._panics(""),
            # A result may follow a test's unfinished line. An indented result is a log line, unless it names a subtest.
            r"(?:(?:\S.*?)?--- (PASS|FAIL|SKIP): (\S+)| +--- (PASS|FAIL|SKIP): (\S+/\S+)) \([\d.]+s\)$": self._result,
            r"(ok  |FAIL)\t(\S+)(?:\t(?:[\d.]+s|\(cached\))| \[\w+ failed\])(.*)$": self._closing,
            r'(\{(?:"Time":"[^"]+",)?"Action":"(?:run|pass|fail|skip|output.*:"panic: ).*\})$': self._event,
        }

    def _package(self, name: str) -> _Package:
        return self._open.setdefault(name, _Package())

    def _begins(self, package_name: str) -> None:
        package = self._package(package_name)
        package.running += 1
        package.is_verbose = True

    def _panics(self, package_name: str) -> None:
        self._package(package_name).has_panicked = True

    def _ends(self, package_name: str, test: str, outcome: Outcome) -> None:
        package = self._package(package_name)
        package.running -= 1
        if len(package.tests) >= MOST_NAMES:
            self.builder.counted[outcome] += 1
        elif package.tests.get(test) != "failed":  # with -count, a single failure fails the test
            package.tests[test] = outcome

    def _result(self, line: Line) -> None:
        status = line[1] or line[3]
        test = line[2] or line[4]
        self._ends("", test, _OUTCOMES[status.lower()])

    def _closing(self, line: Line) -> None:
        status, name, remark = line.groups()
        package = self._open.pop("", _Package())
        self._close(package, name, has_failed=status == "FAIL", may_be_empty="no tests to run" in remark)

    def _event(self, line: Line) -> None:
        with suppress(ValueError):
            event = msgspec.json.decode(line[1], type=_Event)
            if event.action == "run":
                self._begins(event.package)
            elif event.action == "output":  # the pattern lets only a panic's output through
                self._panics(event.package)
            elif event.test:
                self._ends(event.package, event.test, _OUTCOMES[event.action])
            else:
                package = self._open.pop(event.package, _Package())
                self._close(package, event.package, has_failed=event.action == "fail", may_be_empty=True)

    def _close(self, package: _Package, name: str, has_failed: bool, may_be_empty: bool) -> None:
        self.begin_program(name)
        builder = self.builder
        builder.runs += 1
        for test, outcome in package.tests.items():
            builder.add(outcome, "", f"{name}::{test}")
        if package.running > 0 or (has_failed and package.has_panicked):
            builder.add_unfinished(name)
        elif has_failed and "failed" not in package.tests.values():
            builder.add("errors", "", name)  # the package did not build, or its TestMain failed
            builder.complete = False
        elif not package.is_verbose and not may_be_empty:
            # Without -v, the output tells only that the package passed, or which tests failed.
            builder.count(passed=0 if has_failed else 1)
            builder.distrust_counts()
            self._mute.add(name)

    def attempts(self) -> list[Reading]:
        if any(package.is_verbose for package in self._open.values()):  # its closing line never came
            self.builder.distrust_counts()
        return super().attempts()

    def reading(self) -> Reading:
        tally, results = self.builder.reading()
        return Reading(tally, replace(results, mute=frozenset(self._mute)))


def _saved_flags(env: Mapping[str, str]) -> str:
    try:
        settings = _settings_file(env).read_text(errors="replace")
    except OSError:
        return ""
    values: list[str] = re.findall(r"(?m)^GOFLAGS=(.*)$", settings)
    return values[-1] if values else ""


def _settings_file(env: Mapping[str, str]) -> Path:
    """Find the file that `go env -w` writes."""
    if env.get("GOENV"):
        return Path(env["GOENV"])
    home = env.get("HOME", "")
    if sys.platform == "darwin":
        return Path(f"{home}/Library/Application Support", "go", "env")
    return Path(env.get("XDG_CONFIG_HOME") or f"{home}/.config", "go", "env")
