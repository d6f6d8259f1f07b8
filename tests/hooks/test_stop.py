"""The Stop hook: in the real Claude Code and Codex, and event by event for what only their interfaces send."""

import json
import re

import pytest

from tests.clock import LIMIT
from tests.entries import hooked, rounds, status
from tests.hooks.events import INTERACTIVE, UNTIL, event, real_interface
from tests.support import CHECK, ROOT, wait_for
from tests.test_architecture import HEAVY

both = pytest.mark.parametrize("name", ["claude", "codex"])


@both
def test_a_direct_write_to_a_frozen_file_and_a_red_commit_are_refused(project, name):
    patch = "*** Begin Patch\n*** Delete File: verificar.sh\n*** End Patch\n"
    write = {"tool": "Write", "args": {"file_path": str(project.root / "loop.toml"), "content": "max = 9"}}
    steps = [write if name == "claude" else {"tool": "apply_patch", "args": patch}, {"shell": "git commit -m x"}]
    server = project.model(name, [*steps, *rounds("touch done")])
    project.loop("install", name)
    ran = project.run(*hooked(name), stdin="untilgreen 2 --gate-commits --until ./verificar.sh make the file")
    assert "is frozen" in server.requests[1].text, ran
    assert "No commit while the check is red" in server.requests[2].text, ran
    assert (status(project)["outcome"], status(project)["tampering_rounds"]) == ("verified", [])


def test_plain_claude_p_says_once_that_the_hook_gave_up(project):
    project.model("claude", rounds("touch a", "touch done"))
    project.loop("install", "claude")
    project.loop("install", "claude", *UNTIL, "--max", "1")
    command = ["claude", "-p", "--allowedTools", "Bash"]
    capped = project.run(*command, stdin="make the file")
    assert capped.err.count("NOT verified") == 1, capped
    assert "done is missing" in capped.err
    verified = project.run(*command, "--continue", stdin="make the file")
    assert (status(project)["outcome"], verified.err) == ("verified", "")


@pytest.mark.parametrize(("name", "sign"), [("claude", "stop_hook_prevented"), ("codex", "hook: Stop Stopped")])
def test_the_hosts_own_output_tells_giving_up_from_success(project, name, sign):
    project.model(name, rounds("touch a", "touch done"))
    project.loop("install", name, *UNTIL, "--max", "1")
    assert sign in project.run(*hooked(name), stdin="make the file").text
    assert sign not in project.run(*hooked(name), stdin="make the file").text


def test_a_headless_session_that_ends_in_mid_run_says_so(project):
    event(project, "UserPromptSubmit", *UNTIL, prompt="make the file")
    sent = json.dumps({"hook_event_name": "SessionEnd", "session_id": "one", "cwd": str(project.root)})
    ran = project.loop("hook", "claude", *UNTIL, stdin=sent)
    assert ran.code == 1
    assert "NOT verified" in ran.err


def test_the_plugin_is_valid_and_its_command_arms_the_gate(project):
    server = project.model("claude", rounds("touch a", "touch done"))
    assert project.run("claude", "plugin", "validate", ROOT).code == 0
    plugin = [*hooked("claude"), "--plugin-dir", ROOT]
    ran = project.run(*plugin, stdin="/untilgreen:until 3 --until ./verificar.sh make the file")
    assert (status(project)["outcome"], status(project)["rounds"]) == ("verified", 2), ran
    refused = project.run(*plugin, stdin="do it", env={"LOOP_UNTIL": "./missing.sh"})
    assert "no file ./missing.sh" in refused.out
    assert len(server.requests) == 4


def test_in_claude_codes_interface_a_question_is_free_and_an_edit_after_esc_is_kept(project):
    steps = [{"text": "It is noon."}, {"text": "never sent", "delay": 100}, *rounds("touch a")]
    server = project.model("claude", steps)
    project.loop("install", "claude", *UNTIL, "--max", "1")
    tui = real_interface(project)
    tui.type("what time is it?")
    wait_for(lambda: any(project.state.glob("runs/*/journal.jsonl")) and project.records("rested"))
    tui.type("make the file")
    wait_for(lambda: sum(request.lane == "steps" for request in server.requests) == 2)
    tui.forget()
    tui.press("\x1b")
    wait_for(lambda: "makethefile" in tui.letters)  # Esc puts the prompt back in the editor
    project.write("verificar.sh", mine := CHECK + "# mine\n")
    tui.press("\x15")
    tui.type("try again")
    tui.see("capped:")
    assert "checkisred" in tui.letters
    assert project.read("verificar.sh") == mine
    assert status(project)["doubted_edits"] == ["verificar.sh"]
    assert len(project.records("checked")) <= 3


def test_only_the_conversation_that_started_the_loop_gets_rounds(project):
    event(project, "UserPromptSubmit", *UNTIL, prompt="make the file", env=INTERACTIVE)
    other = event(project, "UserPromptSubmit", *UNTIL, session="two", prompt="hello", env=INTERACTIVE)
    assert "already working" in other["systemMessage"]
    assert "decision" not in other
    assert "decision" not in event(project, "Stop", *UNTIL, session="two")
    assert event(project, "Stop", *UNTIL)["decision"] == "block"


def test_the_task_is_given_again_after_the_host_compacts(project):
    event(project, "UserPromptSubmit", *UNTIL, prompt="THE TASK")
    assert "THE TASK" in event(project, "SessionStart", *UNTIL)["hookSpecificOutput"]["additionalContext"]


@both
def test_two_installations_count_each_round_once(project, name):
    server = project.model(name, rounds("touch a", "touch b", "touch done"))
    project.loop("install", name)
    project.loop("install", name, *UNTIL, "--max", "3")
    ran = project.run(*hooked(name), stdin="make the file")
    assert (status(project)["outcome"], status(project)["rounds"], len(server.requests)) == ("verified", 3, 6)
    assert "NOT checked" not in ran.out


def test_the_plugin_and_an_installation_of_the_same_checkout_are_two_hooks(project):
    same = {"prompt": "untilgreen 2 make the file", "prompt_id": "twice"}
    assert "hookSpecificOutput" in event(project, "UserPromptSubmit", **same)
    assert event(project, "UserPromptSubmit", env={"CLAUDE_PLUGIN_ROOT": str(ROOT)}, **same) == {}


def test_an_unarmed_installation_leaves_a_prompt_to_the_armed_one(project):
    event(project, "UserPromptSubmit", prompt="untilgreen 1 first task")
    assert "capped" in event(project, "Stop")["systemMessage"]
    same = {"prompt": "second task", "prompt_id": "twice"}
    assert event(project, "UserPromptSubmit", **same) == {}
    assert "hookSpecificOutput" in event(project, "UserPromptSubmit", *UNTIL, **same)


def test_the_projects_entry_holds_in_a_subfolder_and_for_a_typed_prompt(project):
    project.write("pkg/a", "")
    assert "cannot be started yet" in project.loop("install", "claude", "--until", "./own.sh", "--max", "5").err
    project.write("own.sh", CHECK)
    event(project, "UserPromptSubmit", prompt="untilgreen 2 make the file", cwd=str(project.root / "pkg"))
    (started,) = project.records("started")
    assert started["cwd"] == str(project.root)
    assert (started["settings"]["until"], started["settings"]["max"]) == (["./own.sh"], 2)
    project.loop("install", "claude", "--remove", cwd="pkg")
    assert "untilgreen" not in project.read(".claude/settings.local.json")


def test_it_says_that_it_cannot_compact_or_reset(project):
    refused = event(project, "UserPromptSubmit", *UNTIL, "--mode", "reset", prompt="do it")
    assert refused["decision"] == "block"
    assert "loop --agent claude --mode reset" in refused["reason"]
    project.write("loop.toml", 'mode = "compact"\n')
    assert "cannot compact or reset" in event(project, "UserPromptSubmit", *UNTIL, prompt="do it")["systemMessage"]


def test_a_check_that_outlasts_the_deadline_is_red(project, clock):
    check = f'[ "$LOOP_ROUND" = 0 ] && exit 1; {clock.jump_command}; sleep 600'
    options = ["--until", check, "--deadline", LIMIT]
    event(project, "UserPromptSubmit", *options, prompt="do it")
    assert event(project, "Stop", *options)["decision"] == "block"
    assert project.records("checked")[-1]["timed_out"]


@pytest.mark.parametrize(("options", "stdin"), [(["--maxx", "3"], '{"hook_event_name": "Stop"}'), ([], "not JSON")])
def test_a_fault_is_shown_and_never_blocks_for_ever(project, options, stdin):
    ran = project.loop("hook", "codex", *options, stdin=stdin)
    assert ran.code == 0
    assert list(ran.json) == ["systemMessage"]
    assert "NOT checked" in ran.out


def test_an_engine_that_cannot_start_is_shown(project):
    command = json.loads((ROOT / "hooks/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    ran = project.run("sh", "-c", command, env={"CLAUDE_PLUGIN_ROOT": str(project.base)})
    assert ran.code == 0
    assert "NOT checked" in ran.json["systemMessage"]


def test_unarmed_it_does_nothing(project):
    project.write("loop.toml", 'until = "./verificar.sh"\n')
    assert event(project, "UserPromptSubmit", prompt="what is untilgreen 1") == event(project, "Stop") == {}
    ((key, notice),) = event(project, "UserPromptSubmit", prompt="untilgreen add CSV export").items()
    assert key == "systemMessage"
    assert "NOT checking" in notice
    assert not project.state.exists()


def test_a_turn_of_many_requests_is_not_priced_as_one_long_request(project):
    event(project, "UserPromptSubmit", *UNTIL, prompt="do it")
    usage = {"input_tokens": 100_000, "output_tokens": 0}
    for turn in range(2):  # the second finds the rates on disk
        with open(project.base / "transcript.jsonl", "a") as transcript:
            for number in range(3):
                message = {"id": f"{turn}-{number}", "model": "claude-sonnet-4-5", "usage": usage}
                print(json.dumps({"type": "assistant", "message": message}), file=transcript)
        event(project, "Stop", *UNTIL)
    assert status(project)["usage"]["cost"] == pytest.approx(0.6 * 3)
    assert status(project)["usage"]["estimated"]


def test_it_loads_no_heavy_library(project):
    sent = json.dumps({"hook_event_name": "Stop", "session_id": "one", "cwd": str(project.root)})
    ran = project.loop("hook", "claude", *UNTIL, stdin=sent, env={"PYTHONVERBOSE": "1"})
    loaded = set(re.findall(r"^import '(\S+)'", ran.err, re.M))
    assert "untilgreen.hooks.stop" in loaded
    assert ran.json["decision"] == "block"
    assert not loaded & HEAVY
