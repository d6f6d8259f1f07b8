import pytest

from tests.entries import DONE, rounds


def test_by_default_the_check_decides_a_goal(project):
    assert project.loop("goal", "finish", *project.scripted("echo LOOP_DONE; touch a", "touch done")).ending == (
        0,
        "verified",
        2,
    )
    (project.root / "verificar.sh").unlink()
    refused = project.loop("goal", "finish", *project.scripted("true"))
    assert refused.code == 2
    assert "--until CMD" in refused.err
    assert "--judge model" in refused.err


def test_a_judge_has_no_tools_reads_the_conversation_and_its_reason_is_the_feedback(project):
    verdicts = [{"text": "There is no title.\nVERDICT: NO"}, {"text": "Fine.\n**VERDICT: YES**"}]
    server = project.model("pi", rounds("echo A POEM | tee poem", "echo title >> poem"), aside=verdicts)
    ran = project.loop("goal", "write a poem", "--judge", "model", "--judge-model", "replay/strict", "--json")
    judge = server.requests[2]
    assert ran.ending == (0, "accepted", 2)
    assert ran.json["decided_by"] == "judge"
    assert "second opinion" in ran.err
    assert (judge.tools, judge.body["model"]) == ([], "strict")
    assert "A POEM" in judge.text
    assert "There is no title." in server.requests[3].text
    assert ran.json["usage"]["output"] == server.usage.output
    assert "verified" not in ran.err


@pytest.mark.parametrize(
    "verdict", [{"text": "Yes, it looks done."}, {"text": "VERDICT: YES\nor not"}, {"status": 400}]
)
def test_an_unreadable_verdict_is_not_a_yes(project, verdict):
    project.model("pi", [{"text": "VERDICT: YES"}], aside=[verdict])
    assert project.loop("goal", "write", "--judge", "model", "--max", "1", "--json").ending == (1, "capped", 1)


def test_the_agents_own_claim_needs_a_budget_and_is_called_an_opinion(project):
    project.model("pi", [DONE, {"text": "Now it is.\nLOOP_DONE"}])
    assert "--max-tokens" in project.loop("goal", "write", "--judge", "self").err
    ran = project.loop("goal", "write", "--judge", "self", "--max-tokens", "50k", "--json")
    assert ran.ending == (0, "accepted", 2)
    assert ran.json["decided_by"] == "agent"
    assert "an opinion" in ran.err


def test_commit_takes_the_agents_work_and_leaves_the_users(project):
    project.write("old.txt", "x")
    project.commit()
    project.write("staged.txt", "mine")
    project.git("add", "staged.txt")
    project.write("untracked.txt", "mine")
    ran = project.loop("make $(the) file", "--commit", *project.scripted("touch done 'a *'; rm old.txt"))
    assert ran.json["commit"] == project.git("rev-parse", "HEAD")
    assert "staged.txt, untracked.txt" in ran.err
    assert project.git("show", "--format=%s", "--name-only").split("\n") == [
        "make $(the) file",
        "",
        "a *",
        "done",
        "old.txt",
    ]
    assert project.git("status", "--short").splitlines() == ["A  staged.txt", "?? untracked.txt"]


@pytest.mark.parametrize(
    ("work", "hook", "code", "said"),
    [
        ("echo agent >> shared.txt; touch done", "true", 3, "both changed shared.txt"),
        ("touch done", "echo no commits today; false", 3, "no commits today"),
        ("touch a", "true", 1, "capped"),
    ],
)
def test_commit_makes_none_when_both_changed_a_file_a_hook_objects_or_it_is_red(project, work, hook, code, said):
    project.write("shared.txt", "mine\n")
    project.write(".git/hooks/pre-commit", f"#!/bin/sh\n{hook}\n")
    head = project.git("rev-parse", "HEAD")
    ran = project.loop("--commit", "--max", "1", *project.scripted(work))
    assert ran.code == code
    assert said in ran.err
    assert project.git("rev-parse", "HEAD") == head
    assert all(line.startswith("??") for line in project.git("status", "--short").splitlines())


def test_a_judge_that_is_refused_ends_the_run_and_can_be_corrected(project):
    server = project.model("pi", [DONE], aside=[{"text": "VERDICT: YES"}])
    ran = project.loop("goal", "write", "--judge", "model", "--judge-model", "nosuch/nosuch", "--json")
    assert ran.ending == (6, "agent_error", 1)
    assert "--judge-model" in ran.err
    assert project.loop("resume", "--judge-model", "replay/strict", "--json").ending == (0, "accepted", 1)
    assert len(server.requests) == 2


def test_commit_takes_what_the_check_regenerated_and_a_file_that_became_a_folder(project):
    for name in ("wanted", "lock", "notes"):
        project.write(name, "")
    project.commit()
    check = ["--until", "touch log; cp wanted lock; test -s lock"]
    ran = project.loop("--commit", *check, *project.scripted("echo dep > wanted; rm notes; mkdir notes; touch notes/a"))
    assert ran.json["commit"]
    assert project.git("status", "--short") == "?? log"


def test_commit_does_not_call_a_nested_repository_committed(project):
    ran = project.loop("--commit", *project.scripted("git init -q app; touch app/main done"))
    assert ran.json["commit"] is None
    assert "nested repository holds app/main" in ran.err
