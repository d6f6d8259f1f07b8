"""`loop --agent builtin`. What all agents have in common is in the conformance suite."""

import json
import sys
from pathlib import Path

import pexpect
import pytest

from tests.agents.direct import ask
from tests.support import LOOP, alive, pid_in
from untilgreen import Conversation

BUILTIN = ("--agent", "builtin", "--json")
DONE = {"text": "done"}
FIX = {"tool": "write", "args": {"path": "done", "content": ""}}


def steps_of(project):
    files = sorted(project.state.rglob("steps.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_importing_the_adapter_loads_nothing_heavy(empty_project):
    code = "import sys, untilgreen.agents.builtin; print(*sys.modules)"
    loaded = set(empty_project.run(sys.executable, "-c", code).out.split())
    assert "untilgreen.agents.builtin" in loaded
    assert not loaded & {"anthropic", "openai", "pydantic", "genai_prices"}


def test_the_check_decides_and_every_step_is_recorded_with_its_cost(project):
    server = project.model("builtin", [{"shell": "echo round $LOOP_ROUND key=$ANTHROPIC_API_KEY"}, DONE, FIX, DONE])
    ran = project.loop("make the file", *BUILTIN, "--model", "anthropic/claude-sonnet-4-6", "--max-cost", "5")
    assert ran.ending == (0, "verified", 2)
    assert "round 1 key=\n" in server.requests[2].text
    assert "FAIL: done is missing" in server.requests[2].text
    steps = steps_of(project)
    assert [(step["name"], step["result"]) for step in steps if step["kind"] == "tool"] == [
        ("bash", "round 1 key=\n"),
        ("write", "Wrote 0 bytes to done."),
    ]
    costs = [step["usage"]["cost"] for step in steps if step["kind"] == "request"]
    assert len(costs) == 4
    assert sum(costs) == pytest.approx(ran.json["usage"]["cost"])


def test_with_no_agent_and_no_model_the_error_lists_the_ways(project):
    ran = project.loop(*BUILTIN)
    assert ran.code == 6
    for way in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "--base-url", "LOOP_MODEL", "claude, codex or opencode"):
        assert way in ran.text


@pytest.mark.parametrize(
    ("args", "cure"),
    [(["--model", "sonnet"], "anthropic/NAME"), (["--max-cost", "1"], "--max-tokens"), (["--", "-x"], "--max-steps")],
)
def test_settings_that_cannot_work_are_refused_before_any_request(project, args, cure):
    server = project.model("builtin", [DONE])
    ran = project.loop(*BUILTIN, *args)
    assert ran.code == 2
    assert cure in ran.text
    assert not server.requests


def test_a_profile_that_does_not_exist_stops_the_run_at_once(project):
    server = project.model("builtin", [DONE])
    del project.env["ANTHROPIC_API_KEY"]
    ran = project.loop(*BUILTIN, "--model", "anthropic/replay", env={"ANTHROPIC_PROFILE": "missing"})
    assert ran.code == 6
    assert "Set ANTHROPIC_PROFILE" in ran.json["reason"]
    assert not server.requests


def test_nothing_runs_and_no_request_goes_out_once_the_budget_is_gone(project):
    server = project.model("builtin", [{"shell": f"touch {n}", "usage": (1000, 0, 0)} for n in range(1, 9)])
    ran = project.loop(*BUILTIN, "--max-tokens", "2500")
    assert ran.ending == (1, "capped", 1)
    assert len(server.requests) == 3
    assert ran.json["files_changed"] == ["1", "2"]


def test_files_in_the_workspace_do_not_stand_in_for_our_modules(project):
    for name in ("openai.py", "pydantic.py", "untilgreen/__init__.py"):
        project.write(f"app/{name}", "raise SystemExit('shadowed')\n")
    fix_above = {"tool": "write", "args": {"path": "../done", "content": ""}}
    server = project.model("builtin", [fix_above, DONE])
    ran = project.loop(*BUILTIN, "--until", "test -f ../done", "--max-steps", "1", cwd="app", env={"PYTHONPATH": "."})
    assert ran.ending == (0, "verified", 1)
    assert server.requests[1].body["tool_choice"] == "none"


def test_a_background_process_lasts_for_the_round_and_no_longer(project):
    start = {"shell": "sleep 600 & echo $! >pid"}
    project.model("builtin", [start, {"shell": "kill -0 $(cat pid) && touch done"}, DONE])
    assert project.loop(*BUILTIN, "--max", "1").ending == (0, "verified", 1)
    assert not alive(pid_in(project.root / "pid"))


def test_a_conversation_that_the_provider_rejects_is_started_afresh(project):
    too_long = {"status": 400, "error": "The prompt is too long."}
    server = project.model("builtin", [{"shell": "echo bul''ky"}, DONE, too_long, FIX, DONE])
    assert project.loop("make the file", *BUILTIN).ending == (0, "verified", 3)
    rejected, afresh = (request.text for request in server.requests[2:4])
    assert "bulky" in rejected
    assert "bulky" not in afresh
    assert "make the file" in afresh


def test_a_request_too_large_for_any_minute_is_not_waited_for(project):
    too_large = {"status": 429, "error": "Request too large on tokens per min.", "headers": {"x-should-retry": "false"}}
    project.model("builtin", [{"tool": "read", "args": {"path": "."}}, too_large])
    reply = ask(project, "builtin").reply
    assert reply.status == "failed"
    assert len(Conversation(Path(reply.session)).messages) == 1


def test_a_secret_that_a_command_prints_is_not_saved(project):
    project.model("builtin", [{"shell": "echo $DATABASE_PASSWORD; touch done"}, DONE])
    assert project.loop(*BUILTIN, env={"DATABASE_PASSWORD": "made-up-password"}).code == 0
    saved = b"".join(file.read_bytes() for file in project.state.rglob("*") if file.is_file())
    assert b'"text": "[masked:DATABASE_PASSWORD]' in saved
    assert b"made-up-password" not in saved


def test_confirm_with_nobody_at_the_keyboard_means_no(project):
    project.model("builtin", [FIX, DONE])
    ran = project.loop(*BUILTIN, "--confirm", "--max", "1", stdin="y\n")
    assert ran.ending == (1, "capped", 1)
    assert "--confirm" in ran.json["reason"]


def test_confirm_shows_all_the_arguments_and_obeys_the_answer(project):
    hidden = {"shell": f"touch refused #\r\x1b[2K{'x' * 3000}\nthe end"}
    server = project.model("builtin", [{"tool": "read", "args": {"path": "."}}, hidden, FIX, DONE])
    argv = ["--agent", "builtin", "--confirm"]
    with pexpect.spawn(str(LOOP), argv, cwd=project.root, env=project.env, timeout=120, encoding="utf-8") as terminal:
        terminal.sendline("y")  # typed ahead: no answer to a question not yet asked
        terminal.expect_exact("[y/N]")
        assert rf"touch refused #\r\x1b[2K{'x' * 3000}" + "\r\n    | the end" in terminal.before
        terminal.sendline("")
        terminal.expect_exact("[y/N]")
        assert "path: done" in terminal.before
        terminal.sendline("y")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    assert not (project.root / "refused").exists()
    assert "did not allow" in server.requests[2].messages[-1][1]


def test_ctrl_c_at_the_question_ends_the_run(project):
    project.model("builtin", [FIX, DONE])
    argv = ["--agent", "builtin", "--confirm"]
    with pexpect.spawn(str(LOOP), argv, cwd=project.root, env=project.env, timeout=120) as terminal:
        terminal.expect_exact("[y/N]")
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 130
    assert not (project.root / "done").exists()
