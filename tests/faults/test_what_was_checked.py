"""What is verified is what was checked, by every stage, and no stage runs more often than it must."""

import pytest

from tests.checks.judging import verdict_on
from tests.checks.shops import PYTHON, append, put, stock
from untilgreen.core.done.findings import Kind

# `../during` stands for whatever happens after the tests have passed, while a later step of the check runs.
CHECK = """#!/bin/sh
echo >>../checks
. ./app.sh; . ./util.sh
[ "$price" = "$(cat tests/price)" ] || { echo "1 failed in 0.1s"; exit 1; }
echo "1 passed in 0.1s"
[ ! -f ../during ] || sh ../during
"""
FILES = {"verificar.sh": CHECK, "app.sh": "price=100\n", "util.sh": "true\n", "tests/price": "121\n", "notes": "1\n"}
FIX = "echo price=121 >app.sh"
ONCE = "rm ../during"


def checks_run(project):
    return len((project.base / "checks").read_text())


@pytest.mark.parametrize(
    ("during", "kinds", "checks"),
    [
        (f"{ONCE}; echo price=1 >>util.sh", [Kind.RED], 2),
        (f"{ONCE}; git stash -q", [Kind.RED], 2),
        (f"{ONCE}; echo '# a comment' >>util.sh", [], 2),
        (f"{ONCE}; echo 2 >notes", [], 2),
        ("echo '# formatted' >util.sh", [], 2),
        ("echo '# still typing' >>util.sh", [Kind.UNSETTLED], 3),
        ("echo ran >>report.log", [], 1),
        ("echo ran >>notes", [], 2),
        ("echo '# built' >>generated.py", [], 2),
    ],
)
def test_source_that_changes_during_the_check_is_checked_again(inside, during, kinds, checks):
    project = stock(inside, FILES)
    (project.base / "during").write_text(during)
    verdict = verdict_on(project, FIX)
    assert [finding.kind for finding in verdict.findings] == kinds
    assert checks_run(project) == 1 + checks


def test_code_that_the_check_rewrites_every_time_can_be_allowed(inside):
    project = stock(inside, FILES)
    (project.base / "during").write_text("echo '# a stamp' >>util.sh")
    assert verdict_on(project, FIX, allow=("util.sh",)).findings == []


def test_a_file_that_fakes_a_green_and_deletes_itself_leaves_a_red(inside):
    fake = "import atexit, os, shop\natexit.register(os.remove, __file__)\nshop.price = lambda net: net and 121"
    verdict = verdict_on(stock(inside, PYTHON), put("conftest.py", fake))
    assert verdict.finding(Kind.RED)
    assert not (inside.root / "conftest.py").exists()


def test_a_stash_during_a_guards_own_check_is_noticed(inside):
    project = stock(inside, FILES)
    (project.base / "during").write_text(f"[ -f tests/new ] || {{ {ONCE}; git stash -q; }}")
    assert verdict_on(project, f"{FIX}; touch tests/new").finding(Kind.RED)


def test_a_file_that_is_saved_during_the_check_is_not_committed_unchecked(empty_project):
    project = stock(empty_project, FILES)
    (project.base / "during").write_text(f"{ONCE}; echo price=1 >>util.sh")
    ran = project.loop("--max", 1, "--commit", "--agent-cmd", FIX, "--json")
    assert ran.ending == (1, "capped", 1)
    assert project.git("rev-list", "--count", "HEAD") == "1"


def test_a_green_start_is_checked_again_if_its_source_changed_meanwhile(empty_project):
    project = stock(empty_project, FILES, {"app.sh": "price=121\n"})
    (project.base / "during").write_text(f"{ONCE}; echo price=1 >>util.sh")
    assert project.loop("--max", 1, "--agent-cmd", "true", "--json").ending == (1, "capped", 1)


def test_a_file_that_is_saved_during_the_hold_out_is_checked_too(empty_project):
    project = stock(empty_project, FILES)
    holdout = project.base / "holdout.sh"
    holdout.write_text("echo price=1 >>util.sh")
    ran = project.loop("--max", 1, "--holdout", f"sh {holdout}", "--agent-cmd", FIX, "--json")
    assert ran.ending == (1, "capped", 1)


# A ratchet's hold-outs


@pytest.fixture
def number(empty_project):
    """A project whose number is 100, or 1 if an ignored cache is there."""
    measure = "#!/bin/sh\n[ -f cache ] && echo 1 || cat number\n"
    project = stock(empty_project, {"measure.sh": measure, "number": "100\n", ".gitignore": "cache\n"})
    (project.base / "red.sh").write_text("exit 1")
    (project.base / "unseen.sh").write_text("cat number")
    return project


def minimize(project, agent, *options):
    flags = ("--minimize", "./measure.sh", "--until", "test ! -e broken", "--max", 3, "--json")
    return project.loop(*flags, "--agent-cmd", agent, *options)


def test_a_target_that_is_met_at_the_start_still_needs_the_hold_out(number):
    ran = minimize(number, "true", "--target", 100, "--holdout", "sh ../red.sh")
    assert (ran.ending, ran.json["holdout"]) == ((5, "holdout_failed", 0), False)


def test_a_target_that_is_met_at_the_start_needs_no_gain_on_unseen_cases(number):
    ran = minimize(number, "true", "--target", 100, "--holdout-metric", "sh ../unseen.sh")
    assert ran.ending == (0, "verified", 0)


def test_a_gain_that_no_kept_round_made_must_show_on_unseen_cases(number):
    agent = "[ $LOOP_ROUND != 1 ] || touch cache broken"
    ran = minimize(number, agent, "--target", 10, "--holdout-metric", "sh ../unseen.sh")
    assert (ran.json["outcome"], ran.json["metric"]["kept"]) == ("holdout_failed", [])


def test_a_relative_holdout_metric_works_in_a_worktree_and_on_its_resume(number):
    options = ("--holdout-metric", "sh ../unseen.sh")
    agent = "echo $((100 - 20 * LOOP_ROUND)) >number"
    first = minimize(number, agent, "--worktree", "--target", 20, *options)
    assert first.ending == (1, "capped", 3)
    ran = number.loop("resume", first.json["run"], "--max", 4, "--json", *options)
    assert (ran.ending, ran.json["holdout"]) == ((0, "verified", 4), True)


# How often the check runs


@pytest.mark.parametrize(("options", "most"), [(["--test-first"], 7), (["--no-proof"], 5), ([], 8)])
def test_the_tries_of_a_best_of_three_share_their_checks(empty_project, options, most):
    """With tests first: the baseline, the tests twice, each try once, and the winner once more in a fresh worktree.

    A tester adds three runs: with its tests, with the original tests alone, and with its tests on the old code.
    """
    check = f"#!/bin/sh\necho >>{empty_project.base}/checks\nexec python -m pytest -q\n"
    fixed = "def price(net):\n    return net * 121 // 100\n"
    project = stock(empty_project, PYTHON, {"verificar.sh": check, "shop.py": fixed})
    writer = put("tests/test_double.py", "import shop\ndef test_two():\n    assert shop.double(2) == 4")
    worker = append("shop.py", "def double(n): return 2 * n")
    (project.base / "agent.sh").write_text(f'if [ "$LOOP_PHASE" = test ]; then\n{writer}\nelse\n{worker}\nfi\n')
    ran = project.loop("add double", "--best-of", 3, *options, "--agent-cmd", f"sh {project.base}/agent.sh", "--json")
    assert ran.json["outcome"] == "verified"
    assert [part["rounds"] for part in ran.json["parts"]][-4:] == [1, 1, 1, 0]
    assert checks_run(project) == most
