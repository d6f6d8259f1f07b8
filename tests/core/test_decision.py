"""No history passes a cap, or ends well without every required stage on the files as they are."""

from random import Random

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.core.drawn_runs import DrawnRun
from untilgreen.core import Settings, events
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.ratchet.events import BestJudged

METHODS = {
    "plain": {},
    "tests first": {"test_first": True},
    "a tester": {"proof": True, "hidden_tests": True},
    "tests first and a tester": {"test_first": True, "proof": True, "hidden_tests": True},
    "ratchet": {"minimize": "measure"},
    "ratchet with a target": {"minimize": "measure", "target": 90, "holdout_metric": True},
    "ratchet at its target": {"minimize": "measure", "target": 100, "holdout_metric": True},
}
SETTINGS = st.builds(
    lambda method, **drawn: Settings(**method, **drawn),  # given the class, hypothesis would draw every field
    method=st.sampled_from(list(METHODS.values())),
    until=st.just(("check",)),
    check=st.sampled_from(["before", "after"]),
    max=st.integers(1, 8),
    for_=st.none() | st.integers(1, 300),
    max_tokens=st.none() | st.integers(1, 8000),
    max_cost=st.none() | st.sampled_from([0.5, 2.0]),
    stuck=st.integers(0, 3),
    max_wait=st.integers(0, 120),
    holdout=st.booleans(),
    review=st.booleans(),
    fallback=st.sampled_from([(), ("omp",), ("omp", "codex")]),
)


def stages_asked_for(chosen, history):
    """Work the contract out from the options alone, so that a fault in the real one shows."""
    has_worked = any(isinstance(event, events.Worked) for event in history)
    optional = {
        Stage.HIDDEN_TESTS: chosen.hidden_tests and has_worked,
        Stage.PROOF: chosen.proof and has_worked,
        Stage.METRIC: chosen.measure,
        Stage.REVIEW: chosen.review and has_worked,
        Stage.HOLDOUT: chosen.holdout,
        Stage.HOLDOUT_METRIC: chosen.holdout_metric,
    }
    return {Stage.CHECK, Stage.GUARDS, Stage.CHANGE} | {stage for stage, is_asked in optional.items() if is_asked}


def verdicts_in(history):
    judged = [event for event in history if isinstance(event, Verdict | BestJudged)]
    return [event.verdict if isinstance(event, BestJudged) else event for event in judged]


def assert_that_it_is_done(run):
    chosen = run.settings
    verdicts = verdicts_in(run.history)
    last = verdicts[-1]
    assert last.findings == []
    passed_on_these_files = {result.stage for result in last.stages if result.tree == run.source}
    assert stages_asked_for(chosen, run.history) <= passed_on_these_files
    if chosen.test_first:
        assert any(isinstance(event, events.TestsAccepted) for event in run.history)
    lacks_its_proof = chosen.proof and run.state.has_work and last.proof == "none"
    assert run.state.ending.outcome == ("accepted" if lacks_its_proof else "verified")
    if chosen.measure:
        assert run.state.ratchet.best.value <= (99 if chosen.target is None else chosen.target)
    elif chosen.check == "after":
        assert last.round
    for position, event in enumerate(run.history):
        if isinstance(event, events.Remarked):
            later_work = [later for later in run.history[position:] if isinstance(later, events.Worked)]
            assert any(not work.unfinished for work in later_work)


@seed(20261225)
@settings(max_examples=1200, deadline=None, database=None)
@given(SETTINGS, st.randoms(use_true_random=True))
def test_no_history_passes_a_cap_or_is_verified_before_it_is_done(chosen, random):
    run = DrawnRun(chosen, random)
    stop = run.play()
    if stop.exit_code == 0:
        assert_that_it_is_done(run)


@pytest.mark.parametrize("method", METHODS)
def test_the_drawn_histories_of_each_method_end_in_every_way(method):
    chosen = Settings(until=("check",), max=6, stuck=2, holdout=True, fallback=("omp",), **METHODS[method])
    outcomes = set()
    for number in range(500):
        run = DrawnRun(chosen, Random(number))
        outcomes.add(run.play().outcome)
        if run.state.ending.exit_code == 0:
            assert_that_it_is_done(run)
    assert outcomes >= {"verified", "capped", "blocked", "needs_review", "tampered", "holdout_failed"}
