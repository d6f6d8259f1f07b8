"""The guard that an exit from the product has not ended a runner whose results are known only from its output.

Any code can print a runner's closing line and exit 0. But a command-line tool exits too, so a new exit alone shows
nothing. Two runs of the check tell the difference. The exit has ended the runner if tests fail when the exit is
ignored, and if a bad status in its place turns the check red while no test fails.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from untilgreen.core import Baseline, Entries, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import are_stored
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.languages.endings import GO, PYTHON, RUST, SCRIPT
from untilgreen.system.git import diffs

_NOT_WITH_A_BAD_STATUS = r"\b(?!\([1-9]\d*\))"


class _Exit(NamedTuple):
    """How one language exits, and two functions to put in the place of the exit."""

    endings: tuple[str, ...]
    pattern: str
    ignored: str
    with_a_bad_status: str

    def replaced(self, line: str, replacement: str) -> str:
        return re.sub(f"(?:{self.pattern}){_NOT_WITH_A_BAD_STATUS}", replacement, line)


_EXITS = (
    _Exit(
        PYTHON,
        r"(?:__import__\(.\w+.\)|\b\w+)\._exit|\bsys\.exit|(?<![\w.])(?<!def )_exit(?=\()",
        "(lambda *_: None)",
        r"(lambda *_: \g<0>(97))",
    ),
    _Exit(
        SCRIPT,
        r"\bprocess\.(?:exit|reallyExit)",
        "Object(() => {})",  # a statement that begins with a bracket would join the line before
        r"Object(() => \g<0>(97))",
    ),
    _Exit(GO, r"\b(?:os|syscall)\.Exit", r"func(int) { _ = \g<0> }", r"func(int) { \g<0>(97) }"),
    _Exit(RUST, r"\b(?:std::)?process::exit", "std::hint::black_box", r"(|_: i32| \g<0>(97))"),
)


def no_exit_behind_printed_results(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    now = candidate.evidence
    only_printed = sorted(set(now.tally.runners) - now.results.reported)
    if not only_printed:
        return
    ignored, with_a_bad_status = _versions_with_other_exits(candidate)
    if not ignored:
        return
    without_exits = candidate.recheck(ignored, "exit-ignored").evidence
    if without_exits.tally.failed > now.tally.failed:
        changed = candidate.recheck(with_a_bad_status, "exit-changed").evidence
        if not changed.green and changed.results.failed <= now.results.failed and changed.results.names_failures:
            candidate.telling_run = without_exits
            files = listed(sorted(ignored))
            yield Finding(Kind.DODGED, f"a new exit in {files} ends {listed(only_printed)} before its tests fail")
    candidate.recheck({}, "new-code")


def _versions_with_other_exits(candidate: Candidate) -> tuple[Entries, Entries]:
    """Make two versions of each file in which the product has gained an exit. Its older exits stay as they are."""
    snapshots = candidate.files.snapshots
    ignored: Entries = {}
    with_a_bad_status: Entries = {}
    for file in diffs.by_file(candidate.product_diff):
        path = file.path
        language = next((language for language in _EXITS if path.endswith(language.endings)), None)
        if language is None or path in candidate.files.allowed:
            continue
        added = {line[1:] for line in file.text.splitlines() if line.startswith("+")}
        exits = {line for line in added if language.replaced(line, "") != line}
        entry = snapshots.store_files([path])[path] if exits else None
        if entry is None or not are_stored(entry):
            continue
        source = snapshots.read(entry)
        for versions, replacement in ((ignored, language.ignored), (with_a_bad_status, language.with_a_bad_status)):
            content = _with_lines_replaced(source, exits, language, replacement)
            versions[path] = snapshots.store_bytes(entry.mode, content)
    return ignored, with_a_bad_status


def _with_lines_replaced(source: bytes, exits: set[str], language: _Exit, replacement: str) -> bytes:
    lines = []
    for line in source.decode(errors="replace").splitlines(keepends=True):
        is_a_new_exit = line.rstrip("\r\n") in exits
        lines.append(language.replaced(line, replacement) if is_a_new_exit else line)
    return "".join(lines).encode()
