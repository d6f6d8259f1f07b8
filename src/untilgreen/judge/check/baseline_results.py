"""What the tests did at the start, and how a later run of the check compares with that, by name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import msgspec

from untilgreen.core import Baseline, Entry
from untilgreen.core.records import MOST_NAMES, REGULAR, Tests
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Names, Results
from untilgreen.system import Snapshots

NOTHING_NAMED = Results(names_failures=False, names_all=False)
_BY_CHANCE = r"/tmp/[\w.-]+|/var/folders/[\w./-]+|0x[0-9a-f]+|(?<![a-z])[0-9a-f][0-9a-f-]{6,}(?![a-z])|\d+"


class Start(msgspec.Struct, frozen=True):
    """It may hold a great many names, so it is kept among the snapshots, and the journal has only its hash."""

    results: Results = NOTHING_NAMED
    complete: bool = False  # a known runner reached every test
    red: tuple[int, ...] = ()  # the places of the check's commands that were red
    unnamed: tuple[int, ...] | None = None  # and of those among them whose failures cannot all be named
    accepted: Names = frozenset()  # the failures that came with the tests that were written first
    tree: str = ""  # the snapshot that it was taken on, if the person's later edits can be told by it

    def stored(self, snapshots: Snapshots) -> str:
        return snapshots.store_bytes(REGULAR, msgspec.json.encode(self, order="deterministic")).blob

    @property
    def has_every_name(self) -> bool:
        return self.complete and self.results.names_all

    def would_have_named(self, name: str) -> bool:
        """Whether this test, had it failed at the start, would be among the failures."""
        file, results = file_of(name), self.results
        went_on = self.unnamed == () and (results.passed or results.failed or not self.red)
        is_unloaded = results.errors and (not file or any(file_of(error) in (file, "") for error in results.errors))
        return self.complete or self.passed(name) or bool(went_on and not is_unloaded)

    def may_come_from_the_product(self, name: str) -> bool:
        """Whether a test lives in one of the product's files, or is a case that the product's data may supply."""
        return name not in self.accepted and (name in self.results.inline or name.endswith("]"))

    def passed(self, name: str) -> bool:
        if self.results.names_all or not self.complete:
            return name in self.results.passed
        return self.results.names_failures and name not in self.results.failures


_last_read: dict[str, Start] = {}  # by its hash, since every round asks for the same one


def load(baseline: Baseline, snapshots: Snapshots) -> Start:
    """Read the start. Nothing is known of it in a run that an older release began."""
    if not baseline.start:
        return Start()
    if baseline.start not in _last_read:
        _last_read.clear()
        _last_read[baseline.start] = msgspec.json.decode(snapshots.read(Entry(REGULAR, baseline.start)), type=Start)
    return _last_read[baseline.start]


def file_of(name: str) -> str:
    """Tell the file of a test, or nothing. The name of a file that could not load is its own."""
    path, separator, _ = name.partition("::")
    is_a_file = re.fullmatch(r".*\.(?!go$)[a-z]{1,4}", path)  # Go names packages, such as example.com/nats.go
    return path if is_a_file and (separator or " " not in path) else ""


def _family(name: str) -> str:
    """Name a test without what may differ from run to run: its parameters, and numbers and ids in a title."""
    file = file_of(name)
    title = re.sub(r"\[.*\]$", "[]", name.removeprefix(file), flags=re.S)
    is_prose = " " in title or re.search(r"::Test\w*/", title)  # Go writes a subtest's spaces as underscores
    return file + (re.sub(_BY_CHANCE, "0", title) if is_prose else title)


def not_seen(start: Start, now: Results) -> Names:
    """List the tests that ran at the start and did not run now, less those that merely have other names.

    Names can come from the product or from chance, so a new test may stand in: one of the same family, or, for a
    test that passed in a file of the product's, any other that lives in one.
    """
    before = start.results
    gone = (before.passed | before.failed) - now.passed - now.failed
    if not now.names_all:
        silenced = {name for name in gone if name.partition("::")[0] in now.mute - before.mute}
        return (gone & now.skipped) | silenced
    new = now.passed - before.tests
    families, spare_inline, left = Counter(map(_family, new)), len(new & now.inline), set()
    for name in sorted(gone):
        if name in now.skipped:
            left.add(name)
        elif families[_family(name)]:
            families[_family(name)] -= 1
        elif spare_inline and name in before.inline and name in before.passed:
            spare_inline -= 1
        else:
            left.add(name)
    return frozenset(left)


def never_loaded(start: Start, now: Results) -> Names:
    """List the files of accepted tests that could not load then, and of which no test has passed now."""
    files = {name for name in start.accepted & start.results.errors if file_of(name) == name}
    homes = set(map(file_of, now.passed)) if files else set()
    return frozenset(files - homes) if now.names_all and "" not in homes else frozenset()


def compared(start: Start, evidence: Evidence, flaky: Iterable[str] = ()) -> Tests | None:
    """Set a run of the check against the start. None if no runner is known in either."""
    before, now, tally = start.results, evidence.results, evidence.tally
    if not (tally.runners or before.passed or before.failures):
        return None
    lists = _failures_compared(start, evidence, flaky)
    if now.names_all and before.names_all:
        lists["missing"] = not_seen(start, now)
    if now.names_all and start.has_every_name:
        lists["added"] = now.tests - before.tests
    total = len(now.tests) if now.names_all else tally.ran + tally.skipped
    return msgspec.convert({"total": total, **_shortened(lists), "known": _how_much_is_known(now)}, Tests)


def _failures_compared(start: Start, evidence: Evidence, flaky: Iterable[str]) -> dict[str, Collection[str]]:
    """Sort the failures into new, old and mended ones, if both runs name theirs."""
    before, now = start.results, evidence.results
    never_got_to_the_tests = start.red and not (before.passed or before.failures)  # so no failure is old, or new
    if not (now.names_failures and before.names_failures) or (never_got_to_the_tests and now.failures):
        return {}
    broken = set(filter(start.would_have_named, now.failures - before.failures))
    return {
        "broken": broken,
        "still_failing": now.failures - broken,
        "fixed": _fixed(start, evidence),
        "flaky": {*flaky, *now.retried},
    }


def _shortened(lists: dict[str, Collection[str]]) -> dict[str, object]:
    """Keep the first names of each list. `cut` has the true lengths of those that were longer."""
    shown = {which: tuple(sorted(names)[:MOST_NAMES]) for which, names in lists.items()}
    return {**shown, "cut": {which: len(names) for which, names in lists.items() if len(names) > MOST_NAMES}}


def _fixed(start: Start, evidence: Evidence) -> Names:
    before, now = start.results, evidence.results
    reached_all = bool(evidence.tally.runners) and evidence.tally.complete
    if not now.names_all:
        return before.failures - now.failures if reached_all else frozenset()
    mended = before.errors - now.errors
    loading_now = {name for name in now.passed if file_of(name) in mended} if mended else set()
    others = mended.difference(map(file_of, loading_now)) if reached_all and now.passed else set()
    return (before.failed & now.passed) | loading_now | others


def _how_much_is_known(results: Results) -> str:
    if results.names_all:
        return "report" if results.reported else "names"
    return "failures" if results.names_failures else "counts"
