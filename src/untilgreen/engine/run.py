"""An open run: a job with a checkout, a check and an agent. engine/loop.py steps it."""

import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from untilgreen.agents import hosts
from untilgreen.core import Phase, Reply, Settings, State, Stop, Texts, UsageError, text
from untilgreen.core.events import Author, Extras, Stopped, Woke, WorkBrought
from untilgreen.core.records import FINAL_OUTCOMES
from untilgreen.core.run.tester_calls import TesterEnded
from untilgreen.engine import inbox, job, only_copies
from untilgreen.engine.agent_calls import AgentCalls, variables_of, work_of
from untilgreen.engine.authorship import Authorship
from untilgreen.engine.confinement import Confinement, Situation
from untilgreen.engine.context import Context
from untilgreen.engine.methods import testers_edits
from untilgreen.engine.own_branch import OwnBranch
from untilgreen.engine.run_logs import RunLogs
from untilgreen.judge import Checker, Checks
from untilgreen.judge.case import Checked
from untilgreen.system import Checkout, Journal, Supervisor, Workspace, mask_files
from untilgreen.system.git import branches, overlay
from untilgreen.system.git.ignored_backup import Writer

_MOST_BYTECODE_FILES = 200


class Run(job.Job[State]):
    def __init__(self, journal: Journal, context: Context) -> None:
        super().__init__(journal, State(), context.watcher.recorded)
        self.context = context
        self.watcher = context.watcher
        self.branch = OwnBranch(self)
        self.workspace = Workspace(Path(self.state.root))
        self.workspace.require_own_branch = self.branch.require
        self.workspace.tell = self.note
        self.supervisor = Supervisor(journal.run, self._pulse, journal.process_note, context.deadline)
        self.checkout = Checkout(Path(self.state.cwd), self.workspace, self.supervisor, context.env, context.worktree)
        self.logs = RunLogs(journal, self.state)
        self.calls = AgentCalls(self, self.checkout, context, self.logs)
        self.authorship = Authorship(self, self.checkout, context.watcher)
        self.checked: Checked | None = None  # a run of the check that the next judgement need not repeat
        self._confinement = Confinement(self.checkout, self._situation, self.note)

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

    def _situation(self) -> Situation:
        """Tell the sandbox what it must hide and show now."""
        settings = self.state.acting
        logs = [self.journal.logs]
        if self.context.parent:
            logs.append(Journal(self.context.parent).outputs)
        holdout = self.context.parents_holdout
        if settings.sandbox and not holdout:
            holdout = self.holdout()
        holdouts = "\n".join(filter(None, (holdout, self.context.holdout_metric)))
        return Situation(settings, holdouts, self.state.baseline, tuple(logs))

    def _pulse(self) -> None:
        self.context.pulse()
        self.watcher.tick()
        self.heed_stop()

    def variables(self) -> dict[str, str]:
        return variables_of(self.state, self.checkout)

    def checks(self) -> Checks:
        checker = Checker(self.checkout, self.settings, self.variables())
        log = self.journal.logs / f"check-{self.state.round}.log"
        return Checks(checker, log, partial(self.watcher.show, "phase"), self.context.check_cache)

    def head(self) -> str:
        """Give the commit that the workspace is on, or nothing if it has none."""
        return branches.head(self.workspace.root)

    def files_changed(self, tree: str) -> Texts:
        """List what the agent's work comes to, without what only the check wrote and what was changed back."""
        touched = self.state.baseline.touched
        if not touched:
            return ()
        if self.settings.audit:  # the tester's tests are only offered
            tree = self.checkout.snapshots.tree_with(tree, self.state.tester.tests.versions_before)
        changes = self.checkout.snapshots.changes(self.state.first_tree, tree)
        return tuple(path for path in changes if path in touched)

    def read_inbox(self) -> None:
        """Record what `loop say` has left for the run."""
        for remark in inbox.unread(self.journal, self.state.remarks):
            self.record(remark)

    def end_round(self, reply: Reply, leftovers: list[str] | None = None, may_ask: bool = True) -> None:
        """Record the agent's part of the round, once none of its processes is running."""
        ended_at = self.state.now if reply.status == "cut" else time.time()
        tree, changed = self.authorship.after_round(may_ask)
        for path in changed[:_MOST_BYTECODE_FILES]:
            overlay.drop_bytecode(self.workspace.root / path)
        denied = " ".join([*self._confinement.advice[-1:], reply.denied])
        work = work_of(self.state, reply._replace(denied=denied), tree, changed)
        seconds = round(ended_at - self.state.round_started_at, 3)
        confined = self._confinement.limited_the_agent
        self.record(replace(work, leftovers=tuple(leftovers or ()), seconds=seconds, writes_confined=confined))

    def record_brought_work(self, source: str) -> None:
        """Record the files that were just put in place as the run's work, although no round has made them."""
        tree, changed = self.authorship.after_round(may_ask=False)
        for path in changed:
            overlay.drop_bytecode(self.workspace.root / path)
        self.record(WorkBrought(tree, changed, source))

    def wait(self, seconds: float, recheck: bool = False) -> None:
        """Sleep. No agent works meanwhile, so any edit is the person's."""
        self.authorship.hand_to(Author.PERSON)
        self.supervisor.sleep(seconds + 0.002)  # the journal rounds times to milliseconds
        self.record(Woke(recheck))
        self.authorship.hand_to(Author.AGENT)

    # Stopping

    def close_what_is_open(self) -> None:
        """Record a check, a round or a call of the tester that was cut short."""
        if self.state.phase is Phase.UNCHECKED and not self.state.ratchet.awaits_taking_back:
            self.authorship.after_cut_check()
        elif self.state.phase is Phase.WORKING:
            if self.state.transcript:
                self.calls.count_transcript()
            cut = Reply("cut", session=self.context.conversation)
            self.end_round(cut, self.supervisor.end_orphans(), may_ask=False)
        elif self.state.phase is Phase.TESTING:
            self.supervisor.end_orphans()
            drafts = testers_edits.settle(self, self.checks().files, self.authorship)
            self.record(TesterEnded("cut", drafts))

    def _wind_up(self, ending: Stop, extras: Extras) -> Stopped:
        state = self.state
        if state.transcript and state.phase is Phase.WORKING:  # a Stop hook learns of Esc only afterwards
            turn = hosts.turn(state.transcript)
            last_active = min(turn.last_active, time.time())
            self.record(Woke(alive_until=last_active) if turn.is_over else Woke())
            self.authorship.lose_track()
        if self.branch.is_left():  # the files are another branch's, so a resume has to close what is open
            self.supervisor.end_orphans()
            return Stopped(*ending, files_changed=self.files_changed(state.tree), extras=extras, head=self.head())
        self.close_what_is_open()
        only_copies.note_overwritten_work(self, self.checkout.snapshots)
        stopped = Stopped(*ending, files_changed=self.files_changed(state.tree), extras=extras)
        if ending.outcome not in FINAL_OUTCOMES:
            # A Stop hook cannot end a turn or its subagents, so the agent may work on after a round that was cut.
            may_work_on = state.transcript and state.work and state.work.status == "cut"
            self.authorship.hand_to(Author.UNKNOWN if may_work_on else Author.PERSON)
        else:
            self.authorship.save_ignored_files(Writer.CHECK)
            self._name_the_unread_remarks()
        return replace(stopped, head=self.head()) if ending.exit_code else stopped

    def _name_the_unread_remarks(self) -> None:
        if not self.context.parent:
            for remark in inbox.unread(self.journal, self.state.remarks):
                self.note(f"warning: the run ended before the agent was told: {text.one_line(remark.text)}")

    def _let_go(self) -> None:
        self.workspace.release(self.state.run)
        super()._let_go()
        mask_files(self.journal.sessions)
