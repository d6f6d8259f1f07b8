"""A run's state, which is computed from the events in its journal. It does not grow with the number of rounds."""

from collections.abc import Iterable

from msgspec import UNSET, field
from msgspec.structs import replace

from untilgreen.core import events
from untilgreen.core.baseline import Baseline
from untilgreen.core.budget import Budget, Cap
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.exemptions import OF_THE_TESTER, Exemptions, for_findings
from untilgreen.core.done.findings import KINDS, Finding, Kind, most_serious
from untilgreen.core.done.tester import Answer, HiddenTests, Tester
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Author, Event, Extras, Undone, Worked
from untilgreen.core.job_state import JobState
from untilgreen.core.options.settings import Settings, Texts
from untilgreen.core.ratchet.events import BestJudged, Measured, TakenBack
from untilgreen.core.ratchet.state import Ratchet
from untilgreen.core.records import Proof, Toolchain, Transcript, Usage
from untilgreen.core.run.fallback import CHANGE_SECONDS, Agents
from untilgreen.core.run.phases import Phase, next_phase
from untilgreen.core.run.review import UserAccepted, UserSentBack
from untilgreen.core.run.streaks import Streaks
from untilgreen.core.run.tester_calls import (
    HiddenTestsKept,
    HiddenTestsRefused,
    TesterCalls,
    TesterEnded,
    TesterStarted,
)
from untilgreen.core.run.tests_first import TestsFirst
from untilgreen.core.text import exact_glob, plural

LEDGER_ROUNDS = 5


class State(JobState, kw_only=True):
    entry: str = "driver"
    conversation: str | None = None
    phase: Phase = Phase.UNCHECKED
    # Trees
    first_tree: str = ""  # before anything ran
    tree: str = ""  # the latest snapshot
    author: Author = Author.AGENT  # of whatever has changed since that snapshot
    handed_over_at: float = 0  # when the workspace passed to that author
    toolchain_handed_over: Toolchain = {}  # as it was when the workspace passed to the person
    baseline: Baseline = Baseline()
    persons_files: set[str] = set()  # all the files that the person has edited during the run
    # The latest round
    round: int = 0
    round_started_at: float = 0
    round_usage: Usage = Usage()
    by_user: bool = False  # the round began with the user's own message
    work: Worked | None = None
    has_agent_worked: bool = False  # in any round; the provider may have turned every round away
    brought_from: str = ""  # the part of a best of N whose files were last put in place, with no round
    verdict: Verdict | None = None
    edited_since_verdict: bool = False  # outside any round, as while a gate waits for the user
    session: str | None = None
    transcript: Transcript | None = None
    # Earlier rounds
    first_verdict: Verdict | None = None
    ledger: list[tuple[Worked, Verdict]] = []
    remembers_from: int = 1  # the first round of the agent's present context, which is shown no earlier round
    undone: Undone | None = None
    tampering_rounds: set[int] = set()
    fewest_failures: tuple[int, int] | None = None  # a count of failing tests, and the first round that had so few
    streaks: Streaks = field(default_factory=Streaks)
    writes_confined: bool | None = None  # in every round so far
    # What the user has added to the task
    remarks: list[events.Remarked] = []
    remarks_sent: int = 0  # how many of them were in the latest round's message
    remarks_read: int = 0  # how many of them an agent has worked with
    # What the user has accepted, until the agent changes it again
    accepted: list[Finding] = []
    # Options that have a state of their own
    ratchet: Ratchet = field(default_factory=Ratchet)
    agents: Agents = field(default_factory=Agents)
    tests_first: TestsFirst = field(default_factory=TestsFirst)
    tester: Tester = field(default_factory=Tester)
    tester_calls: TesterCalls = field(default_factory=TesterCalls)
    # Stopping and going on
    owes_a_round: bool = False  # it was resumed or another agent took over, and no round has begun since
    has_uncounted_work: bool = False  # since the start or the last resume
    owed_a_round: bool = False  # `owes_a_round` before the latest round, in case that turn proves to be no round
    stopped_at: float = 0
    head_at_stop: str | None = None  # the user's commit then
    was_restored: bool = False  # since the stop, by `loop restore --in-place`
    files_changed: Texts | None = None  # what the work came to, once the run has stopped
    extras: Extras = {}

    @property
    def is_idle(self) -> bool:
        return self.stop is not None or self.phase is Phase.IDLE

    @property
    def has_work(self) -> bool:
        """Whether there is anything to judge but the project as it was found."""
        return self.work is not None or bool(self.brought_from)

    @property
    def green_at_start(self) -> bool:
        settings = self.settings
        if not settings.checks:
            return False
        # A resume may have added --known-failures after a red start.
        excuses_every_failure = settings.known_failures and not settings.fix and self.first_verdict is not None
        return self.baseline.green or excuses_every_failure

    @property
    def is_writing_tests(self) -> bool:
        return self.settings.test_first and not self.baseline.acceptance

    @property
    def has_nothing_to_mend(self) -> bool:
        """Whether a green would show nothing by itself: the start was green, and no new tests or number follow."""
        return self.green_at_start and not (self.settings.test_first or self.settings.measure)

    @property
    def acting(self) -> Settings:
        """The settings of the agent whose turn it is."""
        return self.settings.for_agent(self.agents.position)

    def next_agent(self) -> int | None:
        """Give the position of the other agent that can work soonest, or None if no other agent can take over."""
        return self.agents.first_to_return(len(self.settings.fallback), self.now)

    @property
    def standing_verdict(self) -> Verdict | None:
        """The verdict on the files as they are. Once a ratchet has taken a round back, that is the best tree's."""
        ratchet = self.ratchet
        is_at_the_best_tree = ratchet.best_verdict and not (ratchet.awaits_measuring or ratchet.awaits_taking_back)
        return ratchet.best_verdict if is_at_the_best_tree else self.verdict

    @property
    def proof(self) -> Proof:
        """Why the latest green shows that the task was done."""
        if self.settings.measure:
            return "metric" if self.ratchet.kept else "none"
        if self.verdict and self.verdict.proof:
            return self.verdict.proof
        return "none"

    @property
    def changed_tests(self) -> Texts:
        """The old tests whose expectation was changed or removed, by the writer of the tests or by the worker."""
        verdict = self.standing_verdict
        by_the_worker = verdict.tests.changed if verdict and verdict.tests else ()
        return tuple(dict.fromkeys(self.tests_first.changed_tests + by_the_worker))

    @property
    def exemptions(self) -> Exemptions:
        files = self.tests_first.changed_test_files
        if self.standing_verdict:
            files += self.standing_verdict.changed_test_files
        return for_findings(self.accepted).plus(Exemptions(files, changed_tests=self.changed_tests))

    @property
    def findings_to_review(self) -> list[Finding]:
        """What a run that ended `needs_review` has asked the user about."""
        for verdict in filter(None, (self.standing_verdict, self.verdict)):  # they differ only in a ratchet
            found = most_serious(verdict.findings)
            if found and KINDS[found[0].kind].outcome == "needs_review":
                return found
        if self.verdict and self.verdict.finding(Kind.AWAITS_TESTER):
            return [Finding(Kind.NO_TESTER)]
        doubted = tuple(sorted(self.baseline.doubted))
        return [Finding(Kind.DOUBTED, files=doubted)] if doubted else []

    @property
    def untold_remarks(self) -> list[str]:
        """What `loop say` has added, and no agent has worked with. What the user types in a host needs no telling."""
        return [remark.text for remark in self.remarks[self.remarks_read :] if remark.source]

    @property
    def frozen_names(self) -> list[str]:
        """List what is frozen, for people and agents. To them a glob's leading slash would mean an absolute path."""
        files = [path for path, entry in self.baseline.frozen.items() if entry]
        globs = [glob.removeprefix("/") for glob in self.settings.protect]
        return list(dict.fromkeys(files + globs))

    @property
    def next_round(self) -> int:
        is_repeated = self.work and self.work.unfinished
        return self.round if is_repeated else self.round + 1

    def reached_caps(self, budget: Budget) -> list[Cap]:
        caps = budget.reached()
        most = self.settings.max
        if most is not None and self.next_round > most:
            caps.insert(0, Cap(f"the cap of {plural(most, 'round')}", f"--max {2 * self.round}"))
        return caps

    def budget(self, now: float | None = None, parent: Budget | None = None) -> Budget:
        has_worked = self.work is not None and self.work.status == "ok"
        has_no_usage = self.usage.tokens is None and self.usage.cost is None
        is_unreported = self.has_uncounted_work or (has_worked and has_no_usage)
        return super().budget(now, parent)._replace(unreported=is_unreported)

    def apply(self, event: Event) -> None:
        super().apply(event)
        self.phase = next_phase(self.phase, event)
        self._apply_to_the_run(event)
        self._apply_to_the_files(event)
        self._apply_to_the_round(event)
        self._apply_to_the_new_tests(event)
        self._apply_to_the_tester(event)
        self._apply_to_the_review(event)
        self._apply_to_the_ratchet(event)

    # Starting, stopping and steering

    def _apply_to_the_run(self, event: Event) -> None:
        match event:
            case events.Started():
                self.entry = event.entry
                self.conversation = event.conversation
            case events.Retasked():
                self.settings = replace(self.settings, prompt=event.prompt)
            case events.Remarked():
                self.remarks.append(event)
            case events.AgentChanged():
                self._agent_changed(event)
            case events.Stopped():
                self.stopped_at = event.time
                self.head_at_stop = None if event.head is UNSET else event.head
                self.files_changed = None if event.files_changed is UNSET else event.files_changed
                self.extras = event.extras or {}
            case events.Published():
                self.extras = self.extras | event.extras
            case events.Resumed():
                self._resumed(event)

    def _agent_changed(self, event: events.AgentChanged) -> None:
        # An outage goes on, and each change counts towards --max-wait, so that the changes come to an end.
        self.streaks = Streaks(waits=self.streaks.waits, waited=self.streaks.waited + CHANGE_SECONDS)
        self.agents.changed(event)
        self.session = None
        self.owes_a_round = True

    def _resumed(self, event: events.Resumed) -> None:
        if event.entry != self.entry:  # a conversation does not carry over to another way in
            self.session = None
            self.entry = event.entry
        if self.settings.test_first and self.conversation:  # a restarted host may show the writer's conversation
            self.session = None
        names_an_agent = bool({"agent", "model", "fallback"} & event.settings.keys())
        if "agent" in event.settings or (names_an_agent and self.agents.position):
            self.session = None
            self.agents.position = 0
        # A cap or an interruption says nothing about the work, so the counts go on. Any other stop has been answered.
        if self.ending.outcome in ("capped", "interrupted") and not names_an_agent:
            self.streaks.end_outage()
        else:
            self.streaks = Streaks()
            self.agents.away_until = {}
        self.settings = self.settings.updated(event.settings)
        self.owes_a_round = True
        self.has_uncounted_work = False
        self.stop = None
        self.stopped_at = 0
        self.head_at_stop = None
        self.was_restored = False
        self.files_changed = None
        self.extras = {}

    # Snapshots and the baseline

    def _apply_to_the_files(self, event: Event) -> None:
        match event:
            case events.Snapshot():
                self.first_tree = self.first_tree or event.tree
                self.edited_since_verdict |= event.tree != self.tree
                self._saw(event.tree, event.changed)
                if event.next_author:
                    self.author = event.next_author
                    self.handed_over_at = event.time
                    self.toolchain_handed_over = event.toolchain or {}
            case events.WorkBrought():
                self._saw(event.tree, event.changed)
                self.brought_from = event.source
            case events.Restored():
                self.tree = event.tree
                self.edited_since_verdict = True
                self.was_restored = True
            case events.Guarded():
                self._guarded(event)
            case events.ChatStarted():
                self.author = Author.UNKNOWN

    def _saw(self, tree: str, agents_changes: Texts) -> None:
        self.tree = tree
        touched = self.baseline.touched
        if not touched.issuperset(agents_changes):
            self.baseline = replace(self.baseline, touched=touched.union(agents_changes))

    def _guarded(self, event: events.Guarded) -> None:
        self.tree = event.tree or self.tree
        self.persons_files.update(event.edited or ())
        self.baseline = self.baseline.moved_by(event)
        if event.best:
            self.ratchet.best_tree = event.best
            self.ratchet.is_stale = True

    # Rounds

    def _apply_to_the_round(self, event: Event) -> None:
        match event:
            case events.RoundStarted():
                self._round_started(event)
            case events.Spent():
                self._spent(Usage(**event.usage))
            case events.TranscriptRead():
                self._transcript_read(event)
            case Undone():
                self.undone = event
                if event.round and not event.product:  # an edit before round 1 was made by another run's agent
                    self.tampering_rounds.add(event.round)
            case Worked():
                self._worked(event)
            case Verdict():
                self._judged(event)
            case events.Waiting():
                self.streaks.waiting(event)
            case events.Idled():
                self.round = self.work.round if self.work else 0
                self.owes_a_round = self.owed_a_round

    def _round_started(self, event: events.RoundStarted) -> None:
        if event.round != self.round:  # a repeated round goes on adding to its usage
            self.round_usage = Usage()
        if self.transcript and self.transcript.host != self.entry:
            self.transcript = None
        self.round = event.round
        self.round_started_at = event.time
        self.by_user = event.by_user
        self.remarks_sent = len(self.remarks)
        self.owed_a_round = self.owes_a_round
        self.owes_a_round = False
        self.author = Author.AGENT

    def _spent(self, usage: Usage) -> None:
        self.usage = self.usage.plus(usage)
        self.round_usage = self.round_usage.plus(usage)
        self._count_for_the_agent(0, usage)

    def _count_for_the_agent(self, rounds: int, usage: Usage) -> None:
        acting = self.acting
        agent = acting.agent_cmd or acting.agent or self.entry
        self.agents.count(agent, acting.model, rounds, usage)

    def _transcript_read(self, event: events.TranscriptRead) -> None:
        known = self.transcript or Transcript(self.entry, "", 0, 0)
        path = known.path if event.path is None else event.path
        self.transcript = Transcript(event.host or known.host, path, event.offset, event.time)

    def _worked(self, work: Worked) -> None:
        self.work = work
        self.has_agent_worked |= not work.turned_away
        self.has_uncounted_work |= work.uncounted
        self._saw(work.tree, work.changed)
        self.streaks.worked(work)
        if work.writes_confined is not None and self.writes_confined is not False:
            self.writes_confined = work.writes_confined
        if work.session or work.status in ("ok", "failed"):  # a call that was cut short may not have named its session
            self.session = work.session
        if not work.unfinished:
            self._count_for_the_agent(1, Usage())
        if not work.unfinished and work.status != "failed":
            self.remarks_read = self.remarks_sent

    def _judged(self, verdict: Verdict) -> None:
        previous = self.verdict
        self.verdict = verdict
        self.edited_since_verdict = False
        self.tree = verdict.tree
        if not self.has_work:
            self.first_verdict = verdict
            self.baseline = replace(self.baseline, green=verdict.holds)
        if verdict.reference:
            self.baseline = replace(self.baseline, reference=verdict.tally)
        if self.work:
            same_failure = previous is not None and previous.signature == verdict.signature
            self._count_round(self.work, verdict, same_failure)

    def _count_round(self, work: Worked, verdict: Verdict, same_failure: bool) -> None:
        if verdict.green and verdict.finding(Kind.FROZEN, Kind.DODGED):
            self.tampering_rounds.add(work.round)
        self.streaks.note_warnings(verdict, work.round)
        if _has_a_trusted_tally(verdict):
            failures = (verdict.tally.failed, work.round)
            self.fewest_failures = min(self.fewest_failures or failures, failures)
        is_counted = bool(self.ledger) and self.ledger[-1][0].round == work.round
        if is_counted:  # it was checked again, after a resume or with the tester's tests
            self.ledger[-1] = (work, verdict)
        elif not work.unfinished:
            self.ledger.append((work, verdict))
            del self.ledger[:-LEDGER_ROUNDS]
            self.streaks.count_round(work, same_failure)

    # Tests first

    def _apply_to_the_new_tests(self, event: Event) -> None:
        tests = self.tests_first
        match event:
            case Verdict():
                tests.remark = ""
            case events.TestsReturned():
                tests.remark = event.remark
            case events.TestsAccepted():
                self._guarded(event.baseline)
                self._begin_a_new_context()
                tests.sealed = event.sealed
                if self.verdict and self.verdict.tests:
                    tests.changed_tests = self.verdict.tests.changed
                    tests.changed_test_files = self.verdict.changed_test_files

    def _begin_a_new_context(self) -> None:
        self.session = None
        self.ledger = []
        self.remembers_from = self.next_round
        self.remarks_read = 0
        self.streaks = Streaks()

    # The tester

    def _apply_to_the_tester(self, event: Event) -> None:
        calls = self.tester_calls
        match event:
            case TesterStarted():
                calls.started(event)
            case TesterEnded():
                self._tester_ended(event)
            case HiddenTestsRefused():
                self._hidden_tests_refused(event)
            case HiddenTestsKept():
                self._hidden_tests_kept(event)
            case events.RoundStarted():
                calls.count = 0
            case events.AgentChanged():
                calls.fault = None
            case events.Resumed():
                self._give_the_tester_another_chance()
        if _changes_the_work_or_the_task(event):
            self.tester.is_outdated = True

    def _tester_ended(self, event: TesterEnded) -> None:
        self.tester_calls.ended(event)
        self.streaks.waiting_until = 0
        if event.answer:
            self.streaks.end_outage()
            self.tester.answer = event.answer
            self.tester.is_outdated = False

    def _hidden_tests_refused(self, event: HiddenTestsRefused) -> None:
        self.tester_calls.refused(event)
        if event.tree and self.tester.answer:  # the answer is about the work, and holds without the tests
            self.tree = event.tree
            self.tester.answer = replace(self.tester.answer, tree=event.tree)

    def _hidden_tests_kept(self, event: HiddenTestsKept) -> None:
        self._guarded(event.baseline)
        self.tester.tests = event.tests
        self.tester_calls.drafts = ()
        self.fewest_failures = None  # the earlier rounds had fewer tests to fail
        if self.tests_first.sealed:  # they take the tester's place
            self.tests_first.sealed = {}
            self.tester.answer = Answer(self.tree)
            self.tester.is_outdated = False

    def _give_the_tester_another_chance(self) -> None:
        self.tester_calls.count = 0
        self.tester_calls.fault = None
        if self.verdict and self.verdict.finding(Kind.NO_TESTER, Kind.NO_PROOF):
            self.tester.is_outdated = True

    # The user's review

    def _apply_to_the_review(self, event: Event) -> None:
        match event:
            case UserAccepted():
                self._set_accepted([*self.accepted, *event.findings])
                if event.taken_back:
                    self._took_hidden_tests_back(event.taken_back)
            case UserSentBack():
                self.owes_a_round = True
                if self.settings.max:
                    self.settings = replace(self.settings, max=max(self.settings.max, self.next_round))
            case Worked() if event.changed and self.accepted:
                self._set_accepted([finding for finding in self.accepted if _outlasts(finding, event.changed)])

    def _set_accepted(self, findings: list[Finding]) -> None:
        """An accepted file is allowed, as if by --allow, for as long as the acceptance lasts."""
        allowed = list(self.settings.allow)
        for path in for_findings(self.accepted).files:
            allowed.remove(exact_glob(path))
        self.accepted = findings
        self.settings = for_findings(findings).applied_to(replace(self.settings, allow=tuple(allowed)))
        self.tester.is_replaced_by_the_user = any(finding.kind in OF_THE_TESTER for finding in findings)

    def _took_hidden_tests_back(self, files: Texts) -> None:
        tests = self.tester.tests
        remaining = tuple(path for path in tests.files if path not in files)
        self.tester.tests = HiddenTests(remaining, found=tests.found, versions_before=tests.versions_before)

    # The ratchet

    def _apply_to_the_ratchet(self, event: Event) -> None:
        match event:
            case Verdict():
                self.ratchet.awaits_measuring = bool(self.settings.measure)
            case Measured():
                self._measured(event)
            case TakenBack():
                self.tree = event.tree
                self.ratchet.taken_back(event)
            case BestJudged():
                self.tree = event.verdict.tree
                self.ratchet.best_judged(event)

    def _measured(self, event: Measured) -> None:
        latest = self.ratchet.latest
        # A resume judges the best tree again, under the number of a round that may have been kept.
        is_judged_again = latest is not None and latest.round == event.round and not event.why
        self.tree = event.tree
        if not self.has_work:
            self.ratchet.started(event)
        self.ratchet.measured(event, self.work, self.verdict)
        if event.kept:
            self.streaks.no_gain = set()
        elif self.work and not (is_judged_again or self.work.unfinished or self.work.status == "failed"):
            self.streaks.no_gain.add(event.round)


def _changes_the_work_or_the_task(event: Event) -> bool:
    match event:
        case Worked() | events.WorkBrought():
            return bool(event.changed)
        case events.Guarded():
            return bool(event.edited)
    return isinstance(event, events.Remarked | events.Restored)


def _outlasts(accepted: Finding, changed: Texts) -> bool:
    """Whether an acceptance still holds after a round. A finding that names no file was about the whole work."""
    files = for_findings([accepted]).files
    return bool(files) and set(files).isdisjoint(changed)


def _has_a_trusted_tally(verdict: Verdict) -> bool:
    """Whether the count of failing tests can rank this round. It cannot if a guard has anything against the round."""
    is_doubted = verdict.passed(Stage.GUARDS) is False or verdict.finding(Kind.FROZEN)
    return bool(verdict.tally.ran) and verdict.tally.complete and verdict.draft is None and not is_doubted


def fold(history: Iterable[Event]) -> State:
    state = State()
    for event in history:
        state.apply(event)
    return state
