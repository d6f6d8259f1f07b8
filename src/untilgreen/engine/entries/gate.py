"""The loop from inside: a host tells us of prompts and stops, and a run belongs to one of its conversations."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Interrupted, Options, Phase, Reply, State, Stop, UsageError, clip, run_result
from untilgreen.core.done.outcome import DONE
from untilgreen.core.events import Author, ChatEnded, ChatStarted, Idled, Remarked, Retasked, RoundStarted
from untilgreen.core.run import messages
from untilgreen.core.run.steps import Go
from untilgreen.engine import accepting, config, consent, inbox, job, loop, recovery
from untilgreen.engine.config import Plan
from untilgreen.engine.context import Context
from untilgreen.engine.ending.closing import notify
from untilgreen.engine.job import as_stop
from untilgreen.engine.recovery import request_stop, take_over
from untilgreen.engine.run import Run
from untilgreen.engine.starting import start
from untilgreen.judge.files import holdout_location
from untilgreen.system import Journal, Workspace, key_for, places

PAUSED = Interrupted(reason="Paused.")


class Host(NamedTuple):
    name: str
    conversation: str
    cwd: Path
    interactive: bool
    model: str | None = None


def _was_cut_unseen(state: State) -> bool:
    """Whether Esc stopped it under a Stop hook, which learns of that too late to tell its user of a pause."""
    return bool(state.transcript and state.stop and state.stop.interrupted_by == "escape")


def _is_as_recorded(run: Run) -> bool:
    tree = run.checkout.snapshot()
    if tree != run.state.tree:
        return False
    frozen = run.checks().files.frozen_changes(run.state.baseline, tree, tree)
    return not frozen.names


def _is_a_question(reply: str) -> bool:
    """Whether a reply ends by asking the user something. A list of choices may follow the question."""
    last_paragraphs = reply.strip().split("\n\n")[-2:]
    lines = "\n".join(last_paragraphs).splitlines()
    return any(line.rstrip(" *_`)").endswith(("?", "\uff1f")) for line in lines)


class Gate:
    def __init__(self, host: Host, context: Context) -> None:
        self.host = host
        self._context = context
        self.run: Run | None = None
        self._typed = ""  # the message that began this turn; it joins the task if the turn proves to be a round

    # Finding the conversation's run

    @property
    def _index(self) -> Path:
        return places.state_dir() / "conversations" / key_for(f"{self.host.name}/{self.host.conversation}")

    def hooks_file(self, kind: str) -> Path:
        return places.private_folder("conversations") / f"{self._index.name}.{kind}"

    def journal(self) -> Journal | None:
        if not self._index.exists():
            return None
        journal = Journal(self._index.read_text())
        return journal if journal.path.exists() else None

    def state(self) -> State | None:
        """Read the state of the conversation's latest run, open or not."""
        if self.run:
            return self.run.state
        journal = self.journal()
        return journal.state() if journal else None

    @property
    def in_round(self) -> bool:
        return self.run is not None and self.run.state.phase is Phase.WORKING

    def _of_the_host(self) -> Context:
        host = self.host
        return self._context._replace(entry=host.name, conversation=host.conversation, interactive=host.interactive)

    def attach(self) -> None:
        """Take up the conversation's run from a new process, if it is going on."""
        journal = self.journal()
        if journal and Workspace(Path(journal.started.root)).is_held_by(journal.run):
            self.run = take_over(journal, self._of_the_host(), patience=10)
            self.run.supervisor.end_orphans()  # of a hook that the host killed

    def collect(self) -> State | None:
        """Hand over the run's last state, once, when it has ended."""
        run = self.run
        if run is None or not run.state.stop:
            return None
        self.run = None
        run.journal.close()
        if problem := notify(run.settings, run_result(run.state), run.checkout.cwd):
            run.watcher.show("private", problem)
        return run.state

    # Starting and going on

    def plan(self, *layers: Options) -> Plan:
        """Plan a run whose agent is the host, whatever loop.toml says of agents."""
        ours = {"agent": self.host.name, "model": self.host.model, "agent_args": (), "fallback": ()}
        return config.plan(self.host.cwd, *layers, ours).in_place()

    def start(self, plan: Plan, missed_the_start: bool = False) -> None:
        config.vet(plan.settings, plan.cwd, plan.holdout, plan.holdout_metric)
        claim = Workspace.around(plan.cwd).live_claim()
        if self.run:
            state = self.run.state
            if state.work or state.settings.goal or not state.is_idle:
                noun = "goal" if state.settings.goal else "loop"
                raise UsageError(f"This conversation already has a {noun}. Stop it first.")
            self.pause(Interrupted(reason="Replaced before any round."))
        elif claim and claim.owner == self._context.owner() and Journal(claim.run).state().is_idle:
            request_stop(Journal(claim.run))  # the host has moved on to this conversation
        # Hold-outs are never recorded, so the gate remembers them for the run's resumes.
        self._context = self._context._replace(holdout=plan.holdout, holdout_metric=plan.holdout_metric)
        self.run = start(plan, self._of_the_host()._replace(missed_the_start=missed_the_start))
        places.private_folder("conversations")
        places.write_whole(self._index, self.run.state.run.encode())

    def resume(self, given: Options, recheck: bool = True) -> None:
        if self.run and not self.run.state.is_idle:
            raise UsageError("It is going on already. To change its caps, pause it first.")
        self.pause(PAUSED)
        self.run = None
        if not (journal := self.journal()):
            raise UsageError("This conversation has nothing to resume.")
        holdouts = {key: given[key] for key in ("holdout", "holdout_metric") if key in given}
        self._context = self._context._replace(**holdouts)
        with job.taking_over(journal):
            run = Run(journal, self._of_the_host())
            settings = recovery.settings_on_resume(run, given)
            consent.require_no_new_key(settings)  # the host may have been started again, with a key
            for command in filter(None, holdouts.values()):
                holdout_location.vet(command, run.workspace.root, run.checkout.cwd)
            recovery.resume(run, given, recheck)
        self.run = run

    def accept(self, given: Options) -> None:
        """Accept what the run's `needs_review` named, and finish the run."""
        state = self._state_to_review()
        accepting.require_the_files_as_shown(state)
        run = self._resumed(given)
        with run.stopping_on_failure():
            accepting.accept(run, state.findings_to_review)
        loop.next_round(run, accepting.with_no_round)

    def send_back(self, remark: str) -> loop.Opening | None:
        """Give the agent one more round, with what the user has against the work."""
        state = self._state_to_review()
        accepting.send_back(self._resumed({}), remark or accepting.usual_remark(state))
        return self.next_round()

    def _state_to_review(self) -> State:
        state = self.state()
        if state is None:
            raise UsageError("This conversation has nothing to accept.")
        accepting.require_a_review(state)
        return state

    def _resumed(self, given: Options) -> Run:
        self.resume(given)
        assert self.run
        return self.run

    def next_round(self) -> loop.Opening | None:
        return loop.next_round(self.run) if self.run else None

    # What the host reports

    def awaits_a_message(self, state: State, armed: bool = False) -> bool:
        """Whether the user's next message takes a stopped run up again."""
        stop = state.stop
        if state.settings.goal:
            return not stop or stop.interrupted_by == "exit" or stop.outcome in ("blocked", "stuck", "agent_error")
        if not stop:  # its process has crashed
            claim = Workspace(Path(state.root)).recorded_claim()
            was_the_last_in_its_workspace = claim is not None and claim.run == state.run
            return was_the_last_in_its_workspace and not state.is_idle
        is_paused_by_esc = stop.interrupted_by == "escape"
        return _was_cut_unseen(state) or (is_paused_by_esc and armed and self.host.interactive)

    def _goes_on(self, earlier: State, armed: Callable[[], Plan] | None) -> bool:
        if not self.awaits_a_message(earlier, bool(armed)):
            return False
        if earlier.settings.goal or _was_cut_unseen(earlier):
            return True
        return not armed or armed().settings.checks == earlier.settings.checks

    def users_turn(self, prompt: str, armed: Callable[[], Plan] | None) -> str:
        """Take a message of the user's, and return what to put beside it. `armed` plans a run if there is none."""
        if self.in_round:
            return ""  # a remark in mid-round, or our own message
        if self.run:
            if not self.run.state.work and not self.run.settings.goal:  # so far there were only questions
                self.run.record(Retasked(prompt))
            else:
                self._typed = prompt
        elif (earlier := self.state()) and self._goes_on(earlier, armed):
            self.resume({}, recheck=False)
            self._typed = prompt
        elif armed:
            self.start(armed())
        return self.open_turn(prompt, by_user=True)

    def open_turn(self, prompt: str, by_user: bool) -> str:
        """Make a round of the turn that the host is about to begin. Returns what to put beside its prompt."""

        def briefing(run: Run, go: Go) -> loop.Opening:
            lacks_the_task = run.settings.task not in prompt
            message = messages.briefing(run.state, run.logs.feedback(), with_task=lacks_the_task)
            saved = run.journal.round_folder(go.round) / "agent" / "message.md"
            run.logs.save(saved, f"{prompt}\n\n{message}")
            return loop.Opening(message, "kept", by_user=by_user)

        if self.run and self.run.state.phase is Phase.IDLE:
            self.run.authorship.hand_to_the_agent()
        opening = loop.next_round(self.run, briefing) if self.run else None
        return opening.message if opening else ""

    def turn_ended(self, reply: Reply) -> loop.Opening | None:
        run = self.run
        assert run
        typed = self._typed
        self._typed = ""
        with run.stopping_on_failure():
            if self.in_round and self._only_talked(run, reply):
                run.record(Idled())
                run.authorship.hand_to(Author.PERSON)
            elif self.in_round:
                self.remark(typed)
                run.end_round(reply._replace(session=self.host.conversation))
        return None if run.state.is_idle else self.next_round()

    def remark(self, typed: str) -> None:
        """Keep what the user has typed during a run with its task, so that no reset loses it."""
        run = self.run
        if run is None or run.state.is_idle:
            return
        remark = clip(typed.strip(), inbox.LONGEST)
        if remark and remark not in messages.task(run.state):
            run.record(Remarked(remark))

    def _only_talked(self, run: Run, reply: Reply) -> bool:
        state = run.state
        if not (self.host.interactive and reply.status == "ok" and state.settings.checks):
            return False
        awaits_an_answer = state.settings.goal and _is_a_question(reply.text)
        return (state.by_user or awaits_an_answer) and _is_as_recorded(run)

    def reopen(self, still_working: bool = False) -> None:
        """Open the round again if the agent has changed the tree since its stop, because another hook sent it back.

        A verdict is for one tree. The caller knows that the user has not written since.
        """
        if self.run and self.run.state.phase is Phase.IDLE and not _is_as_recorded(self.run):
            self.run.authorship.lose_track()  # the turn seemed to be over, so the person may have edited too
            self.open_turn("", by_user=False)
        journal = self.journal()
        if self.run or journal is None:
            return
        state = journal.state()
        if not (state.settings.checks and state.ending.outcome in DONE):
            return
        with job.taking_over(journal):
            run = Run(journal, self._of_the_host())
            with run.workspace.locked():  # with a claim, the snapshot store is another run's
                is_in_use = still_working or run.workspace.recorded_claim()
                verdict_stands = not is_in_use and _is_as_recorded(run)
            if verdict_stands:
                journal.close()
                return
            recovery.resume(run, {}, recheck=False)
        self.run = run
        run.note("The agent went on after the verdict, so its work is checked again.")
        run.record(RoundStarted(max(state.round, 1), "kept"))

    def chat(self, begins: bool) -> None:
        """Note that a turn begins or ends while the run is stopped, so that its edits never pass for the person's."""
        state = self.state()
        journal = self.journal()
        if not (journal and state and state.stop):
            return
        if state.is_final or not state.baseline.originals:
            return
        if (begins or state.author is Author.UNKNOWN) and journal.acquire():
            with closing(journal):
                run = Run(journal, Context())
                with run.workspace.locked():
                    if not run.workspace.recorded_claim():  # else the snapshot store is another run's
                        run.authorship.hand_to(Author.PERSON)
                run.record(ChatStarted() if begins else ChatEnded())

    def pause(self, why: Interrupted) -> None:
        self.stop(as_stop(why))

    def stop(self, ending: Stop) -> None:
        if self.run and not self.run.state.stop:
            self.run.stop(ending)

    def stop_awaiting(self) -> None:
        """Pause a run that awaits the next message, so that the message does not take it up."""
        if (state := self.state()) and self.awaits_a_message(state):
            self.resume({}, recheck=False)
            self.pause(PAUSED)

    def forget(self) -> None:
        self._index.unlink(missing_ok=True)
