"""A run's state is its journal, folded. It does not grow with the number of rounds."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import UNSET, Struct, field
from msgspec.structs import replace

from untilgreen.core import events
from untilgreen.core.baseline import Baseline
from untilgreen.core.budget import Budget, Cap
from untilgreen.core.events import Author, Checked, Event, Extras, Undone, Worked
from untilgreen.core.options.settings import Settings, Texts
from untilgreen.core.ratchet.state import Ratchet
from untilgreen.core.records import (
    FINAL_OUTCOMES,
    RUNNER_DIED,
    Entries,
    Proof,
    Stop,
    Toolchain,
    Transcript,
    Usage,
)
from untilgreen.core.run.phases import Phase, next_phase
from untilgreen.core.text import plural

LEDGER_ROUNDS = 5
CHANGE_SECONDS = 10  # what a change of agents in an outage counts as


class JobState(Struct, kw_only=True):
    """What runs and flows both keep. Only `apply` changes a state."""

    run: str = ""
    root: str = ""
    cwd: str = ""
    settings: Settings = Settings()
    started_at: float = 0
    now: float = 0  # the time of the latest event
    seconds: float = 0
    usage: Usage = Usage()
    stop: Stop | None = None

    @property
    def is_idle(self) -> bool:
        """Whether its clock stands still."""
        return self.stop is not None

    @property
    def is_final(self) -> bool:
        return self.stop is not None and self.stop.outcome in FINAL_OUTCOMES

    @property
    def ending(self) -> Stop:
        return self.stop or RUNNER_DIED

    def budget(self, now: float | None = None, parent: Budget | None = None) -> Budget:
        """Set what was spent against the caps. With `now`, the time since the latest event counts too."""
        running = 0 if now is None or self.is_idle else max(0, now - self.now)
        return Budget(self.settings, self.seconds + running, self.usage, parent=parent)

    def apply(self, event: Event) -> None:
        if self.now and not self.is_idle:
            until = event.time if event.alive_until is UNSET else event.alive_until
            self.seconds += max(0, until - self.now)
        self.now = event.time
        if isinstance(event, events.Began):
            self.run, self.root, self.cwd = event.run, event.root, event.cwd
            self.settings, self.started_at = event.settings, event.time
        elif isinstance(event, events.Stopped):
            self.stop = event.stop


class Streaks(Struct):
    """What counts towards giving up. A resume starts all of it afresh."""

    idle: int = 0  # rounds in a row with no change
    same_failure: bool = False
    denied: str = ""  # the latest permission that the agent was refused; it need not ask again
    failed: int = 0  # rounds in a row in which the agent failed
    needing_edits: set[int] = set()  # rounds that were green only with edited tests
    suspected: set[int] = set()  # rounds that were green, but with suspect lines
    no_gain: set[int] = set()  # a ratchet's rounds since it last kept one
    away_until: dict[int, float] = {}  # for each agent that has been replaced, by position
    waits: int = 0  # for the provider, in this outage
    waited: float = 0
    waiting_until: float = 0  # of the wait since the last attempt, if there was one


class Shift(NamedTuple):
    """What one agent, on one model, has done in a run."""

    rounds: int = 0
    usage: Usage = Usage()

    def plus(self, rounds: int, usage: Usage) -> "Shift":
        return Shift(self.rounds + rounds, self.usage.plus(usage))


class State(JobState, kw_only=True):
    entry: str = "driver"
    conversation: str | None = None
    phase: Phase = Phase.UNCHECKED
    # Trees
    first_tree: str = ""  # before anything ran
    tree: str = ""  # the latest snapshot
    author: Author = Author.AGENT  # of whatever has changed since that
    handed_over_at: float = 0  # when the workspace became theirs
    toolchain_handed_over: Toolchain = {}  # as the person got it
    baseline: Baseline = Baseline()
    persons_files: set[str] = set()  # all that the person has edited during the run
    # The latest round
    round: int = 0
    round_started_at: float = 0
    round_usage: Usage = Usage()
    by_user: bool = False  # it began with the user's own message
    work: Worked | None = None
    verdict: Checked | None = None
    session: str | None = None
    transcript: Transcript | None = None
    # Earlier rounds
    first_verdict: Checked | None = None
    ledger: list[tuple[Worked, Checked]] = []
    undone: Undone | None = None
    tampering_rounds: set[int] = set()
    streaks: Streaks = field(default_factory=Streaks)
    remarks: list[events.Remarked] = []
    ratchet: Ratchet = field(default_factory=Ratchet)
    fewest_failures: tuple[int, int] | None = None  # how many tests, and the first round that had so few
    # Who works
    position: int = 0  # among the agent and its fallbacks
    shifts: dict[tuple[str, str | None], Shift] = {}  # by agent and model
    remembers_from: int = 1  # the first round of the present context, which is shown nothing earlier
    # Tests first
    hidden_tests: Entries = {}  # until they join the work
    awaits_hiding: bool = False
    hidden_passed: bool | None = None
    stopped_since_hidden_tests: bool = False  # so the person has been shown those that failed
    # Stopping and going on
    just_resumed: bool = False  # with no round since, so a person has answered whatever stopped it
    resumed_before_round: bool = False  # kept in case the turn proves to be no round
    stopped_at: float = 0
    files_changed: Texts | None = None  # what the work came to, once it has stopped
    extras: Extras = {}

    @property
    def is_idle(self) -> bool:
        return self.stop is not None or self.phase is Phase.IDLE

    @property
    def green_at_start(self) -> bool:
        excuses_all = self.settings.known_failures and not self.settings.fix  # a resume may have asked for that
        return bool(self.settings.checks) and (self.baseline.green or (excuses_all and self.first_verdict is not None))

    @property
    def stage(self) -> str:
        return "test" if self.settings.test_first and not self.baseline.acceptance else "work"

    @property
    def has_nothing_to_mend(self) -> bool:
        """Whether a green would show nothing by itself: the start was green, and neither tests nor a number follow."""
        return self.green_at_start and not (self.settings.test_first or self.settings.measure)

    @property
    def acting(self) -> Settings:
        """The settings as the agent whose turn it is gets them."""
        return self.settings.for_agent(self.position)

    @property
    def proof(self) -> Proof:
        """Why a green now shows that the task was done. Old journals do not record it."""
        if self.settings.measure:
            return "metric" if self.ratchet.kept else "none"
        return (self.verdict and self.verdict.proof) or ("none" if self.green_at_start else "red_to_green")

    @property
    def frozen_names(self) -> list[str]:
        """List what is frozen for people and agents, to whom a glob's anchor would look like an absolute path."""
        files = [path for path, entry in self.baseline.frozen.items() if entry]
        return list(dict.fromkeys([*files, *(glob.removeprefix("/") for glob in self.settings.protect)]))

    @property
    def next_round(self) -> int:
        return self.round if self.work and self.work.unfinished else self.round + 1

    @property
    def is_caught_twice(self) -> bool:
        return self.work is not None and self.work.round in self.tampering_rounds and len(self.tampering_rounds) > 1

    def reached_caps(self, budget: Budget) -> list[Cap]:
        most = self.settings.max
        if most is not None and self.next_round > most:
            return [Cap(f"the cap of {plural(most, 'round')}", f"--max {2 * self.round}"), *budget.reached()]
        return budget.reached()

    def budget(self, now: float | None = None, parent: Budget | None = None) -> Budget:
        has_worked = self.work is not None and self.work.status == "ok"
        return super().budget(now, parent)._replace(unreported=has_worked and self.usage.tokens is None)

    def apply(self, event: Event) -> None:
        super().apply(event)
        self.phase = next_phase(self.phase, event)
        self._apply_to_life(event)
        self._apply_to_round(event)
        self._apply_between_rounds(event)

    def _apply_to_life(self, event: Event) -> None:
        match event:
            case events.Started():
                self.entry, self.conversation = event.entry, event.conversation
            case events.Snapshot():
                self.first_tree = self.first_tree or event.tree
                if event.next_author:
                    self.author, self.handed_over_at = event.next_author, event.time
                    self.toolchain_handed_over = event.toolchain or {}
                self._saw(event.tree, event.changed)
            case events.Guarded():
                self._guarded(event)
            case events.ChatStarted():
                self.author = Author.UNKNOWN
            case events.Retasked():
                self.settings = replace(self.settings, prompt=event.prompt)
            case events.Stopped():
                self.stopped_at, self.extras = event.time, event.extras or {}
                self.files_changed = None if event.files_changed is UNSET else event.files_changed
                self.stopped_since_hidden_tests |= self.hidden_passed is False and event.outcome == "needs_review"
                self._stand_on_the_best(event.outcome)
            case events.Published():
                self.extras = self.extras | event.extras
            case events.Resumed():
                self._resumed(event)

    def _apply_to_round(self, event: Event) -> None:
        match event:
            case events.RoundStarted():
                self._round_started(event)
            case events.Spent():
                spent = Usage(**event.usage)
                self.usage, self.round_usage = self.usage.plus(spent), self.round_usage.plus(spent)
                self._count_for_the_agent(0, spent)
            case events.TranscriptRead():
                known = self.transcript or Transcript(self.entry, "", 0, 0)
                path = known.path if event.path is None else event.path
                self.transcript = Transcript(event.host or known.host, path, event.offset, event.time)
            case Undone():
                self.undone = event
                if event.round and not event.product:  # before any round, it was another run's agent
                    self.tampering_rounds.add(event.round)
            case Worked():
                self._worked(event)
            case Checked() if not event.reused:
                self._checked(event)
            case events.Waiting():
                self.streaks.waits += 1
                self.streaks.waited += event.seconds
                self.streaks.waiting_until = event.until
            case events.Idled():
                self.round = self.work.round if self.work else 0
                self.just_resumed = self.resumed_before_round

    def _apply_between_rounds(self, event: Event) -> None:
        match event:
            case events.Remarked():
                self.remarks.append(event)
            case events.AgentChanged():
                self._agent_changed(event)
            case events.TestsReturned() if self.verdict:
                self.verdict = replace(self.verdict, draft=(), objection=f"The user asks for changes: {event.remark}")
            case events.TestsAccepted():
                self._guarded(event.baseline)
                self.hidden_tests, self.awaits_hiding = event.hidden, bool(event.hidden)
                self.session, self.ledger, self.remembers_from = None, [], self.next_round
                self.streaks = Streaks(away_until=self.streaks.away_until)
            case events.TestsHidden():
                self.tree, self.awaits_hiding = event.tree, False
            case events.TestsRevealed():
                self._guarded(event.baseline)
                self.hidden_tests = {}
            case events.Measured():
                self._measured(event)
            case events.TakenBack():
                self.tree, self.ratchet.awaits_taking_back = event.tree, False
                self.ratchet.is_stale |= event.leaves_ignored_files
            case events.HeldOut():
                self.ratchet.held_out = event

    def _count_for_the_agent(self, rounds: int, usage: Usage) -> None:
        acting = self.acting
        who = (acting.agent_cmd or acting.agent or self.entry, acting.model)
        self.shifts[who] = self.shifts.get(who, Shift()).plus(rounds, usage)

    def _agent_changed(self, event: events.AgentChanged) -> None:
        before = self.streaks
        self.streaks = Streaks(away_until={**before.away_until, self.position: event.back_at or math.inf})
        # An outage goes on, and each change counts towards --max-wait, so that the changes end.
        self.streaks.waits, self.streaks.waited = before.waits, before.waited + CHANGE_SECONDS
        self.position, self.session, self.just_resumed = event.position, None, True

    def _measured(self, event: events.Measured) -> None:
        is_news = self.ratchet.latest is None or self.ratchet.latest.round != event.round or event.why
        self.tree = event.tree
        self.ratchet.measured(event, self.work, self.verdict)
        if event.kept:
            self.streaks.no_gain = set()
        elif is_news and self.work and not (self.work.unfinished or self.work.status == "failed"):
            self.streaks.no_gain.add(event.round)

    def _stand_on_the_best(self, outcome: str) -> None:
        """Once a ratchet has taken its last round back, the verdict that matters is that of the best tree."""
        ratchet = self.ratchet
        is_about_the_last_round = outcome in ("tampered", "needs_review", "check_error")
        if ratchet.best_verdict and not (is_about_the_last_round or ratchet.awaits_measuring):
            held = ratchet.held_out and False not in (ratchet.held_out.check, ratchet.held_out.metric)
            self.verdict = replace(ratchet.best_verdict, holdout=held)

    def _saw(self, tree: str, agents_changes: Texts) -> None:
        self.tree = tree
        if not self.baseline.touched.issuperset(agents_changes):
            self.baseline = replace(self.baseline, touched=self.baseline.touched.union(agents_changes))

    def _guarded(self, event: events.Guarded) -> None:
        self.tree = event.tree or self.tree
        self.persons_files.update(event.edited or ())
        self.baseline = self.baseline.moved_by(event)
        if event.best:
            self.ratchet.best_tree, self.ratchet.is_stale = event.best, True

    def _round_started(self, event: events.RoundStarted) -> None:
        if event.round != self.round:  # else it is repeated, and goes on counting
            self.round_usage = Usage()
        if self.transcript and self.transcript.host != self.entry:
            self.transcript = None
        self.round, self.round_started_at, self.by_user = event.round, event.time, event.by_user
        self.resumed_before_round, self.just_resumed = self.just_resumed, False
        self.author = Author.AGENT

    def _worked(self, work: Worked) -> None:
        self.work, streaks = work, self.streaks
        self._saw(work.tree, work.changed)
        if work.session or work.status in ("ok", "failed"):  # a call that was cut short may not have named it
            self.session = work.session
        streaks.waiting_until, streaks.denied = 0, work.denied or streaks.denied
        if not work.unfinished:
            self._count_for_the_agent(1, Usage())
            streaks.waits, streaks.waited = 0, 0
            streaks.failed = streaks.failed + 1 if work.status == "failed" else 0

    def _checked(self, verdict: Checked) -> None:
        work, previous = self.work, self.verdict
        self.verdict, self.tree = verdict, verdict.tree
        self.ratchet.awaits_measuring = bool(self.settings.measure)
        if verdict.hidden is not None:
            self.hidden_passed = verdict.hidden
        if work is None:
            self.first_verdict = verdict
            reference = self.baseline.reference if self.baseline.doubted else verdict.tally
            self.baseline = replace(self.baseline, reference=reference, green=verdict.holds)
            return
        if verdict.reference:
            self.baseline = replace(self.baseline, reference=verdict.tally)
        if verdict.dodged:
            self.tampering_rounds.add(work.round)
        if verdict.needs_edited_tests:
            self.streaks.needing_edits.add(work.round)
        if verdict.suspected:
            self.streaks.suspected.add(work.round)
        if verdict.tally.ran and verdict.tally.complete and verdict.draft is None and not verdict.dodged:
            failures = (verdict.tally.failed, work.round)
            self.fewest_failures = min(self.fewest_failures or failures, failures)
        is_counted = any(earlier.round == work.round for earlier, _ in self.ledger)
        if not (work.unfinished or is_counted):
            self._count_round(work, verdict, previous is not None and previous.signature == verdict.signature)

    def _count_round(self, work: Worked, verdict: Checked, same_failure: bool) -> None:
        self.ledger = [*self.ledger, (work, verdict)][-LEDGER_ROUNDS:]
        self.streaks.same_failure = same_failure
        if work.changed:
            self.streaks.idle = 0
        else:
            self.streaks.idle = self.streaks.idle + 1 if same_failure else 1

    def _resumed(self, event: events.Resumed) -> None:
        if event.entry != self.entry:  # a conversation does not carry over to another way in
            self.session, self.entry = None, event.entry
        if self.settings.test_first and self.conversation:  # a host that was started again may show it all
            self.session = None
        if "agent" in event.settings or (self.position and {"fallback", "model"} & event.settings.keys()):
            self.session, self.position = None, 0
        self.settings, self.streaks = self.settings.updated(event.settings), Streaks()
        self.stop, self.stopped_at, self.files_changed, self.extras = None, 0, None, {}
        self.just_resumed = True


def fold(history: Iterable[Event]) -> State:
    state = State()
    for event in history:
        state.apply(event)
    return state
