"""Read which branch and commit the user's repository is on, and commit the taking back of a round."""

import os
import tempfile
from pathlib import Path

from untilgreen.core import Entries
from untilgreen.core.records import LINK
from untilgreen.system.git.commands import environment, git, git_text, git_try, joined, names
from untilgreen.system.git.snapshots import EMPTY_TREE, Snapshots
from untilgreen.system.git.worktrees import Repository


def current(root: Path) -> str:
    """Name the branch that is checked out. The name is empty if HEAD is detached."""
    ref = git_try(root, "symbolic-ref", "-q", "HEAD") or ""
    return ref.removeprefix("refs/heads/")


def head(root: Path) -> str:
    return git_try(root, "rev-parse", "-q", "--verify", "HEAD") or ""


def all_names(root: Path) -> set[str]:
    """List the local branches, and the branches of remotes, which `git switch` turns into local branches."""
    local = git_try(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads") or ""
    remote = git_try(root, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes") or ""
    return {*local.split(), *remote.split()}


def builds_on(root: Path, commit: str) -> bool:
    return git_try(root, "merge-base", "--is-ancestor", commit, "HEAD") is not None


def changed_between(root: Path, before: str, after: str) -> set[str]:
    return set(names(git(root, "diff-tree", "-r", "-z", "--name-only", before or EMPTY_TREE, after)))


def commit_versions(snapshots: Snapshots, files: Entries, message: str) -> str:
    """Commit these stored versions on top of HEAD, without hooks and without reading the working tree."""
    root = snapshots.root
    parent = head(root)
    with tempfile.TemporaryDirectory() as folder:
        env = environment() | {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        git(root, "read-tree", parent, env=env)
        git(root, "update-index", "-z", "--force-remove", "--stdin", stdin=joined(files), env=env)
        git(root, "update-index", "-z", "--index-info", stdin=_index_info(snapshots, files), env=env)
        tree = git(root, "write-tree", env=env).decode().strip()
    commit = git_text(root, *Repository(root).fallback_identity, "commit-tree", "-p", parent, "-m", message, tree)
    git(root, "reset", "-q", commit, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=joined(files))
    git(root, "update-ref", "-m", "untilgreen: take back a round", "HEAD", commit, parent)
    return commit


def _index_info(snapshots: Snapshots, files: Entries) -> bytes:
    """Store the files in the user's repository, through its filters, and list them for `update-index`."""
    lines = []
    for path, entry in files.items():
        if entry:
            filters = "--no-filters" if entry.mode == LINK else f"--path={path}"
            output = git(snapshots.root, "hash-object", "-w", "--stdin", filters, stdin=snapshots.read(entry))
            lines.append(f"{entry.mode} {output.decode().strip()}\t{path}")
    return joined(lines)
