"""Record each test's result at the start, and compare a later run of the check with those results, by name."""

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
# Text in a test's title that may differ from run to run: temporary paths, addresses, ids and numbers
_BY_CHANCE = re.compile(r"/tmp/[\w.-]+|/var/folders/[\w./-]+|0x[0-9a-f]+|(?<![a-z])[0-9a-f][0-9a-f-]{6,}(?![a-z])|\d+")
_PARAMETERS = re.compile(r"\[.*\]$", re.DOTALL)
_GO_SUBTEST = re.compile(r"::Test\w*/")
_FILE = re.compile(r".*\.(?!go$)[a-z]{1,4}")  # Go names packages, such as example.com/nats.go


class Start(msgspec.Struct, frozen=True):
    """The results at the start. There may be very many names, so they are stored with the snapshots, by their hash."""

    results: Results = NOTHING_NAMED
    complete: bool = False  # a known runner reached every test
    red: tuple[int, ...] = ()  # the positions of the check's commands that were red
    unnamed: tuple[int, ...] | None = None  # the positions of the red commands whose failures cannot all be named
    accepted: Names = frozenset()  # the failures that came with the tests that were written first
    tree: str = ""  # the snapshot that the check ran on, to tell the person's later edits by

    def stored(self, snapshots: Snapshots) -> str:
        content = msgspec.json.encode(self, order="deterministic")
        return snapshots.store_bytes(REGULAR, content).blob

    @property
    def has_every_name(self) -> bool:
        return self.complete and self.results.names_all

    def would_have_named(self, name: str) -> bool:
        """Whether this test would be among the failures, if it had failed at the start."""
        if self.complete or self.passed(name):
            return True
        reached_tests = bool(self.results.passed or self.results.failed or not self.red)
        return self.unnamed == () and reached_tests and not self._may_not_have_loaded(file_of(name))

    def _may_not_have_loaded(self, file: str) -> bool:
        """An error or a test whose file is unknown may belong to any file."""
        files_with_errors = set(map(file_of, self.results.errors))
        if not file:
            return bool(files_with_errors)
        return file in files_with_errors or "" in files_with_errors

    def may_come_from_the_product(self, name: str) -> bool:
        """Whether a test is in one of the product's files, or is a case that the product's data may supply."""
        has_parameters = name.endswith("]")
        return name not in self.accepted and (name in self.results.inline or has_parameters)

    def passed(self, name: str) -> bool:
        if self.results.names_all or not self.complete:
            return name in self.results.passed
        return self.results.names_failures and name not in self.results.failures


_last_read: dict[str, Start] = {}  # by its hash, since every round asks for the same start


def load(baseline: Baseline, snapshots: Snapshots) -> Start:
    """Read the start. A run that an older release began has no record of its start."""
    if not baseline.start:
        return Start()
    if baseline.start not in _last_read:
        content = snapshots.read(Entry(REGULAR, baseline.start))
        _last_read.clear()
        _last_read[baseline.start] = msgspec.json.decode(content, type=Start)
    return _last_read[baseline.start]


def file_of(name: str) -> str:
    """Give the file in a test's name, if it has one. The failure of a file that could not load is named by its path."""
    path, separator, _ = name.partition("::")
    is_a_title = " " in path and not separator
    return path if _FILE.fullmatch(path) and not is_a_title else ""


def _family(name: str) -> str:
    """Name a test without what may differ from run to run: its parameters, and numbers and ids in a title."""
    file = file_of(name)
    title = _PARAMETERS.sub("[]", name.removeprefix(file))
    is_prose = " " in title or _GO_SUBTEST.search(title)  # Go writes a subtest's spaces as underscores
    if is_prose:
        title = _BY_CHANCE.sub("0", title)
    return file + title


def not_seen(start: Start, now: Results) -> Names:
    """List the tests that ran at the start and did not run now, except tests that merely have other names."""
    before = start.results
    ran_before = before.passed | before.failed
    gone = ran_before - now.passed - now.failed
    skipped = gone & now.skipped
    if now.names_all:
        return skipped | _without_a_stand_in(gone - skipped, before, now)
    newly_mute = now.mute - before.mute
    return skipped | {name for name in gone if name.partition("::")[0] in newly_mute}


def _without_a_stand_in(gone: Names, before: Results, now: Results) -> set[str]:
    """Names can come from the product or from chance, so each new test may stand in for one test that has gone.

    The new test must be of the same family. For an inline test that passed, any new inline test will do.
    """
    new = now.passed - before.tests
    spare_by_family = Counter(map(_family, new))
    spare_inline = len(new & now.inline)
    missing = set()
    for name in sorted(gone):
        family = _family(name)
        if spare_by_family[family]:
            spare_by_family[family] -= 1
        elif spare_inline and name in before.inline and name in before.passed:
            spare_inline -= 1
        else:
            missing.add(name)
    return missing


def never_loaded(start: Start, now: Results) -> Names:
    """List the files of accepted tests that could not load at the start, and of which no test has passed now."""
    errors = start.accepted & start.results.errors
    unloaded_files = frozenset(name for name in errors if file_of(name) == name)
    if not (unloaded_files and now.names_all):
        return frozenset()
    files_with_a_pass = set(map(file_of, now.passed))
    if "" in files_with_a_pass:  # that test may be from any file
        return frozenset()
    return unloaded_files - files_with_a_pass


def compared(start: Start, evidence: Evidence, flaky: Iterable[str] = ()) -> Tests | None:
    """Compare a run of the check with the start. None if no runner is known in either run."""
    before = start.results
    now = evidence.results
    tally = evidence.tally
    if not (tally.runners or before.passed or before.failures):
        return None
    lists = _failures_compared(start, evidence, flaky)
    if now.names_all and before.names_all:
        lists["missing"] = not_seen(start, now)
    if now.names_all and start.has_every_name:
        lists["added"] = now.tests - before.tests
    fields = _shortened(lists)
    fields["total"] = len(now.tests) if now.names_all else tally.ran + tally.skipped
    fields["known"] = _how_much_is_known(now)
    return msgspec.convert(fields, Tests)


def _failures_compared(start: Start, evidence: Evidence, flaky: Iterable[str]) -> dict[str, Collection[str]]:
    """Sort the failures into new, old and mended failures, if both runs name theirs."""
    before = start.results
    now = evidence.results
    if not (now.names_failures and before.names_failures):
        return {}
    stopped_before_the_tests = start.red and not (before.passed or before.failures)
    if stopped_before_the_tests and now.failures:  # then no failure is known to be old or new
        return {}
    broken = set(filter(start.would_have_named, now.failures - before.failures))
    return {
        "broken": broken,
        "still_failing": now.failures - broken,
        "fixed": _fixed(start, evidence),
        "flaky": {*flaky, *now.retried},
    }


def _shortened(lists: dict[str, Collection[str]]) -> dict[str, object]:
    """Keep the first names of each list. `cut` has the true lengths of the lists that were longer."""
    true_lengths = {}
    fields: dict[str, object] = {}
    for key, names in lists.items():
        fields[key] = tuple(sorted(names)[:MOST_NAMES])
        if len(names) > MOST_NAMES:
            true_lengths[key] = len(names)
    fields["cut"] = true_lengths
    return fields


def _fixed(start: Start, evidence: Evidence) -> Names:
    before = start.results
    now = evidence.results
    reached_every_test = bool(evidence.tally.runners) and evidence.tally.complete
    if not now.names_all:
        return before.failures - now.failures if reached_every_test else frozenset()
    fixed = before.failed & now.passed
    errors_gone = before.errors - now.errors
    if not errors_gone:
        return fixed
    # A file that loads now is shown by its passing tests. Any other error is shown by its own name.
    now_loading = {name for name in now.passed if file_of(name) in errors_gone}
    fixed |= now_loading
    if reached_every_test and now.passed:
        fixed |= errors_gone.difference(map(file_of, now_loading))
    return fixed


def _how_much_is_known(results: Results) -> str:
    if results.names_all:
        return "report" if results.reported else "names"
    return "failures" if results.names_failures else "counts"
