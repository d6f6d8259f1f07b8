"""Start a new run."""

import os

from untilgreen.core import UsageError, text
from untilgreen.core.events import Started
from untilgreen.core.records import JOURNAL_FORMAT
from untilgreen.engine import inheritance, job
from untilgreen.engine.config import Plan
from untilgreen.engine.context import Context
from untilgreen.engine.run import Run
from untilgreen.system import Journal, Repository, Supervisor, Workspace, is_repository, new_run_id
from untilgreen.system.git import overlay


def start(plan: Plan, context: Context) -> Run:
    workspace = Workspace.around(plan.cwd)
    if plan.settings.commit and not is_repository(workspace.root):
        raise UsageError(f"--commit needs a git repository, and {workspace.root} is none. Run `git init`, or drop it.")
    started = _first_event(plan, context, workspace)
    notes = claim_workspace(workspace, started.run, context)
    try:
        context = context._replace(holdout=plan.holdout, holdout_metric=plan.holdout_metric)
        run = Run(job.create(started), context)
        context.watcher.recorded(started, run.state)
        run.note(*notes, *plan.warnings)
    except BaseException:
        workspace.release(started.run)
        raise
    return run


def _first_event(plan: Plan, context: Context, workspace: Workspace) -> Started:
    worktree = context.worktree
    users_root = None
    users_cwd = ""
    if worktree and not context.parent:
        users_root = str(worktree.repository.root)
        users_cwd = str(worktree.repository.root / plan.cwd.relative_to(workspace.root))
    dirty = Repository(workspace.root).dirty_files() if plan.settings.commit else []
    return Started(
        format=JOURNAL_FORMAT,
        kind="loop",
        run=worktree.name if worktree else new_run_id(),
        entry=context.entry,
        root=str(workspace.root),
        cwd=str(plan.cwd),
        settings=plan.settings,
        label=os.environ.get("LOOP_LABEL") or None,
        parent=context.parent,
        conversation=context.conversation,
        dirty=tuple(dirty),
        base=worktree.start if worktree else "",
        before_merging=context.before_merging,
        checkout=users_root,
        checkout_cwd=users_cwd,
    )


def claim_workspace(workspace: Workspace, run: str, context: Context) -> list[str]:
    """Take the workspace, and clear up after an owner that crashed. Returns what to tell the user."""
    crashed = workspace.claim(run, context.owner())
    inheritance.note_turn(workspace, run)
    notes = []
    if crashed:
        orphans = Supervisor(note=Journal(crashed.run).process_note).end_orphans()
        if orphans:
            notes.append(f"Ended what a dead run left running: {text.listed(orphans)}")
    return notes + overlay.recover(workspace)
