"""A run in a worktree: `--worktree`, and what graphs, tickets and trials share with it.

A worktree has the name of its run and exists only while that goes on. Between times, the work is on the branch.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from untilgreen.config import project
from untilgreen.core import CheckError, Options, Settings, State, UsageError, text
from untilgreen.core.events import Published, Started
from untilgreen.engine import Context, Plan, Run, Watcher, confinement, job, take_over
from untilgreen.engine.confinement import Confinement, Situation
from untilgreen.engine.ending.committing import commit_message
from untilgreen.engine.entries import driver
from untilgreen.engine.methods.test_first import unpublished_hidden_tests
from untilgreen.judge import Checker, require_startable
from untilgreen.judge.check import missing_packages
from untilgreen.judge.files import frozen, holdout_location
from untilgreen.system import (
    Checkout,
    Identity,
    Journal,
    Pulse,
    Supervisor,
    Workspace,
    as_typed,
    named_paths,
    new_run_id,
)
from untilgreen.system.git import worktrees
from untilgreen.system.git.commands import GitError, git_try, undirected
from untilgreen.system.git.worktrees import Repository, Worktree, branch_name

CHECKOUT = "LOOP_CHECKOUT"  # tells --setup where the user's checkout is


def scripts_of(plan: Plan) -> list[str]:
    """List the workspace's files that the check runs."""
    root = Workspace.around(plan.cwd).root
    found = frozen.deciding_files(plan.settings.checks, root, plan.cwd, project.Project(plan.cwd))
    return [path for path in found if not os.path.isabs(path) and os.path.basename(path) != project.NAME]


def vet(plan: Plan, repository: Repository, base: str) -> list[str]:
    """Refuse a check that cannot work in a worktree. Returns what to warn of."""
    root, settings = repository.root, plan.settings
    if not settings.setup:  # which may make the check's program
        require_startable(settings, plan.cwd)
        _refuse_installed_programs(plan, root)
    for path in scripts_of(plan):
        committed = git_try(root, "cat-file", "-e", f"{base}:{path}") is not None
        by_full_path = any(str(root / path) in command for command in settings.checks)
        if committed and by_full_path:
            raise UsageError(f"The check runs {root / path}, which may judge your checkout. Give a relative path.")
        if not (committed or by_full_path or settings.setup):
            cause = f"The check needs {path}, which is not in commit {base[:10]}, where worktrees start."
            raise UsageError(f"{cause} Commit it, or make it with --setup CMD.")
    dirty = repository.dirty_files()
    warning = f"warning: the work starts from commit {base[:10]}, without your changes to {text.listed(dirty)}"
    return [*([warning] if dirty else []), *missing_packages.on_editable_installs(root, settings)]


def _refuse_installed_programs(plan: Plan, root: Path) -> None:
    checks = [check for check in plan.settings.checks if str(root) not in check]
    programs = [(path, check) for check in checks for path, is_run in named_paths(check, plan.cwd) if is_run]
    inside = [os.path.relpath(path, root) for path, check in programs if f"/{path.name}" in check]
    for folder in missing_packages.package_folders(root) if inside else ():
        if program := next((path for path in inside if path.startswith(f"{folder}/")), None):
            raise CheckError(f"The check runs {program}, so no agent was called. {missing_packages.cure(folder)}")


def portable_holdout(command: str | None, root: Path, cwd: Path) -> str | None:
    """Vet the hold-out against the user's checkout, and make its `../` paths mean the same from a worktree."""
    if not command:
        return None
    holdout_location.vet(command, root, cwd)

    def absolute(found: re.Match[str]) -> str:
        path = Path(os.path.normpath(cwd / found[0]))
        return shlex.quote(str(path)) if path.exists() and not path.is_relative_to(root) else found[0]

    return re.sub(r"""(?<![^\s=])\.\./[^\s"';|&<>()]*""", absolute, command)


def supervisor_of(name: str, pulse: Pulse = lambda: None) -> Supervisor:
    """Make the supervisor of what runs in a worktree outside any run. Its note lets a successor end what is left."""
    return Supervisor(name, pulse, worktrees.holder(name) / "process")


def checkout_of(
    tree: Worktree, folder: Path, env: Mapping[str, str] = os.environ, pulse: Pulse = lambda: None
) -> Checkout:
    """Open that folder of the worktree. No variable leads a command from there back to the user's repository."""
    cwd, workspace = tree.root / folder, Workspace(tree.root, scratch=worktrees.holder(tree.name))
    cwd.mkdir(parents=True, exist_ok=True)
    return Checkout(cwd, workspace, supervisor_of(tree.name, pulse), {**undirected(env), "PWD": str(cwd)})


def set_up(tree: Worktree, checkout: Checkout, settings: Settings, users_root: str) -> float:
    """Run --setup, if there is one. Returns the seconds that it took."""
    if not settings.setup:
        return 0
    ran = Checker(checkout, Settings(check_timeout=settings.round_timeout), {CHECKOUT: users_root}).run(settings.setup)
    if not ran.passed:
        cure = "Raise --round-timeout, or mend" if ran.exit.timed_out else "Mend"
        cure += f" the command `{text.one_line(settings.setup, 80)}`. Its output:\n{ran.digest.text(1500)}".rstrip()
        raise UsageError(f"--setup failed ({ran.status}), so the agent was not called there. {cure}")
    tree.note_the_setup()
    return ran.exit.seconds


def keep_work(tree: Worktree, state: State, branch: str, title: str = "") -> list[str]:
    """Put the work on the branch, without the set-up's files and the check's. Returns where the rest of it went."""
    if not tree.start:  # it was saved, and a kill cut its removal or its making again
        return []
    message = commit_message(state, state.stop.outcome if state.stop else "interrupted", title)
    work, aside, notes = state.baseline.touched | state.persons_files, Journal(state.run).folder / "ignored", []
    with tree.saving(branch):
        work |= tree.unsnapshotted(work | state.baseline.check_outputs)
        tree.publish(tree.commit(work - unpublished_hidden_tests(state), message), branch)
        if strays := tree.publish_strays(branch):
            notes.append(f"The agent's other branches and its stash are on {text.listed(strays)}.")
        if ignored := tree.set_ignored_aside(work, aside):
            notes.append(f"New files that git ignores ({text.listed(ignored)}) are in {aside}")
    return notes


def keep_tests(tree: Worktree, state: State, branch: str) -> None:
    """Put a writer's visible tests on the branch. Its own commits stay behind, since they may hold the hidden ones."""
    if tree.start:
        visible = (state.baseline.touched | state.persons_files) - unpublished_hidden_tests(state)
        subject = text.one_line(state.settings.task, 60)
        with tree.saving(branch):
            tree.set_head(tree.start)
            tree.publish(tree.commit(visible, f"Tests for: {subject}\n\nRun: {state.run}\n"), branch)


@contextmanager
def _prepared(tree: Worktree, commit: str, cwd: Path, now: Situation, watcher: Watcher) -> Iterator[Checkout]:
    """Make the worktree of a single run. It stays, unless what is done inside fails."""
    settings = now.settings
    confinement.require(settings, cwd, now.holdout)
    try:
        worktrees.holder(tree.name).mkdir(exist_ok=True)
        (worktrees.holder(tree.name) / "owner").write_text(json.dumps(Identity.of(os.getpid())))
        tree.create(commit, branch_name(tree.name))
        checkout = checkout_of(tree, cwd.relative_to(tree.repository.root))
        Confinement(checkout, lambda: now, partial(watcher.show, "private"), tree)
        if settings.setup:
            watcher.show("private", f"setting up the worktree: {text.one_line(settings.setup)}")
        set_up(tree, checkout, settings, str(tree.repository.root))
        yield checkout
    except BaseException:
        tree.remove()
        raise


def start(plan: Plan, watcher: Watcher) -> Run:
    repository = Repository(Workspace.around(plan.cwd).root)
    base, tree = repository.commit("HEAD"), Worktree(repository, new_run_id())
    warnings = (f"working on branch {branch_name(tree.name)}, in {tree.root}", *vet(plan, repository, base))
    hidden = portable_holdout(plan.holdout, repository.root, plan.cwd)
    holdout_metric = portable_holdout(plan.holdout_metric, repository.root, plan.cwd)
    _sweep()
    with _prepared(tree, base, plan.cwd, Situation(plan.settings, hidden), watcher) as checkout:
        plan = plan._replace(
            cwd=checkout.cwd, holdout=hidden, holdout_metric=holdout_metric, warnings=(*plan.warnings, *warnings)
        )
        run = driver.start(plan, Context(watcher, env=checkout.env, worktree=tree))
    Workspace(repository.root).add_run(tree.name)
    return run


def _sweep() -> None:
    """Clear up after starts that were killed before they had a run to resume or stop."""
    for name in worktrees.all_names():
        with suppress(OSError, ValueError):
            owner = Identity(*json.loads((worktrees.holder(name) / "owner").read_bytes()))
            if not owner.alive() and not Journal(name).path.exists():
                supervisor_of(name).end_orphans()
                worktrees.remove(name)


def worktree_of(journal: Journal) -> Worktree | None:
    users_root = journal.started.checkout if isinstance(journal.started, Started) else None
    return Worktree(Repository(Path(users_root)), journal.run) if users_root else None


def put_away(journal: Journal, tree: Worktree) -> State:
    """Put a stopped run's work on its branch, and remove its worktree."""
    with closing(journal):
        run = take_over(journal, Context(), job.PATIENCE_SECONDS)  # `loop stop` and the runner both come here
        branch = branch_name(journal.run)
        if run.state.stop:
            supervisor_of(tree.name).end_orphans()
            if tree.start and "branch" not in run.state.extras:
                try:
                    notes = [f"The work is committed on branch {branch}.", *keep_work(tree, run.state, branch)]
                except GitError as error:
                    run.record(Published({"worktree": str(tree.root), "commit_note": str(error)}))
                    raise
                run.record(Published({"branch": branch, "commit_note": " ".join(notes)}))
            tree.remove()
        return run.state


def reopen(journal: Journal, tree: Worktree, given: Options, watcher: Watcher) -> Run:
    """Like driver.reopen. What the user has committed on the branch meanwhile is part of the run."""
    state, started, root = journal.state(), as_typed(journal.started), tree.repository.root
    assert isinstance(started, Started)
    cwd, branch = Path(started.checkout_cwd), branch_name(journal.run)
    if state.stop:
        put_away(journal, tree)
    if state.is_final:
        return driver.reopen(journal, given, Context())  # which refuses
    tree.repository.require_unused(branch)
    given = {**given, "holdout": portable_holdout(job.find_holdout(state, given.get("holdout"), root), root, cwd)}
    given["holdout_metric"] = portable_holdout(given.get("holdout_metric"), root, cwd)
    place: AbstractContextManager[Checkout]
    if state.stop:
        settings = state.settings.updated({"setup": started.settings.setup})
        now = Situation(settings.updated(settings.changes_on_resume(given)), given["holdout"])
        place = _prepared(tree, tree.repository.commit(branch), cwd, now, watcher)
    else:  # killed, and its worktree is as it left it; or alive, and then this is refused
        place = nullcontext(checkout_of(tree, cwd.relative_to(root)))
    with place as checkout:
        return driver.reopen(journal, given, Context(watcher, env=checkout.env, worktree=tree))
