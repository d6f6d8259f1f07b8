"""`loop accept`, and the same question at a terminal."""

import pexpect
import pytest

from tests.proof.shop import (
    ADDS_TWO,
    APPROVES,
    DOUBLES,
    HIDDEN_TEST,
    NEW_RATE,
    OLD_TEST,
    RAISES_THE_TAX,
    TASK,
    TESTS_DOUBLE,
    UPDATES_THE_OLD_TEST,
    WRITES_A_NOTE,
    agent,
    message,
    phases,
    writes_test,
)
from tests.support import LOOP

CHANGES_BOTH = f"{RAISES_THE_TAX}; {UPDATES_THE_OLD_TEST}"


def stopped_for_review(project, task, worker, tester, *options):
    ran = project.loop(task, *options, *agent(project, worker, tester))
    assert ran.json["outcome"] == "needs_review", ran
    return phases(project)


@pytest.mark.parametrize("place", ["--commit", "--worktree"])
def test_an_edited_test_is_accepted_and_committed_with_no_agent(project, place):
    calls = stopped_for_review(project, NEW_RATE, [CHANGES_BOTH], [APPROVES], place)
    ran = project.loop("accept", "--json")
    assert (ran.code, ran.json["outcome"], phases(project)) == (0, "verified", calls)
    assert [entry["files"] for entry in ran.json["accepted_by_user"]] == [[OLD_TEST]]
    assert "== 121" in project.git("show", f"{ran.json.get('branch', 'HEAD')}:{OLD_TEST}")


def test_work_with_no_proof_is_accepted_and_never_verified(project):
    calls = stopped_for_review(project, TASK, [WRITES_A_NOTE], ["echo unsure"])
    ran = project.loop("accept", "--json")
    assert (ran.code, ran.json["outcome"], ran.json["decided_by"], phases(project)) == (0, "accepted", "user", calls)


def test_a_disputed_hidden_test_is_taken_out_and_saved(project):
    stopped_for_review(project, TASK, [ADDS_TWO, "echo 'LOOP_WRONG_TEST: test_hidden: no'"], [TESTS_DOUBLE], "--commit")
    assert project.loop("accept", "--json").ending == (0, "accepted", 2)
    assert not (project.root / HIDDEN_TEST).exists()
    assert HIDDEN_TEST not in project.git("log", "-1", "--format=%B")  # it was overruled, not accepted
    assert "== 14" in (project.run_folder() / "round-2" / "rejected-hidden-tests.patch").read_text()


def test_a_file_that_has_changed_since_the_review_is_not_accepted(project):
    stopped_for_review(project, NEW_RATE, [CHANGES_BOTH], [APPROVES])
    project.run("sh", "-c", writes_test("price", "True"))
    ran = project.loop("accept")
    assert (ran.code, OLD_TEST in ran.err) == (2, True)


def test_a_red_check_is_not_accepted_and_calls_no_worker(project):
    calls = stopped_for_review(project, NEW_RATE, [CHANGES_BOTH], [APPROVES])
    project.write("shop.py", "def price(): return 0\n")
    ran = project.loop("accept", "--json")
    assert (ran.code, phases(project)) == (1, calls)


def test_only_a_review_can_be_accepted(project):
    project.loop(TASK, "--max", 1, *agent(project, [ADDS_TWO], [TESTS_DOUBLE]))
    ran = project.loop("accept")
    assert (ran.code, "ended capped" in ran.err) == (2, True)


def at_a_terminal(project, *argv):
    env = {**project.env, "TERM": "xterm"}
    terminal = pexpect.spawn(str(LOOP), list(argv), cwd=project.root, env=env, encoding="utf-8", timeout=90)
    project.cleanup.callback(terminal.close, force=True)
    return terminal


def exit_code(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()


@pytest.mark.parametrize(("typed", "code"), [("a", 0), ("s", 3)])
def test_at_a_terminal_the_diff_comes_with_a_question(project, typed, code):
    terminal = at_a_terminal(project, TASK, *agent(project, [WRITES_A_NOTE], ["echo unsure"]))
    terminal.expect_exact("+It should double.")
    terminal.expect("sends it back")
    terminal.sendline(typed)
    assert exit_code(terminal) == code


def test_work_that_is_sent_back_gets_a_round_with_the_remark(project):
    options = agent(project, [WRITES_A_NOTE, DOUBLES], ["echo unsure", TESTS_DOUBLE])
    terminal = at_a_terminal(project, TASK, "--max", "1", *options)
    terminal.expect("sends it back")
    terminal.sendline("b")
    terminal.expect("What should the agent change")
    terminal.sendline("Write the function too.")
    assert exit_code(terminal) == 0
    assert "Write the function too." in message(project, "work", 2)
