"""Open and close runs: start, take over, resume, and stop, whatever it is that stops them."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from untilgreen.core import options, text
from untilgreen.core.errors import Interrupted, LoopError, UsageError
from untilgreen.core.records import FINAL_OUTCOMES, FORMAT, Stop
from untilgreen.core.reply import Reply
from untilgreen.core.settings import Settings
from untilgreen.core.state import State
from untilgreen.engine import guarding, rounds, unseen
from untilgreen.engine.config import Plan
from untilgreen.engine.failures import as_stop
from untilgreen.engine.observing import files_changed
from untilgreen.engine.run import Run, Unwatched, Watcher
from untilgreen.system import signals
from untilgreen.system.journal import Journal, new_run_id
from untilgreen.system.processes import Identity
from untilgreen.system.secrets import mask_files
from untilgreen.system.supervisor import Supervisor
from untilgreen.system.workspace import Workspace
from untilgreen.verify import holdout, project, swap
from untilgreen.verify.check import require_startable

# What a resume may change: never the task or who decides.
RESUME_OPTIONS = options.named(
    *("max", "for", "max-tokens", "max-cost", "round-timeout", "check-timeout", "stuck", "max-wait", "retry-delay"),
    *("mode", "model", "judge-model", "agent-args", "allow", "protect", "holdout", "wrap-up", "on-stop"),
)


def vet(settings: Settings, cwd: Path, hidden: str | None) -> None:
    """Refuse, before any agent is called, a check or a hold-out that cannot work."""
    require_startable(settings, cwd)
    if hidden:
        holdout.vet(hidden, Workspace.around(cwd).root, cwd)


def _claim(workspace: Workspace, run: str, owner: Identity | None) -> list[str]:
    """Take the workspace and clear up after a dead owner. Returns what to tell the user."""
    earlier = workspace.claim(run, owner or Identity.of(os.getpid()))
    orphans = Supervisor(note=Journal(earlier.run).process_note).end_orphans() if earlier else []
    notes = [f"Ended what a dead run left running: {text.listed(orphans)}"] * bool(orphans) + swap.recover(workspace)
    try:
        return notes + (clear_up_after(Journal(earlier.run)) if earlier and earlier.run != run else [])
    except UsageError:
        workspace.release(run)
        raise


def clear_up_after(journal: Journal) -> list[str]:
    """A check that an agent gutted unseen must not become the next run's baseline. Returns what to tell the user."""
    undone: list[str] = []
    notes: list[str] = []
    with closing(journal), suppress(OSError, LoopError):  # what is left of one run must not hold up a new one
        if journal.path.exists() and journal.acquire():
            run = Run(journal, journal.state(), Unwatched())
            if run.state.went_on:
                undone, notes = unseen.after_last_turn(run)
            elif run.state.phase == "working" and not run.state.stop:
                undone, notes = unseen.after_death(run)
    if any(os.path.basename(path) == project.NAME for path in undone):
        raise UsageError("\n".join([*notes, f"{project.NAME} had been read by then, so start again."]))
    return notes


def start(plan: Plan, watcher: Watcher, entry: str = "driver", owner: Identity | None = None, **about: object) -> Run:
    """`owner` is the process whose life the run shares, if not this one. `about` goes into the first record."""
    workspace, journal = Workspace.around(plan.cwd), Journal(str(about.pop("run_id", "") or new_run_id()))
    if plan.settings.commit:
        from untilgreen.engine.committing import dirty_files

        about["dirty"] = dirty_files(workspace)
    if label := os.environ.get("LOOP_LABEL"):  # what kind of figures these are; reports say so
        about["label"] = label
    notes = [*_claim(workspace, journal.run, owner), *plan.warnings]
    try:
        journal.acquire()
        run = Run(journal, State(), watcher, plan.holdout)
        place = {"root": str(workspace.root), "cwd": str(plan.cwd)}
        identity = {"format": FORMAT, "kind": "loop", "run": journal.run, "entry": entry}
        run.record("started", **identity, **place, settings=plan.settings.to_json(), **about)
        workspace.add_run(journal.run)
        for note in notes:
            run.note(note)
    except BaseException:
        journal.close()
        workspace.release(journal.run)
        raise
    return run


def take_over(journal: Journal, watcher: Watcher, hidden: str | None = None, patience: float = 0) -> Run:
    """Open a recorded run for writing, from a new process."""
    deadline = time.monotonic() + patience
    while not journal.acquire():
        if time.monotonic() >= deadline:
            raise UsageError(f"Run {journal.run} is still going. Wait for it, or end it with `loop stop`.")
        time.sleep(0.02)
    try:
        return Run(journal, journal.state(), watcher, hidden)
    except BaseException:
        journal.close()
        raise


def find_holdout(run: Run) -> None:
    """For a run taken over from a process that knew the hold-out."""
    if run.settings.holdout and not run.holdout:
        run.holdout = holdout.configured(run.workspace.root)
        if not run.holdout:
            raise UsageError(
                f"Run {run.state.run} has a hold-out, which is never recorded. Give it again: --holdout CMD"
            )


def resumable(run: Run, changes: Mapping[str, Any]) -> Settings:
    """The settings that `resume` would go on with. Raises if it cannot."""
    state = run.state
    if state.stop and state.stop.outcome in FINAL_OUTCOMES:
        raise UsageError(f"Run {state.run} ended {state.stop.outcome}, which is final. Start a new run.")
    if not run.cwd.is_dir():
        raise UsageError(f"The folder of run {state.run}, {run.cwd}, is gone. Start a new run.")
    run.holdout = changes.get("holdout") or run.holdout
    find_holdout(run)
    added = {key: (*getattr(state.settings, key), *changes.get(key, ())) for key in ("allow", "protect")}
    return state.settings.updated({**changes, **added, "holdout": bool(run.holdout)})


def resume(
    run: Run, settings: Settings, entry: str = "driver", owner: Identity | None = None, recheck: bool = True
) -> None:
    """What was spent stays spent. Edits made while the run was stopped are the person's."""
    state = run.state
    alive_until = run.journal.path.stat().st_mtime
    notes = _claim(run.workspace, state.run, owner)
    run.journal.stop_request.unlink(missing_ok=True)
    before, after = state.settings.to_json(), settings.to_json()
    changes = {key: value for key, value in after.items() if value != before[key]}
    run.record("resumed", settings=changes, entry=entry, alive_until=alive_until, recheck=recheck)
    for note in notes:
        run.note(note)
    if state.phase == "working":
        # The runner died in mid-round. Without a transcript, its agent's edits cannot be told from a person's.
        unseen.catch_up(run, died=True)
        rounds.end(run, Reply("cut"))
    unseen.account_for_chats(run)
    guarding.adopt_edits(run)


def stop(run: Run, ending: Stop, extras: Mapping[str, object] | None = None) -> None:
    """Record the end and let go of the workspace. If even that fails, the state says so."""
    try:
        if not run.state.stop:
            if run.state.phase == "working":
                unseen.catch_up(run, died=not run.workspace.is_held_by(run.state.run))
                rounds.end(run, Reply("cut", session=run.conversation), run.supervisor.end_orphans(), ask=False)
            changed = files_changed(run, run.state.tree)
            run.record("stopped", **ending._asdict(), files_changed=changed, extras=extras or {})
            if run.holdout_failure:
                run.save(run.journal.folder / "holdout.log", run.holdout_failure)
            mask_files(run.journal.folder / "sessions")
    except Exception as error:
        if not run.state.stop:
            run.state = run.state._replace(stop=ending if ending.outcome == "internal_error" else as_stop(error))
    finally:
        with suppress(OSError, LoopError):
            run.workspace.release(run.state.run)
            run.journal.stop_request.unlink(missing_ok=True)
        run.journal.close()
        signals.forget()


@contextmanager
def stopping_on_failure(run: Run) -> Iterator[None]:
    """An interruption or an error inside ends the run with the outcome that fits."""
    try:
        yield
    except (Exception, Interrupted) as error:
        stop(run, as_stop(error))


def request_stop(journal: Journal, watcher: Watcher, patience: float = 20) -> State:
    """Ask whoever is stepping the run to stop, and do it for them if nobody is."""
    if not journal.state().stop:
        journal.stop_request.touch()
        deadline = time.monotonic() + patience
        while not journal.state().stop:
            if journal.acquire():
                alive_until = journal.path.stat().st_mtime
                run = Run(journal, journal.state(), watcher)
                claim = run.workspace.recorded_claim()
                run.supervisor.end_orphans()
                held = run.workspace.is_held_by(journal.run)
                if not run.state.stop and not (claim and claim.run == journal.run):
                    # Another run has had the workspace since, so the tree says nothing about this one.
                    ending = Stop("interrupted", "The runner died.", signal=2)
                    run.record("stopped", **ending._asdict(), alive_until=alive_until)
                elif not run.state.stop and not (held and run.state.transcript):  # a transcript tells when work ended
                    run.record("woke", **({} if held else {"alive_until": alive_until}))
                if held:
                    unseen.let_turn_go_on(run)
                stop(run, as_stop(Interrupted(reason="Stopped by `loop stop`.")))
            elif time.monotonic() > deadline:
                raise UsageError(f"Run {journal.run} was asked to stop, but has not yet. See `loop status`.")
            else:
                time.sleep(0.05)
    return journal.state()
