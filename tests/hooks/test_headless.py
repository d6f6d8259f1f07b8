"""The extensions in `pi -p` and `omp -p`."""

import json
import signal

import pytest

from tests.clock import LIMIT
from tests.entries import DONE, host, rounds, status
from tests.support import ROOT, alive, finish, pid_in

both = pytest.mark.parametrize("name", ["pi", "omp"])
TASK = "write the user's `done` file"
UNTIL = ["--until", "./verificar.sh"]


def flagged(project, name, *flags, task=TASK, **options):
    return project.run(*host(name), "-p", *flags, stdin=task, **options)


@both
@pytest.mark.parametrize("mode", ["keep", "compact", "reset"])
def test_each_mode_by_what_the_model_receives(project, name, mode):
    first = [{"shell": "echo FIRST_ATTEMPT > a"}, {"text": "MY FIRST ANSWER"}]
    server = project.model(name, [*first, *rounds("touch done")], aside=[{"text": "THE SUMMARY"}])
    ran = flagged(project, name, *UNTIL, "--loop-max", "3", "--loop-mode", mode)
    assert ran.code == 0, ran
    second, last = [request for request in server.requests if request.lane == "steps"][2:]
    for request in (second, last):
        assert TASK in request.text
        assert "FAIL: done is missing" in request.text
        assert (("assistant", "MY FIRST ANSWER") in request.messages) == (mode == "keep")
        assert ('reply ended: "MY FIRST ANSWER"' in request.text) == (mode == "reset")
        assert ("THE SUMMARY" in request.text) == (mode == "compact")
        assert ("Round 1: changed a" in request.text) == (mode == "reset")
    assert status(project)["usage"]["output"] == server.usage.output
    assert [step["name"] for step in steps(project, 1) if step["kind"] == "tool"] == ["bash"]


def steps(project, number):
    return map(json.loads, (project.run_folder() / f"round-{number}/agent/steps.jsonl").read_text().splitlines())


@both
def test_a_budget_stops_the_agent_in_mid_round_and_then_checks(project, name):
    project.write("loop.toml", "max-tokens = 2500\n")
    commands = ("echo 1 > a", "echo 2 > a", "sleep 600")
    server = project.model(name, [{"shell": command, "usage": (900, 100, 0)} for command in commands])
    ran = flagged(project, name, *UNTIL)
    assert (ran.code, len(server.requests)) == (1, 3), ran
    assert [record["round"] for record in project.records("checked")] == [0, 1]


@both
def test_a_round_that_hangs_times_out_and_the_loop_goes_on(project, clock, name):
    project.write("loop.toml", f'round-timeout = "{LIMIT}"\n')
    project.model(name, [{"shell": f"{clock.jump_command}; sleep 600"}, *rounds("touch done")])
    ran = flagged(project, name, *UNTIL)
    assert ran.code == 0, ran
    assert project.records("worked")[0]["status"] == "timeout"


@both
def test_a_bad_key_is_not_sent_again(project, name):
    server = project.model(name, [{"status": 401, "error": "no such key"}])
    ran = flagged(project, name, *UNTIL)
    assert (ran.code, len(server.requests)) == (6, 1), ran
    assert "no such key" in ran.err


@pytest.mark.parametrize(
    ("name", "flags", "task", "code", "said"),
    [
        ("omp", ["--until", "./missing.sh"], TASK, 7, "no file ./missing.sh"),
        ("pi", [*UNTIL, "--loop-max", "tres"], TASK, 2, "whole number"),
        ("pi", [], "/loop --maxx 3 do it", 2, "Did you mean --max?"),
        ("omp", [], "/loop --maxx 3 do it", 2, "Did you mean --max?"),
    ],
)
def test_a_gate_that_cannot_be_armed_calls_no_model(project, name, flags, task, code, said):
    server = project.model(name, [DONE])
    ran = flagged(project, name, *flags, task=task)
    assert (ran.code, server.requests) == (code, []), ran
    assert said in ran.err, ran


def test_loop_toml_alone_never_arms_it_and_an_inherited_run_never_disarms_it(project):
    project.write("loop.toml", 'until = "./verificar.sh"\nmax = 1\n')
    project.model("pi", [DONE])
    assert flagged(project, "pi").code == 0
    assert not project.state.exists()
    assert flagged(project, "pi", *UNTIL, env={"LOOP_RUN_ID": "outer", "LOOP_ROUND": "1"}).code == 1


def test_a_count_with_no_check_is_plain_repetition_and_a_goal_with_none_is_refused(empty_project):
    server = empty_project.model("pi", [DONE])
    refused = flagged(empty_project, "pi", task="/goal be quick")
    assert refused.code == 2
    assert "--until CMD" in refused.err
    assert flagged(empty_project, "pi", task="/loop 3 polish it").code == 0
    assert (status(empty_project)["outcome"], len(server.requests)) == ("completed", 3)


def test_a_goal_may_take_a_second_opinion(empty_project):
    verdicts = [{"text": "The title is missing.\nVERDICT: NO"}, {"text": "VERDICT: YES"}]
    server = empty_project.model("pi", [DONE], aside=verdicts)
    ran = flagged(empty_project, "pi", task="/goal --judge model write a poem")
    assert (ran.code, status(empty_project)["outcome"]) == (0, "accepted"), ran
    assert "The title is missing." in server.requests[2].text


@both
def test_without_python_the_host_exits_non_zero(project, name):
    server = project.model(name, [DONE])
    for python in ("python3", *(f"python3.{minor}" for minor in range(10, 16))):
        project.write(f"broken/{python}", "#!/bin/sh\nexit 127\n")
    env = {"LOOP_VENV": str(project.base / "none"), "PATH": f"{project.root / 'broken'}:{project.env['PATH']}"}
    ran = flagged(project, name, *UNTIL, env=env)
    assert (ran.code, server.requests) == (70, []), ran
    assert "Python 3.10 or newer was not found" in ran.err, ran


@both
def test_an_engine_that_crashes_is_not_a_green(project, name):
    project.write("check.sh", '#!/bin/sh\n[ "$LOOP_ROUND" = 1 ] && kill -9 "$(cat ../engine)"\nexit 1\n')
    project.model(name, rounds("touch a"))
    ran = flagged(project, name, "--until", "echo $PPID > ../engine; ./check.sh")
    assert ran.code == 70, ran
    assert "NOT checked" in ran.err, ran


@both
def test_sigterm_in_mid_check_ends_the_check(project, name):
    project.model(name, [DONE])
    check = '[ "$LOOP_ROUND" = 1 ] && { echo $$ > ../pid; exec sleep 100; }; false'
    process = project.start(*host(name), "-p", "--until", check, "do it")
    pid = pid_in(project.base / "pid")
    process.send_signal(signal.SIGTERM)
    assert finish(process).code == 143
    assert not alive(pid)
    assert status(project)["outcome"] == "interrupted"


def test_loop_stop_ends_a_run_inside_the_agent(project):
    project.model("pi", [{"shell": "echo $$ > ../pid; exec sleep 100"}])
    process = project.start(*host("pi"), "-p", *UNTIL, "do it")
    pid = pid_in(project.base / "pid")
    assert status(project)["status"] == "running"
    assert project.loop("stop", "--json").json["outcome"] == "interrupted"
    assert finish(process).code == 130
    assert not alive(pid)


@pytest.mark.slow
def test_omp_waits_for_a_check_that_outlasts_its_thirty_seconds(project):
    project.model("omp", rounds("echo 1 > a", "touch done"))
    ran = flagged(project, "omp", "--until", '[ "$LOOP_ROUND" = 1 ] && sleep 33; ./verificar.sh')
    assert (ran.code, status(project)["rounds"]) == (0, 2), ran


def test_omp_waits_for_a_long_baseline_and_a_long_check_slice_by_slice(project):
    server = project.model("omp", rounds("echo 1 > a", "touch done"))
    ran = flagged(project, "omp", "--until", "sleep 0.5; ./verificar.sh", env={"LOOP_OMP_SLICE_MS": "50"})
    assert (ran.code, status(project)["rounds"]) == (0, 2), ran
    assert "FAIL: done is missing" in server.requests[0].text


def test_omp_waits_for_its_subagents_which_get_refusals_but_no_rounds(project):
    project.write("loop.toml", "gate-commits = true\n")
    delegate = {"tool": "task", "args": {"context": "c", "tasks": [{"name": "A", "agent": "task", "task": "do it"}]}}
    sub = [
        {"tool": "write", "args": {"path": "./verificar.sh", "content": "exit 0"}},
        {"shell": "git commit --allow-empty -m early"},
        {"shell": "touch done", "delay": 1},
        {"tool": "yield", "args": {"data": "done"}},
    ]
    server = project.model("omp", [delegate, DONE], sub=sub)
    ran = flagged(project, "omp", *UNTIL)
    result, heard = status(project), [request.text for request in server.requests if request.lane == "sub"][-1]
    assert (ran.code, result["rounds"], result["tampering_rounds"]) == (0, 1, []), ran
    assert "verificar.sh is frozen" in heard
    assert "No commit while the check is red" in heard
    assert result["usage"]["output"] == server.usage.output


def test_commits_are_refused_while_red_also_to_a_subagent_in_its_own_process(project):
    commit = {"shell": "git -c user.name=x commit --allow-empty -qm agent"}
    spawn = {"shell": f"echo sub | pi -p -e {ROOT}"}
    server = project.model("pi", [commit, spawn, commit, DONE, {"shell": "touch done"}, commit, DONE])
    ran = flagged(project, "pi", task="/loop --gate-commits do it")
    assert ran.code == 0, ran
    assert all("No commit while the check is red" in server.requests[n].messages[-1][1] for n in (1, 3))
    assert project.git("log", "--format=%s").split() == ["agent", "work"]


def test_the_task_survives_the_hosts_own_compaction(project):
    steps = [{"shell": "echo 1 > a"}, {**DONE, "usage": (195_000, 10, 0)}, *rounds("touch done")]
    server = project.model("pi", steps, aside=[{"text": "A VAGUE SUMMARY"}])
    settings = project.home / ".pi/agent/settings.json"
    settings.write_text(json.dumps({**json.loads(settings.read_text()), "compaction": {"keepRecentTokens": 1}}))
    task = "a long task. " * 400 + "THE END"
    ran = flagged(project, "pi", *UNTIL, task=task)
    assert ran.code == 0, ran
    assert "A VAGUE SUMMARY" in server.requests[-1].text
    assert task in server.requests[-1].text
    assert status(project)["usage"]["output"] == server.usage.output


@pytest.mark.parametrize("name", ["pi", "omp", "claude"])
def test_the_driver_and_an_installed_gate_make_one_loop(project, name):
    server = project.model(name, rounds("echo 1 > a", "touch done"))
    assert project.loop("install", name, *(UNTIL if name == "claude" else [])).code == 0
    ran = project.loop("/loop 5 --until false x", "--agent", name, "--json")
    assert ran.ending == (0, "verified", 2), ran
    assert len(server.requests) == 4
    assert len(list(project.state.glob("runs/*/journal.jsonl"))) == 1


def test_a_later_command_does_not_hide_the_loops_exit_code(project):
    project.model("pi", [DONE])
    assert project.run(*host("pi"), "-p", "/loop 1 make the file", "/loop status", "/loop stop").code == 1


def test_a_flag_that_got_only_the_first_word_of_its_check_is_refused(project):
    server = project.model("pi", [DONE])
    ran = flagged(project, "pi", "--until", "bash", "verificar.sh")
    assert (ran.code, server.requests) == (2, []), ran
    assert "in quotes" in ran.err, ran


def test_loading_the_extension_has_bun_download_nothing(project):
    project.model("omp", [DONE])
    assert flagged(project, "omp").code == 0
    assert not (project.home / ".bun/install").exists()
