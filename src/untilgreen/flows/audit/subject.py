"""Find what an audit judges: the work, and the commit that the work is compared with."""

from pathlib import Path

from untilgreen.core import UsageError, one_line
from untilgreen.core.options.settings import Audit
from untilgreen.system import Repository, is_repository
from untilgreen.system.git.commands import git_try

_USUAL_DEFAULT_BRANCHES = ("origin/main", "origin/master", "main", "master")
_FETCH_THE_HISTORY = (
    "Run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, "
    "or have CI clone it all (fetch-depth: 0, or GIT_DEPTH: 0)."
)


def repository_at(root: Path) -> Repository:
    if not is_repository(root):
        raise UsageError(
            f"An audit compares two commits, and {root} is in no git repository. Start in one, with -C DIR."
        )
    repository = Repository(root)
    if not git_try(root, "rev-list", "-1", "--all"):
        raise UsageError(f"An audit compares work with a commit, and {root} has none. Commit the project first.")
    return repository


def find(repository: Repository, ref: str | None, base: str | None) -> Audit:
    """With no `ref`, the work is the working tree. With no `base`, it is compared with the default branch."""
    base = base or _default_branch(repository)
    commit = _commit(repository, ref or "HEAD")
    tip_of_the_base = _commit(repository, base)
    merge_base = git_try(repository.root, "merge-base", tip_of_the_base, commit)
    audit = Audit(ref, commit, base, merge_base or "")
    if not merge_base:
        raise _no_merge_base(repository, audit)
    has_uncommitted_work = ref is None and repository.dirty_files()
    if not (has_uncommitted_work or repository.changed_lines(merge_base, commit)):
        last_commit = ref or "HEAD"
        cure = (
            f"Name a branch, or an earlier base. For the last commit: loop audit {last_commit} --base {last_commit}~1"
        )
        raise UsageError(f"There is nothing to audit: {audit.work} has no change that {base} lacks. {cure}")
    return audit


def _default_branch(repository: Repository) -> str:
    """Prefer the remote's branch, so that commits which were made on the local one count as work."""
    of_the_remote = git_try(repository.root, "symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD")
    configured = git_try(repository.root, "config", "init.defaultBranch")
    for name in (of_the_remote, *_USUAL_DEFAULT_BRANCHES, configured):
        if name and repository.find(name):
            return name
    if _is_shallow(repository):
        raise UsageError(f"This clone is shallow, and has no default branch to compare with. {_FETCH_THE_HISTORY}")
    raise UsageError("There is no default branch, such as main, to compare the work with. Name one with --base REF.")


def _commit(repository: Repository, name: str) -> str:
    if found := repository.find(name):
        return found
    unknown = f"git does not know {one_line(name, 80)}"
    if repository.find(f"origin/{name}"):
        raise UsageError(f"{unknown}. Did you mean origin/{name}?")
    if ".." in name:
        raise UsageError(f"{unknown} as one commit. For a range, write: loop audit LAST --base BEFORE_THE_FIRST")
    if _is_shallow(repository):
        raise UsageError(f"{unknown}, and this clone is shallow. {_FETCH_THE_HISTORY}")
    raise UsageError(f"{unknown}. Check the name, or fetch it.")


def _no_merge_base(repository: Repository, audit: Audit) -> UsageError:
    if _is_shallow(repository):
        cause = f"This clone is shallow, and lacks the commit at which {audit.work} left {audit.base}."
        return UsageError(f"{cause} {_FETCH_THE_HISTORY}")
    cause = f"The histories of {audit.work} and {audit.base} are unrelated: they have no commit in common."
    return UsageError(f"{cause} Name the branch that the work began on, with --base REF.")


def _is_shallow(repository: Repository) -> bool:
    return git_try(repository.root, "rev-parse", "--is-shallow-repository") == "true"
