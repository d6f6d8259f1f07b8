"""An open run: a job with a checkout, a verifier and an agent. engine.loop steps it."""

import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from untilgreen.agents import hosts
from untilgreen.agents.call import Call, Request, Tools
from untilgreen.core import Budget, Interrupted, Phase, State, Usage, UsageError, text
from untilgreen.core.events import Author, Event, Extras, Resumed, Spent, Started, Stopped, TranscriptRead, Woke, Worked
from untilgreen.core.options import values
from untilgreen.core.options.settings import Options, Settings, Texts
from untilgreen.core.records import FINAL_OUTCOMES, FORMAT, RUNNER_DIED, Reply, Stop, closing_line
from untilgreen.core.run import messages
from untilgreen.engine import inbox, job
from untilgreen.engine.authorship import Authorship
from untilgreen.engine.config import Plan
from untilgreen.engine.confinement import Confinement, Situation
from untilgreen.engine.job import as_stop
from untilgreen.judge import Checker, GuardedFiles, Verifier
from untilgreen.judge.check.cache import Memory
from untilgreen.judge.check.known_failures import require_named_failures
from untilgreen.judge.files import rubric
from untilgreen.judge.stages import drafts
from untilgreen.system import Checkout, Identity, Journal, Pulse, Repository, Supervisor, Worktree, places
from untilgreen.system.git import overlay
from untilgreen.system.journal import new_run_id
from untilgreen.system.secrets import mask, mask_files, mask_text
from untilgreen.system.workspace import Workspace, is_repository

WRAP_UP_SECONDS = 120


class Look(NamedTuple):
    """What a person makes of the new tests. With neither, the run goes on."""

    remark: str = ""
    stops: bool = False


class Watcher:
    """Whoever follows a run: a terminal, or a host's status line. This one sees nothing and never answers."""

    def recorded(self, event: Event, state: State) -> None:
        pass

    def show(self, kind: str, text: str) -> None:
        """Show something passing: the `phase`, the agent's `tool`, its `text` or raw `output`, or a `private` note."""

    def tick(self) -> None:
        """Called many times a second while the run waits for something."""

    def whose_edit(self, question: str) -> Author:
        return Author.UNKNOWN

    def has_a_person(self) -> bool:
        return False

    def look_at_tests(self, diff: str) -> Look:
        return Look()


class Context(NamedTuple):
    """What a run is given by whoever opens it. None of it is in the journal."""

    watcher: Watcher = Watcher()
    holdout: str | None = None
    holdout_metric: str | None = None
    entry: str = "driver"  # or shell, or the host of a gate
    owner: Callable[[], Identity] = lambda: Identity.of(os.getpid())  # the process whose life the run shares
    env: Mapping[str, str] = os.environ
    pulse: Pulse = lambda: None
    deadline: float = math.inf  # for all its commands, on the monotonic clock
    # In a gate
    conversation: str | None = None
    interactive: bool = False
    # In a worktree, and as a part of a flow
    worktree: Worktree | None = None
    parent: str | None = None
    parents_holdout: str | None = None  # never run here, but a sandbox hides it
    shared_budget: Callable[[], Budget | None] = lambda: None
    memory: Memory = Memory()


class Run(job.Job[State]):
    def __init__(self, journal: Journal, context: Context) -> None:
        super().__init__(journal, State(), context.watcher.recorded)
        self.context, self.watcher = context, context.watcher
        self.workspace = Workspace(Path(self.state.root))
        self.supervisor = Supervisor(journal.run, self._pulse, journal.process_note, context.deadline)
        self.checkout = Checkout(Path(self.state.cwd), self.workspace, self.supervisor, context.env, context.worktree)
        self._confinement = Confinement(self.checkout, self._situation, self.note)
        self.authorship = Authorship(self, self.checkout, context.watcher.whose_edit)

    @property
    def settings(self) -> Settings:
        return self.state.settings

    def holdout(self) -> str | None:
        return job.find_holdout(self.state, self.context.holdout, self.workspace.root)

    def holdout_metric(self) -> str | None:
        if self.settings.holdout_metric and not self.context.holdout_metric:
            cure = "Give it again: --holdout-metric CMD"
            raise UsageError(f"Run {self.state.run} has a hidden measure, which is never recorded. {cure}")
        return self.context.holdout_metric

    def budget(self) -> Budget:
        return self.state.budget(time.time(), self.context.shared_budget())

    def _situation(self) -> Situation:
        settings, parent = self.state.acting, self.context.parent
        logs = (self.journal.logs, *([Journal(parent).outputs] if parent else []))
        holdout = self.context.parents_holdout or (self.holdout() if settings.sandbox else None)
        holdouts = "\n".join(filter(None, (holdout, self.context.holdout_metric)))
        return Situation(settings, holdouts, self.state.baseline, logs)

    def _pulse(self) -> None:
        self.context.pulse()
        self.watcher.tick()
        self.heed_stop()

    # Its files

    def folder(self) -> Path:
        folder = self.journal.round_folder(self.state.round)
        folder.mkdir(exist_ok=True)
        return folder

    def save(self, path: Path, content: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(mask(content.encode(errors="replace")))

    def last_report(self) -> str:
        """Read the digest of the latest check."""
        path = self.journal.round_folder(self.state.verdict.round if self.state.verdict else 0) / "feedback.txt"
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def files_changed(self, tree: str) -> Texts:
        """List what the agent's work comes to, without what only the check wrote and what was changed back."""
        touched = self.state.baseline.touched
        changes = self.checkout.snapshots.changes(self.state.first_tree, tree) if touched else {}
        return tuple(path for path in changes if path in touched)

    def hear(self) -> None:
        """Record what `loop say` has left for it."""
        for remark in inbox.unheard(self.journal, self.state):
            self.record(remark)

    # Its check and its agent

    def variables(self) -> dict[str, str]:
        """Tell the agent and the checks of the run."""
        state = self.state
        ours = {"LOOP_RUN_ID": state.run, "LOOP_ROUND": str(state.round), "LOOP_BIN": places.launcher()}
        pinned = rubric.pin(state.baseline.rubric_commit, self.workspace.root) if state.baseline.originals else {}
        return ours | pinned | ({"LOOP_PHASE": state.stage} if self.settings.test_first else {})

    def verifier(self) -> Verifier:
        checker, log = Checker(self.checkout, self.settings, self.variables()), f"check-{self.state.round}.log"
        return Verifier(checker, self.journal.logs / log, partial(self.watcher.show, "phase"), self.context.memory)

    def call(self, purpose: str, message: str, session: str | None = None, tools: Tools = "all") -> Call:
        """Prepare a call of the agent. `purpose`, which names its folder, is `agent` for the round's own work."""
        budget = self.budget()
        settings = self.state.acting.updated(budget.spending_caps())
        if purpose in ("judge", "review") and settings.judge_model:
            settings = settings.updated({"model": settings.judge_model})
        records, sessions = self.folder() / purpose, self.journal.sessions
        if message:
            self.save(records / "message.md", message)
        timeout = min(settings.round_timeout, WRAP_UP_SECONDS if purpose == "wrap-up" else budget.seconds_left)
        env = {**self.checkout.env, **self.variables()}
        request = Request(message, settings, self.checkout.cwd, env, sessions, records, timeout, session, tools)
        return Call(request._replace(spend=partial(self._spend, purpose), show=self.watcher.show), self.checkout)

    def _spend(self, purpose: str, usage: Usage) -> bool:
        self.record(Spent(usage.to_json(), self.state.round, purpose))
        return not self.budget().overspent()

    def count_transcript(self, said: str = "") -> None:
        """Count what a Stop hook's host has spent since its transcript was last read."""
        with closing(self.call("agent", "")) as call:
            call.said(said)
            if gained := hosts.usage_since(self.state.transcript, self.settings.model):
                call.spent(gained[0])
                self.record(TranscriptRead(gained[1]))

    def end_round(self, reply: Reply, leftovers: list[str] | None = None, may_ask: bool = True) -> None:
        """Record the agent's part of the round, once nothing of it is running."""
        state = self.state
        ended_at = state.now if reply.status == "cut" else time.time()
        tree, changed = self.authorship.after_round(may_ask)
        for path in changed[:200]:
            overlay.drop_bytecode(self.workspace.root / path)
        spoke = reply.text if reply.status in ("ok", "budget") else ""
        last_words = spoke.strip() or (reply.error if reply.status == "ok" and not changed else "")
        blocked, next_delay = closing_line(spoke, messages.BLOCKED), None
        with suppress(ValueError):
            next_delay = values.duration(closing_line(spoke, messages.NEXT))
        may_quote_hidden_tests = changed and self.settings.hidden_tests and state.stage == "test"
        work = Worked(
            state.round,
            tree,
            reply.status,
            error="" if reply.status == "ok" else text.one_line(reply.error, 500),
            denied=text.one_line(" ".join([*self._confinement.advice[-1:], reply.denied]), 500),
            session=reply.session,
            retry_at=reply.retry_at,
            blocked=blocked and text.one_line(blocked, 500),
            claims_done=closing_line(spoke, messages.DONE) is not None,
            next_delay=next_delay,
            changed=changed,
            leftovers=tuple(leftovers or ()),
            last_words="" if may_quote_hidden_tests else text.one_line(mask_text(last_words).strip()[-200:]),
            seconds=round(ended_at - state.round_started_at, 3),
        )
        self.record(work)

    def wait(self, seconds: float, recheck: bool = False) -> None:
        """Sleep. No agent works meanwhile, so any edit is the person's."""
        self.authorship.hand_to(Author.PERSON)
        self.supervisor.sleep(seconds + 0.002)
        self.record(Woke(recheck))
        self.authorship.hand_to(Author.AGENT)

    # Its life

    def resumed_settings(self, given: Options) -> Settings:
        """Work out the settings that a resume would go on with, or refuse it."""
        self.require_resumable()
        if not self.checkout.cwd.is_dir():
            raise UsageError(f"The folder of run {self.state.run}, {self.checkout.cwd}, is gone. Start a new run.")
        self.holdout()
        self.holdout_metric()
        if given.get("holdout_metric") and not self.settings.holdout_metric:
            raise UsageError("--holdout-metric is measured at the start too, so it cannot be added. Start a new run.")
        settings, baseline = self.settings.updated(self.settings.changes_on_resume(given)), self.state.baseline
        if baseline.originals and settings.excuses_old_failures:  # once recorded, the option could not be taken back
            require_named_failures(self.verifier().start_of(baseline), settings)
        return settings

    def resume(self, given: Options, recheck: bool = True) -> None:
        """Go on after a stop or a death. What was spent stays spent."""
        notes = _claim(self.workspace, self.state.run, self.context)
        self.journal.stop_request.unlink(missing_ok=True)
        if self.context.worktree:
            self.context.worktree.bring_ignored_back(self.journal.folder / "ignored")
            self._bring_the_hidden_drafts_back()
        if not self.state.stop or self.state.phase is Phase.WORKING:
            self.bury()
        # Old journals record no hand-over. A final run has none: a gate reopens it for the same agent.
        if self.state.is_idle and self.state.author is Author.AGENT and not self.state.is_final:
            self.authorship.hand_to(Author.PERSON)
        changes = self.settings.changes_on_resume(given)
        self.record(Resumed(changes, self.context.entry, recheck, alive_until=self.last_beat))
        self.note(*notes)
        self.take_back()

    def _bring_the_hidden_drafts_back(self) -> None:
        """Give a worktree that was made anew from its branch the writer's hidden tests, which no branch holds."""
        state, snapshots = self.state, self.checkout.snapshots
        if state.stop and state.stage == "test" and (hidden := hidden_among(state)):
            drafted = snapshots.files(state.tree)
            overlay.put_all(snapshots, {path: drafted[path] for path in hidden & drafted.keys()})

    def take_back(self) -> None:
        """Settle the edits that were made while no round was open, before the next."""
        self.authorship.hand_to(Author.AGENT)
        self.authorship.ask_about_doubts()

    def bury(self) -> None:
        place = self.state.transcript
        if place and self.state.phase is Phase.WORKING:  # a Stop hook has no heartbeat while the agent works
            self.last_beat = max(self.last_beat, hosts.turn(place).last_active)
        super().bury()
        is_in_a_worktree = self.journal.started.parent or self.journal.started.base  # where nobody works but the agent
        if self.state.phase is Phase.WORKING and not (place or self.settings.agent_cmd):
            self.record(Spent(Usage(partial=True).to_json(), self.state.round))  # nobody heard what its orphan spent
        if self.state.phase is Phase.WORKING and not is_in_a_worktree:
            self.authorship.lose_sight()
        self._close_what_is_open()

    def stop_from_outside(self) -> None:
        claim, ending = self.workspace.recorded_claim(), as_stop(Interrupted(reason=job.STOPPED))
        self.supervisor.end_orphans()
        if claim is None or claim.run != self.state.run:  # another run has had the workspace, so it is left alone
            self.record(Stopped(*RUNNER_DIED, alive_until=self.last_beat))
            self.authorship.lose_sight()
        elif not claim.owner.alive():
            overlay.recover(self.workspace)
            self.bury()
        elif not self.state.transcript:
            self.record(Woke())
        self.stop(ending)

    def _close_what_is_open(self) -> None:
        if self.state.phase is Phase.UNCHECKED and not self.state.ratchet.awaits_taking_back:
            self.authorship.after_cut_check()
        elif self.state.phase is Phase.WORKING:
            if self.state.transcript:
                self.count_transcript()
            cut = Reply("cut", session=self.context.conversation)
            self.end_round(cut, self.supervisor.end_orphans(), may_ask=False)

    def _wind_up(self, ending: Stop, extras: Extras) -> Stopped:
        state = self.state
        if state.transcript and state.phase is Phase.WORKING:  # a Stop hook learns of Esc only afterwards
            turn = hosts.turn(state.transcript)
            self.record(Woke(alive_until=min(turn.last_active, time.time())) if turn.is_over else Woke())
            self.authorship.lose_sight()
        self._close_what_is_open()
        if ending.outcome in FINAL_OUTCOMES and not self.context.parent:
            late = [remark.text for remark in inbox.unheard(self.journal, state)]
            self.note(*(f"warning: the run ended before the agent was told: {text.one_line(said)}" for said in late))
        stopped = Stopped(*ending, files_changed=self.files_changed(state.tree), extras=extras)
        # Nor can it end a turn, or the subagents of one.
        may_work_on = state.transcript and state.work and state.work.status == "cut"
        if ending.outcome not in FINAL_OUTCOMES:
            self.authorship.hand_to(Author.UNKNOWN if may_work_on else Author.PERSON)
        return stopped

    def _let_go(self) -> None:
        self.workspace.release(self.state.run)
        super()._let_go()
        mask_files(self.journal.sessions)


def hidden_among(state: State) -> set[str]:
    """List the hidden tests that a writer has written so far."""
    files = GuardedFiles(Checkout(Path(state.root)), state.settings)
    return {path for path in state.baseline.touched | state.persons_files if drafts.is_hidden(path, files)}


def _claim(workspace: Workspace, run: str, context: Context) -> list[str]:
    """Take the workspace and clear up after a dead owner. Returns what to tell the user."""
    earlier = workspace.claim(run, context.owner())
    orphans = Supervisor(note=Journal(earlier.run).process_note).end_orphans() if earlier else []
    notes = [f"Ended what a dead run left running: {text.listed(orphans)}"] if orphans else []
    return notes + overlay.recover(workspace)


def start(plan: Plan, context: Context) -> Run:
    """Record a new run. One in a worktree has that worktree's name."""
    workspace, tree = Workspace.around(plan.cwd), context.worktree
    if plan.settings.commit and not is_repository(workspace.root):
        cure = "Run `git init`, or drop it."
        raise UsageError(f"--commit needs a git repository, and {workspace.root} is none. {cure}")
    users_root = tree.repository.root if tree and not context.parent else None
    started = Started(
        format=FORMAT,
        kind="loop",
        run=tree.name if tree else new_run_id(),
        entry=context.entry,
        root=str(workspace.root),
        cwd=str(plan.cwd),
        settings=plan.settings,
        label=os.environ.get("LOOP_LABEL") or None,
        parent=context.parent,
        conversation=context.conversation,
        dirty=tuple(Repository(workspace.root).dirty_files()) if plan.settings.commit else (),
        base=tree.start if tree else "",
        checkout=str(users_root) if users_root else None,
        checkout_cwd=str(users_root / plan.cwd.relative_to(workspace.root)) if users_root else "",
    )
    notes = _claim(workspace, started.run, context)
    try:
        run = Run(job.create(started), context._replace(holdout=plan.holdout, holdout_metric=plan.holdout_metric))
        context.watcher.recorded(started, run.state)
        run.note(*notes, *plan.warnings)
    except BaseException:
        workspace.release(started.run)
        raise
    return run


def take_over(journal: Journal, context: Context, patience: float = 0) -> Run:
    """Open a recorded run for writing, from a new process."""
    with job.taking_over(journal, patience):
        return Run(journal, context)


def request_stop(journal: Journal) -> State:
    return job.request_stop(journal, lambda: Run(journal, Context()))
