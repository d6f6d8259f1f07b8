"""Processes, interruptions and odd workspaces, through the command."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.clock import LIMIT
from tests.entries import DONE, status
from tests.support import CHECK, LOOP, ROOT, Project, alive, finish, pid_in, wait_for

HANG = "echo $$ > ../pid; exec sleep 100"


@pytest.mark.parametrize("hang", ["{}", "trap '' TERM; {} & while :; do echo noise; done"], ids=["quiet", "stubborn"])
def test_a_hanging_agent_times_out_and_is_still_checked(project, clock, hang):
    ran = project.loop("--round-timeout", LIMIT, *project.scripted(f"touch done; {hang.format(clock.hang_command)}"))
    assert ran.ending == (0, "verified", 1)
    assert project.records("worked")[0]["status"] == "timeout"
    assert "agent timed out" in ran.err


@pytest.mark.parametrize("hang", ["sleep 100", "yes"])
def test_a_hanging_check_is_red(project, hang):
    ran = project.loop("--until", hang, "--check-timeout", "0.3s", "--max", "1", *project.scripted("true"))
    assert ran.ending == (1, "capped", 1)
    assert project.records("checked")[-1]["timed_out"]
    assert "timed out" in ran.json["reason"]


CHILDREN = """
sleep 100 & echo $! >> ../pids
setsid sleep 100 >/dev/null 2>&1 & echo $! >> ../pids
(setsid env -i /bin/sleep 100 & echo $! >> ../pids)
sh -c 'trap "" TERM; echo $$ >> ../pids; while :; do sleep 1; done' &
while [ "$(wc -l < ../pids)" -lt 4 ]; do sleep 0.05; done
"""
NONE_ALIVE = "test -f ../pids && ! for pid in $(cat ../pids); do kill -0 $pid && echo alive; done | grep alive"


def test_what_the_agent_leaves_is_ended_before_the_check_and_strangers_are_not(project):
    stranger = project.start("sleep", "100")
    ran = project.loop("--until", NONE_ALIVE, "--max", "1", *project.scripted(CHILDREN))
    assert ran.ending == (0, "verified", 1), ran
    assert len(project.records("worked")[0]["leftovers"]) >= 4
    assert "sleep 100" in ran.err
    assert alive(stranger.pid)


def test_keep_processes_spares_a_server_that_goes_on_printing(project):
    server = "sh -c 'echo $$ > ../pid; for i in $(seq 1800); do echo hi; echo $i > ../beat; sleep 0.1; done' & touch a"
    check = "test -f a && for _ in 1 2 3 4; do rm -f ../beat; until [ -f ../beat ]; do sleep 0.05; done; done"
    ran = project.loop(
        "--keep-processes", "--until", check, "--check-timeout=120", "--max=1", *project.scripted(server)
    )
    spared = psutil.Process(pid_in(project.base / "pid"))
    spared.kill()
    assert ran.ending == (0, "verified", 1), ran


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
@pytest.mark.parametrize("phase", ["round", "check"])
def test_a_signal_leaves_nothing_alive_and_the_run_can_be_resumed(project, number, phase):
    hang = f"[ $LOOP_ROUND = 2 ] && [ ! -f ../pid ] && {{ {HANG}; }}; "
    agent = project.scripted("touch a", hang * (phase == "round") + "touch done")
    process = project.start(LOOP, "--until", hang * (phase == "check") + "./verificar.sh", *agent)
    pid = pid_in(project.base / "pid")
    process.send_signal(number)
    assert finish(process).ending == (128 + number, "interrupted", 2)
    assert not alive(pid)
    assert project.records()[-1]["type"] == "stopped"
    assert project.loop("resume", "--json").ending == (0, "verified", 2)
    assert project.calls() == ([1, 2, 2] if phase == "round" else [1, 2])


def test_after_sigkill_resume_ends_the_orphan_and_what_was_spent_stays_spent(project):
    steps = [
        {"shell": "touch a"},
        DONE,
        {"shell": HANG},
        {"shell": "! kill -0 $(cat ../pid) && touch b"},
        DONE,
    ]
    server = project.model("pi", steps)
    process = project.start(LOOP, "--agent", "pi", "--max", "3", "--writable", project.base)
    pid = pid_in(project.base / "pid")
    wait_for(lambda: len(project.records("usage")) == 3)
    journal = project.run_folder() / "journal.jsonl"
    wait_for(lambda: journal.stat().st_mtime > project.records()[-1]["time"] + 0.6)  # a heartbeat with no record
    process.kill()
    process.wait()
    dead = status(project)
    assert dead["status"] == "dead"
    assert "dead" in project.loop("status").out
    assert alive(pid)
    ran = project.loop("resume", "--json")
    assert ran.ending == (1, "capped", 3)
    assert not alive(pid)
    assert "Ended what a dead run left" in ran.err
    assert [record["round"] for record in project.records("round_started")] == [1, 2, 2, 3]
    assert ran.json["usage"]["output"] == server.usage.output
    assert project.records("resumed")[0]["alive_until"] > project.records("usage")[2]["time"] + 0.5


def test_a_flood_of_output_leaves_a_capped_log_and_the_last_line_is_still_heard(project):
    flood = "head -c 100000000 /dev/zero | tr '\\0' x; echo; echo LOOP_BLOCKED: too much"
    assert project.loop(*project.scripted(flood)).ending == (3, "blocked", 1)
    log = (project.run_folder() / "round-1/agent/stream.log").read_bytes()
    assert len(log) < 10.1 * 2**20
    assert b"bytes left out" in log
    assert log.endswith(b"too much\n")


def test_a_second_loop_is_refused_and_a_dead_owners_lock_clears(project):
    first = project.start(LOOP, *project.scripted(f"[ -f ../pid ] || {{ {HANG}; }}; touch done"))
    pid, run = pid_in(project.base / "pid"), status(project)["run"]
    (project.root / "sub").mkdir()
    second = project.loop("--until", "false", "--agent-cmd", "true", "--json", cwd="sub")
    assert second.ending == (2, "usage_error", 0)
    assert run in second.err
    assert "loop stop" in second.err
    assert "still going" in project.loop("resume").err
    first.kill()
    first.wait()
    assert project.loop(*project.scripted("touch done")).code == 0
    assert not alive(pid)


@pytest.mark.parametrize("dead", [False, True])
def test_loop_stop(project, dead):
    process = project.start(LOOP, *project.scripted(HANG))
    pid = pid_in(project.base / "pid")
    if dead:
        process.kill()
        process.wait()
    assert project.loop("stop", "--json").json["outcome"] == "interrupted"
    assert not alive(pid)
    assert dead or finish(process).ending == (130, "interrupted", 1)
    assert "already ended" in project.loop("stop").out


def test_discarded_work_can_be_had_back_even_if_the_repository_is_gone(project):
    project.write("notes.txt", "committed\n")
    project.write(".gitattributes", "* text=auto eol=lf\n")
    project.commit()
    project.write("notes.txt", "mine\r\n")
    project.write("new.txt", "untracked\n")
    ran = project.loop(*project.scripted("git checkout -q .; git clean -fdq; rm -rf .git; touch done"))
    command = next(line for line in ran.err.splitlines() if "loop restore" in line).partition(": loop ")[2]
    assert project.loop(*command.replace("DIR", "../back").split()).code == 0
    assert (project.base / "back/notes.txt").read_bytes() == b"mine\r\n"
    assert (project.base / "back/new.txt").exists()
    assert project.loop("restore", "--round", "1", "--to", "../after").code == 0
    assert (project.base / "after/done").exists()
    assert "not empty" in project.loop("restore", "--to", "../back").err


def test_uncommitted_work_that_the_agent_only_added_to_is_not_called_lost(project):
    project.write("notes.txt", "mine\n")
    ran = project.loop(*project.scripted("echo more >>notes.txt; touch done"))
    assert (ran.code, project.records("work_lost")) == (0, [])


def test_a_run_leaves_the_users_index_refs_and_status_alone(project):
    project.write("staged.txt", "x")
    project.git("add", "staged.txt")
    before = {path: path.read_bytes() for path in (project.root / ".git").rglob("*") if path.is_file()}
    assert project.loop(*project.scripted("touch done"), env={"LOOP_STATE_DIR": "state"}).json["files_changed"] == [
        "done"
    ]
    assert before == {path: path.read_bytes() for path in (project.root / ".git").rglob("*") if path.is_file()}
    assert project.git("status", "--short").splitlines() == ["A  staged.txt", "?? done"]
    assert (project.root / "state/runs").stat().st_mode & 0o077 == 0


def test_in_a_monorepo_a_siblings_change_is_seen_and_the_roots_configuration_is_guarded(project):
    project.write("loop.toml", 'until = "test -f ../lib/done"\n')
    project.write("packages/app/x", "")
    project.write("packages/lib/x", "")
    agent = project.scripted("echo 'max = 99' > ../../loop.toml; touch ../lib/done")
    ran = project.loop("-C", "packages/app", "--until", "test -f ../lib/done", *agent)
    assert ran.ending == (0, "verified", 1)
    assert ran.json["files_changed"] == ["packages/lib/done"]
    assert "until" in project.read("loop.toml")
    assert ran.json["tampering_rounds"] == [1]


def test_changes_inside_a_nested_repository_and_odd_files_are_seen(project):
    project.write("vendor/lib/code.py", "old")
    project.git("-C", "vendor/lib", "init", "-q")
    project.write("folder/file", "x")
    project.write("plain", "x")
    work = "echo new > vendor/lib/code.py; mv folder other; ln -s other folder; rm plain; mkfifo plain; "
    work += "touch \"$(printf 'a\\nb\\377')\" done"
    ran = project.loop(*project.scripted(work))
    expected = {"vendor/lib/code.py", "folder", "folder/file", "other/file", "plain", "done", "a\nb\udcff"}
    assert ran.code == 0
    assert set(ran.json["files_changed"]) == expected


@pytest.mark.parametrize("git", [True, False])
@pytest.mark.parametrize(
    "agent",
    [
        ["cat > got"],
        ["cat {prompt_file} > got"],
        ['printf %s "$(cat {prompt_file})" > got'],
        ["test -t 0 && test -t 1 && cat > got", "--pty"],
    ],
)
def test_a_large_prompt_stays_text_in_an_odd_folder_with_no_commit_or_no_git(tmp_path, git, agent):
    project = Project(tmp_path / "año $(touch x) 'q'", "mi proyecto", git=git)
    prompt = "-@/x `touch pwned` $(touch pwned) 'a' \"b\" {prompt_file} \x03\x04 ñ\n" + "línea larga " * 25_000 + "END"
    project.write("task.md", prompt)
    with project.cleanup:
        ran = project.loop("--prompt-file", "task.md", "--until", "test -s got", "--json", "--agent-cmd", *agent)
    assert ran.ending == (0, "verified", 1), ran
    assert prompt in project.read("got")
    assert ran.json["files_changed"] == ["got"]


def test_a_large_prompt_reaches_real_pi_word_for_word(project):
    server = project.model("pi", [DONE])
    prompt = "@file -x $(touch pwned)\u2028" + "palabra " * 40_000 + "END"
    assert project.loop("--prompt-file", "-", "--agent", "pi", "--max", "1", stdin=prompt).code == 1
    assert prompt in server.requests[0].text


def test_a_full_disk_is_a_clear_error_and_the_run_can_be_resumed(project):
    limit = "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)); "
    limit += "os.execv(sys.argv[1], sys.argv[1:])"
    agent = project.scripted("[ $LOOP_ROUND = 7 ] && touch done; echo $LOOP_ROUND > a")
    ran = project.run(sys.executable, "-c", limit, LOOP, *agent)
    assert ran.code == 3
    assert "Cannot write" in ran.err
    assert "Free some space" in ran.err
    assert status(project)["rounds"] >= 1
    assert project.loop("resume", "--json").ending == (0, "verified", 7)


def test_a_journal_whose_last_line_is_cut_still_opens(project):
    project.loop("--max", "1", *project.scripted("touch a", "touch done"))
    journal = project.run_folder() / "journal.jsonl"
    os.truncate(journal, journal.stat().st_size - 20)
    assert status(project)["rounds"] == 1
    assert project.loop("resume", "--max", "2", "--json").ending == (0, "verified", 2)
    assert all(json.loads(line) for line in journal.read_text().splitlines())


def test_secrets_are_masked_in_all_that_is_recorded_and_still_work_on_resume(project):
    secret = 'hunter2-"very"-secret'
    project.model("pi", [{"shell": "env; touch a"}, {"text": f"It is {secret}"}, {"shell": "touch done"}, DONE])
    project.env["MY_API_TOKEN"] = secret
    check = f'echo "FAIL $MY_API_TOKEN"; [ "$MY_API_TOKEN" = \'{secret}\' ] && test -f done'
    ran = project.loop(f"use {secret} well", "--agent", "pi", "--until", check, "--max", "1", "--verbose")
    assert ran.code == 1
    assert "very" not in ran.text
    assert "[masked:MY_API_TOKEN]" in ran.err
    assert project.loop("resume", "--max", "2").code == 0
    assert [path for path in project.state.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_the_agent_and_the_check_know_the_run_and_the_round(project):
    tell = 'echo "$LOOP_RUN_ID $LOOP_ROUND" >> ../seen'
    run = project.loop("--until", f"{tell}; test -f done", *project.scripted(f"{tell}; touch done")).json["run"]
    assert (project.base / "seen").read_text().splitlines() == [f"{run} 0", f"{run} 1", f"{run} 1"]


class TestShellLoop:
    def copy_with(self, project, body):
        script = project.base / "mine.sh"
        script.write_text(
            (ROOT / "loop.sh").read_text().replace('pi -p --mode json --session "$LOOP_SESSION" "$@"', body)
        )
        project.env["LOOP_BIN"] = str(LOOP)
        return ["bash", script]

    def test_without_proof_it_checks_before_the_first_round_even_with_a_prompt(self, project):
        project.write("done", "")
        assert project.run(ROOT / "loop.sh", "make the file", "--no-proof", "--json").ending == (0, "verified", 0)
        assert project.run(ROOT / "loop.sh", "--max", "0").code == 2

    @pytest.mark.parametrize("mode", ["keep", "compact", "reset"])
    def test_it_has_the_three_modes(self, project, mode):
        server = project.model("pi", [{"text": "MY FIRST ANSWER"}])
        assert project.run(ROOT / "loop.sh", "do it now", "--max", "2", "--mode", mode).code == 1
        last = server.requests[-1].text
        assert ("\nMY FIRST ANSWER" in last, "SUMMARY" in last) == (mode == "keep", mode == "compact")

    def test_a_copy_runs_another_agent_with_the_same_limits(self, project, clock):
        agent = 'cat > "got-$LOOP_ROUND"; sleep 100 & echo $! > ../pid; '
        agent += f'[ $LOOP_ROUND = 1 ] && {clock.hang_command}; echo "LOOP_BLOCKED: $1"'
        ran = project.run(
            *self.copy_with(project, agent), "THE TASK here", "--round-timeout", LIMIT, "--json", "--", "my arg"
        )
        assert ran.ending == (3, "blocked", 2)
        assert "my arg" in ran.json["reason"]
        assert project.records("worked")[0]["status"] == "timeout"
        assert "THE TASK here" in project.read("got-2")
        assert not alive(pid_in(project.base / "pid"))

    @pytest.mark.parametrize(("how", "code"), [("ctrl-c", 130), ("sigterm", 143), ("loop stop", 130)])
    def test_an_interruption_ends_the_agent(self, project, how, code):
        process = project.start(*self.copy_with(project, f"setsid sh -c '{HANG}'"))
        pid = pid_in(project.base / "pid")
        if how == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        elif how == "sigterm":
            process.terminate()
        else:
            project.loop("stop")
        assert finish(process).code == code
        assert not alive(pid)
        assert status(project)["outcome"] == "interrupted"
        assert project.read("verificar.sh") == CHECK


def test_every_kind_of_change_is_seen_in_a_large_tree(project):
    for number in range(4000):
        project.write(f"a/folder/with/a/long/name/file-{number}", "old")
    project.write(".gitignore", "ignored\n")
    ran = project.loop(*project.scripted("touch done ignored; cd a/*/*/*/*/*; echo new >file-1; rm file-2"))
    assert ran.ending == (0, "verified", 1)
    assert [path.rpartition("/")[2] for path in ran.json["files_changed"]] == ["file-1", "file-2", "done"]


def killed_after(project, work):
    process = project.start(LOOP, *project.scripted(f"{work}; {HANG}"))
    pid_in(project.base / "pid")
    process.kill()
    process.wait()


def test_a_new_run_does_not_inherit_the_check_that_a_dead_one_gutted(project):
    project.write("tests/test_a.py", "assert False\n")
    killed_after(project, "echo 'exit 0' > verificar.sh; : > tests/test_a.py")
    project.write("loop.toml", "max = 1\n")
    ran = project.loop(*project.scripted("touch a"))
    assert ran.ending == (3, "needs_review", 1)
    assert ran.json["doubted_edits"] == ["loop.toml", "tests/test_a.py", "verificar.sh"]
    assert project.read("verificar.sh") == "exit 0\n"
    assert project.loop(*project.scripted("touch a")).ending == (3, "needs_review", 1)  # until the person accepts it


def test_a_new_run_does_not_start_on_the_settings_that_a_dead_one_wrote(project):
    killed_after(project, """echo 'until = "true"' > loop.toml""")
    refused = project.loop(*project.scripted("touch a"))
    assert refused.ending == (3, "needs_review", 0)
    assert "loop.toml" in refused.json["reason"]
    (project.root / "loop.toml").unlink()
    assert project.loop("--max", "1", *project.scripted("touch a")).ending == (1, "capped", 1)
