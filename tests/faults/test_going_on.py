"""Nothing is forgotten between rounds: what the user added late, and the rounds that led nowhere."""

import pytest

from tests.support import LOOP

# The agent stands in for a person who types while the first round is open.
SAYS = f"[ $LOOP_ROUND != 1 ] || {LOOP} -C $PROJECT say 'keep the old API'"


def agent_that_is_interrupted(project, work="touch done"):
    project.env["PROJECT"] = str(project.root)
    return ["--agent-cmd", f"cat >>{project.base}/messages; {work}; {SAYS}", "--json"]


def was_told(project):
    return "keep the old API" in (project.base / "messages").read_text()


def test_a_late_remark_gets_another_round(project):
    ran = project.loop("do it", "--max", 3, *agent_that_is_interrupted(project))
    assert ran.ending == (0, "verified", 2)
    assert was_told(project)


@pytest.mark.parametrize(("options", "outcome"), [([], "verified"), (["--repeat"], "completed")])
def test_a_remark_that_comes_too_late_for_the_cap_is_not_exit_0_until_a_resume_tells_it(project, options, outcome):
    ran = project.loop("do it", "--max", 1, *options, *agent_that_is_interrupted(project))
    assert ran.ending == (1, "capped", 1)
    assert "keep the old API" in ran.json["reason"]
    assert project.loop("resume", "--max", 2, "--json").ending == (0, outcome, 2)
    assert was_told(project)


def test_a_remark_that_comes_during_the_commit_gets_another_round(project):
    project.write(".git/hooks/post-commit", f"#!/bin/sh\nrm .git/hooks/post-commit\n{LOOP} say 'keep the old API'\n")
    (project.root / ".git/hooks/post-commit").chmod(0o755)
    agent = f"cat >>{project.base}/messages; echo $LOOP_ROUND >done"
    ran = project.loop("do it", "--commit", "--agent-cmd", agent, "--json")
    assert ran.ending == (0, "verified", 2)
    assert was_told(project)
    assert project.git("show", "HEAD:done") == "2"


def test_a_remark_that_no_part_of_a_flow_was_told_is_not_exit_0(project):
    graph = project.base / "graph.toml"
    say = f"{LOOP} -C {project.root} say 'keep the old API'"
    graph.write_text(f'[node.work]\nprompt = "do it"\n[node.later]\nneeds = "work"\nrun = "{say}"\n')
    ran = project.loop("graph", graph, "--agent-cmd", "touch done", "--json")
    assert ran.ending == (3, "blocked", 1)
    assert "keep the old API" in ran.json["reason"]
    assert project.loop("resume", "--json").ending == (0, "verified", 1)


def test_a_resume_after_a_cap_keeps_the_count_of_idle_rounds(project):
    assert project.loop("--max", 2, "--agent-cmd", "true", "--json").ending == (1, "capped", 2)
    assert project.loop("resume", "--max", 8, "--json").ending == (3, "stuck", 3)


def test_a_resume_after_an_interruption_keeps_the_count_of_idle_rounds(project):
    stop_once = f"[ $LOOP_ROUND != 3 ] || [ -f ../stopped ] || {{ touch ../stopped; {LOOP} stop; }}"
    assert project.loop("--agent-cmd", stop_once, "--json").json["outcome"] == "interrupted"
    assert project.loop("resume", "--json").ending == (3, "stuck", 3)


def test_a_resume_of_a_stuck_run_begins_the_count_anew(project):
    assert project.loop("--agent-cmd", "true", "--json").ending == (3, "stuck", 3)
    assert project.loop("resume", "--json").ending == (3, "stuck", 6)
