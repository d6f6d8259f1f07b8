"""Collect test results while a runner's output or report is parsed, and sum them up as names and counts."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from untilgreen.core import Tally, text
from untilgreen.judge.check.results import Results, together
from untilgreen.system.secrets import mask_text

Outcome = Literal["passed", "skipped", "failed", "errors"]
_OUTCOMES: tuple[Outcome, ...] = ("passed", "skipped", "failed", "errors")
MOST_NAMES = 200_000  # past this limit, tests are only counted
_LONGEST_NAME = 300


class Reading(NamedTuple):
    tally: Tally = Tally()
    results: Results = Results()


def total(readings: Iterable[Reading]) -> Reading:
    parts = list(readings)
    tally = _total_tally([part.tally for part in parts])
    if len(parts) == 1:
        return Reading(tally, parts[0].results)
    return Reading(tally, together(part.results for part in parts))


def _total_tally(tallies: list[Tally]) -> Tally:
    runners = {runner for tally in tallies for runner in tally.runners}
    ran = sum(tally.ran for tally in tallies)
    skipped = sum(tally.skipped for tally in tallies)
    failed = sum(tally.failed for tally in tallies)
    complete = all(tally.complete for tally in tallies)
    return Tally(tuple(sorted(runners)), ran, skipped, failed, complete)


class Place:
    """Where a check runs. Test names hold paths relative to `root`, so that they are the same in every checkout."""

    def __init__(self, root: Path, cwd: Path) -> None:
        self.root = root
        self.cwd = cwd
        self._root_prefixes = (f"{os.path.realpath(root)}/", f"{root}/")
        # A file's tests come together, so a cache of one entry is enough.
        self._last_file = ""
        self._last_path = ""

    def path(self, file: str) -> str:
        """Turn a file name as the runner gives it into a path relative to the root."""
        if file != self._last_file:
            self._last_path = self._relative_path(file)
            self._last_file = file
        return self._last_path

    def _relative_path(self, file: str) -> str:
        absolute = os.path.normpath(os.path.join(self.cwd, file))
        if not absolute.startswith(self._root_prefixes):
            absolute = os.path.realpath(absolute)
        for prefix in self._root_prefixes:
            if absolute.startswith(prefix):
                return absolute.removeprefix(prefix)
        return _outside_path(absolute)

    def name(self, file: str, test: str) -> str:
        """Make a test's full name: printable, of limited length, and free of secrets."""
        path = self.path(file) if file else ""
        name = f"{path}::{test}" if path and test else path or test
        for prefix in self._root_prefixes:
            if prefix in name:  # a test may have a path as a parameter
                name = re.sub(rf"(?<![\w./]){re.escape(prefix)}", "", name)
        name = mask_text(name)
        if not name.isprintable():
            name = " ".join(text.plain(name).split())
        return _shortened(name) if len(name) > _LONGEST_NAME else name


def _shortened(name: str) -> str:
    start = name[: _LONGEST_NAME - 30]
    checksum = zlib.crc32(name.encode())
    return f"{start}...{checksum:08x}...{name[-16:]}"


def _outside_path(path: str) -> str:
    """Shorten a path outside the workspace, such as the path of an installed package or of a temporary copy."""
    if "/site-packages/" in path:
        return path.rpartition("/site-packages/")[2]
    return os.path.basename(path)


class ResultsBuilder:
    """Collects one runner's results. A runner may count more tests than it names, so the two are kept apart."""

    def __init__(self, runner: str, place: Place) -> None:
        self.runner = runner
        self.place = place
        self.counted: Counter[Outcome] = Counter()
        self.runs = 0
        self.complete = True
        self.has_uncounted_tests = False
        self._unfinished: set[str] = set()
        self._named = {outcome: Counter[str]() for outcome in _OUTCOMES}
        self._inline: set[str] = set()

    def add(self, outcome: Outcome, file: str, test: str, inline: bool = False) -> None:
        """Count a test and record its name."""
        self.counted[outcome] += 1
        self.name(outcome, file, test, inline)

    def name(self, outcome: Outcome, file: str, test: str, inline: bool = False, once: bool = False) -> None:
        """Record the name of a test that a closing line counts. Set `once` if the output may repeat the name."""
        named = self._named[outcome]
        if len(named) >= MOST_NAMES:
            return
        name = self.place.name(file, test)
        named[name] = 1 if once else named.get(name, 0) + 1
        if inline:
            self._inline.add(name)

    def count(self, passed: int = 0, failed: int = 0, skipped: int = 0, errors: int = 0) -> None:
        self.counted.update({"passed": passed, "failed": failed, "skipped": skipped, "errors": errors})

    def add_unfinished(self, what: str) -> None:
        """Record a program or report that never ended. It is not a test, so it can be neither excused nor fixed."""
        self.complete = False
        self._unfinished.add(what)

    def distrust_counts(self) -> None:
        """Record that the counts may not cover the tests that ran."""
        self.complete = False
        self.has_uncounted_tests = True

    def reading(self, reported: bool = False) -> Reading:
        """Sum up. `reported` means that the results come from the runner's own report, not from its output."""
        if not self.runs:
            return Reading()
        counted = self.counted
        ran = max(0, counted["passed"] + counted["failed"])
        failures = counted["failed"] + counted["errors"]
        tally = Tally((self.runner,), ran, counted["skipped"], failures, self.complete)

        names_failures = self._named_count("failed") + self._named_count("errors") >= failures
        names_the_rest = self._names_every("passed") and self._names_every("skipped")
        names_all = names_failures and names_the_rest and not self.has_uncounted_tests
        names, inline = self._unique_names()
        errors = frozenset(self._named["errors"])
        reporters = frozenset([self.runner] if reported else [])
        results = Results(
            passed=names["passed"],
            failed=names["failed"],
            skipped=names["skipped"],
            errors=errors,
            inline=inline,
            reported=reporters,
            names_failures=names_failures,
            names_all=names_all,
            unfinished=frozenset(self._unfinished),
        )
        return Reading(tally, results)

    def _named_count(self, outcome: Outcome) -> int:
        return self._named[outcome].total()

    def _names_every(self, outcome: Outcome) -> bool:
        return self._named_count(outcome) == self.counted[outcome]

    def _unique_names(self) -> tuple[dict[Outcome, frozenset[str]], frozenset[str]]:
        """Give the names by outcome, and the names of inline tests. Tests that share a name become `name`, `name #2`.

        Failures get the last numbers, so the names do not depend on the order in which the tests ran.
        """
        times_seen: dict[str, int] = {}
        by_outcome: dict[Outcome, frozenset[str]] = {}
        inline: set[str] = set()
        for outcome in ("passed", "skipped", "failed"):
            names = []
            for name, times in self._named[outcome].items():
                earlier = times_seen.get(name, 0)
                times_seen[name] = earlier + times
                copies = _numbered(name, earlier, times)
                names += copies
                if name in self._inline:
                    inline.update(copies)
            by_outcome[outcome] = frozenset(names)
        return by_outcome, frozenset(inline)


def _numbered(name: str, earlier: int, times: int) -> list[str]:
    if earlier + times == 1:
        return [name]
    first = earlier + 1
    numbers = range(first, first + min(times, MOST_NAMES))
    return [name if number == 1 else f"{name} #{number}" for number in numbers]
