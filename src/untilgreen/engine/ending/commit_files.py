"""Compare the files that a clone of a commit would have with the files in the working tree."""

import os
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Entry
from untilgreen.core.records import LINK
from untilgreen.system import Snapshots, is_repository
from untilgreen.system.git.commands import differing_from, git, git_text, git_try, names

_SUBMODULE = "160000"


class CommittedFile(NamedTuple):
    repository: Path  # the project, or one of its submodules
    path: str  # within that repository
    mode: str
    object_id: str

    def store(self, snapshots: Snapshots) -> Entry:
        """Store the file as git would check it out, with its filters and line ends applied."""
        how = ["blob"] if self.mode == LINK else ["--filters", f"--path={self.path}"]
        content = git(self.repository, "cat-file", *how, self.object_id)
        return snapshots.store_bytes(self.mode, content)


def head(root: Path) -> str | None:
    """Return the current commit, or None on a branch that has no commit yet."""
    return git_try(root, "rev-parse", "--verify", "-q", "HEAD")


def head_or_empty_tree(root: Path) -> str:
    return head(root) or git_text(root, "hash-object", "-t", "tree", os.devnull)


def differences(root: Path, commit: str, present: set[str]) -> dict[str, CommittedFile | None]:
    """Map each path that differs to the commit's version, or to None if the commit lacks the file.

    `present` lists the files of the working tree. Submodules are compared with the commits that `commit` pins.
    """
    files, submodules = _contents(root, commit)
    found: dict[str, CommittedFile | None] = {}
    for path in differing_from(root, commit, _possibly_changed(root, commit) & files.keys()):
        found[path] = files[path]

    lacking = present - files.keys()
    for folder, pinned in submodules.items():
        prefix = f"{folder}/"
        inside = {path for path in lacking if path.startswith(prefix)}
        lacking -= inside
        if _has_commit(root / folder, pinned):
            present_there = {path.removeprefix(prefix) for path in inside}
            for path, version in differences(root / folder, pinned, present_there).items():
                found[prefix + path] = version
    return found | dict.fromkeys(lacking)


def _contents(root: Path, commit: str) -> tuple[dict[str, CommittedFile], dict[str, str]]:
    """List the commit's files, and the commit that it pins for each submodule."""
    files = {}
    submodules = {}
    for line in names(git(root, "ls-tree", "-rz", commit)):
        header, _, path = line.partition("\t")
        mode, _, object_id = header.split()
        if mode == _SUBMODULE:
            submodules[path] = object_id
        else:
            files[path] = CommittedFile(root, path, mode, object_id)
    return files, submodules


def _possibly_changed(root: Path, commit: str) -> set[str]:
    """List the files that git reports as changed, and the files that the index tells git not to look at."""
    paths = set(names(git(root, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules", commit, "--")))
    for line in names(git(root, "ls-files", "-zv")):
        tag, _, path = line.partition(" ")
        is_assumed_unchanged = tag == "h"
        # A skipped file that is absent lies outside a sparse checkout, which is no change.
        is_skipped_but_present = tag in ("S", "s") and os.path.lexists(root / path)
        if is_assumed_unchanged or is_skipped_but_present:
            paths.add(path)
    return paths


def _has_commit(folder: Path, commit: str) -> bool:
    return is_repository(folder) and git_try(folder, "cat-file", "-e", commit) is not None
