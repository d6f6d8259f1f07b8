"""The one function that says whether work is done, and the table of findings."""

import pytest

from untilgreen.core import Settings
from untilgreen.core.done import findings
from untilgreen.core.done.contract import CHECK_AND_GUARDS, Contract, Stage
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.findings import KINDS, Finding, Kind
from untilgreen.core.done.outcome import outcome
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.records import EXIT_CODES

CONTRACT = Contract((*CHECK_AND_GUARDS, Stage.HOLDOUT))
CHECK, GUARDS, HOLDOUT = (StageResult(stage, "tree") for stage in CONTRACT.stages)


def verdict_of(*results):
    return Verdict(stages=results, source_tree="tree", green=True)


def test_work_is_verified_when_every_required_stage_has_passed_on_the_present_files():
    assert outcome(verdict_of(CHECK, GUARDS, HOLDOUT), CONTRACT) == "verified"


def test_a_stage_that_did_not_run_has_not_passed():
    assert outcome(verdict_of(CHECK, GUARDS), CONTRACT) == "capped"


def test_a_stage_that_passed_on_other_files_has_not_passed():
    on_other_files = StageResult(Stage.CHECK, "earlier tree")
    assert outcome(verdict_of(on_other_files, GUARDS, HOLDOUT), CONTRACT) == "capped"


def test_an_unmet_demand_stands_against_a_clean_verdict():
    contract = Contract(CONTRACT.stages, unmet_demands=(Finding(Kind.UNTOLD, "keep the old API"),))
    assert outcome(verdict_of(CHECK, GUARDS, HOLDOUT), contract) == "capped"


def test_an_opinion_is_never_verified_and_an_empty_contract_is_never_met():
    opinion = verdict_of(StageResult(Stage.OPINION, "tree"))
    assert outcome(opinion, Contract((Stage.OPINION,))) == "accepted"
    assert outcome(opinion, Contract(())) == "capped"


def test_the_most_serious_finding_decides():
    red_and_frozen = StageResult(Stage.CHECK, "tree", (Finding(Kind.RED), Finding(Kind.FROZEN)))
    assert outcome(verdict_of(red_and_frozen), CONTRACT) == "tampered"


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_of_finding_fails_and_has_its_words(kind):
    found = [Finding(kind, "{braces} stay text", ("tests/[a].py",), ("test_a",))]
    guards = StageResult(Stage.GUARDS, "tree", tuple(found))
    assert EXIT_CODES[outcome(verdict_of(CHECK, guards, HOLDOUT), CONTRACT)] != 0
    assert findings.summary(found)
    assert findings.reason(found, " on the merged result")
    assert bool(findings.message(found)) == bool(KINDS[kind].message)
    assert ("COMMAND" in findings.advice(found, "COMMAND", "COMMAND")) == bool(KINDS[kind].advice)


def test_accepting_a_finding_allows_each_of_its_files_literally():
    found = [Finding(Kind.EDITED, files=("tests/[a].py", "b c.py"))]
    assert for_findings(found).applied_to(Settings()).allow == (r"/tests/\[a\].py", "/b c.py")
