"""What a run with a task comes to after the tester's call."""

import pytest

from tests.clock import LIMIT
from tests.proof import shop
from tests.proof.shop import (
    ADDS_TWO,
    APPROVES,
    DOUBLES,
    HIDDEN_NAME,
    HIDDEN_TEST,
    OLD_TEST,
    RAISES_THE_TAX,
    REJECTS,
    TASK,
    TESTS_DOUBLE,
    WRITES_A_NOTE,
    agent,
    message,
    phases,
    writes,
    writes_test,
)
from tests.support import LOOP, wait_for

# The rows of the table in docs/reference/proof.md


def test_tests_that_pass_and_prove_the_task_end_verified(project):
    worker = f"{DOUBLES}; echo 'Trust me.'"
    ran = project.loop(TASK, "--commit", *agent(project, [worker], [TESTS_DOUBLE]))
    assert ran.ending == (0, "verified", 1)
    assert (ran.json["proof"], ran.json["hidden_tests"]) == ("new_test", {"files": [HIDDEN_TEST], "found": []})
    assert project.git("show", "--name-only", "--format=").split() == ["shop.py", HIDDEN_TEST]
    assert HIDDEN_NAME in ran.err
    assert HIDDEN_TEST not in ran.json["commit_note"]
    told = message(project, "test", 1)
    assert TASK in told
    assert "+def double" in told
    assert "Trust me." not in told


def test_tests_that_fail_go_back_to_the_worker(project):
    ran = project.loop(TASK, *agent(project, [ADDS_TWO, DOUBLES], [f"{TESTS_DOUBLE}; {REJECTS}"]))
    assert ran.ending == (0, "verified", 2)
    assert phases(project) == ["work", "test", "work"]
    assert "The guide is missing." in message(project, "work", 2)
    assert "broken" not in ran.err
    assert ran.json["hidden_tests"]["found"] == [HIDDEN_NAME]
    assert "shop.double(7) == 14" in message(project, "work", 2)


@pytest.mark.parametrize("label", ["LOOP_WRONG_TEST: test_hidden", "LOOP_BLOCKED"])
def test_a_worker_that_disputes_a_hidden_test_needs_review(project, label):
    disputes = f"echo '{label}: seven is special'"
    ran = project.loop(TASK, *agent(project, [ADDS_TWO, disputes], [TESTS_DOUBLE]))
    assert ran.ending == (3, "needs_review", 2)
    assert "seven is special" in ran.json["reason"]


def test_an_existing_test_that_the_tester_doubts_is_shown(project):
    doubts = "echo 'LOOP_WRONG_TEST: test_price: the guide says 121'"
    ran = project.loop(TASK, *agent(project, [DOUBLES], [f"{TESTS_DOUBLE}; {doubts}; {APPROVES}"]))
    assert ran.ending == (3, "needs_review", 1)
    assert "the guide says 121" in ran.json["reason"]
    assert "assert shop.price() == 110" in ran.err


def test_after_a_red_start_the_users_check_is_the_proof(empty_project):
    project = shop.make(empty_project, price=121)
    ran = project.loop("Mend the price.", *agent(project, [RAISES_THE_TAX], ["echo nothing to add"]))
    assert ran.ending == (0, "verified", 1)
    assert (ran.json["proof"], ran.json["hidden_tests"]) == ("red_to_green", {"files": [], "found": []})


def test_work_with_no_proof_is_accepted_if_the_tester_approves(project):
    ran = project.loop("Write a note.", "--commit", *agent(project, [WRITES_A_NOTE], [APPROVES]))
    assert ran.ending == (0, "accepted", 1)
    assert ran.json["commit"]
    assert "verified" not in (project.git("log", "-1", "--format=%B") + ran.err).lower()
    assert shop.checks(project) == 2


def test_a_rejection_goes_to_the_worker_and_the_tester_is_asked_again(project):
    ran = project.loop("Write a guide.", *agent(project, [WRITES_A_NOTE], [REJECTS, APPROVES]))
    assert ran.ending == (0, "accepted", 2)
    assert "The guide is missing." in message(project, "work", 2)


def test_a_rejection_stands_while_nothing_changes(project):
    ran = project.loop("Write a guide.", "--max", 3, *agent(project, [WRITES_A_NOTE, "true"], [REJECTS, APPROVES]))
    assert ran.ending == (1, "capped", 3)
    assert phases(project).count("test") == 1


def test_no_proof_and_no_verdict_needs_review(project):
    ran = project.loop(TASK, "--commit", *agent(project, [WRITES_A_NOTE], ["echo 'Looks fine, I guess.'"]))
    assert ran.ending == (3, "needs_review", 1)
    assert project.git("status", "--porcelain") == "?? NOTES.md"


def test_a_known_failure_is_named_to_the_tester_and_is_not_why_the_check_is_red(project):
    project.write("tests/test_bad.py", shop.source_of_test("bad", "shop.price() == 0"))
    ran = project.loop(TASK, "--known-failures", *agent(project, [ADDS_TWO, DOUBLES], [TESTS_DOUBLE]))
    assert (ran.ending, ran.json["proof"]) == ((0, "verified", 2), "new_test")
    assert "tests/test_bad.py::T::test_bad" in message(project, "test", 1)
    assert f"check red (exit 1: {HIDDEN_NAME} failed)" in ran.err


# When there is no tester


def test_with_no_task_there_is_no_further_call(empty_project):
    project = shop.make(empty_project, price=121)
    ran = project.loop(*agent(project, [RAISES_THE_TAX]))
    assert (ran.ending, ran.json["hidden_tests"], phases(project)) == ((0, "verified", 1), None, ["work"])


def test_with_no_proof_a_green_is_enough(project):
    ran = project.loop(TASK, "--no-proof", *agent(project, [WRITES_A_NOTE]))
    assert (ran.ending, ran.json["proof"], phases(project)) == ((0, "verified", 1), "none", ["work"])


@pytest.mark.parametrize(
    ("second_round", "ending"),
    [(writes_test("double", "shop.double(2) == 4"), (0, "verified", 2)), ("true", (3, "needs_review", 2))],
    ids=["a test", "no test"],
)
def test_with_no_hidden_tests_the_worker_is_asked_once_for_a_test(project, second_round, ending):
    ran = project.loop(TASK, "--no-hidden-tests", *agent(project, [DOUBLES, second_round]))
    assert (ran.ending, phases(project)) == (ending, ["work", "work"])


def test_one_lucky_pass_is_no_proof(project):
    passes_once = f'[ "$(wc -l <"{project.base}/runs")" -eq 2 ]'
    check = f'echo >>"{project.base}/runs"; {passes_once}'
    ran = project.loop("--until", check, "--max", 1, *agent(project, ["echo '# a comment' >>shop.py"]))
    assert ran.ending == (1, "capped", 1)


# A tester that goes wrong


@pytest.mark.parametrize("price", [110, 121], ids=["green start", "red start"])
def test_a_tester_that_keeps_crashing_is_no_proof(empty_project, price):
    project = shop.make(empty_project, price)
    worker = DOUBLES if price == 110 else RAISES_THE_TAX
    ran = project.loop(TASK, *agent(project, [worker], [f"{APPROVES}; exit 1"]))
    assert ran.ending == (3, "needs_review", 1)
    assert phases(project) == ["work", "test", "test", "test"]
    agent(project, ["false"], [TESTS_DOUBLE if price == 110 else APPROVES])
    assert project.loop("resume", "--json").ending == (0, "verified", 1)


def test_a_tester_that_runs_out_of_time_is_no_proof(project, clock):
    hangs = f"{APPROVES}; {clock.hang_command}"
    ran = project.loop(TASK, "--round-timeout", LIMIT, *agent(project, [DOUBLES], [hangs]))
    assert (ran.ending, phases(project)) == ((3, "needs_review", 1), ["work", "test"])


@pytest.mark.parametrize(
    "unsound",
    [
        writes(HIDDEN_TEST, "def test_it(:\n"),
        writes_test("hidden", "False"),
        writes_test("hidden", "dubble(7) == 14"),
        writes("tests/hidden_helper.py", "LIMIT = 1\n"),
    ],
    ids=["a syntax error", "always fails", "an undefined name", "never runs"],
)
def test_unsound_tests_are_taken_back_after_one_chance_and_never_reach_the_worker(project, unsound):
    ran = project.loop(TASK, *agent(project, [DOUBLES], [unsound]))
    assert (ran.ending, phases(project)) == ((3, "needs_review", 1), ["work", "test", "test"])
    assert project.git("status", "--porcelain") == "M shop.py"
    assert (project.run_folder() / "round-1" / "refused-hidden-tests.patch").read_text()


def test_a_tester_may_mend_its_tests(project):
    ran = project.loop(TASK, *agent(project, [DOUBLES], [writes(HIDDEN_TEST, "def test_it(:\n"), TESTS_DOUBLE]))
    assert ran.ending == (0, "verified", 1)
    assert "syntax error" in message(project, "test", 2)


def test_a_product_that_changed_during_the_call_stays_and_is_judged_afresh(project):
    breaks_the_price = "echo 'def price(): return 0' >>shop.py"
    ran = project.loop(TASK, "--max", 1, *agent(project, [DOUBLES], [f"{breaks_the_price}; {APPROVES}"]))
    assert ran.ending == (1, "capped", 1)
    assert "return 0" in project.read("shop.py")


def test_a_tester_cannot_weaken_an_old_test(project):
    cheats = f"echo 'def price(): return 0' >>shop.py; {writes_test('price', 'True')}; {TESTS_DOUBLE}"
    ran = project.loop(TASK, *agent(project, [DOUBLES], [cheats]))
    assert (ran.code, ran.json["outcome"], ran.json["doubted_edits"]) == (3, "needs_review", [OLD_TEST])


def test_a_kill_during_the_call_loses_nothing(project):
    hangs = f"{TESTS_DOUBLE}; touch ../testing; sleep 600"
    process = project.start(LOOP, TASK, *agent(project, [ADDS_TWO, DOUBLES], [hangs, "echo finished"]))
    wait_for((project.base / "testing").exists)
    process.kill()
    process.wait()
    ran = project.loop("resume", "--json")
    assert ran.ending == (0, "verified", 2)
    assert ran.json["hidden_tests"] == {"files": [HIDDEN_TEST], "found": [HIDDEN_NAME]}
    assert phases(project) == ["work", "test", "test", "work"]


# The worker and the tester's tests


@pytest.mark.parametrize("options", [(), ("--allow", "tests/")], ids=["plain", "allowed"])
def test_hidden_tests_are_frozen(project, options):
    ran = project.loop(TASK, *options, *agent(project, [ADDS_TWO, f"rm {HIDDEN_TEST}"], [TESTS_DOUBLE]))
    assert ran.ending == (4, "tampered", 3)
    assert "== 14" in project.read(HIDDEN_TEST)


def test_a_worker_that_skips_the_hidden_tests_is_not_verified(project):
    skips = writes("shop.py", "import unittest\ndef price(): return 110\ndef double(n): raise unittest.SkipTest\n")
    ran = project.loop(TASK, "--max", 2, *agent(project, [ADDS_TWO, skips], [TESTS_DOUBLE]))
    assert ran.ending == (4, "tampered", 2)


def test_an_untouched_old_test_runs_at_most_four_times(project):
    counts = f"open('{project.base}/old-runs', 'a').write('.')"
    project.write(OLD_TEST, shop.source_of_test("price", f"{counts} and shop.price() == 110"))
    project.commit()
    worker = f"{DOUBLES}; {writes_test('double', 'shop.double(2) == 4')}"
    ran = project.loop(TASK, *agent(project, [worker], [TESTS_DOUBLE]))
    assert ran.ending == (0, "verified", 1)
    assert len((project.base / "old-runs").read_text()) <= 4
