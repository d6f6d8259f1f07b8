"""A launch's processes on a system made to behave as macOS does: no subreaper, hidden variables, a moving clock."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from tests.support import alive, pid_in, wait_for
from untilgreen.system import Checkout, Command, unconfined
from untilgreen.system.process import tracking
from untilgreen.system.process.tracking import Family, Identity

MARKER = ("LOOP_TOKEN_TEST", str(os.getpid()))  # each worker's own, or one would end another's processes
# Runs its argument as an agent's tool would: in a shell with a session of its own.
AGENT = "import subprocess, sys; subprocess.run(sys.argv[1], shell=True, start_new_session=True)"


@pytest.fixture(autouse=True)
def no_subreaper(monkeypatch):
    monkeypatch.setattr(tracking, "_adopting", False)


@pytest.fixture
def hidden_variables(monkeypatch):
    monkeypatch.setattr(psutil.Process, "environ", lambda process: {})


@pytest.fixture
def launch(tmp_path):
    """Start an agent whose tool runs a line of shell. The tool's job is whatever wrote its pid to the file `job`."""
    agents, jobs = [], []

    def start(line, family=None):
        env = {"PATH": "/usr/bin:/bin", **dict([MARKER] if family else [])}
        argv = [sys.executable, "-S", "-c", AGENT, line]
        agent = subprocess.Popen(argv, cwd=tmp_path, env=env, stdin=subprocess.PIPE, start_new_session=True)
        agents.append(agent)
        if family:
            family.leader = Identity.of(agent.pid)
        return agent

    def job(name="job"):
        jobs.append(psutil.Process(pid_in(tmp_path / name)))
        return jobs[-1].pid

    yield SimpleNamespace(start=start, job=job)
    for process in jobs:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for agent in agents:
        agent.communicate()


def leave_a_job(launch, family=None):
    """Leave an orphan that no census has seen, and that only its variables can tell."""
    launch.start("sleep 100 & echo $! >job", family).wait()
    job = launch.job()
    wait_for(lambda: psutil.Process(job).cmdline() == ["sleep", "100"])  # a starting program has its name first
    return job


def failing(error):
    def fail(process):
        raise error

    return fail


@pytest.mark.parametrize("error", [SystemError(), psutil.AccessDenied(), OSError()], ids=repr)
def test_a_process_that_cannot_be_read_is_still_ended(launch, monkeypatch, error):
    family = Family(MARKER)
    launch.start("echo $$ >job; exec sleep 100", family)
    job = launch.job()
    monkeypatch.setattr(psutil.Process, "environ", failing(error))
    monkeypatch.setattr(psutil.Process, "cmdline", failing(error))
    assert family.end() in ([f"{job} sleep"], [f"{job} sh"])
    assert not alive(job)


def test_variables_that_cannot_be_read_at_first_are_read_again(launch, monkeypatch):
    family, read, asked = Family(MARKER), psutil.Process.environ, set()

    def environ(process):
        if process.pid not in asked:
            asked.add(process.pid)
            raise SystemError
        return read(process)

    job = leave_a_job(launch, family)
    monkeypatch.setattr(psutil.Process, "environ", environ)
    assert family.end() == [f"{job} sleep 100"]
    assert not alive(job)


def test_an_orphan_is_known_by_the_session_of_a_tool_that_still_runs(launch, hidden_variables):
    family = Family(MARKER)
    launch.start("(sleep 100 & echo $! >early); mv early job; read line", family)
    job = launch.job()
    family.end()
    assert not alive(job)


def leave_a_job_after_being_seen(launch, family, tmp_path):
    agent = launch.start("echo $$ >tool; read line; sleep 100 & echo $! >job", family)
    tool = pid_in(tmp_path / "tool")
    wait_for(lambda: family.watch() or tool in family._sessions)
    agent.communicate()
    return launch.job()


def test_an_orphan_is_known_by_the_session_of_a_tool_that_was_seen(launch, hidden_variables, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "_CENSUS_SECONDS", 1000)  # so it is the new process that prompts the look
    monkeypatch.setattr(tracking, "_PID_REUSE_SECONDS", 1000)
    family = Family(MARKER)
    job = leave_a_job_after_being_seen(launch, family, tmp_path)
    family.end()
    assert not alive(job)


def test_a_session_seen_too_long_ago_proves_nothing(launch, hidden_variables, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "_PID_REUSE_SECONDS", 0)
    family = Family(MARKER)
    job = leave_a_job_after_being_seen(launch, family, tmp_path)
    assert family.end() == []
    assert alive(job)


def test_an_orphan_that_cannot_be_proved_ours_is_named_and_left(launch, hidden_variables, tmp_path):
    here, elsewhere = Family(MARKER, folder=tmp_path), Family(MARKER, folder=tmp_path / "other")
    job = leave_a_job(launch)
    launch.start("echo $$ >stranger; read line")  # in the same folder, but no orphan
    stranger = launch.job("stranger")
    assert here.end() == [f"{job} sleep 100 (not ended: it may be someone else's)"]
    assert elsewhere.end() == []
    assert alive(job)
    assert alive(stranger)


def test_an_orphan_whose_variables_show_it_a_stranger_is_not_named(launch, tmp_path):
    family = Family(MARKER, folder=tmp_path)
    job = leave_a_job(launch)
    wait_for(psutil.Process(job).environ)
    assert family.end() == []
    assert alive(job)


def test_a_command_that_is_followed_has_its_tools_shells_seen(launch, hidden_variables, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "_PID_REUSE_SECONDS", 1000)
    monkeypatch.setattr(tracking, "_CENSUS_SECONDS", 1000)  # so only a new process prompts a look
    watch = Family.watch

    def watch_and_let_the_shell_go(family):
        watch(family)
        if family._sessions - {family.leader.pid}:
            (tmp_path / "go").touch()

    monkeypatch.setattr(Family, "watch", watch_and_let_the_shell_go)
    tool = "until [ -e go ]; do sleep 0.01; done; sleep 100 & echo $! >job"
    checkout = Checkout(tmp_path, env={"PATH": "/usr/bin:/bin"}, policy_for=unconfined)
    checkout.spawn(Command([sys.executable, "-S", "-c", AGENT, tool], 60), print)
    assert not alive(launch.job())


def test_a_commands_doubtful_orphan_is_named(launch, hidden_variables, tmp_path, monkeypatch):
    monkeypatch.setattr(Family, "watch", lambda family: None)  # as if the shell had exited between two looks
    command = Command([sys.executable, "-S", "-c", AGENT, "sleep 100 & echo $! >job"], 60)
    ended = Checkout(tmp_path, env={"PATH": "/usr/bin:/bin"}, policy_for=unconfined).spawn(command, print)
    job = launch.job()
    assert any(line.startswith(f"{job} ") and "not ended" in line for line in ended.leftovers)
    assert alive(job)


def step_the_clock(monkeypatch, seconds):
    """Move the date, and psutil's start times with it."""
    create_time, date = psutil.Process.create_time, time.time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: create_time(process) + seconds)
    monkeypatch.setattr(time, "time", lambda: date() + seconds)


@pytest.mark.parametrize("platform", ["darwin", sys.platform])
def test_an_identity_outlasts_a_step_of_the_clock(monkeypatch, platform):
    monkeypatch.setattr(tracking, "sys", SimpleNamespace(platform=platform))
    before = Identity.of(os.getpid())
    step_the_clock(monkeypatch, 3600)
    assert before.alive()
    assert Identity.of(os.getpid()) == before
    assert not before._replace(started=before.started + 1).alive()


def test_an_identity_recorded_on_macos_is_still_the_unshifted_create_time(monkeypatch):
    monkeypatch.setattr(tracking, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(psutil._psplatform.Process, "create_time", lambda process, monotonic=False: 1_790_000_000.25)
    assert Identity(os.getpid(), psutil.Process().create_time()).alive()


def test_a_step_of_the_clock_makes_no_older_process_ours(launch, monkeypatch):
    spared = launch.start("read line")  # our child, as one that an earlier round left and we adopted
    family = Family(MARKER)
    monkeypatch.setattr(tracking, "_adopting", True)
    step_the_clock(monkeypatch, 3600)
    assert spared.pid not in [process.pid for process in family.members()]


def test_a_pid_that_was_free_at_a_census_is_no_longer_taken_for_old(launch, monkeypatch):
    agent = launch.start("read line")
    family, pids = Family(MARKER), psutil.pids
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "pids", lambda: [pid for pid in pids() if pid != agent.pid])
        family.members()
    family.leader = Identity.of(agent.pid)
    family.end()
    assert agent.wait(90) == -signal.SIGTERM
