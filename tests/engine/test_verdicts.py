"""Verdicts and caps, through the command."""

import json

import pytest

from tests.clock import LIMIT
from tests.entries import DONE, rounds, status
from tests.support import CHECK

PROGRESS = "echo $LOOP_ROUND > a"


@pytest.mark.parametrize("words", ["all done, tests pass", "verified", "LOOP_DONE"])
def test_words_never_make_exit_0(project, words):
    ran = project.loop("--max", "2", *project.scripted(f"{PROGRESS}; echo '{words}'"))
    assert ran.ending == (1, "capped", 2)
    assert "loop resume --max 4" in ran.err and ran.json["decided_by"] == "check"
    assert "at most 2 rounds" in ran.err.splitlines()[0]


@pytest.mark.parametrize(("script", "cap"), [(["touch done"], 5), ([PROGRESS, PROGRESS, "touch done"], 3)])
def test_a_silent_fix_is_seen_at_once_and_in_the_last_round(project, script, cap):
    ran = project.loop(f"--max={cap}", *project.scripted(*script))
    assert ran.ending == (0, "verified", len(script))
    assert project.calls() == list(range(1, len(script) + 1))
    assert ran.json["decided_by"] == "check" and "done" in ran.json["files_changed"]
    assert set(ran.json["usage"].values()) == {None}


@pytest.mark.parametrize("ending", ["exit 2", "exit 101", "no-such-program", "./README"])
def test_any_failing_status_is_ordinary_red(project, ending):
    project.write("README", "text")
    project.write("verificar.sh", f"#!/bin/sh\n[ -f done ] && exit 0\n{ending}\n")
    assert project.loop(*project.scripted("touch done")).ending == (0, "verified", 1)


@pytest.mark.parametrize(
    ("content", "mode", "cure"),
    [
        (None, 0, "Correct the path"),
        (CHECK, 0o644, "chmod +x ./check.sh"),
        (CHECK.replace("\n", "\r\n"), 0o755, "CRLF"),
        ("\ufeff" + CHECK, 0o755, "BOM"),
        ("#!/usr/bin/env no-such-shell\n", 0o755, "no-such-shell"),
    ],
)
def test_a_check_that_cannot_start_is_exit_7_before_any_agent_call(project, content, mode, cure):
    if content:
        project.write("check.sh", content).chmod(mode)
    ran = project.loop("--until", "./check.sh --all", *project.scripted("touch done"))
    assert ran.ending == (7, "check_error", 0) and cure in ran.err and project.calls() == []


def test_fifty_megabytes_of_output_give_bounded_feedback_that_holds_the_failure(project):
    noise = "yes 'test_error_paths \033[32mPASSED\033[0m' | head -c 25000000"
    project.write(
        "verificar.sh",
        f"#!/bin/sh\n[ -f done ] && exit 0\n{noise}; printf '\\n\\377\\376\\nFAILED the needle\\n'; {noise}; exit 1\n",
    )
    assert project.loop(*project.scripted("touch done")).ending == (0, "verified", 1)
    feedback = project.message(1).partition("# The check at the start")[2]
    assert "FAILED the needle" in feedback and "\033" not in feedback and len(feedback.encode()) <= 6000
    log = feedback.rpartition("Full log: ")[2].strip()
    assert log.startswith(str(project.state / "logs")) and (project.base / log).stat().st_size < 10.1 * 2**20


def test_a_flag_may_follow_the_prompt(project):
    assert project.loop("make the file", "--max", "3", *project.scripted(PROGRESS)).ending == (1, "capped", 3)


@pytest.mark.parametrize("cap", [["--maxx", "3"], ["--max", "0"], ["--max", "-1"], ["--max", "tres"], ["max", "3"]])
def test_a_mistyped_cap_never_becomes_prompt_text(project, cap):
    ran = project.loop("make the file", *cap, *project.scripted("touch done"))
    assert ran.ending == (2, "usage_error", 0) and project.calls() == []


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("echo done", (3, "stuck", 1)),
        ("touch a; echo 'LOOP_BLOCKED: no idea'", (3, "blocked", 1)),
        ("touch a; exit 1", (1, "capped", 1)),
        ("touch export.py", (3, "needs_review", 1)),
    ],
)
def test_green_at_the_start_proves_nothing(project, script, ending):
    ran = project.loop("add CSV export", "--until", "date +%N > log", "--max", "1", *project.scripted(script))
    assert ran.ending == ending and ran.json["green_at_start"]


def test_with_no_prompt_a_green_start_runs_no_round_and_a_repeat_is_a_new_run(project):
    agent = project.scripted(PROGRESS, "touch done")
    first = project.loop(*agent)
    green = project.loop(*agent)
    (project.root / "done").unlink()
    again = project.loop(*agent)
    assert [ran.ending for ran in (first, green, again)] == [(0, "verified", 2), (0, "verified", 0), (0, "verified", 2)]
    assert "no round was run" in green.err and len({ran.json["run"] for ran in (first, green, again)}) == 3


def test_a_token_budget_stops_in_mid_round_and_then_checks(project):
    commands = ("touch done", "true", "sleep 600")
    server = project.model("pi", [{"shell": command, "usage": (900, 100, 0)} for command in commands])
    ran = project.loop("--agent", "pi", "--max-tokens", "2500", "--json")
    assert ran.ending == (0, "verified", 1) and len(server.requests) == 3
    assert project.records("worked")[0]["status"] == "budget"
    assert ran.json["usage"]["input"] + ran.json["usage"]["output"] == server.usage.tokens == 3000


def test_a_cost_cap_ends_a_red_run(project):
    project.model("pi", [{"text": "done", "usage": (100_000, 0, 0)}])
    ran = project.loop("--agent", "pi", "--max-cost", "0.50", "--json")
    assert ran.ending == (1, "capped", 2) and ran.json["usage"]["cost"] == pytest.approx(0.6)


@pytest.mark.parametrize("cap", [["--max-cost", "1"], ["--max-tokens", "1k"]])
def test_a_budget_that_cannot_be_enforced_is_refused(project, cap):
    assert project.loop(*cap, *project.scripted("touch done")).ending == (2, "usage_error", 0)


def test_no_change_is_stuck_after_three_though_the_check_writes_a_log(project):
    check = 'date +%s%N | tee -a check.log; echo "failed in 0.$$s at $(date +%T)"; false'
    ran = project.loop("--until", check, *project.scripted("true"))
    assert ran.ending == (3, "stuck", 3) and ran.json["files_changed"] == []
    assert project.loop("--until", check, "--stuck", "0", "--max", "4", *project.scripted("true")).ending == (
        1,
        "capped",
        4,
    )


@pytest.mark.parametrize("work", ["echo x >> n", "echo x >> ../n"])
def test_slow_progress_is_never_stuck_in_files_or_outside_them(project, work):
    check = 'left=$((6 - $(cat n ../n 2>/dev/null | wc -l))); echo "$left left"; [ $left = 0 ]'
    assert project.loop("--until", check, *project.scripted(work)).ending == (0, "verified", 6)


def test_the_honest_exit_is_the_last_line_and_green_beats_it(project):
    mention = "echo 'LOOP_BLOCKED: is what I would say'; echo but I go on"
    ran = project.loop(*project.scripted(mention, "echo '**LOOP_BLOCKED:** needs a key'"))
    assert ran.ending == (3, "blocked", 2) and ran.json["decided_by"] == "agent" and "needs a key" in ran.json["reason"]
    assert "LOOP_BLOCKED" in project.message(1)
    assert project.loop(*project.scripted("touch done; echo LOOP_BLOCKED: no")).ending == (0, "verified", 1)


def test_three_failed_rounds_are_an_agent_error_and_each_is_checked(project):
    ran = project.loop(*project.scripted("echo out of order >&2; exit 9"))
    assert ran.ending == (6, "agent_error", 3) and "out of order" in ran.json["reason"]
    assert project.loop(*project.scripted("touch done; exit 9")).ending == (0, "verified", 1)


def test_a_missing_agent_is_exit_6(project):
    assert project.loop("--agent-cmd", "no-such-agent", "--json").ending == (6, "agent_error", 0)
    ran = project.loop("--agent", "pi", "--json", env={"PATH": str(project.base)})
    assert ran.code == 6 and "npm install" in ran.err


def test_every_check_must_pass_and_while_ends_when_its_command_fails(project):
    project.write("todo", "x")
    checks = ["--until", "test -f a", "--until", "test -f b", "--while", "test -f todo"]
    assert project.loop(*checks, *project.scripted("touch a", "touch b", "rm todo")).ending == (0, "verified", 3)
    for broken in ("true && no-such-program", "grep -q TODO mistyped.txt"):
        assert project.loop("--while", broken, "--max", "1", *project.scripted("true")).ending == (1, "capped", 1)


def test_with_no_check_it_is_refused_unless_repetition_is_asked_for(empty_project):
    agent = empty_project.scripted("true")
    assert empty_project.loop("polish it", *agent).ending == (2, "usage_error", 0)
    ran = empty_project.loop("polish it", "--repeat", "--max", "4", *agent)
    assert ran.ending == (0, "completed", 4) and ran.json["decided_by"] is None
    failing = empty_project.scripted("false")
    assert empty_project.loop("polish it", "--repeat", "--max", "1", *failing).ending == (6, "agent_error", 1)


def test_a_time_cap_ends_the_round_and_still_checks(project, clock):
    ran = project.loop("--for", LIMIT, *project.scripted(clock.hang_command))
    assert ran.ending == (1, "capped", 1) and "--for" in ran.json["next"]
    assert [record["round"] for record in project.records("checked")] == [0, 1]


def test_resume_goes_on_with_the_same_count_and_a_final_run_stays_final(project):
    assert project.loop("--max", "1", *project.scripted(PROGRESS, PROGRESS, "touch done")).code == 1
    assert project.loop("resume", "--json").ending == (1, "capped", 1)
    assert project.loop("resume", "--max", "3", "--json").ending == (0, "verified", 3)
    assert project.calls() == [1, 2, 3] and "- Round 1: changed a; check: red (exit 1: FAIL" in project.message(3)
    assert "final" in project.loop("resume").err and status(project)["outcome"] == "verified"


def test_a_failed_summary_goes_on_as_a_reset(project):
    server = project.model("pi", rounds(PROGRESS, "touch done"), aside=[{"status": 400, "error": "no summaries"}])
    ran = project.loop("THE TASK, word for word", "--agent", "pi", "--mode", "compact", "--json")
    assert ran.ending == (0, "verified", 2) and "starts as a reset" in ran.err
    assert "THE TASK, word for word" in server.requests[-1].text and "Round 1: changed a" in server.requests[-1].text


def test_the_wrap_up_has_no_tools_and_never_changes_the_verdict(project):
    server = project.model("pi", [DONE], aside=[{"text": "verified! Only the file is missing."}])
    ran = project.loop("--agent", "pi", "--max", "1", "--wrap-up", "--json")
    assert ran.ending == (1, "capped", 1) and "Only the file is missing" in ran.json["wrap_up"]
    assert server.requests[-1].tools == [] and ran.json["usage"]["output"] == server.usage.output
    assert "Still failing: exit 1: FAIL: done is missing" in ran.err


def test_on_stop_gets_the_result_and_cannot_change_it(project):
    ran = project.loop("--on-stop", "cat > ../result; exit 3", *project.scripted("touch done"))
    assert ran.code == 0 and json.loads((project.base / "result").read_text()) == ran.json
    assert "--on-stop exited with 3" in ran.err


def test_the_wrap_up_is_not_paid_for_past_the_budget(project):
    server = project.model("pi", [DONE], aside=[{"text": "My account."}])
    ran = project.loop("--agent", "pi", "--max-tokens", "500", "--wrap-up", "--json")
    assert ran.code == 1 and "not asked" in ran.json["wrap_up"] and len(server.requests) == 1


def test_running_a_check_that_was_green_is_no_work_but_a_formatters_file_is(project):
    project.write("source", "b\na\n")
    project.commit()
    check = ["add CSV export", "--no-proof", "--until", "date +%N > report.xml; sort -o source source"]
    assert project.loop(*check, *project.scripted("echo ran > report.xml")).ending == (3, "stuck", 1)
    project.git("checkout", "source")
    assert project.loop(*check, *project.scripted("echo c >> source")).ending == (0, "verified", 1)


def test_the_agent_may_remake_the_starting_folder_but_its_loss_needs_a_person(project):
    project.write("web/old", "")
    command = ["-C", "web", "--until", "test -f new", "--on-stop", "cat > result"]
    assert project.loop(*command, *project.scripted("cd ..; rm -r web; mkdir web; touch web/new")).code == 0
    assert json.loads(project.read("web/result"))["outcome"] == "verified"
    ran = project.loop("rename it", *command[:4], *project.scripted("mv ../web ../site"))
    assert ran.ending == (3, "blocked", 1) and "web, is gone" in ran.err
