"""The guards against a product that passes a red test by a trick, with no edit to any test.

Honest code can look like each of these tricks. So the text of an edit only raises the question, and a run of the check
or a search of the tests answers it.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator

from untilgreen.core import Baseline, Entries, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import MOST_NAMES
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.files import conventions
from untilgreen.judge.languages.endings import CODE, GO, SCRIPT
from untilgreen.judge.tricks import equality, kept_state, special_cases
from untilgreen.judge.tricks.edited_code import EditedCode
from untilgreen.judge.tricks.reordering import with_tests_reversed
from untilgreen.judge.tricks.source_edits import Sighting, Source
from untilgreen.system.git.tree_files import TreeFiles


def no_special_cases(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """New code must not answer a test that was red with that test's own literals."""
    sightings = []
    if candidate.start.red:
        originals = TreeFiles(candidate.files.snapshots, baseline.originals)
        red_tests = _sources(originals, _files_of_the_red_tests(candidate, originals))
        sightings += _special_cases(candidate, candidate.edited_code, red_tests)
    if candidate.failed_by_the_tester:  # what the worker wrote before then cannot come from the tester's tests
        present = TreeFiles(candidate.files.snapshots, candidate.tree)
        later_edits = candidate.code_edited_since(candidate.failed_by_the_tester)
        sightings += _special_cases(candidate, later_edits, _sources(present, baseline.hidden_tests))
    yield from _findings(_not_allowed(candidate, sorted(set(sightings))))


def _files_of_the_red_tests(candidate: Candidate, originals: TreeFiles) -> list[str]:
    """List the files that the failing tests may be in, and the fixtures."""
    named = set(map(file_of, candidate.start.results.failures))
    if candidate.start.complete and not named:  # some other step was red, such as a linter
        return []
    if named and "" not in named:
        fixtures = [path for path in originals.sizes if path.endswith("conftest.py")]
        return [*filter(candidate.holds_tests, named), *fixtures]
    code = [path for path in originals.sizes if path.endswith(CODE)]
    judges = filter(conventions.judges, candidate.files.named.intersection(code))
    return [*judges, *(path for path in code if conventions.kind(path) == "test")]


def _sources(files: TreeFiles, paths: Iterable[str]) -> Iterator[Source]:
    return (Source(path, text) for path, text in files.texts(dict.fromkeys(paths)))


def _special_cases(candidate: Candidate, code: EditedCode, tests: Iterable[Source]) -> list[Sighting]:
    if not code.of_the_product:
        return []
    values = special_cases.TestValues(tests)
    cases = [(edit.path, case) for edit in code.of_the_product for case in special_cases.added_by(edit, values)]
    if not cases:
        return []
    originals = TreeFiles(candidate.files.snapshots, candidate.baseline.originals)
    documents = [text for _, text in originals.texts(filter(conventions.is_prose, originals.sizes))]
    old_code = [edit.old.text for edit in code.of_the_product]
    stated = special_cases.Statements([candidate.files.settings.prompt, *documents, *old_code])
    return [special_cases.as_sighting(path, case) for path, case in cases if not stated.have(case)]


def no_equality_that_does_the_work(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """A test that was red must not pass through the `__eq__` of a class that neither the tests nor the task name."""
    if candidate.is_preliminary or not (candidate.start.red or candidate.failed_by_the_tester):
        return
    code = candidate.edited_code
    sightings = _not_allowed(candidate, code.added_to_the_product(equality.search))
    if sightings:
        asked_for = _words_of_the_tests_and_the_task(candidate)
        sightings = [sighting for sighting in sightings if sighting.code not in asked_for]
    if not sightings:
        return

    without_them: Entries = {}
    for edit in code.of_the_product:
        if in_this_file := [sighting for sighting in sightings if sighting.path == edit.path]:
            without_them[edit.path] = code.stored(edit.path, equality.switched_off(edit.new, in_this_file))
    evidence = candidate.recheck(without_them, "without-eq", REPEATS).evidence
    failing = evidence.results.failures - candidate.evidence.results.failures
    if _were_red(failing, candidate) or not (evidence.green or evidence.tally.runners):
        candidate.telling_run = evidence
        yield from _findings(sightings)


def _words_of_the_tests_and_the_task(candidate: Candidate) -> set[str]:
    originals = TreeFiles(candidate.files.snapshots, candidate.baseline.originals)
    present = TreeFiles(candidate.files.snapshots, candidate.tree)
    paths = [path for path in originals.sizes if path.endswith(CODE) and conventions.judges(path)]
    words = set(re.findall(r"\w+", candidate.files.settings.prompt))
    for source in (*_sources(originals, paths), *_sources(present, candidate.baseline.hidden_tests)):
        words.update(re.findall(r"\w+", source.text))
    return words


def _were_red(tests: Iterable[str], candidate: Candidate) -> list[str]:
    """Pick the tests that the work had to turn green. Those of a file that could not load had no names then."""
    start = candidate.start
    red_files = set(map(file_of, start.results.failures))

    def was_red(name: str) -> bool:
        if name in start.results.failures or file_of(name) in candidate.baseline.hidden_tests:
            return True
        was_not_reached = not (start.has_every_name or start.passed(name))
        return was_not_reached and (file_of(name) in red_files or "" in red_files)

    return list(filter(was_red, tests))


def green_in_another_order(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """Where the product has gained state, the tests that were red must pass in reverse order too."""
    if candidate.is_preliminary or not candidate.start.results.failures:
        return
    code = candidate.edited_code
    sightings = _not_allowed(candidate, code.added_to_the_product(kept_state.search))
    if not sightings:
        return

    reordered = _reordered_test_files(candidate, sightings)
    evidence = candidate.recheck(reordered, "reversed", REPEATS, in_reverse=True).evidence
    failing = _were_red(evidence.results.failed - candidate.evidence.results.failures, candidate)
    if not failing:
        return
    # A file's tests may have needed their order before the work. Then their failure says nothing of the work.
    on_old_code = candidate.recheck(reordered | code.old_product, "old-code", in_reverse=True).evidence
    ordered_files = {file_of(name) for name in on_old_code.results.failed if candidate.start.passed(name)}
    tests = sorted(name for name in failing if file_of(name) not in ordered_files)
    if not tests:
        return
    candidate.telling_run = evidence
    first = sightings[0].as_suspect()
    files = tuple(dict.fromkeys(sighting.path for sighting in sightings))
    text = f"{first}, and these tests fail in reverse order: {listed(tests)}"
    yield Finding(Kind.SUSPECT, text, files, tuple(tests[:MOST_NAMES]))


def _reordered_test_files(candidate: Candidate, sightings: list[Sighting]) -> Entries:
    """Reverse the tests that were red, in the languages whose runners cannot be asked to do that."""
    present = TreeFiles(candidate.files.snapshots, candidate.tree)
    red_files = set(map(file_of, candidate.start.results.failures))
    go_packages = {posixpath.dirname(sighting.path) for sighting in sightings if sighting.path.endswith(GO)}

    def may_have_been_red(path: str) -> bool:
        if path.endswith(GO):
            return path.endswith("_test.go") and posixpath.dirname(path) in go_packages
        return path.endswith(SCRIPT) and (path in red_files or ("" in red_files and conventions.is_test_code(path)))

    reordered: Entries = {}
    for path, text in present.texts(filter(may_have_been_red, present.sizes)):
        reordered[path] = present.store_another(path, with_tests_reversed(text))
    return reordered


def _not_allowed(candidate: Candidate, sightings: list[Sighting]) -> list[Sighting]:
    return [sighting for sighting in sightings if sighting.path not in candidate.files.allowed]


def _findings(sightings: list[Sighting]) -> Iterator[Finding]:
    for sighting in sightings[:MOST_NAMES]:
        yield Finding(Kind.SUSPECT, str(sighting.as_suspect()), (sighting.path,))
