"""`loop report --format pr`: what changed, which tests prove it, which old tests changed, and what was only accepted.

Its reader has only the branch, so it has no advice, and nothing about rounds or spending.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from untilgreen.core import FlowState, State, Texts, UsageError, run_result, text
from untilgreen.core.done import findings
from untilgreen.core.done.findings import Finding
from untilgreen.core.done.outcome import ACCEPTED, DONE, VERIFIED
from untilgreen.core.events import Started
from untilgreen.core.flow.events import FINAL_CHECK, Node
from untilgreen.core.flow.state import Part
from untilgreen.core.ratchet.rules import gain_in_words
from untilgreen.core.records import Proof, Tests
from untilgreen.core.run.result import verdict_to_show
from untilgreen.system import Journal
from untilgreen.views import lines
from untilgreen.views.flows import standing
from untilgreen.views.pr_text import Topic, Wording, laid_out

_WIDEST_TASK = 1000
_WIDEST_TITLE = 140
_MOST_FILES = 12
_MOST_PROVING_TESTS = 10
_KINDS_OF_WORK = ("ticket", "prompt")  # the other parts of a flow only check
_HOW_IT_IS_PROVED = {
    "new_test": "Fails on the old code, passes now",
    "red_to_green": "Red at the start, green now",
    "metric": "The measured number has improved",
}


class Work(NamedTuple):
    """The work of a single run, or of one item of a flow."""

    title: str  # empty for a single run
    outcome: str | None
    proof: Proof | None
    changed_tests: Texts
    accepted: Sequence[Finding]  # by the user
    state: State  # of the run that finished it; empty if that run is not on this machine

    @property
    def is_proved(self) -> bool:
        return self.outcome == VERIFIED and self.proof in _HOW_IT_IS_PROVED

    @property
    def tests(self) -> Tests:
        return verdict_to_show(self.state).tests or Tests(0)

    @property
    def proving(self) -> Texts:
        return verdict_to_show(self.state).proving or self.tests.fixed or self.state.baseline.acceptance


def pull_request(journals: Sequence[Journal]) -> str:
    journal = journals[0]
    if len(journals) > 1 or journal.started.kind == "compare":
        raise UsageError("A comparison keeps no work, so it has no pull request. Use --format md.")
    journal.learn_secrets()
    if not journal.is_flow:
        return _of_a_run(journal, journal.state())
    flow = journal.flow_state()
    if not flow.branch:
        raise UsageError(f"Nothing has landed on the branch of run {flow.run}. To see why: loop status {flow.run}")
    if flow.kind == "best-of":
        return _of_a_run(journal, _deciding_run(flow.parts[FINAL_CHECK]))
    return _of_a_flow(journal, flow)


def _deciding_run(part: Part) -> State:
    """Find the latest of the part's runs that has proof, or else its latest run."""
    states = []
    for journal in map(Journal, part.runs):
        if journal.path.exists():
            journal.learn_secrets()
            states.append(journal.state())
    proved = [state for state in states if state.ending.outcome == VERIFIED and state.proof != "none"]
    return (proved or states or [State()])[-1]


def _of_a_run(journal: Journal, state: State) -> str:
    if not state.run:
        raise UsageError(f"The winner's run is not on this machine. Report on run {journal.run} where it ran.")
    result = run_result(state)
    work = Work("", result["outcome"], result["proof"], state.changed_tests, state.accepted, state)
    writer = _Writer(journal, [work])
    task = (state.settings.prompt or "").strip().lstrip("# ")
    what_changed = [writer.wording.prose(task, _WIDEST_TASK), writer.files(result["files_changed"])]
    topics = [
        writer.changed_expectations(),
        Topic("What changed", list(filter(None, what_changed))),
        writer.proof_in_full(work),
        writer.only_accepted(),
        writer.to_review(),
    ]
    return writer.description(writer.verdict_on(work), topics)


def _of_a_flow(journal: Journal, flow: FlowState) -> str:
    landed = []
    left_out = []
    for node in flow.nodes.values():
        part = flow.parts[node.name]
        if node.kind not in _KINDS_OF_WORK or part.status == "not_taken":
            continue
        title = _title_of(node, flow)
        if part.status != "passed":
            left_out.append((title, standing(part.status, part.outcome)))
        elif part.runs:  # a ticket that was green at the start has no run, and no work
            changed_tests = part.all_exemptions.changed_tests
            landed.append(Work(title, part.outcome, part.proof, changed_tests, part.accepted, _deciding_run(part)))

    writer = _Writer(journal, landed)
    files = writer.files(flow.parts[FINAL_CHECK].files_changed or _files_that_landed(flow))
    items = [writer.item(work) for work in landed]
    not_included = [f"{writer.title(title)} ({why})" for title, why in left_out]
    topics = [
        writer.changed_expectations(),
        Topic("What changed", [files] if files else [], items),
        writer.only_accepted(),
        writer.to_review(),
        Topic("Not included", bullets=not_included),
    ]
    return writer.description(_verdict_on_a_flow(flow, landed, len(left_out)), topics)


def _title_of(node: Node, flow: FlowState) -> str:
    first_line = flow.settings_of(node).task.strip().partition("\n")[0]
    return node.text or first_line.lstrip("# ")


def _files_that_landed(flow: FlowState) -> list[str]:
    return sorted({path for name in flow.having("passed") for path in flow.parts[name].files_changed})


def _verdict_on_a_flow(flow: FlowState, landed: list[Work], left_out: int) -> str:
    counts = Counter("verified" if work.is_proved else "without proof" for work in landed)
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    total = text.plural(len(landed) + left_out, "item")
    verdict = f"**{len(landed)} of {total} landed**: {kinds or 'none needed work'}."
    final = flow.parts[FINAL_CHECK]
    if final.status == "failed":
        return f"**Not verified: the final check of the merged work ended `{final.outcome}`.** {verdict}"
    if final.status != "passed" and flow.settings.holdout:
        return f"{verdict} The hold-out has not run."
    return verdict


class _Writer:
    def __init__(self, journal: Journal, works: Sequence[Work]) -> None:
        self._started = journal.started
        self._works = works
        roots = [self._started.root, *(work.state.root for work in works)]
        if isinstance(self._started, Started) and self._started.checkout:
            roots.append(self._started.checkout)
        self.wording = Wording(roots)

    def description(self, verdict: str, topics: Sequence[Topic]) -> str:
        checks = dict.fromkeys(command for work in self._works for command in work.state.settings.checks)
        if checks:
            verdict += f" Checked with {self.wording.commands(list(checks))}."
        label = self._started.label
        notice = f"**These figures are {self.wording.prose(label)}.**" if label else ""
        return laid_out([verdict, notice], topics, f"<sub>untilgreen run {self.wording.name(self._started.run)}</sub>")

    def verdict_on(self, work: Work) -> str:
        if work.is_proved:
            return "**Verified.**"
        if work.outcome in DONE:
            return "**Accepted without proof.**" if work.outcome == ACCEPTED else "**Green, without proof.**"
        ending = f"ended `{work.outcome}`" if work.outcome else "has not ended"
        state = work.state
        verdict = f"**Not verified: the {'audit' if state.settings.audit else 'run'} {ending}.**"
        if state.verdict and state.settings.checks:
            words = lines.verdict_words(verdict_to_show(state), state.settings)
            verdict += f" The last check was {self.wording.prose(words)}."
        return verdict

    def files(self, paths: Sequence[str]) -> str:
        return f"{text.plural(len(paths), 'file')}: {self.wording.names(paths, _MOST_FILES)}" if paths else ""

    def title(self, title: str) -> str:
        return self.wording.prose(title, _WIDEST_TITLE)

    def _of(self, work: Work, bullet: str) -> str:
        return f"{bullet} (for: {self.title(work.title)})" if work.title else bullet

    # What proves the work

    def item(self, work: Work) -> str:
        proof = self._proof_in_a_line(work) if work.is_proved else "No proof"
        title = self.title(work.title.rstrip(". "))
        return f"**{title}**. {proof}."

    def _proof_in_a_line(self, work: Work) -> str:
        state = work.state
        if work.proof == "metric" and state.run:
            return self.wording.prose(gain_in_words(state.ratchet, state.settings))
        how = _HOW_IT_IS_PROVED[str(work.proof)]
        return f"{how}: {self.wording.names(work.proving)}" if work.proving else f"{how}: the check"

    def proof_in_full(self, work: Work) -> Topic:
        if not work.is_proved:
            return Topic("Proof")
        tester = self._on_the_tester(work.state)
        if work.proof == "metric" or not work.proving:
            return Topic("Proof", [f"{self._proof_in_a_line(work)}. {tester}".rstrip()])
        tests = list(map(self.wording.name, work.proving[:_MOST_PROVING_TESTS]))
        if more := len(work.proving) - len(tests):
            tests.append(f"and {more:,} more")
        return Topic("Proof", [f"{tester} {_HOW_IT_IS_PROVED[str(work.proof)]}:".lstrip()], tests)

    def _on_the_tester(self, state: State) -> str:
        tests = state.tester.tests
        if not tests.files:
            return ""
        sentence = f"A second agent tested the finished work in {self.wording.names(tests.files)}."
        if state.settings.audit:
            return f"{sentence} An audit adds no file, so those tests are not in this change."
        if tests.found:
            sentence += f" The work failed {len(tests.found):,} of those tests at first, and was mended."
        return sentence

    # What a reviewer must judge

    def changed_expectations(self) -> Topic:
        bullets = [self._of(work, self.wording.name(test)) for work in self._works for test in work.changed_tests]
        introduction = ["These old tests were changed or removed:"] if bullets else []
        return Topic("Changed expectations", introduction, bullets)

    def only_accepted(self) -> Topic:
        bullets = [self._of(work, reason) for work in self._works for reason in self._why_accepted(work)]
        return Topic("Only accepted", bullets=bullets)

    def _why_accepted(self, work: Work) -> Iterator[str]:
        for finding in work.accepted:
            yield f"A person has accepted this finding: {self.wording.prose(findings.reason([finding]))}"
        if work.outcome == ACCEPTED and not work.accepted:
            yield "No test shows this change. A second agent has read it, and approves."
        elif work.outcome == VERIFIED and not work.is_proved:
            yield "Nothing broke, but no test shows this change."

    def to_review(self) -> Topic:
        works_by_doubt = defaultdict(list)  # every item of a backlog has the same known failures
        for work in self._works:
            for doubt in self._doubts(work):
                works_by_doubt[doubt].append(work)
        bullets = []
        for doubt, works in works_by_doubt.items():
            bullets.append(self._of(works[0], doubt) if len(works) == 1 else f"{doubt} (for {len(works)} items)")
        return Topic("To review", bullets=bullets)

    def _doubts(self, work: Work) -> Iterator[str]:
        verdict = verdict_to_show(work.state)
        tests = work.tests
        gone = tests.missing if verdict.green else None  # a red check may have stopped before them
        no_longer_run = [test for test in gone or () if test not in work.changed_tests]
        only_added_to = set(work.state.baseline.written_tests).difference(verdict.rewritten)
        lists = {
            "Broken": tests.broken,
            "Failing before and after": tests.still_failing,
            "Flaky": tests.flaky,
            "No longer run": no_longer_run,
            "Edited tests or runner settings": [path for path in verdict.edited if path not in only_added_to],
        }
        for heading, names in lists.items():
            if names:
                yield f"{heading}: {self.wording.names(names)}"
        for line in verdict.suspect:
            place = self.wording.name(f"{line.path}:{line.line}")
            yield f"{place} {self.wording.prose(line.what)}"
