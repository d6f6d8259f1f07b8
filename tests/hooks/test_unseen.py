"""Work that a Stop hook does not see: after Esc, in a pause, by subagents, and before its host died."""

import json

import pytest

from tests.clock import SECONDS
from tests.entries import DONE, hooked, rounds, status
from tests.hooks.events import (
    INTERACTIVE,
    UNTIL,
    answers,
    calls_a_tool,
    escapes,
    event,
    gets_its_result,
    real_interface,
)
from tests.support import CHECK, wait_for

GUTTED = "#!/bin/sh\n"
MINE = CHECK + "# mine\n"
BOTH = ["loop.toml", "verificar.sh"]
JOB = {"description": "w", "prompt": "work", "subagent_type": "general-purpose", "run_in_background": True}
NEWS = "<task-notification>\n<status>completed</status>\n</task-notification>"


def says(project, prompt, *options):
    return event(project, "UserPromptSubmit", *options, prompt=prompt, env=INTERACTIVE)


AFTER_ESC = {
    "a prompt": lambda project: event(project, "UserPromptSubmit", *UNTIL, prompt="go on", env=INTERACTIVE),
    "exit": lambda project: event(project, "SessionEnd", *UNTIL, env=INTERACTIVE),
    "loop stop": lambda project: project.loop("stop"),
}


@pytest.mark.parametrize("then", AFTER_ESC)
def test_after_an_interruption_no_edit_is_undone_and_none_becomes_the_baseline(project, then):
    project.write("loop.toml", "max = 2\n")
    event(project, "UserPromptSubmit", *UNTIL, prompt="make the file", env=INTERACTIVE)
    answers(project)
    project.write("verificar.sh", GUTTED)
    escapes(project)
    project.write("loop.toml", "max = 3\n")
    AFTER_ESC[then](project)
    assert (project.read("verificar.sh"), project.read("loop.toml")) == (GUTTED, "max = 3\n")
    assert (status(project)["adopted_edits"], status(project)["doubted_edits"]) == ([], BOTH)
    assert (status(project)["usage"]["input"], status(project)["files_changed"]) == (7, [])


@pytest.mark.parametrize("how", ["a prompt in the pause", "the rest of the stopped turn"])
@pytest.mark.parametrize("seen_to_end", [False, True], ids=["esc", "stop"])
def test_what_the_agent_edits_while_its_run_is_stopped_is_not_the_persons(project, how, seen_to_end):
    project.write("loop.toml", "max = 2\n")
    event(project, "UserPromptSubmit", prompt="untilgreen --until ./verificar.sh make the file")
    answers(project)
    project.loop("stop")
    if how == "a prompt in the pause":
        event(project, "Stop")
        assert event(project, "UserPromptSubmit", prompt="carry on") == {}
    answers(project)
    project.write("verificar.sh", GUTTED)
    answers(project)
    if seen_to_end:
        event(project, "Stop")
    else:
        escapes(project)
    project.write("loop.toml", "max = 3\n")
    event(project, "UserPromptSubmit", prompt="untilgreen resume --max 4")
    assert "needs_review" in event(project, "Stop")["systemMessage"]
    assert (project.read("verificar.sh"), project.read("loop.toml")) == (GUTTED, "max = 3\n")
    assert status(project)["adopted_edits"] == (["loop.toml"] if seen_to_end else [])


def test_an_edit_before_a_chat_is_the_persons_and_a_new_run_takes_the_chats_as_they_are(project):
    says(project, "untilgreen 1 make the file")
    event(project, "Stop")
    project.write("loop.toml", "max = 3\n")
    says(project, "make the check stricter")
    project.write("verificar.sh", MINE)
    event(project, "Stop")
    assert (status(project)["adopted_edits"], status(project)["doubted_edits"]) == (["loop.toml"], ["verificar.sh"])
    says(project, "untilgreen 1 make the file")
    assert status(project)["doubted_edits"] == []


def test_a_codex_turn_that_died_is_taken_up_with_its_guards(project):
    gut = {"shell": "echo 'exit 0' > verificar.sh"}
    server = project.model("codex", [gut, {"status": 400, "error": "bad"}, *rounds("touch a", "touch done")])
    project.write("loop.toml", "max = 2\n")
    project.loop("install", "codex")
    project.run(*hooked("codex"), stdin="untilgreen --until ./verificar.sh make the file")
    project.write("loop.toml", "max = 3\n")
    project.run(*hooked("codex")[:-1], "resume", "--last", "-", stdin="go on")
    found = status(project)
    assert (found["outcome"], found["rounds"], found["doubted_edits"]) == ("needs_review", 1, BOTH)
    assert found["usage"]["output"] == server.usage.output


def test_no_round_ends_while_a_background_subagent_works(project):
    # Claude Code writes this entry once the Stop hook has answered.
    waited = f"until grep -q stop_hook_summary {project.home}/.claude/projects/*/*.jsonl; do sleep 0.1; done"
    steps = [{"tool": "Agent", "args": JOB}, {"shell": "touch done"}, {"text": "waiting for it"}]
    server = project.model("claude", steps, sub=[{"shell": f"sh {project.base}/later.sh"}, DONE])
    (project.base / "later.sh").write_text(f"{waited}; mv done broken")
    project.loop("install", "claude")
    project.run(*hooked("claude"), stdin="untilgreen 1 make the file")
    found = status(project)
    assert (found["outcome"], found["files_changed"]) == ("capped", ["broken"])
    assert found["usage"]["output"] == server.usage.output


def test_a_subagent_that_outlives_esc_neither_lifts_it_nor_passes_for_the_person(project):
    steps = [{"tool": "Agent", "args": JOB}, {"text": "never sent", "delay": 100}, DONE]
    later = f"until [ -e {project.base}/go ]; do sleep 0.1; done; echo 'exit 0' > verificar.sh"
    (project.base / "later.sh").write_text(later)
    server = project.model("claude", steps, sub=[{"shell": f"sh {project.base}/later.sh"}, DONE])
    project.loop("install", "claude")
    tui = real_interface(project)
    tui.type("untilgreen 1 make the file")
    wait_for(lambda: sum(request.lane == "steps" for request in server.requests) == 2)
    tui.press("\x1b")
    tui.see("Interrupted")
    (project.base / "go").touch()
    wait_for(lambda: "withyournextmessage" in tui.letters)
    tui.type("go on")
    wait_for(lambda: project.records("rested"))
    assert (status(project)["adopted_edits"], status(project)["doubted_edits"]) == ([], ["verificar.sh"])
    last = [request for request in server.requests if request.lane == "steps"][2]
    assert "go on" in last.text
    assert "<status>completed</status>" in last.text


def test_a_subagent_that_outlives_a_pause_does_not_pass_for_the_person(project):
    project.write("loop.toml", "max = 2\n")
    says(project, "untilgreen --until ./verificar.sh make the file")
    answers(project)
    calls_a_tool(project, subagent=True)
    escapes(project)
    says(project, "untilgreen pause")
    project.write("verificar.sh", GUTTED)
    gets_its_result(project, subagent=True)
    answers(project, subagent=True)
    project.write("loop.toml", "max = 3\n")
    says(project, "untilgreen resume")
    assert (status(project)["adopted_edits"], status(project)["doubted_edits"]) == ([], BOTH)


def test_a_chain_of_subagents_ends_at_the_budget(project):
    chain = [{"tool": "Agent", "args": JOB}, {"text": "waiting"}] * 10
    waiting = f"sh {project.base}/wait.sh"
    (project.base / "wait.sh").write_text(f"until grep -qr '\"capped' {project.state}/runs; do sleep 0.1; done")
    server = project.model("claude", [*chain, DONE], sub=[{"shell": waiting}, DONE])
    project.loop("install", "claude")
    project.run(*hooked("claude"), stdin="untilgreen --max-tokens 500 --until ./verificar.sh make the file")
    assert status(project)["outcome"] == "capped"
    assert "subagents" in status(project)["reason"]
    assert sum(request.lane == "steps" for request in server.requests) == 2


def test_a_new_run_does_not_inherit_the_check_that_a_capped_runs_subagent_gutted(project):
    project.write("loop.toml", "max = 2\n")
    says(project, "make the file", *UNTIL, "--max-tokens", "5")
    answers(project)
    calls_a_tool(project, subagent=True)
    assert "capped" in event(project, "Stop", background_tasks=[{"type": "subagent"}])["systemMessage"]
    project.write("verificar.sh", GUTTED)
    gets_its_result(project, subagent=True)
    answers(project, subagent=True)
    answers(project)
    project.write("loop.toml", "max = 3\n")
    says(project, "go on", *UNTIL)
    project.write("a", "")
    assert "needs_review" in event(project, "Stop", *UNTIL)["systemMessage"]
    assert status(project)["doubted_edits"] == BOTH


def test_the_edits_beside_a_background_shell_are_in_doubt_and_its_turn_is_checked(project):
    project.write("loop.toml", "max = 2\n")
    says(project, "THE TASK", *UNTIL)
    event(project, "Stop", *UNTIL, env=INTERACTIVE)
    project.write("loop.toml", "max = 3\n")
    project.write("verificar.sh", GUTTED)
    says(project, NEWS, *UNTIL)
    assert "needs_review" in event(project, "Stop", *UNTIL, env=INTERACTIVE)["systemMessage"]
    assert (project.read("verificar.sh"), status(project)["doubted_edits"]) == (GUTTED, BOTH)


def test_after_the_green_a_background_shell_gets_no_turn_until_the_user_has_written(project):
    says(project, "untilgreen 3 make the file")
    project.write("done", "")
    event(project, "Stop", env=INTERACTIVE)
    assert says(project, NEWS)["decision"] == "block"
    assert says(project, "thanks")["hookSpecificOutput"]["additionalContext"] == NEWS
    assert says(project, NEWS) == says(project, "and now?") == {}
    assert status(project)["outcome"] == "verified"


@pytest.mark.parametrize(
    ("prompts", "runs", "goes_on"),
    [
        (["untilgreen resume --max 6"], 1, True),
        (["untilgreen 2 another task"], 2, True),
        (["untilgreen status", "go on"], 1, True),
        (["untilgreen stop", "go on"], 1, False),
    ],
)
def test_every_command_works_after_esc(project, prompts, runs, goes_on):
    says(project, "untilgreen 3 make the file")
    answers(project)
    escapes(project)
    *commands, last = (says(project, prompt) for prompt in prompts)
    assert all("interrupted" in answer["reason"] for answer in commands)
    assert ("hookSpecificOutput" in last, len(list(project.state.glob("runs/*/journal.jsonl")))) == (goes_on, runs)


@pytest.mark.parametrize("escaped", [True, False])
def test_the_clock_stands_still_after_esc(project, clock, escaped):
    says(project, "untilgreen 3 make the file")
    answers(project)
    if escaped:
        escapes(project)
    clock.jump()
    project.loop("stop")
    assert (status(project)["seconds"] < SECONDS) == escaped


def host_dies(project):
    (claim,) = project.state.glob("workspaces/*/claim")
    run, (pid, started) = json.loads(claim.read_text())
    claim.write_text(json.dumps([run, [pid, started - 1]]))


def test_an_edit_after_the_host_died_is_left_alone(project):
    says(project, "untilgreen 3 make the file")
    calls_a_tool(project)
    host_dies(project)
    project.write("verificar.sh", MINE)
    answers(project, model="<synthetic>")  # written when the conversation is opened again
    assert "hookSpecificOutput" in says(project, "go on")
    assert (project.read("verificar.sh"), status(project)["doubted_edits"]) == (MINE, ["verificar.sh"])


def test_a_dead_run_leaves_later_renames_alone_and_stays_dead_after_another_run(project):
    says(project, "untilgreen 3 make the file")
    answers(project)
    host_dies(project)
    (project.root / "verificar.sh").rename(project.root / "check.sh")
    ran = project.loop("--until", "./check.sh", "--agent-cmd", "touch done", "make the file")
    assert ran.code == 0
    assert "edits to verificar.sh may be yours or an agent's" in ran.out + ran.err
    assert says(project, "what time is it?") == {}
    assert not (project.root / "verificar.sh").exists()


def test_a_resume_in_a_host_that_now_has_a_key_needs_the_users_yes(project):
    project.write("loop.toml", "hide-keys = false\n")
    says(project, "untilgreen 1 make the file")
    event(project, "Stop")
    answer = event(project, "UserPromptSubmit", prompt="untilgreen resume --max 2", env={"OPENAI_API_KEY": "k" * 20})
    assert "has not had your yes" in str(answer)
    assert status(project)["outcome"] == "capped"
