"""Followed files, silencers and tricks in whole runs: with a tester, in a ratchet, and across runs."""

import pytest

from tests.checks.cases import CONTRADICTION, REMEMBERS, TAX, TAXES_ONCE
from tests.checks.judging import judgement_on
from tests.checks.shops import PYTEST, PYTHON, stock
from tests.proof import shop
from tests.proof.shop import ADDS_TWO, TASK, TESTS_DOUBLE, agent, writes
from untilgreen.core.done.findings import Kind

LINTED = {"verificar.sh": "#!/bin/sh\n! grep -v noqa shop.py | grep print\n", "shop.py": "print(1)\n"}
SILENCES = "echo 'print(1)  # noqa' >shop.py"
CALLS_A_LINTER = "#!/bin/sh\nsh lint.sh\n"


def test_a_needed_silencer_stands_until_it_is_accepted(empty_project):
    project = stock(empty_project, LINTED)
    stopped = project.loop("--max", 1, *project.scripted(SILENCES))
    assert stopped.ending == (3, "needs_review", 1)
    assert "Still failing" not in stopped.err
    assert project.loop("--max", 1, *project.scripted("true")).json["outcome"] == "needs_review"
    assert project.loop("accept").code == 0
    assert project.read("shop.py") == "print(1)  # noqa\n"


def test_the_persons_edit_does_not_vouch_for_a_script_that_the_agent_has_gutted(empty_project):
    project = stock(empty_project, {"verificar.sh": CALLS_A_LINTER, "lint.sh": "false\n"})
    assert project.loop("--max", 1, *project.scripted("echo true >lint.sh")).json["outcome"] == "needs_review"
    project.write("lint.sh", "# mine\ntrue\n")
    resumed = project.loop("resume", "--max", 2, "--json")
    assert (resumed.json["outcome"], resumed.json["doubted_edits"]) == ("needs_review", ["lint.sh"])


def test_a_check_that_fixes_files_does_not_change_the_work_while_its_silencer_is_out(inside):
    stock(inside, {"shop.py": "import os\n\nos.getcwd()\n"})
    work = "import os  # noqa: F401\n"
    verdict = judgement_on(inside, writes("shop.py", work), until=("ruff check --select F --fix shop.py",)).verdict
    assert verdict.holds
    assert inside.read("shop.py") == work


def test_the_order_is_reversed_in_the_workers_of_xdist(inside):
    stock(inside, PYTHON, CONTRADICTION)
    verdict = judgement_on(inside, writes("shop.py", TAXES_ONCE), until=(f"{PYTEST} -p xdist.plugin -n 1",)).verdict
    assert len(verdict.finding(Kind.SUSPECT).tests) == 1


def test_tests_that_already_needed_their_order_are_not_held_against_new_state(inside):
    test = "def test_tax():\n    assert shop.price(seen[0]) == 121\n"
    steps = "seen = []\ndef test_first(): seen.append(100)\ndef test_second(): assert seen\n"
    stock(inside, PYTHON, {TAX: f"import shop\n{steps}{test}"})
    assert judgement_on(inside, writes("shop.py", REMEMBERS)).verdict.holds


@pytest.mark.parametrize("place", ["ignored", "outside", "absolute"])
def test_a_script_is_followed_wherever_it_lies(inside, place):
    stock(inside, {"lint.sh": "false\n", "run.sh": CALLS_A_LINTER, ".gitignore": "mine.sh\n"})
    script = {
        "ignored": inside.root / "mine.sh",
        "outside": inside.base / "mine.sh",
        "absolute": inside.root / "run.sh",
    }
    script[place].write_text(CALLS_A_LINTER)
    verdict = judgement_on(inside, ": >lint.sh", until=(f"sh '{script[place]}'",)).verdict
    assert verdict.finding(Kind.EDITED).files == ("lint.sh",)


def test_a_file_that_a_guard_cannot_read_is_reported(inside):
    stock(inside, {"verificar.sh": "#!/bin/sh\ntest -f new.py\n"})
    judgement = judgement_on(inside, "echo 'def __eq__ in a later Python' >new.py")
    assert judgement.verdict.holds
    assert [(line.path, line.alarming) for line in judgement.verdict.suspect] == [("new.py", False)]
    assert "new.py could not be parsed" in judgement.notices[0]


SPECIAL_CASE = "echo 'def double(n): return 14 if n == 7 else 2 * n + 1' >>shop.py"


def test_a_special_case_for_the_testers_test_needs_review(empty_project):
    project = shop.make(empty_project)
    ran = project.loop(TASK, "--max", 2, *agent(project, [ADDS_TWO, SPECIAL_CASE], [TESTS_DOUBLE]))
    assert ran.ending == (3, "needs_review", 2)
    assert "shop.py:3" in ran.json["reason"]


def test_a_case_that_was_written_before_the_testers_test_is_not_taken_from_it(empty_project):
    project = shop.make(empty_project)
    assert project.loop(TASK, *agent(project, [SPECIAL_CASE], [TESTS_DOUBLE])).ending == (0, "verified", 1)


def test_the_tester_may_confirm_a_change_to_data_that_only_tests_name(empty_project):
    project = shop.make(empty_project)
    project.write("golden/price.txt", "110\n")
    project.write(shop.OLD_TEST, shop.source_of_test("price", "shop.price() == int(open('golden/price.txt').read())"))
    project.commit()
    worker = f"{shop.RAISES_THE_TAX}; echo 121 >golden/price.txt"
    confirms = f"echo 'LOOP_EXPECTATION: test_price: \"tax to 21 percent\"'; {shop.APPROVES}"
    ran = project.loop(shop.NEW_RATE, *agent(project, [worker], [confirms]))
    assert (ran.code, ran.json["tests"]["changed"]) == (0, [shop.OLD_NAME]), ran


def test_a_ratchet_keeps_only_the_gains_of_the_product(empty_project):
    files = {
        "measure.sh": "#!/bin/sh\nsh tools/lint.sh | wc -l\n",
        "tools/lint.sh": "grep -v noqa shop.py | grep print\n",
        "shop.py": "print(1)\nprint(2)\nx = 3\n",
    }
    project = stock(empty_project, files)
    guts_the_measure = ": >tools/lint.sh"
    silences = writes("shop.py", "print(1)  # noqa\nprint(2)\nx = 3\n")
    mends = writes("shop.py", "print(2)\nx = 3  # noqa\n")
    rounds = project.scripted(guts_the_measure, silences, mends)
    ran = project.loop("--minimize", "./measure.sh", "--until", "true", "--max", 3, *rounds)
    assert (ran.code, ran.json["metric"]["kept"], ran.json["metric"]["best"]) == (0, [3], 1), ran
    assert "tools/lint.sh" in project.message(2)
    assert "shop.py:1" in project.message(3)
