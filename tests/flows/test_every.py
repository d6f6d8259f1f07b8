import math
import signal
import sys
import time
from unittest.mock import Mock

import pytest

from tests.support import LOOP, finish, wait_for
from untilgreen.core import CheckError
from untilgreen.flows import every
from untilgreen.flows.every import named_delay, next_tick


@pytest.mark.parametrize(("now", "tick"), [(100, 110), (103, 110), (111, 120), (157, 160)])
def test_missed_ticks_are_dropped(now, tick):
    assert next_tick(100, now, 10) == tick


def test_the_named_delay_is_bounded():
    assert [named_delay(seconds) for seconds in (None, 1, 300, 1e9)] == [600, 60, 300, 3600]


def test_it_expires_in_place_of_a_count_and_ignores_the_projects_check(project):
    project.write("loop.toml", 'until = "./verificar.sh"\nmax = 2\n')
    found = project.loop("every", "5m", "look", "--dry-run", "--json").json["settings"]
    assert [found[key] for key in ("max", "for", "every", "until")] == [None, 7 * 86400, 300, []]
    assert project.loop("every", "soon", "look").code == project.loop("every", "5m").code == 2


def test_a_slow_job_is_not_followed_by_a_burst(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(every, "time", Mock(wraps=time, time=lambda: now[0]))
    run = Mock(settings=Mock(every=10, every_auto=False, when=None, repeat=False, checks=()), state=Mock(work=None))
    run.calls.budget().seconds_left = math.inf
    run.wait = lambda seconds, recheck: now.insert(0, now[0] + seconds)
    monkeypatch.setattr(every.loop, "opening", lambda run, go: "a round")
    timer, starts = every.Timer(), []
    for job_seconds in (34, 1, 1, 1):
        while not timer.opening(run, None):
            pass
        starts.append(round(now[0]))
        now[0] += job_seconds
    assert starts == [0, 40, 50, 60]


def test_a_job_that_outlasts_the_interval_never_overlaps_the_next(project):
    agent = project.scripted("mkdir ../busy || touch ../overlap; sleep 0.3; rmdir ../busy")
    assert project.loop("every", "0.1s", "look", "--max", "3", *agent).ending == (0, "completed", 3)
    assert len(project.records("woke")) == 2 and not (project.base / "overlap").exists()


def test_quiet_ticks_call_no_agent_and_green_by_itself_ends_it(project):
    when = "echo >> ../ticks; n=$(wc -l < ../ticks); [ $n = 4 ] && touch ../up; [ $n = 2 ]"
    ran = project.loop("every", "0.1s", "look", "--when", when, "--until", "test -f ../up", *project.scripted("true"))
    assert ran.ending == (0, "verified", 1) and project.calls() == [1]


def test_a_timer_with_only_quiet_ticks_expires(project):
    ran = project.loop("every", "0.2s", "look", "--when", "false", "--for", "1s", *project.scripted("true"))
    assert ran.ending == (0, "completed", 0) and project.calls() == []


def test_auto_takes_the_agents_delay_and_ctrl_c_works_while_it_waits(project):
    process = project.start(LOOP, "every", "auto", "look", *project.scripted("echo 'LOOP_NEXT: 7m'"))
    wait_for(lambda: project.calls() and project.records("note"))
    process.send_signal(signal.SIGINT)
    ran = finish(process)
    assert ran.code == 130 and "next tick in 7m" in ran.err and "LOOP_NEXT" in project.message(1)


def watch(monkeypatch, answers):
    """Run a timer on a fake clock that expires after the last answer: an exit code, or None for a timeout."""
    left = list(answers)

    def run_condition(run, command):
        code = left.pop(0)
        ended = Mock(code=code, timed_out=code is None)
        return Mock(exit=ended, status=f"exit {code}", digest=Mock(headline=str), passed=False)

    monkeypatch.setattr(every, "_run_condition", run_condition)
    monkeypatch.setattr(every, "why_unstartable", lambda command, cwd: "")
    monkeypatch.setattr(every.loop, "opening", lambda run, go: "a round")
    run = Mock(settings=Mock(every=10, every_auto=False, when="CMD", repeat=True, checks=()), state=Mock(work=None))
    run.calls.budget = lambda: Mock(seconds_left=10, out_of_time=lambda: not left)
    timer, rounds = every.Timer(), 0
    while left:
        rounds += bool(timer.opening(run, None))
    return rounds


@pytest.mark.parametrize("answers", [[2], [2, 2], [None], [None, None], [-9], [1, 0, 2], [1, 2, None], [1, None, None]])
def test_a_timer_that_expires_with_a_broken_condition_is_not_completed(monkeypatch, answers):
    with pytest.raises(CheckError, match="expired while --when was broken"):
        watch(monkeypatch, answers)


@pytest.mark.parametrize(("answers", "rounds"), [([2, 2, 1], 0), ([None, 0, 1], 1), ([0, 0, None], 2), ([1, 0], 0)])
def test_a_condition_may_recover_or_be_cut_short_by_the_expiry(monkeypatch, answers, rounds):
    assert watch(monkeypatch, answers) == rounds


@pytest.mark.parametrize("when", ["grep -q ERROR mistyped.log", "sleep 999"])
def test_a_condition_that_never_works_is_a_check_error_even_after_a_resume(project, when):
    when = f"touch ../ticked; {when}"
    ran = project.loop("every", "1s", "look", "--for", "2s", "--when", when, *project.scripted("true"))
    if not (project.base / "ticked").exists():
        pytest.skip("the timer expired before its first tick")
    assert ran.ending == (7, "check_error", 0) and not project.calls()
    resumed = project.loop("resume")
    assert resumed.code == 2 and "Give it more time with --for" in resumed.err


def test_a_condition_that_finds_failed_tests_through_a_pipe_calls_the_agent(project):
    project.write("test_red.py", "def test_red():\n    assert False\n")
    when = f"echo >> ../ticks; [ $(wc -l < ../ticks) = 1 ] || exit 0; {sys.executable} -m pytest -q | grep failed"
    ran = project.loop("every", "0.1s", "look", "--when", when, "--max", "1", *project.scripted("true"))
    assert ran.ending == (0, "completed", 1) and (project.base / "ticks").read_text() == "\n"


def test_a_broken_condition_calls_no_agent_and_is_reported_once(project):
    when = "echo >> ../ticks; [ $(wc -l < ../ticks) = 3 ] && touch done; grep x typo"
    ran = project.loop("every", "0.1s", "look", "--when", when, "--until", "test -f done", *project.scripted("true"))
    assert ran.code == 0 and not project.calls() and ran.err.count("--when may be broken (exit 2)") == 1
