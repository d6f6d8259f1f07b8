"""A run's contract: what its work must pass, given its settings and how far it has come."""

from untilgreen.core.done.contract import Contract, Stage, required
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.ratchet.rules import shortfall
from untilgreen.core.run.state import State
from untilgreen.core.text import one_line


def contract_of(state: State) -> Contract:
    settings = state.settings
    has_something_to_review = state.has_work or state.baseline.touched  # the latter may be an earlier run's work
    is_tested = has_a_tester(state) and state.has_work
    is_left_to_the_winner = is_tested and settings.is_a_try
    conditions = {
        Stage.CHECK: settings.checks,
        Stage.GUARDS: settings.checks,
        Stage.CHANGE: settings.checks,
        Stage.HIDDEN_TESTS: is_tested and not is_left_to_the_winner,
        Stage.PROOF: settings.checks and settings.proof and state.has_work and not is_left_to_the_winner,
        Stage.METRIC: settings.measure,
        Stage.REVIEW: settings.review and has_something_to_review,
        Stage.HOLDOUT: settings.holdout,
        Stage.HOLDOUT_METRIC: settings.holdout_metric,
        Stage.OPINION: settings.judge,
    }
    # A check that was green from the start proves nothing, and neither do new tests that pass by themselves.
    needs_work = state.has_work and state.has_nothing_to_mend
    needs_a_change = bool(state.baseline.acceptance) or (needs_work and not settings.may_change_nothing)
    return Contract(
        required(conditions),
        needs_a_change=needs_a_change,
        needs_a_finished_round=needs_work,
        leaves_expectations_open=is_left_to_the_winner,
        unmet_demands=_unmet_demands(state),
    )


def has_a_tester(state: State) -> bool:
    settings = state.settings
    if not settings.checks:
        return False
    if settings.hidden_tests is not None:
        return settings.hidden_tests
    if not settings.proof or settings.test_first or settings.measure:
        return False
    if settings.criteria or state.baseline.rubric:  # the user has written down what done means
        return False
    # After a red start the check itself is the proof, and a check with no known runner may run no new test.
    return state.green_at_start or bool(state.baseline.reference.runners or settings.junit)


def awaits_its_first_work(state: State) -> bool:
    """Whether the run cannot be done yet, whatever the check says, because the agent has yet to work on the task."""
    settings = state.settings
    if state.is_writing_tests:
        return True
    may_be_done_at_the_start = settings.checks and (settings.check == "before" or settings.measure)
    return not (state.has_agent_worked or state.brought_from or may_be_done_at_the_start)


def _unmet_demands(state: State) -> tuple[Finding, ...]:
    demands = [Finding(Kind.UNTOLD, one_line(remark)) for remark in state.untold_remarks]
    if awaits_its_first_work(state):
        demands.append(Finding(Kind.UNFINISHED))
    if state.settings.measure and (missed := shortfall(state.ratchet, state.settings)):
        demands.append(missed)
    return tuple(demands)
