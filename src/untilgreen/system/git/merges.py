"""Merges that an agent finishes, and files that a branch has moved."""

import re
from pathlib import Path

from untilgreen.system.git.commands import NO_HOOKS, GitError, git, names

# The name by which a merged commit appears in the conflict markers. Ordinary merges and test data do not use it.
_LABEL = "loop/earlier-work"
_OUR_MARKER = re.compile(rb"^>{7,} " + _LABEL.encode(), re.MULTILINE)


def conflicted_files(root: Path) -> list[str]:
    return names(git(root, "diff", "-z", "--name-only", "--diff-filter=U"))


def merge_into_the_files(root: Path, commit: str, identity: tuple[str, ...]) -> list[str]:
    """Merge the commit into the working tree alone, with markers where it conflicts. Returns the files in conflict."""
    git(root, *NO_HOOKS, "update-ref", f"refs/{_LABEL}", commit)
    git(root, *NO_HOOKS, "reset", "-q", "--hard", "--no-recurse-submodules")  # the check may have rewritten files
    try:
        git(root, *NO_HOOKS, *identity, "merge", "-q", "--squash", "--ff", "--no-verify-signatures", _LABEL)
    except GitError:
        if not conflicted_files(root):
            raise
    conflicts = conflicted_files(root)
    git(root, *NO_HOOKS, "reset", "-q")
    return conflicts


def has_our_markers(content: bytes) -> bool:
    return bool(_OUR_MARKER.search(content))


def new_path(root: Path, before: str, after: str, path: str) -> str | None:
    """Find where a file was moved to between two commits."""
    fields = names(git(root, "diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", before, after))
    moves = dict(zip(fields[1::3], fields[2::3], strict=True))
    return moves.get(path)
