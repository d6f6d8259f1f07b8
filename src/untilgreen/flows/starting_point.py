"""Choose the commit that a run's worktrees start from, and refuse what cannot work in them."""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from untilgreen.config import project
from untilgreen.core import Entries, UsageError, text
from untilgreen.core.records import are_stored
from untilgreen.engine import Plan, inheritance
from untilgreen.judge import require_startable
from untilgreen.judge.check import own_code
from untilgreen.judge.files import frozen, holdout_location
from untilgreen.system import Repository, Snapshots, Workspace
from untilgreen.system.environments import untracked
from untilgreen.system.git import uncommitted
from untilgreen.system.git.commands import git, names


class StartingPoint(NamedTuple):
    commit: str
    notes: list[str]
    before_merging: str = ""  # the command that clears the user's uncommitted work out of a merge's way


class UncommittedWork(NamedTuple):
    files: set[str]
    left_out: list[str]  # changed submodules, and new files that are too large
    staying: set[str]  # the untracked files that are no work
    packages: list[str]  # folders of installed packages


def uncommitted_work(repository: Repository, except_for: Collection[str] = ()) -> UncommittedWork:
    dirty = repository.dirty_files()
    if not dirty:
        return UncommittedWork(set(), [], set(), [])
    root = repository.root
    files = untracked.survey(root)
    not_tracked = set(names(git(root, "ls-files", "-zo", "--exclude-standard")))
    changed = [path for path in dirty if path not in not_tracked]
    submodules = [path for path in changed if (root / path / ".git").exists()]
    work = {*changed, *files.new}.difference(submodules, except_for)
    left_out = sorted([*submodules, *not_tracked.intersection(files.large)])
    return UncommittedWork(work, left_out, not_tracked.difference(work, except_for), files.packages)


def of_the_checkout(repository: Repository, except_for: Collection[str] = ()) -> StartingPoint:
    """Start from what the user sees: HEAD, and on top of it a commit of their uncommitted work if they have any."""
    head = repository.commit("HEAD")
    root = repository.root
    work = uncommitted_work(repository, except_for)
    if not (work.files or work.left_out):
        return StartingPoint(head, [])

    trusted = {path: entry for path, entry in unverified_edits(root).items() if path in work.files}
    commit = uncommitted.commit(repository, head, work.files.difference(trusted), _versions(root, trusted))
    included = tuple(repository.changed_lines(head, commit))
    notes = []
    stash = ""
    if included:
        stash = _stash_command(work.staying, work.packages)
        notes.append(_on_merging(included, stash))
    if work.left_out:
        notes.append(f"warning: the work starts without your changes to {text.listed(work.left_out)}")
    if trusted:
        edits = f"an earlier run's unverified edits to {text.listed(sorted(trusted))}"
        notes.append(f"warning: the work starts without {edits}. To accept those edits, commit them.")
    return StartingPoint(commit, notes, stash)


def of_a_commit(repository: Repository, name: str) -> StartingPoint:
    """Start from exactly this commit, as a comparison does so that it can be repeated."""
    commit = repository.commit(name)
    notes = []
    if dirty := repository.dirty_files():
        notes.append(
            f"warning: the work starts from commit {commit[:10]}, without your changes to {text.listed(dirty)}"
        )
    return StartingPoint(commit, notes)


def unverified_edits(root: Path) -> Entries:
    """Find the trusted version of each file in which an earlier run's agent may have weakened the check."""
    workspace = Workspace(root)
    return inheritance.unverified_work(inheritance.latest_run(workspace), workspace)


def _versions(root: Path, entries: Entries) -> dict[str, uncommitted.Version]:
    store = Snapshots(Workspace(root)).store
    versions = {}
    for path, entry in entries.items():
        if entry and are_stored(entry):
            versions[path] = (entry.mode, git(store, "--git-dir=.", "cat-file", "blob", entry.blob))
    return versions


def _stash_command(stays: set[str], packages: list[str]) -> str:
    """The untracked files that stay are on no branch, so a stash that took them would hold their only copy."""
    outermost = set()
    for path in stays:
        folders = [folder for folder in packages if path.startswith(f"{folder}/")]
        if folders or not untracked.is_in_a_cache(path):
            outermost.update(folders or [path])
    if not outermost:
        return "git stash -u"
    exclusions = [f":(top,exclude,literal){path}" for path in sorted(outermost)]
    return shlex.join(["git", "stash", "-u", "--", ":/", *exclusions])


def _on_merging(included: tuple[str, ...], stash: str) -> str:
    start = f"The work starts with your uncommitted changes to {text.listed(included)}, as a commit of their own."
    return f"{start} git will not merge the result over them: run `{stash}` before you merge."


def scripts_of(plan: Plan) -> list[str]:
    """List the workspace's files that the check runs."""
    root = Workspace.around(plan.cwd).root
    found = frozen.deciding_files(plan.settings.checks, root, plan.cwd, project.Project(plan.cwd))
    return [path for path in found if not os.path.isabs(path) and os.path.basename(path) != project.NAME]


def vet(plan: Plan, repository: Repository, base: str) -> None:
    """Refuse a check that cannot work in a worktree that starts from the commit `base`."""
    settings = plan.settings
    if not settings.setup:  # which may make the check's program
        require_startable(settings, plan.cwd)
        _require_the_scripts(plan, repository, base)
    commands = filter(None, (*settings.checks, settings.measure))
    own_code.require_relative_paths(commands, repository.root, plan.cwd, base)


def _require_the_scripts(plan: Plan, repository: Repository, base: str) -> None:
    """A comparison starts without uncommitted work. Ignored scripts and installed packages are copied instead."""
    for path in set(scripts_of(plan)).intersection(repository.dirty_files()):
        by_full_path = any(str(repository.root / path) in command for command in plan.settings.checks)
        if repository.read(base, path) is None and not by_full_path and not _is_installed(path, repository.root):
            cause = f"The check needs {path}, which is not in commit {base[:10]}, where worktrees start."
            raise UsageError(f"{cause} Commit it, or make it with --setup CMD.")


def _is_installed(path: str, root: Path) -> bool:
    return any(path.startswith(f"{folder}/") for folder in untracked.survey(root).packages)


def portable_holdout(command: str | None, root: Path, cwd: Path) -> str | None:
    """Vet the hold-out against the user's checkout, and make its `../` paths mean the same from a worktree."""
    if not command:
        return None
    holdout_location.vet(command, root, cwd)

    def absolute(found: re.Match[str]) -> str:
        path = Path(os.path.normpath(cwd / found[0]))
        is_outside = path.exists() and not path.is_relative_to(root)
        return shlex.quote(str(path)) if is_outside else found[0]

    return re.sub(r"""(?<![^\s=])\.\./[^\s"';|&<>()]*""", absolute, command)
