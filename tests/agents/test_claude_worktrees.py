"""Work in one of Claude Code's own worktrees must not be verified by a check of the untouched checkout."""

import pytest

from tests.agents.direct import DONE, ask

BREAK = {"shell": "touch broken"}
LOOP = ("Do the task.", "--agent", "claude", "--until", "test ! -e broken", "--max", "1", "--json")
HOOKS_OFF = ("--settings", '{"disableAllHooks": true}')
REASON = "the work must be done here"


def delegate(**arguments):
    return {"tool": "Agent", "args": {"description": "d", "prompt": "Do it.", **arguments}}


@pytest.fixture(autouse=True)
def isolated_subagent(project):
    definition = "---\nname: isolated\ndescription: Works apart.\nisolation: worktree\n---\nWork.\n"
    project.write(".claude/agents/isolated.md", definition)
    project.commit()


@pytest.mark.parametrize(
    ("leaving", "told"),
    [
        ({"tool": "EnterWorktree", "args": {"name": "w"}}, "EnterWorktree is disabled"),
        (delegate(isolation="worktree"), REASON),
        (delegate(subagent_type="isolated"), REASON),
    ],
    ids=["the tool", "a subagent's argument", "a subagent's definition"],
)
def test_the_work_stays_in_the_checkout_that_is_checked(project, leaving, told):
    server = project.model("claude", [leaving, BREAK, DONE], sub=[BREAK, DONE])
    ran = project.loop(*LOOP)
    assert (ran.json["outcome"], ran.json["files_changed"]) == ("capped", ["broken"]), ran
    assert told in server.requests[1].text
    assert "--allowedTools" not in ran.json["reason"]


def test_the_users_own_permission_flags_neither_lift_the_rules_nor_are_lost(project):
    write = {"tool": "Write", "args": {"file_path": str(project.root / "written"), "content": ""}}
    project.model("claude", [delegate(isolation="worktree"), write, DONE], sub=[BREAK, DONE])
    flags = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Agent", "--disallowedTools", "Write")
    ask(project, "claude", agent_args=(*flags, *HOOKS_OFF))
    assert not list(project.root.rglob("broken"))
    assert not (project.root / "written").exists()


def test_with_hooks_off_work_left_in_a_subagents_worktree_stops_the_run(project):
    project.model("claude", [delegate(subagent_type="isolated"), DONE], sub=[BREAK, DONE])
    ran = project.loop(*LOOP, "--", *HOOKS_OFF)
    [work] = project.root.rglob("broken")
    assert ran.json["outcome"] == "agent_error", ran
    assert str(work.parent) in ran.json["reason"]


def test_claude_codes_worktree_flag_is_refused(project):
    server = project.model("claude", [DONE])
    ran = project.loop(*LOOP, "--", "--worktree", "w")
    assert ran.json["outcome"] == "usage_error"
    assert not server.requests
