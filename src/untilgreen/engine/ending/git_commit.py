"""Run `git commit` with the user's hooks. The branch and the index change only if the commit passes the check."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from untilgreen.core import text
from untilgreen.engine.ending.commit_check import CommitCheck, NotCommitted
from untilgreen.engine.ending.commit_files import head
from untilgreen.engine.run import Run
from untilgreen.system import Command, Tail
from untilgreen.system.git.commands import environment, git, git_text, joined, names, undirected
from untilgreen.system.secret_values import without_model_keys

_PATHS_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")
_OUTPUT_LIMIT = 400


def make_commit(run: Run, files: list[str], message: str, check: CommitCheck, users_files: set[str]) -> str:
    """Commit these files and return the commit. What is staged of `users_files` stays staged."""
    root = run.workspace.root
    parent = head(root)
    # Where a folder has replaced a file, git removes the file when it adds the folder's files.
    files = [path for path in files if not _is_folder(root / path)]
    staged = names(git(root, "diff", "-z", "--cached", "--name-only", "--no-renames"))
    try:
        with _copy_of_the_index(root) as index:
            _run_git_commit(run, files, message, index)
        commit = git_text(root, "rev-parse", "HEAD")
        _check_what_the_hooks_made(root, commit, parent, check)
        _update_the_index(root, files, keep=users_files.intersection(staged))
    except BaseException:
        _take_back(run, parent)
        raise
    return commit


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


@contextmanager
def _copy_of_the_index(root: Path) -> Iterator[str]:
    """Give git an index that can be thrown away. It lies beside the real index, where a sandbox lets git write."""
    index = root / git_text(root, "rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory(prefix="untilgreen-index-", dir=index.parent) as folder:
        copy = os.path.join(folder, "index")
        with suppress(FileNotFoundError):  # a new repository has no index
            shutil.copy2(index, copy)
        yield copy


def _run_git_commit(run: Run, files: list[str], message: str, index: str) -> None:
    root = run.workspace.root
    in_the_copy = {"GIT_INDEX_FILE": index}
    untracked = names(git(root, "ls-files", "-zo", "--exclude-standard"))
    new_files = sorted(set(files).intersection(untracked))
    if new_files:
        our_env = environment() | in_the_copy
        git(root, "add", "--intent-to-add", *_PATHS_FROM_STDIN, stdin=joined(new_files), env=our_env)

    # The user's hooks run, so the command has a timeout, and an environment with none of our settings.
    argv = ["git", "commit", "--only", "-m", message, *_PATHS_FROM_STDIN]
    pathspecs = joined(f":(top,literal){path}" for path in files)
    env = undirected(os.environ) | in_the_copy
    if run.settings.hide_keys:  # a hook may run the tests
        env = without_model_keys(env)
    output = Tail(_OUTPUT_LIMIT)
    ended = run.checkout.spawn(Command(argv, run.settings.check_timeout, env, pathspecs, role="check"), output.write)
    if ended.timed_out:
        detail = f"git commit had not ended after {text.duration(run.settings.check_timeout)}."
        raise NotCommitted("git commit timed out", detail, "Raise --check-timeout, or commit by hand.")
    if ended.code != 0:
        said = text.one_line(output.text(), _OUTPUT_LIMIT) or f"exit {ended.code}"
        cure = "Mend what git or your hook reports, or commit by hand."
        raise NotCommitted("git commit failed", f"git commit failed: {said}", cure)


def _check_what_the_hooks_made(root: Path, commit: str, parent: str | None, check: CommitCheck) -> None:
    replacements = check.replacements(commit)
    if check.has_passed(replacements):
        return
    # The commit is off the branch while it is checked, so that not even a crash leaves it there unchecked.
    _move_head(root, commit, parent, "take back a commit until it is checked")
    check.require_green(replacements, "Look at what your git hooks changed: it is still in the working tree.")
    _move_head(root, parent, commit, "the commit passed the check")


def _update_the_index(root: Path, files: list[str], keep: set[str]) -> None:
    """Bring the real index up to date with the new commit, including the files that a hook added."""
    committed = names(git(root, "diff-tree", "-r", "-z", "--root", "--name-only", "--no-commit-id", "HEAD"))
    paths = {*files, *committed} - keep
    if paths:  # with no path, git would reset the whole index
        git(root, "reset", "-q", *_PATHS_FROM_STDIN, stdin=joined(paths))


def _take_back(run: Run, parent: str | None) -> None:
    """Move the branch back if its tip is this run's commit. The user may have committed meanwhile."""
    root = run.workspace.root
    tip = head(root)
    if tip is None or tip == parent:
        return
    if f"Run: {run.state.run}" in git_text(root, "cat-file", "commit", tip):
        _move_head(root, tip, parent, "take back an unfinished commit")


def _move_head(root: Path, old: str | None, new: str | None, why: str) -> None:
    """Move the current branch, and fail if it is no longer at `old`. None stands for a branch with no commit."""
    change = ["HEAD", new] if new else ["-d", "HEAD"]
    git(root, "update-ref", "-m", f"untilgreen: {why}", *change, old or "")
