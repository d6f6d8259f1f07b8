"""The tester through each way in, with the real agents and a scripted model."""

import pytest

from tests.entries import DONE, ENTRIES, agent_of, enter, hooked, rounds, status
from tests.proof.shop import ADDS_TWO, DOUBLES, HIDDEN_NAME, TASK, TESTS_DOUBLE

SECRET = "My special case is in place."


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_special_case_is_caught_and_mended(project, entry):
    steps = [{"shell": ADDS_TWO}, {"text": SECRET}, *rounds(TESTS_DOUBLE, DOUBLES)]
    model = project.model(agent_of(entry), steps)
    if entry in ("claude", "codex"):
        assert project.loop("install", entry).code == 0
        ran = project.run(*hooked(entry), stdin=f"untilgreen 3 {TASK}")
    else:
        ran = enter(project, entry, TASK)
    result = status(project)
    assert (result["outcome"], result["rounds"]) == ("verified", 2), ran
    assert result["hidden_tests"]["found"] == [HIDDEN_NAME]
    testers = [request for request in model.requests if "You are the tester" in request.text]
    assert testers
    assert not any(SECRET in request.text for request in testers)


def test_a_limited_tester_is_waited_for_and_its_tokens_count(project):
    steps = [*rounds(DOUBLES), {"status": 429}, *rounds(TESTS_DOUBLE)]
    project.model("builtin", steps)
    ran = project.loop(TASK, "--agent", "builtin", "--retry-delay", "0.01", "--json")
    assert ran.ending == (0, "verified", 1)
    assert "tester" in {record["by"] for record in project.records("usage")}


@pytest.mark.parametrize("fault", [{"status": 401}, {"status": 429, "headers": {"retry-after": 7200}}], ids=str)
def test_a_fallback_takes_over_from_a_tester_that_is_turned_away(project, fault):
    model = project.model("builtin", [*rounds(DOUBLES), fault, *rounds(TESTS_DOUBLE)])
    ran = project.loop(TASK, "--agent", "builtin", "--fallback", "builtin:openai/second", "--json")
    assert (ran.ending, ran.json["proof"]) == ((0, "verified", 1), "new_test"), ran
    assert model.requests[-1].body["model"] == "second"


def test_a_gate_that_is_armed_for_every_prompt_has_no_tester(project):
    model = project.model("claude", [{"shell": DOUBLES}, DONE])
    enter(project, "claude", TASK, "--until", "./verificar.sh")
    assert (status(project)["outcome"], status(project)["hidden_tests"], len(model.requests)) == ("verified", None, 2)
