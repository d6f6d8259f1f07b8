"""A run in a worktree: `--worktree`, and the saving of work, which graphs, tickets and trials share with it.

A worktree has the name of its run and exists only while that run goes on. At other times, the work is on the branch.
"""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from untilgreen.core import Options, State, text
from untilgreen.core.events import Published, Started
from untilgreen.core.run.state import fold
from untilgreen.engine import Context, Plan, Run, Watcher, confinement, job, take_over
from untilgreen.engine.confinement import Situation
from untilgreen.engine.ending.committing import commit_message
from untilgreen.engine.entries import driver
from untilgreen.engine.methods import tester
from untilgreen.flows import preparation, starting_point
from untilgreen.flows.preparation import Needs
from untilgreen.flows.starting_point import StartingPoint, portable_holdout
from untilgreen.system import Checkout, Identity, Journal, Workspace, as_typed, new_run_id
from untilgreen.system.environments import copies
from untilgreen.system.git import worktrees
from untilgreen.system.git.commands import GitError
from untilgreen.system.git.worktrees import Repository, Worktree, branch_name

_OWNER_NOTE = "owner"  # beside the worktree: the process that has made it


# Starting and resuming


def start(plan: Plan, watcher: Watcher) -> Run:
    repository = Repository(Workspace.around(plan.cwd).root)
    origin = starting_point.of_the_checkout(repository)
    starting_point.vet(plan, repository, origin.commit)
    return start_from(origin, plan, watcher)


def start_from(origin: StartingPoint, plan: Plan, watcher: Watcher) -> Run:
    repository = Repository(Workspace.around(plan.cwd).root)
    holdout = portable_holdout(plan.holdout, repository.root, plan.cwd)
    holdout_metric = portable_holdout(plan.holdout_metric, repository.root, plan.cwd)
    _remove_abandoned_worktrees()

    tree = Worktree(repository, new_run_id())
    where = [] if plan.settings.audit else [f"working on branch {branch_name(tree.name)}, in {tree.root}"]
    warnings = (*plan.warnings, *where, *origin.notes)
    needs = needs_of(tree, plan.cwd, Situation(plan.settings, holdout), watcher)
    with _new_worktree(tree, origin.commit, needs) as checkout:
        plan = plan._replace(cwd=checkout.cwd, holdout=holdout, holdout_metric=holdout_metric, warnings=warnings)
        context = Context(watcher, env=checkout.env, worktree=tree, before_merging=origin.before_merging)
        run = driver.start(plan, context)
    Workspace(repository.root).add_run(tree.name)
    return run


def reopen(journal: Journal, tree: Worktree, given: Options, watcher: Watcher) -> Run:
    """Like driver.reopen. What the user has committed on the branch meanwhile is part of the run."""
    state = fold(as_typed(event) for event in journal.events())
    if state.stop:
        put_away(journal, tree)
    if state.is_final:
        return driver.reopen(journal, given, Context())  # which refuses
    branch = branch_name(journal.run)
    tree.repository.require_unused(branch)

    started = journal.started
    assert isinstance(started, Started)
    users_cwd = Path(started.checkout_cwd)
    given = _with_portable_holdouts(given, state, tree.users_root, users_cwd)
    settings = state.settings.updated(state.settings.changes_on_resume(given))
    needs = needs_of(tree, users_cwd, Situation(settings, given["holdout"]), watcher)

    def reopen_in(checkout: Checkout) -> Run:
        return driver.reopen(journal, given, Context(watcher, env=checkout.env, worktree=tree))

    if not state.stop:  # it was killed, and its worktree is as it left it; or it is alive, and the resume is refused
        return reopen_in(preparation.open_again(tree, needs))
    with _new_worktree(tree, tree.repository.commit(branch), needs) as checkout:
        return reopen_in(checkout)


def worktree_of(journal: Journal) -> Worktree | None:
    started = journal.started
    if not (isinstance(started, Started) and started.checkout):
        return None
    return Worktree(Repository(Path(started.checkout)), journal.run)


def _with_portable_holdouts(given: Options, state: State, root: Path, cwd: Path) -> Options:
    holdout = job.find_holdout(state, given.get("holdout"), root)
    return {
        **given,
        "holdout": portable_holdout(holdout, root, cwd),
        "holdout_metric": portable_holdout(given.get("holdout_metric"), root, cwd),
    }


def needs_of(tree: Worktree, users_cwd: Path, situation: Situation, watcher: Watcher) -> Needs:
    folder = users_cwd.relative_to(tree.users_root)
    return Needs(situation, folder, tell=partial(watcher.show, "private"))


@contextmanager
def _new_worktree(tree: Worktree, commit: str, needs: Needs) -> Iterator[Checkout]:
    """Make and prepare the worktree of a single run. It stays, unless the block raises an error."""
    settings = needs.situation.settings
    confinement.require(settings, tree.users_root / needs.folder, needs.situation.holdout)
    try:
        _note_the_owner(tree)
        tree.create(commit, branch_name(tree.name))
        if settings.setup:
            needs.tell(f"setting up the worktree: {text.one_line(settings.setup)}")
        yield preparation.prepare(tree, needs)
    except BaseException:
        _remove(tree)
        raise


def _note_the_owner(tree: Worktree) -> None:
    holder = worktrees.holder(tree.name)
    holder.mkdir(exist_ok=True)
    this_process = Identity.of(os.getpid())
    (holder / _OWNER_NOTE).write_text(json.dumps(this_process))


def _remove_abandoned_worktrees() -> None:
    """Clear up after starts that were killed before they had a run to resume or stop."""
    for name in worktrees.all_names():
        with suppress(OSError, ValueError):
            note = (worktrees.holder(name) / _OWNER_NOTE).read_bytes()
            owner = Identity(*json.loads(note))
            if not owner.alive() and not Journal(name).path.exists():
                preparation.supervisor_of(name).end_orphans()
                worktrees.remove(name)


def _remove(tree: Worktree) -> None:
    tree.remove()
    copies.prune_the_pool()


# Saving the work


def put_away(journal: Journal, tree: Worktree) -> State:
    """Put a stopped run's work on its branch, and remove its worktree."""
    with closing(journal):
        run = take_over(journal, Context(), job.PATIENCE_SECONDS)  # `loop stop` and the runner both come here
        if not run.state.stop:
            return run.state
        preparation.supervisor_of(tree.name).end_orphans()
        if run.settings.audit:  # its work is the user's already
            tester.offer_as_a_patch(run)
        elif tree.start and "branch" not in run.state.extras:
            _publish(run, tree)
        _remove(tree)
        return run.state


def _publish(run: Run, tree: Worktree) -> None:
    branch = branch_name(run.state.run)
    try:
        notes = keep_work(tree, run.state, branch)
    except GitError as error:
        run.record(Published({"worktree": str(tree.root), "commit_note": str(error)}))
        raise
    note = " ".join([f"The work is committed on branch {branch}.", *notes])
    run.record(Published({"branch": branch, "commit_note": note}))


def keep_work(tree: Worktree, state: State, branch: str, title: str = "") -> list[str]:
    """Put the work on the branch, without the set-up's files and the check's. Returns where the rest of it went."""
    if not tree.start:  # the work was saved, and then a kill interrupted the worktree's removal or its making
        return []
    outcome = state.stop.outcome if state.stop else "interrupted"
    message = commit_message(state, outcome, title)
    ignored_folder = Journal(state.run).folder / "ignored"
    work = state.baseline.touched | state.persons_files
    with tree.saving(branch):
        work |= tree.unsnapshotted(work | state.baseline.check_outputs)
        commit = tree.commit(work, message)
        tree.publish(commit, branch)
        stray_branches = tree.publish_strays(branch)
        ignored_files = tree.set_ignored_aside(work, ignored_folder)

    notes = []
    if stray_branches:
        notes.append(f"The agent's other branches and its stash are on {text.listed(stray_branches)}.")
    if ignored_files:
        notes.append(f"New or changed files that git ignores ({text.listed(ignored_files)}) are in {ignored_folder}")
    return notes


def keep_tests(tree: Worktree, state: State, branch: str) -> None:
    """Put a writer's tests on the branch. Its own commits stay behind, since they may change the product."""
    if not tree.start:
        return
    written = state.baseline.touched | state.persons_files
    subject = text.one_line(state.settings.task, 60)
    with tree.saving(branch):
        tree.set_head(tree.start)
        commit = tree.commit(written, f"Tests for: {subject}\n\nRun: {state.run}\n")
        tree.publish(commit, branch)
