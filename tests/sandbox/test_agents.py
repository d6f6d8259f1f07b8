"""The conformance suite's longest case, confined, on the real agents."""

import pytest

from tests.agents import test_conformance as conformance
from tests.agents.direct import DONE, FIX, PROGRAMS

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture(params=[*PROGRAMS, conformance.OMP_OVER_ACP, "builtin-openai"])
def agent(request, project):
    confined = conformance.Agent(project, request.param)
    confined.args.append("--sandbox")
    return confined


def test_the_conversation_lasts_through_rounds_a_ctrl_c_and_a_resume(agent):
    conformance.test_ctrl_c_leaves_nothing_alive_and_resume_goes_on_with_the_same_conversation(agent)


@pytest.mark.parametrize("agent", ["pi", "codex"], indirect=True)
def test_a_refused_write_has_its_cure_and_the_log_and_the_reviewer_work(agent):
    project = agent.project
    look = {"shell": "cat $LOOP_STATE_DIR/logs/*/check-0.log; touch ~/outside/new; touch done"}
    (project.home / "outside").mkdir()
    server = agent.model([look, DONE, {"text": "VERDICT: APPROVE"}], aside=[{"text": "VERDICT: APPROVE"}])
    ran = agent.loop("--review")
    assert ran.ending == (0, "verified", 1), ran
    assert "sandbox" in ran.json["guards"], ran
    assert conformance.FEEDBACK in conformance.said_by("tool", server.requests[1])
    assert f"--writable {project.home}/outside" in ran.err
    assert not (project.home / "outside" / "new").exists()


def test_an_installed_stop_hook_leaves_the_checking_to_the_driver(project):
    server = project.model("claude", [FIX, DONE])
    project.loop("install", "claude", "--until", "false")
    ran = project.loop("Do it.", "--agent", "claude", "--sandbox", "--json")
    assert ran.ending == (0, "verified", 1), ran
    assert len(server.requests) == 2, ran
