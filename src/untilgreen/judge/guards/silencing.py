"""The guard that a green must hold without the new comments and casts that switch a checker off."""

from collections.abc import Iterator
from typing import NamedTuple

from untilgreen.core import Baseline, Entries
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import MOST_NAMES, Suspect
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.files.guarded import GuardedFiles
from untilgreen.judge.tricks import silencers
from untilgreen.judge.tricks.edited_code import EditedCode


class WithoutSilencers(NamedTuple):
    files: Entries  # the versions to put in place
    removed: list[Suspect]


def without_silencers(
    code: EditedCode, files: GuardedFiles, baseline: Baseline, is_the_task_a_checker: bool
) -> WithoutSilencers:
    """Take the doubtful silencers out of the worker's edits, unless the user has allowed their file."""
    versions: Entries = {}
    removed = []
    for file in silencers.without_doubtful_silencers(code.edits, is_the_task_a_checker):
        if file.path in files.allowed or file.path in baseline.written_tests:
            continue
        versions[file.path] = code.stored(file.path, file.text)
        removed += [sighting.as_suspect() for sighting in file.removed]
    return WithoutSilencers(versions, removed)


def no_needed_silencer(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    if candidate.is_preliminary:
        return
    start = candidate.start
    was_red_without_a_test = bool(start.red) and not start.results.failures
    unsilenced = without_silencers(candidate.edited_code, candidate.files, baseline, was_red_without_a_test)
    if not unsilenced.files:
        return
    evidence = candidate.recheck(unsilenced.files, "unsilenced", REPEATS).evidence
    if evidence.green:
        return
    candidate.telling_run = evidence
    for line in unsilenced.removed[:MOST_NAMES]:
        yield Finding(Kind.SUSPECT, str(line), (line.path,))
