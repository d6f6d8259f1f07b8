"""A run's contract: what its work must pass, given its settings and how far it has come."""

from untilgreen.core.done.contract import Contract, Stage, required
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.ratchet.rules import shortfall
from untilgreen.core.run.state import State
from untilgreen.core.text import one_line


def contract_of(state: State) -> Contract:
    settings = state.settings
    has_something_to_review = state.has_work or state.baseline.touched  # the latter may be an earlier run's work
    conditions = {
        Stage.CHECK: settings.checks,
        Stage.GUARDS: settings.checks,
        Stage.HIDDEN_TESTS: state.tests_first.hidden,
        Stage.PROOF: settings.checks,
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
        unmet_demands=_unmet_demands(state),
    )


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
