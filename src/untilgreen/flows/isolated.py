"""A run in a worktree: `--worktree`, and what graphs, tickets and trials share with it.

A worktree has the name of its run and exists only while that goes on. Between times, the work is on the branch.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from untilgreen.core import text
from untilgreen.core.errors import UsageError
from untilgreen.core.records import FINAL_OUTCOMES
from untilgreen.core.settings import Settings
from untilgreen.core.state import State
from untilgreen.engine import committing, driver, lifecycle
from untilgreen.engine.config import Plan
from untilgreen.engine.run import Run, Watcher
from untilgreen.system import worktrees
from untilgreen.system.git import environment, git_try
from untilgreen.system.journal import Journal, new_run_id
from untilgreen.system.processes import Identity
from untilgreen.system.secrets import unmask
from untilgreen.system.supervisor import Supervisor
from untilgreen.system.workspace import Workspace
from untilgreen.system.worktrees import BRANCHES, Repository, Worktree
from untilgreen.verify import frozen, holdout, project
from untilgreen.verify.check import Checker, require_startable

CHECKOUT = "LOOP_CHECKOUT"  # tells --setup where the user's checkout is


def scripts_of(plan: Plan) -> list[str]:
    """The workspace's files that the check runs."""
    root = Workspace.around(plan.cwd).root
    found = frozen.deciding_files(plan.settings.checks, root, plan.cwd, project.Project(plan.cwd))
    return [path for path in found if not os.path.isabs(path) and os.path.basename(path) != project.NAME]


def vet(plan: Plan, repository: Repository, base: str) -> list[str]:
    """Refuse a check that cannot work in a worktree. Returns what to warn of."""
    root, settings = repository.root, plan.settings
    if not settings.setup:  # which may make the check's program
        require_startable(settings, plan.cwd)
    for path in scripts_of(plan):
        committed = git_try(root, "cat-file", "-e", f"{base}:{path}") is not None
        by_full_path = any(str(root / path) in command for command in settings.checks)
        if committed and by_full_path:
            raise UsageError(f"The check runs {root / path}, which may judge your checkout. Give a relative path.")
        if not (committed or by_full_path or settings.setup):
            raise UsageError(
                f"The check needs {path}, which is not in commit {base[:10]}, where worktrees start. "
                "Commit it, or make it with --setup CMD."
            )
    dirty = committing.dirty_files(Workspace(root))
    warning = f"warning: the work starts from commit {base[:10]}, without your changes to {text.listed(dirty)}"
    return [warning] if dirty else []


def portable_holdout(command: str | None, root: Path, cwd: Path) -> str | None:
    """The hold-out, vetted against the user's checkout, with `../` paths made to mean the same from a worktree."""
    if not command:
        return None
    holdout.vet(command, root, cwd)

    def absolute(found: re.Match[str]) -> str:
        path = Path(os.path.normpath(cwd / found[0]))
        return shlex.quote(str(path)) if path.exists() and not path.is_relative_to(root) else found[0]

    return re.sub(r"""(?<![^\s=])\.\./[^\s"';|&<>()]*""", absolute, command)


def supervisor_of(name: str) -> Supervisor:
    """For what runs in a worktree outside any run. Its note lets a successor end what is left."""
    return Supervisor(name, note=worktrees.holder(name) / "process")


def enter(tree: Worktree, folder: Path) -> Path:
    """That folder of the worktree. From now on, no variable leads a command back to the user's repository."""
    inside = tree.root / folder
    inside.mkdir(parents=True, exist_ok=True)
    for name in os.environ.keys() - environment().keys():
        del os.environ[name]
    os.environ["PWD"] = str(inside)
    return inside


def set_up(tree: Worktree, inside: Path, command: str | None, checkout: Path, timeout: float) -> float:
    """Returns the seconds that it took."""
    if not command:
        return 0
    env = {**os.environ, CHECKOUT: str(checkout)}
    result = Checker(supervisor_of(tree.name), inside, env, timeout).run(command)
    if not result.passed:
        cure = "Raise --round-timeout, or mend" if result.status.startswith("timed out") else "Mend"
        raise UsageError(
            f"--setup failed ({result.status}), so the agent was not called there. {cure} the command "
            f"`{text.one_line(command, 80)}`. Its output:\n{result.digest.text(1500)}".rstrip()
        )
    tree.note_the_setup()
    return result.seconds


def keep_work(tree: Worktree, state: State, branch: str, title: str = "") -> list[str]:
    """Put the work on the branch, without the set-up's files and the check's. Returns where the rest of it went."""
    if not tree.start:  # it was saved, and a kill cut its removal or its making again
        return []
    message = committing.message(state, state.stop.outcome if state.stop else "interrupted", title)
    work, aside, notes = state.touched | state.persons_files, _aside(state.run), []
    with tree.saving(branch):
        work |= tree.unsnapshotted(work | state.check_outputs)
        tree.publish(tree.commit(work, message), branch)
        if strays := tree.publish_strays(branch):
            notes.append(f"The agent's other branches and its stash are on {text.listed(strays)}.")
        if ignored := sorted(tree.ignored() - work):
            for path in ignored:
                _move(path, tree.root, aside)
            notes.append(f"New files that git ignores ({text.listed(ignored)}) are in {aside}")
    return notes


def _aside(run: str) -> Path:
    return Journal(run).folder / "ignored"


def settle_in(tree: Worktree, run: Run) -> None:
    """A resumed run gets its ignored files back, unless their place is taken or git no longer ignores them."""
    run.never_committed, aside = tree.ignored, _aside(run.state.run)
    kept = [str(path.relative_to(aside)) for path in aside.rglob("*") if path.is_symlink() or path.is_file()]
    # The set-up may have made a folder on the way a link to somewhere else.
    free = [path for path in kept if os.path.realpath(tree.root / path) == str(tree.root / path)]
    for path in tree.would_ignore([path for path in free if not os.path.lexists(tree.root / path)]):
        with suppress(OSError):
            _move(path, aside, tree.root)


def _move(path: str, source: Path, target: Path) -> None:
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    os.replace(source / path, target / path)


def start(plan: Plan, watcher: Watcher) -> Run:
    repository, name = Repository(Workspace.around(plan.cwd).root), new_run_id()
    base = repository.commit("HEAD")
    warnings = vet(plan, repository, base)
    hidden = portable_holdout(plan.holdout, repository.root, plan.cwd)
    _sweep()
    tree = Worktree(repository, name)
    try:
        inside = _prepare(tree, base, plan.cwd, plan.settings, watcher)
        about = {"checkout": str(repository.root), "checkout_cwd": str(plan.cwd), "base": base}
        run = driver.start(plan._replace(cwd=inside, holdout=hidden), watcher, run_id=name, **about)
    except BaseException:
        tree.remove()
        raise
    settle_in(tree, run)
    Workspace(repository.root).add_run(name)
    for note in (f"working on branch {BRANCHES}{name}, in {tree.root}", *warnings):
        run.note(note)
    return run


def _prepare(tree: Worktree, commit: str, cwd: Path, settings: Settings, watcher: Watcher) -> Path:
    worktrees.holder(tree.name).mkdir(exist_ok=True)
    (worktrees.holder(tree.name) / "owner").write_text(json.dumps(Identity.of(os.getpid())))
    tree.create(commit, BRANCHES + tree.name)
    inside = enter(tree, cwd.relative_to(tree.repository.root))
    if settings.setup:
        watcher.show("private", f"setting up the worktree: {text.one_line(settings.setup)}")
        set_up(tree, inside, unmask(settings.setup), tree.repository.root, settings.round_timeout)
    return inside


def _sweep() -> None:
    """Clear up after starts that were killed before they had a run to resume or stop."""
    for name in worktrees.all_names():
        with suppress(OSError, ValueError):
            owner = Identity(*json.loads((worktrees.holder(name) / "owner").read_bytes()))
            if not owner.alive() and not Journal(name).path.exists():
                supervisor_of(name).end_orphans()
                worktrees.remove(name)


def _worktree_of(journal: Journal) -> Worktree:
    return Worktree(Repository(Path(journal.started()["checkout"])), journal.run)


def finish(run: Run) -> None:
    put_away(run.journal, run.watcher)
    # If the journal could not take the end of the run, only the state in memory knows of it.
    run.state = run.state._replace(closing=run.journal.state().closing)


def put_away(journal: Journal, watcher: Watcher) -> State:
    """For a run that has stopped: its work goes on its branch, and its worktree goes."""
    with closing(journal):
        run = lifecycle.take_over(journal, watcher, patience=20)  # `loop stop` and the runner both come here
        tree, branch = _worktree_of(journal), BRANCHES + journal.run
        if stop := run.state.stop:
            supervisor_of(tree.name).end_orphans()
            if tree.start and "branch" not in run.state.closing.get("extras", {}):
                notes = [f"The work is committed on branch {branch}.", *keep_work(tree, run.state, branch)]
                extras = {"branch": branch, "commit_note": " ".join(notes)}
                advice = {"next": f"To take it: git merge {branch}"} if stop.outcome == "verified" else {}
                run.record("published", extras={**extras, **advice})
            tree.remove()
        return run.state


def reopen(journal: Journal, changes: Mapping[str, Any], watcher: Watcher) -> Run:
    """Like driver.reopen. What the user has committed on the branch meanwhile is part of the run."""
    state, tree = journal.state(), _worktree_of(journal)
    root, cwd = tree.repository.root, Path(journal.started()["checkout_cwd"])
    if state.stop:
        put_away(journal, watcher)
        if state.stop.outcome in FINAL_OUTCOMES:
            return driver.reopen(journal, changes, watcher)  # which refuses
    tree.repository.require_unused(BRANCHES + journal.run)
    hidden = changes.get("holdout") or (holdout.configured(root) if state.settings.holdout else None)
    changes = {**changes, "holdout": portable_holdout(hidden, root, cwd)}
    if state.stop:
        try:
            _prepare(tree, tree.repository.commit(BRANCHES + journal.run), cwd, state.settings, watcher)
            run = driver.reopen(journal, changes, watcher)
        except BaseException:
            tree.remove()
            raise
    else:  # killed, and its worktree is as it left it; or alive, and then this is refused
        enter(tree, cwd.relative_to(root))
        run = driver.reopen(journal, changes, watcher)
    settle_in(tree, run)
    return run
