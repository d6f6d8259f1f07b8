"""Play a run against the real decision, with a made-up agent and a made-up judge whose answers are drawn at random."""

from msgspec.structs import replace

from untilgreen.core import State, Stop, events
from untilgreen.core.done.contract import CHECK_AND_GUARDS, HOLDOUTS, Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.tester import Answer, HiddenTests
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.ratchet.events import BestJudged, Figure, Measured, TakenBack
from untilgreen.core.run import tester_calls
from untilgreen.core.run.contract import contract_of
from untilgreen.core.run.decision import decide
from untilgreen.core.run.steps import Check, Chore, Go, Wait

STATUSES = ["ok"] * 8 + ["timeout", "failed", "limited", "limited", "refused", "budget"]
# For each stage: how often it has a finding, and of which kinds
FINDINGS = {
    Stage.CHECK: (0.5, [Kind.RED] * 20 + [Kind.HUNG]),
    Stage.GUARDS: (0.3, [Kind.DODGED] * 3 + [Kind.EDITED, Kind.DOUBTED, Kind.SUSPECT, Kind.DRIFTED, Kind.UNSETTLED]),
    Stage.CHANGE: (0.2, [Kind.NO_CHANGE, Kind.UNFINISHED]),
    Stage.HIDDEN_TESTS: (0.3, [Kind.AWAITS_TESTER, Kind.NO_TESTER, Kind.DODGED]),
    Stage.PROOF: (0.2, [Kind.TESTER_REJECTS, Kind.NO_PROOF, Kind.NEEDS_A_TEST]),
    Stage.METRIC: (0.4, [Kind.NO_GAIN]),
    Stage.REVIEW: (0.3, [Kind.REJECTED, Kind.NO_OPINION]),
    Stage.HOLDOUT: (0.3, [Kind.HOLDOUT_FAILED]),
    Stage.HOLDOUT_METRIC: (0.3, [Kind.NO_GAIN_UNSEEN]),
}


class DrawnRun:
    def __init__(self, settings, random):
        self.settings = settings
        self.random = random
        self.state = State()
        self.history = []
        self.clock = 1.0
        self.tokens = 0
        self.cost = 0.0
        self.waited = 0.0
        self.trees = 0
        self.source = "tree-0"  # what the source files really are, which the state may not know
        self.record(events.Started(format=2, kind="loop", run="r", root="", cwd="", settings=settings, entry="driver"))

    def record(self, event, seconds=0.0):
        self.clock += seconds
        self.history.append(replace(event, time=self.clock))
        self.state.apply(self.history[-1])

    def sometimes(self, chance):
        return self.random.random() < chance

    def edit(self):
        self.trees += 1
        self.source = f"tree-{self.trees}"
        return self.source

    def play(self):
        """Go on to the end, and resume now and then. Returns the last stop."""
        while True:
            assert len(self.history) < 2000, "the run does not end"
            self.meanwhile()
            step = decide(self.state)
            if not isinstance(step, Stop):
                self.take(step)
                continue
            self.record(events.Stopped(*step))
            if self.state.is_final or not self.sometimes(0.4):
                return step
            self.resume()

    def meanwhile(self):
        if self.sometimes(0.02):
            self.record(events.Remarked("and this", source=f"remark-{len(self.history)}"))
        if self.state.verdict and not self.state.ratchet.awaits_taking_back and self.sometimes(0.04):
            self.record(events.Stopped("interrupted", "Ctrl-C"))
            self.resume()

    def resume(self):
        """The person may edit files or restore a round first. A gate resumes without asking for a check."""
        self.waited = 0.0
        if self.sometimes(0.2):
            self.record(events.Restored(self.edit()))
        elif self.sometimes(0.2):
            self.record(events.Snapshot(self.edit()))
        self.record(events.Resumed({}, "driver", recheck=self.sometimes(0.5)))

    def take(self, step):
        match step:
            case Go():
                self.work(step.round)
            case Check() if self.state.is_writing_tests and self.state.has_work:
                self.judge_the_draft()
            case Check():
                self.judge_the_round()
            case Wait():
                self.wait(step.seconds)
            case events.AgentChanged():
                self.record(step)
            case Chore.ACCEPT_TESTS:
                self.record(events.TestsAccepted(events.Guarded("originals", acceptance=("test",))))
            case Chore.CALL_THE_TESTER:
                self.call_the_tester()
            case Chore.VET_HIDDEN_TESTS:
                self.vet_the_testers_tests()
            case Chore.TAKE_BACK:
                self.source = self.state.ratchet.best_tree
                self.record(TakenBack(self.state.round, self.source, "patch"))
            case Chore.JUDGE_THE_BEST:
                self.record(BestJudged(self.verdict(contract_of(self.state).stages)))

    def spend(self):
        settings = self.settings
        assert self.state.seconds < (settings.for_ or 1e9)
        assert self.tokens < (settings.max_tokens or 1e9)
        assert self.cost < (settings.max_cost or 1e9)
        tokens = self.random.randint(1, 2000)
        self.tokens += tokens
        self.cost += 0.25
        self.record(events.Spent({"input": tokens, "cost": 0.25}))

    def call_the_tester(self):
        self.record(tester_calls.TesterStarted(self.source))
        self.spend()
        drafts = self.state.tester_calls.drafts
        if not self.state.tester.tests.files and self.sometimes(0.6):
            drafts = ("hidden",)
            self.record(events.Snapshot(self.edit(), changed=drafts))
        status = self.random.choice(["ok"] * 5 + ["limited", "refused", "budget", "cut"])
        answer = Answer(self.source) if status == "ok" else None
        if answer:
            self.waited = 0.0
        self.record(tester_calls.TesterEnded(status, drafts, answer), self.random.randint(0, 30))

    def vet_the_testers_tests(self):
        if self.sometimes(0.7):
            self.record(tester_calls.HiddenTestsKept(HiddenTests(("hidden",)), events.Guarded("originals")))
        elif self.state.tester_calls.has_had_an_objection:
            self.record(tester_calls.HiddenTestsRefused("unsound", "patch", self.edit()))
        else:
            self.record(tester_calls.HiddenTestsRefused("unsound"))

    def work(self, number):
        assert number <= self.settings.max
        assert not self.state.tester_calls.drafts, "the worker would see tests that nothing has vetted"
        self.record(events.RoundStarted(number))
        self.spend()
        if self.sometimes(0.1):
            self.record(events.Undone(number, ("check",), "patch"))
        changed = ("app",) if self.sometimes(0.6) else ()
        work = events.Worked(
            number,
            self.edit() if changed else self.source,
            self.random.choice(STATUSES),
            retry_at=self.clock + self.random.choice([0, 30, 90]),
            blocked="no" if self.sometimes(0.1) else None,
            claims_done=True,
            changed=changed,
        )
        if not work.unfinished:
            self.waited = 0.0
        self.record(work, self.random.randint(0, 30))

    def wait(self, seconds):
        self.waited += seconds
        assert self.waited <= self.settings.max_wait + 1e-6
        self.record(events.Waiting(seconds, self.clock + seconds))
        self.record(events.Woke(), seconds)

    def verdict(self, stages, is_clean=False):
        """Draw a verdict. This judge is careless: it may skip a stage, or overlook an edit between two stages."""
        results = []
        for stage in stages:
            if not is_clean and self.sometimes(0.03):
                continue
            chance, kinds = FINDINGS[stage]
            findings = (Finding(self.random.choice(kinds)),) if not is_clean and self.sometimes(chance) else ()
            if stage is Stage.HIDDEN_TESTS and not self.state.tester.answer:
                findings = (Finding(Kind.AWAITS_TESTER),)
            results.append(StageResult(stage, self.source, findings))
            if not is_clean and self.sometimes(0.03):
                self.edit()
            if findings:
                break
        verdict = Verdict(round=self.state.round, stages=tuple(results), source_tree=self.source, tree=self.source)
        is_red = verdict.finding(Kind.RED, Kind.HUNG)
        return replace(
            verdict,
            green=not is_red,
            proof=self.random.choice(["new_test", "new_test", "none"]),
            signature=self.random.choice("aaab"),
        )

    def judge_the_draft(self):
        draft = ("test",) if self.sometimes(0.7) else ()
        self.record(Verdict(round=self.state.round, source_tree=self.source, tree=self.source, draft=draft), 1)

    def judge_the_round(self):
        contract = contract_of(self.state)
        if not self.settings.measure:
            self.record(self.verdict(contract.stages), 1)
        elif not self.state.has_work:
            self.record(self.verdict(CHECK_AND_GUARDS, is_clean=True), 1)
            self.record(Measured(0, self.source, value=100, best=Figure(100)))
        else:
            self.record(self.verdict(contract.without(*HOLDOUTS).stages), 1)
            self.record(self.measurement())

    def measurement(self):
        ratchet = self.state.ratchet
        measured = Measured(self.state.round, self.source)
        if self.source == ratchet.best_tree:
            return measured
        if self.state.verdict.findings:
            return replace(measured, why="no gain")
        return replace(measured, value=ratchet.best.value - 10, kept=True, gain=10)
