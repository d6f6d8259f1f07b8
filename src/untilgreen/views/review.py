"""What a person is shown of a run that needs review."""

from pathlib import Path

from untilgreen.core import State, text
from untilgreen.core.done.findings import Kind, files_of
from untilgreen.system import Journal
from untilgreen.views.report_blocks import read_log
from untilgreen.views.round_report import diff_between

_LONGEST_EXCERPT = 6000
_MOST_FILES = 500  # in one git command


def evidence(state: State) -> str:
    """Give the edits or the tests that the review is about. It goes before the closing lines."""
    if state.ending.outcome != "needs_review":
        return ""
    folder = Journal(state.run).round_folder(state.round)
    kinds = {finding.kind for finding in state.findings_to_review}
    if Kind.WRONG_TEST in kinds:
        return _excerpt(folder / "doubted-tests.txt")
    if Kind.DISPUTED in kinds:
        return _excerpt(folder / "feedback.txt")
    return _excerpt(folder / "watched.diff") if kinds & {Kind.EDITED, Kind.DOUBTED} else ""


def evidence_with_the_diff(state: State) -> str:
    """Give what a person needs in order to accept the work at once."""
    if shown := evidence(state):
        return shown
    paths = files_of(state.findings_to_review) or list(state.files_changed or ())
    in_the_workspace = [path for path in paths if not path.startswith("/")][:_MOST_FILES]
    if not in_the_workspace:
        return ""
    diff = diff_between(state, state.baseline.originals, state.tree, in_the_workspace)
    return text.clip(diff, 2 * _LONGEST_EXCERPT)


def _excerpt(path: Path) -> str:
    return text.clip(read_log(path), _LONGEST_EXCERPT)
