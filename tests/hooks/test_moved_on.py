"""The agent goes on where a verdict does not reach: in another worktree, or after the verdict."""

import pytest

from tests.entries import hooked, rounds, status
from tests.hooks.events import UNTIL, event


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
