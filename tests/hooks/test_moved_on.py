"""The agent goes on where a verdict does not reach: in another worktree, or after the verdict."""

import json

import pytest

from tests.entries import hooked, host, rounds, status
from tests.hooks.events import INTERACTIVE, UNTIL, event
from tests.support import CHECK


def test_claude_code_may_not_enter_a_worktree_during_a_run(project):
    server = project.model("claude", [{"tool": "EnterWorktree", "args": {"name": "w"}}, *rounds("touch done")])
    project.loop("install", "claude", *UNTIL, "--max", "1")
    ran = project.run(*hooked("claude"), stdin="make the file")
    assert "the work must be done there" in server.requests[1].text, ran
    assert (status(project)["outcome"], status(project)["files_changed"]) == ("verified", ["done"])


def in_a_worktree(project):
    """Make one as Claude Code does, and return what its events then say."""
    project.git("worktree", "add", "-q", ".claude/worktrees/w")
    return {"cwd": str(project.root / ".claude/worktrees/w"), "env": {"CLAUDE_PROJECT_DIR": str(project.root)}}


@pytest.mark.parametrize(("comes_back", "outcome"), [(False, "blocked"), (True, "verified")])
def test_a_stop_in_another_worktree_is_no_green_for_the_idle_checkout(project, comes_back, outcome):
    event(project, "UserPromptSubmit", *UNTIL, prompt="make the file")
    project.write("done", "")
    moved = in_a_worktree(project)
    assert "bring all of your work" in event(project, "Stop", *UNTIL, **moved)["reason"]
    assert event(project, "PreToolUse", tool_name="ExitWorktree", tool_input={}, **moved) == {}
    assert f"{outcome}: " in event(project, "Stop", *UNTIL, **({} if comes_back else moved))["systemMessage"]


def test_a_nested_repository_is_no_other_worktree(project):
    project.git("init", "-q", "vendor")
    event(project, "UserPromptSubmit", *UNTIL, prompt="make the file")
    inside = {"cwd": str(project.root / "vendor"), "env": {"CLAUDE_PROJECT_DIR": str(project.root)}}
    assert "done is missing" in event(project, "Stop", *UNTIL, **inside)["reason"]


def test_a_run_that_begins_in_a_worktree_judges_that(project):
    moved = in_a_worktree(project)
    event(project, "UserPromptSubmit", *UNTIL, prompt="make the file", **moved)
    project.write(".claude/worktrees/w/done", "")
    assert "verified: " in event(project, "Stop", *UNTIL, **moved)["systemMessage"]


def test_the_projects_own_stop_hook_cannot_leave_a_broken_tree_verified(project):
    once = {"type": "command", "command": "[ -e ../told ] || { touch ../told; echo tidy up >&2; exit 2; }"}
    project.write(".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [once]}]}}))
    server = project.model("claude", rounds("touch done", "rm done"))
    project.loop("install", "claude", *UNTIL, "--max", "1")
    ran = project.run(*hooked("claude"), stdin="make the file")
    result = status(project)
    assert (result["outcome"], result["rounds"], result["usage"]["output"]) == ("capped", 1, server.usage.output), ran


SENDS_BACK_ONCE = """export default (api) => {
  let told = false;
  const once = (answer) => () => (told ? undefined : ((told = true), answer));
  const entries = [{ type: "custom_message", customType: "other", content: "tidy up", display: true }];
  api.on("agent_before_settle", once({ entries, continue: true }));
  api.on("session_stop", once({ decision: "block", reason: "tidy up" }));
};"""


@pytest.mark.parametrize("name", ["pi", "omp"])
def test_nor_can_another_extension(project, name):
    (other := project.base / "other.ts").write_text(SENDS_BACK_ONCE)
    project.model(name, rounds("touch done", "rm done", "touch a"))
    ran = project.run(*host(name), "-e", other, "-p", *UNTIL, "--loop-max", "2", stdin="make the file")
    assert ran.code == 1, ran
    assert [stop["outcome"] for stop in project.records("stopped")] == ["verified", "capped"], ran


@pytest.fixture
def verified(project):
    event(project, "UserPromptSubmit", prompt="untilgreen 2 make the file")
    project.write("done", "")
    assert "verified: " in event(project, "Stop")["systemMessage"]
    return project


def test_a_later_stop_is_judged_by_the_same_guards_and_only_if_the_tree_changed(verified):
    assert event(verified, "Stop", stop_hook_active=True) == {}
    (verified.root / "done").unlink()
    verified.write("verificar.sh", "#!/bin/sh\n")
    assert "done is missing" in event(verified, "Stop", stop_hook_active=True)["reason"]
    assert verified.read("verificar.sh") == CHECK
    assert status(verified)["outcome"] is None
    verified.write("done", "")
    assert "verified: " in event(verified, "Stop")["systemMessage"]
    assert status(verified)["rounds"] == 2


def test_the_users_next_turn_leaves_the_verdict_alone(verified):
    event(verified, "UserPromptSubmit", prompt="now remove it")
    (verified.root / "done").unlink()
    assert event(verified, "Stop", stop_hook_active=True) == {}
    assert status(verified)["outcome"] == "verified"


def test_work_after_a_turn_that_was_only_talk_is_checked_and_is_not_the_persons(project):
    event(project, "UserPromptSubmit", *UNTIL, prompt="what time is it?", env=INTERACTIVE)
    assert "decision" not in event(project, "Stop", *UNTIL, env=INTERACTIVE)
    project.write("verificar.sh", "#!/bin/sh\n")
    event(project, "Stop", *UNTIL, stop_hook_active=True, env=INTERACTIVE)
    result = status(project)
    assert (result["outcome"], result["doubted_edits"]) == ("needs_review", ["verificar.sh"])
