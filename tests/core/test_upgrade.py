"""Each field of a format 1 verdict becomes the finding that it stood for."""

import msgspec
import pytest

from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.record_types import RUN_RECORDS
from untilgreen.core.upgrade import Upgrader

CHECKED = {"type": "checked", "time": 1, "round": 1, "tree": "tree", "green": True}
SUSPECT = {"path": "a.py", "line": 3, "what": "is equal to anything"}


def upgraded(*records, settings=None):
    """Upgrade a run's records, and give the last as an event."""
    upgrader = Upgrader()
    upgrader.upgrade({"type": "started", "settings": settings or {"until": ["check"]}})
    *_, last = map(upgrader.upgrade, records)
    return msgspec.convert(last, RUN_RECORDS[last["type"]], strict=False)


@pytest.mark.parametrize(
    ("fields", "finding"),
    [
        ({"green": False, "failure": "exit 1"}, Finding(Kind.RED, "exit 1")),
        ({"green": False, "failure": "timed out", "hung": True}, Finding(Kind.HUNG, "timed out")),
        ({"dodged": "no test ran"}, Finding(Kind.DODGED, "no test ran")),
        ({"unproven": "it is silent"}, Finding(Kind.UNPROVEN, "it is silent")),
        ({"leaning": True, "edited": ["a", "b"]}, Finding(Kind.EDITED, files=("a", "b"))),
        ({"leaning": True, "needed": ["a"], "dependent": ["t"]}, Finding(Kind.EDITED, "", ("a",), ("t",))),
        ({"leaning": True, "edited": ["a"], "doubted": ["a"]}, Finding(Kind.DOUBTED, "a", ("a",))),
        ({"suspected": True, "suspect": [SUSPECT]}, Finding(Kind.SUSPECT, "a.py:3 is equal to anything", ("a.py",))),
        ({"drift": {"bin/pytest": "it has changed"}}, Finding(Kind.DRIFTED, "it has changed", ("bin/pytest",))),
        ({"hidden": False}, Finding(Kind.DISPUTED)),
        ({"opinion": False, "objection": "a stub"}, Finding(Kind.REJECTED, "a stub")),
        ({"opinion": False, "objection": "what?", "unreadable": True}, Finding(Kind.NO_OPINION, "what?")),
        ({"holdout": False}, Finding(Kind.HOLDOUT_FAILED)),
        ({"green": False, "draft": [], "objection": "they pass"}, Finding(Kind.BAD_DRAFT, "they pass")),
    ],
)
def test_a_field_becomes_a_finding(fields, finding):
    assert upgraded(CHECKED | fields).findings == [finding]


def test_an_opinion_in_place_of_a_check_is_the_only_stage():
    verdict = upgraded(CHECKED | {"opinion": True}, settings={"judge": "model"})
    assert verdict.stages_passed_on("tree") == {Stage.OPINION}


@pytest.mark.parametrize(("green_at_start", "proof"), [(True, "none"), (False, "red_to_green")])
def test_a_green_with_no_recorded_proof_gets_the_proof_of_its_start(green_at_start, proof):
    assert upgraded(CHECKED | {"round": 0, "green": green_at_start}, CHECKED).proof == proof


def test_a_ratchets_hold_outs_join_the_verdict_of_its_best_tree():
    kept = {"type": "measured", "kept": True}
    discarded = [CHECKED | {"round": 2, "green": False}, {"type": "measured", "why": "red"}]
    held_out = {"type": "held_out", "time": 2, "check": True, "metric": False}
    verdict = upgraded(CHECKED, kept, *discarded, held_out).verdict
    assert (verdict.round, verdict.passed(Stage.HOLDOUT), verdict.passed(Stage.HOLDOUT_METRIC)) == (1, True, False)


def test_a_reused_verdict_is_no_verdict():
    assert Upgrader().upgrade(CHECKED | {"reused": True})["type"] not in RUN_RECORDS
