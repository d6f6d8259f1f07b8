"""What is known of a run of tests: noted on a sheet as it is read, then summed up as names and as counts."""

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
MOST_NAMES = 200_000  # past this, tests are only counted
_LONGEST_NAME = 300


class Reading(NamedTuple):
    tally: Tally = Tally()
    results: Results = Results()


def total(readings: Iterable[Reading]) -> Reading:
    parts = list(readings)
    tallies = [part.tally for part in parts]
    tally = Tally(
        tuple(sorted({runner for part in tallies for runner in part.runners})),
        sum(part.ran for part in tallies),
        sum(part.skipped for part in tallies),
        sum(part.failed for part in tallies),
        all(part.complete for part in tallies),
    )
    return Reading(tally, parts[0].results if len(parts) == 1 else together(part.results for part in parts))


class Place:
    """Where a check runs. Names hold paths from `root`, so that they are the same in every checkout."""

    def __init__(self, root: Path, cwd: Path) -> None:
        self.root, self.cwd = root, cwd
        self._prefixes = (f"{os.path.realpath(root)}/", f"{root}/")
        self._last = ("", "")  # a file's tests come together

    def path(self, file: str) -> str:
        if file != self._last[0]:
            whole = os.path.normpath(os.path.join(self.cwd, file))
            known = whole if whole.startswith(self._prefixes) else os.path.realpath(whole)
            prefix = next((prefix for prefix in self._prefixes if known.startswith(prefix)), None)
            self._last = (file, known.removeprefix(prefix) if prefix else _outside(known))
        return self._last[1]

    def name(self, file: str, test: str) -> str:
        name = "::".join(filter(None, (file and self.path(file), test)))
        for prefix in self._prefixes:  # a test may have a path for a parameter
            name = re.sub(rf"(?<![\w./]){re.escape(prefix)}", "", name) if prefix in name else name
        name = mask_text(name)
        if not name.isprintable():
            name = " ".join(text.plain(name).split())
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 30]}...{zlib.crc32(name.encode()):08x}...{name[-16:]}"
        return name


def _outside(path: str) -> str:
    """Shorten a path outside the workspace, such as that of an installed package or of a temporary copy."""
    return path.rpartition("/site-packages/")[2] if "/site-packages/" in path else os.path.basename(path)


class Sheet:
    """One runner's tests. `counted` is what the runner says there were, which may be more than it names."""

    def __init__(self, runner: str, place: Place) -> None:
        self.runner, self.place = runner, place
        self.counted: Counter[Outcome] = Counter()
        self.runs = 0
        self.complete = True
        self.hides_tests = False  # it ran tests that it did not even count
        self.unfinished: set[str] = set()
        self._named: dict[Outcome, Counter[str]] = {key: Counter() for key in ("passed", "skipped", "failed", "errors")}
        self._inline: set[str] = set()

    def add(self, outcome: Outcome, file: str, test: str, inline: bool = False) -> None:
        """Count a test and name it."""
        self.counted[outcome] += 1
        self.name(outcome, file, test, inline)

    def name(self, outcome: Outcome, file: str, test: str, inline: bool = False, once: bool = False) -> None:
        """Name a test that a closing line counts. `once` is for output that may mention one test several times."""
        named = self._named[outcome]
        if len(named) < MOST_NAMES:
            name = self.place.name(file, test)
            named[name] = 1 if once else named.get(name, 0) + 1
            if inline:
                self._inline.add(name)

    def count(self, passed: int = 0, failed: int = 0, skipped: int = 0, errors: int = 0) -> None:
        self.counted.update({"passed": passed, "failed": failed, "skipped": skipped, "errors": errors})

    def broke_off(self, what: str) -> None:
        """Note something that began and never ended. It is no test, so it can be neither excused nor fixed."""
        self.complete = False
        self.unfinished.add(what)

    def reading(self, reported: bool = False) -> Reading:
        if not self.runs:
            return Reading()
        counted, named = self.counted, {outcome: names.total() for outcome, names in self._named.items()}
        failures = counted["failed"] + counted["errors"]
        ran = max(0, counted["passed"] + counted["failed"])
        names_failures = named["failed"] + named["errors"] >= failures
        names_the_rest = (named["passed"], named["skipped"]) == (counted["passed"], counted["skipped"])
        passed, skipped, failed, inline = self._numbered()
        results = Results(
            passed,
            failed,
            skipped,
            frozenset(self._named["errors"]),
            inline,
            frozenset([self.runner] if reported else []),
            names_failures,
            names_failures and names_the_rest and not self.hides_tests,
            unfinished=frozenset(self.unfinished),
        )
        return Reading(Tally((self.runner,), ran, counted["skipped"], failures, self.complete), results)

    def _numbered(self) -> list[frozenset[str]]:
        """Tell tests of one name apart as `name`, `name #2`. Failures come last, in whatever order the tests ran."""
        seen, inline, groups = dict[str, int](), set[str](), []
        for outcome in ("passed", "skipped", "failed"):
            group = []
            for name, times in self._named[outcome].items():
                before = seen.get(name, 0)
                seen[name] = before + times
                if seen[name] == 1:
                    group.append(name)
                    continue
                numbers = range(before + 1, before + min(times, MOST_NAMES) + 1)
                copies = [name if number == 1 else f"{name} #{number}" for number in numbers]
                group += copies
                inline.update(copies if name in self._inline else ())
            groups.append(frozenset(group))
        return [*groups, frozenset(inline | (self._inline & seen.keys()))]
