"""Open a recorded run from a new process: to resume it, or to stop it. Either may have to recover from a crash."""

from contextlib import closing

from untilgreen.agents import hosts
from untilgreen.core import Options, Phase, Round, Settings, State, Usage, UsageError
from untilgreen.core.events import Author, Restored, Resumed, Snapshot, Spent, Stopped, Woke
from untilgreen.core.records import CRASHED
from untilgreen.engine import inheritance, job
from untilgreen.engine.context import Context
from untilgreen.engine.methods import taking_back
from untilgreen.engine.run import Run
from untilgreen.engine.starting import claim_workspace
from untilgreen.judge.check.known_failures import require_named_failures
from untilgreen.system import Journal
from untilgreen.system.git import overlay


def take_over(journal: Journal, context: Context, patience: float = 0) -> Run:
    """Open a recorded run for writing."""
    with job.taking_over(journal, patience):
        return Run(journal, context)


def settings_on_resume(run: Run, given: Options) -> Settings:
    """Work out the settings that a resume would go on with, or refuse the resume."""
    run.require_resumable()
    if not run.checkout.cwd.is_dir():
        raise UsageError(f"The folder of run {run.state.run}, {run.checkout.cwd}, is gone. Start a new run.")
    run.branch.require_for_a_resume()
    run.holdout()  # these two raise an error if the command was not given again
    run.holdout_metric()
    if given.get("holdout_metric") and not run.settings.holdout_metric:
        raise UsageError("--holdout-metric is measured at the start too, so it cannot be added. Start a new run.")
    settings = run.settings.updated(run.settings.changes_on_resume(given))
    baseline = run.state.baseline
    if baseline.originals and settings.excuses_old_failures:  # once it is recorded, the option cannot be dropped
        require_named_failures(run.checks().start_of(baseline), settings)
    return settings


def resume(run: Run, given: Options, recheck: bool = True) -> None:
    """Go on after a stop or a crash. What was spent stays spent."""
    state = run.state
    latest_holder = inheritance.latest_turn(run.workspace)
    notes = claim_workspace(run.workspace, state.run, run.context)
    if latest_holder == state.run and state.baseline.originals:
        notes += overlay.finish_on_own_branch(run.checkout.snapshots)
    run.journal.stop_request.unlink(missing_ok=True)
    if run.context.worktree:
        run.context.worktree.bring_ignored_back(run.journal.folder / "ignored")
    if not state.stop or state.phase in (Phase.WORKING, Phase.TESTING):
        recover_from_crash(run)
    elif state.phase is Phase.UNCHECKED and not state.is_final:  # a run that stopped on another branch left it open
        run.close_what_is_open()
    # A stop that failed half way did not hand the workspace over. Nor does a final stop: a gate may reopen that run.
    if state.is_idle and state.author is Author.AGENT and not state.is_final:
        run.authorship.hand_to(Author.PERSON)
    if latest_holder != state.run and state.baseline.originals:
        _count_another_runs_work(run)
    changes = run.settings.changes_on_resume(given)
    run.record(Resumed(changes, run.context.entry, recheck, alive_until=run.last_beat))
    run.note(*notes)
    run.authorship.hand_to_the_agent()


def _count_another_runs_work(run: Run) -> None:
    """Keep what another run's agent has left unverified from passing for the person's edits."""
    snapshots = run.checkout.snapshots
    paths = inheritance.unverified_work(inheritance.predecessor(run), run.workspace)
    if paths:
        tree = snapshots.tree_with(run.state.tree, snapshots.store_files(paths))
        run.record(Snapshot(tree, changed=tuple(sorted(paths))))


def record_restore(journal: Journal, tree: str, row: Round) -> None:
    """Record that a round's files are put back in the workspace. They stay the agent's work, and the guards apply."""
    with closing(journal):
        run = take_over(journal, Context(), job.PATIENCE_SECONDS)
        state = run.state
        # A round that held may become the person's, if the run is over or a ratchet would otherwise take it back.
        may_stand = row.verdict and row.verdict.holds and (state.is_final or state.settings.measure)
        if may_stand or not state.baseline.touched:
            return
        snapshots = run.checkout.snapshots
        restored = snapshots.files(tree)
        agents_versions = {path: restored.get(path) for path in state.baseline.touched}
        run.record(Restored(snapshots.tree_with(state.tree, agents_versions)))
        inheritance.note_turn(run.workspace, state.run)


def recover_from_crash(run: Run) -> None:
    """Close what was open when the run's process died. The time since the crash does not count towards --for."""
    state = run.state
    was_working = state.phase is Phase.WORKING
    if was_working and state.transcript:  # a Stop hook has no heartbeat while the agent works
        run.last_beat = max(run.last_beat, hosts.turn(state.transcript).last_active)
    run.record(Woke(alive_until=run.last_beat))
    had_an_agent_of_ours = state.phase is Phase.TESTING or (was_working and not state.transcript)
    if had_an_agent_of_ours and not run.settings.agent_cmd:
        run.record(Spent(Usage(partial=True).to_json(), state.round))  # the orphaned agent may have spent more
    is_in_a_worktree = run.journal.started.parent or run.journal.started.base  # where only the agent works
    may_have_the_persons_edits = was_working and not is_in_a_worktree
    if may_have_the_persons_edits:
        run.authorship.lose_track()
    if run.branch.is_left():
        return
    run.close_what_is_open()
    if may_have_the_persons_edits:
        taking_back.spare_edits_after_a_crash(run)


def request_stop(journal: Journal) -> State:
    """Ask the run's process to stop it. If there is no such process, stop the run here."""
    job.ask_to_stop(journal)
    run = Run(journal, Context())
    if not run.state.stop:
        _clear_up(run)
    run.stop(job.STOPPED_ON_REQUEST)
    return run.state


def _clear_up(run: Run) -> None:
    claim = run.workspace.recorded_claim()
    run.supervisor.end_orphans()
    if claim is None or claim.run != run.state.run:  # another run has had the workspace, so its files are left alone
        run.record(Stopped(*CRASHED, alive_until=run.last_beat))
        run.authorship.lose_track()
    elif not claim.owner.alive():
        overlay.recover(run.workspace)
        recover_from_crash(run)
    elif not run.state.transcript:
        run.record(Woke())
