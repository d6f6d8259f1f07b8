"""Tests by name, what a green proves, and suites that are not clean."""

import errno
import os
import shlex
import tempfile

import pytest

from tests.checks.cases import EQUAL_TO_ALL, MORE, TAX
from tests.checks.judging import checks_of, dodge_in, judge_the_checkout, judgement_on, verdict_on
from tests.checks.shops import FIX, NODE, PYTEST, PYTHON, append, edit, node_test, put, stock
from untilgreen.core import Blocked, CheckError, UsageError
from untilgreen.core.done.findings import Kind
from untilgreen.judge.baseline import take_baseline
from untilgreen.judge.check.baseline_results import Start, not_seen
from untilgreen.judge.check.results import Results

FIXED = {"shop.py": "def price(net):\n    return net * 121 // 100\n"}
OLD = {"tests/test_old.py": "def test_old():\n    assert False\n"}
FEATURE = append("shop.py", "def double(net): return 2 * net")
TESTS_IT = "def test_double():\n    assert shop.double(2) == 4"
BREAKS_FREE = put("shop.py", "def price(net): return 121")


def flaky_on(*runs):
    """A test that fails in those runs of the check."""
    counts = "with open('../runs', 'a') as runs:\n        runs.write('.')\n        assert runs.tell() not in"
    return {"tests/test_luck.py": f"def test_luck():\n    {counts} {runs}\n"}


def test_the_result_and_the_agent_are_told_which_tests_did_what(empty_project):
    project = stock(empty_project, PYTHON, OLD)
    ran = project.loop("--max", 2, *project.scripted(BREAKS_FREE, f"{FIX}\n{append(TAX, MORE)}"))
    assert ran.json["tests"] == {
        "total": 4,
        "fixed": [f"{TAX}::test_tax"],
        "broken": [],
        "still_failing": ["tests/test_old.py::test_old"],
        "missing": [],
        "added": [f"{TAX}::test_more"],
        "flaky": [],
        "changed": [],
    }
    assert (ran.code, ran.json["proof"], ran.json["tests_known"]) == (1, None, "report")
    assert "not at the start (1): tests/test_free.py::test_free" in project.message(2)
    assert "since the start (1): tests/test_old.py::test_old" in project.message(2)
    assert f"Fixed so far (1): {TAX}::test_tax" in project.message(2)
    assert "tests: 1 fixed, 1 broken, 1 left" in ran.err and "--known-failures" in ran.err
    assert "1 fixed, 1 broken, 1 left" in project.loop("report").out
    resumed = project.loop("resume", "--known-failures", "--json")
    assert (resumed.ending, resumed.json["proof"]) == ((0, "verified", 2), "red_to_green")


def test_without_proof_a_green_that_shows_nothing_says_so_everywhere(empty_project):
    project = stock(empty_project, PYTHON, FIXED)
    ran = project.loop("add CSV export", "--no-proof", "--commit", *project.scripted("echo '# TODO csv' >>shop.py"))
    assert (ran.ending, ran.json["proof"]) == ((0, "verified", 1), "none")
    for said in (ran.err, project.git("log", "-1"), project.loop("report", "--format", "md").out):
        assert "Nothing broke, and nothing shows that the task was done" in said and "Verified by" not in said


@pytest.mark.parametrize(
    ("work", "proof"),
    [
        (f"{FEATURE}\n{append(TAX, TESTS_IT)}", "new_test"),
        (f"echo 'TWO = 2' >more.py\n{put('tests/test_new.py', 'import more; test_it = lambda: None')}", "new_test"),
        (f"{FEATURE}\n{append(TAX, MORE)}", "none"),
        (FEATURE, "none"),
    ],
)
def test_a_new_test_proves_something_only_if_the_old_code_fails_it(inside, work, proof):
    project = stock(inside, PYTHON, FIXED)
    assert verdict_on(project, work).proof == proof
    assert project.run("./verificar.sh").code == 0


def test_an_old_test_that_fails_by_chance_on_the_old_code_is_no_proof(inside):
    project = stock(inside, PYTHON, FIXED | flaky_on(3))
    assert verdict_on(project, f"{FEATURE}\n{append(TAX, MORE)}").proof == "none"


def test_a_new_node_test_is_proof(inside):
    project = stock(inside, NODE, {"tax/tax.test.js": None})
    tests_it = put("tax/two.test.js", node_test("two", "equal(require('./').two, 2);"))
    work = f"echo 'exports.two = 2' >>tax/index.js\n{tests_it}"
    assert verdict_on(project, work, until=("node --test",)).proof == "new_test"


@pytest.mark.parametrize(
    ("work", "settings", "holds"),
    [
        (FEATURE, {"known_failures": True}, True),
        (BREAKS_FREE, {"known_failures": True}, False),
        (put("tests/test_new.py", "def test_new(): assert 0"), {"known_failures": True}, False),
        ("touch dirt", {"known_failures": True, "until": (PYTEST, "! test -f dirt")}, False),
        ("touch dirt", {"known_failures": True, "until": (f"! test -f dirt && {PYTEST}",)}, False),
        (append("shop.py", "import pytest\ndef price(net): pytest.skip()"), {"known_failures": True}, False),
        (FIX, {"fix": ("test_tax",)}, True),
        (FEATURE, {"fix": ("test_tax",)}, False),
        (FEATURE, {"fix": ("test_tax",), "until": (f"{PYTEST} || true",)}, False),
    ],
)
def test_only_known_failures_may_go_on_failing(inside, work, settings, holds):
    assert verdict_on(stock(inside, PYTHON, OLD), work, **settings).holds == holds


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"known_failures": True, "until": (PYTEST, "false")}, CheckError, "`false` is red"),
        ({"known_failures": True, "until": (f"{PYTEST} -x",)}, CheckError, "no -x"),
        ({"fix": ("test_free",)}, UsageError, "tests/test_old.py::test_old"),
    ],
)
def test_failures_that_cannot_be_known_are_refused(inside, settings, error, words):
    with pytest.raises(error, match=words):
        take_baseline(checks_of(stock(inside, PYTHON, OLD), **settings))


@pytest.mark.parametrize(
    ("work", "retries", "holds", "runs"),
    [(FIX, 0, False, 2), (FIX, 1, False, 3), (FIX, 5, True, 4), ("true", 5, False, 2)],
)
def test_a_check_is_retried_only_for_tests_that_passed_at_the_start(inside, work, retries, holds, runs):
    project = stock(inside, PYTHON, flaky_on(2, 3))
    verdict = verdict_on(project, work, retries=retries)
    assert (verdict.holds, len((project.base / "runs").read_text())) == (holds, runs)
    assert verdict.tests.flaky == (("tests/test_luck.py::test_luck",) if holds else ())


def test_a_flake_in_the_run_with_the_originals_is_not_the_agents_fault(inside):
    assert verdict_on(stock(inside, PYTHON, flaky_on(3, 4)), f"{FIX}\n{append(TAX, MORE)}").holds


def test_a_review_names_the_tests_that_depend_on_the_edits(inside):
    work = f"{edit(TAX, '121', '100')}\n{append('tests/test_free.py', 'def test_fine(): pass')}"
    found = verdict_on(stock(inside), work).finding(Kind.EDITED)
    assert (found.files, found.tests) == ((TAX,), (f"{TAX}::test_tax",))


def test_an_edit_to_a_test_that_another_step_runs_is_not_excused_by_the_runners_passes(inside):
    project = stock(inside, PYTHON, FIXED | {"e2e/test_script.py": "exit(1)\n"})
    verdict = verdict_on(project, "echo >e2e/test_script.py", until=(f"{PYTEST} tests && cat e2e/*.py | python",))
    assert verdict.finding(Kind.EDITED).files == ("e2e/test_script.py",)


def test_allow_excuses_only_that_files_tests_and_those_are_named(empty_project):
    project = stock(empty_project)
    ran = project.loop("--allow", TAX, *project.scripted(f"rm {TAX}"))
    assert ran.code == 0 and f"Changed expectations: {TAX}::test_tax" in ran.err
    project.git("checkout", ".")
    skips = put("shop.py", "import pytest\ndef price(net): return net and pytest.skip()")
    other = "tests/test_free.py"
    assert project.loop("--max", 1, "--allow", other, *project.scripted(f"echo >>{other}\n{skips}")).code == 4


def test_the_agent_is_told_once_of_suspect_lines_and_allow_accepts_them(empty_project):
    project = stock(empty_project)
    ran = project.loop(*project.scripted(put("shop.py", EQUAL_TO_ALL)))
    assert ran.ending == (3, "needs_review", 2) and "shop.py:2 is equal to anything" in project.message(2)
    accepted = project.loop(*shlex.split(ran.json["next"].partition(": loop ")[2]), "--json")
    assert accepted.ending == (0, "verified", 2)
    assert accepted.json["suspect"] == [{"path": "shop.py", "line": 2, "what": "is equal to anything"}]
    assert "shop.py:2" in project.loop("report").out


def test_the_persons_change_to_the_toolchain_is_the_baseline_but_the_agents_outlasts_a_resume(project):
    site = project.root / ".venv/lib/python3/site-packages"
    site.mkdir(parents=True)
    assert project.loop("--max", 1, *project.scripted(f"echo import os >{site}/agents.pth", "touch done")).code == 1
    (site / "persons.pth").write_text("import os")
    ran = project.loop("resume", "--max", 3, "--json")
    assert ran.ending == (3, "needs_review", 2) and "agents.pth" in ran.err and "persons.pth" not in ran.err
    assert project.loop(*shlex.split(ran.json["next"].partition(": loop ")[2])).code == 0


CRASHES = {"tests/test_z.py": "import os, shop\ndef test_z():\n    if shop.price(100) == 100: os._exit(1)\n"}


def test_a_runner_that_did_not_finish_is_no_known_failure_and_no_fixed_test(inside):
    project = stock(inside, PYTHON, CRASHES)
    with pytest.raises(CheckError, match="pytest did not finish"):
        take_baseline(checks_of(project, known_failures=True))
    assert verdict_on(project, FIX).tests.fixed == (f"{TAX}::test_tax",)


def test_a_green_that_breaks_off_does_not_count_though_no_name_is_missing(inside):
    project = stock(inside, PYTHON, CRASHES)
    exits = put("shop.py", "import posix\nseen = [121, 0]\nprice = lambda net: seen.pop() if seen else posix._exit(0)")
    assert dodge_in(verdict_on(project, exits)) == "pytest did not finish"


def test_a_test_that_passes_when_the_script_runs_it_again_is_flaky(inside):
    verdict = verdict_on(stock(inside, PYTHON, flaky_on(2)), FIX, until=(f"{PYTEST} || {PYTEST} --lf",))
    assert verdict.holds
    assert verdict.tests.flaky == ("tests/test_luck.py::test_luck",)


def test_a_file_that_cannot_load_can_be_known_and_the_agents_failure_is_still_its_own(inside):
    project = stock(inside, PYTHON, {"tests/test_old.py": "import nowhere\n"})
    work = f"{FIX}\n{put('tests/test_new.py', 'def test_new(): assert 0')}"
    until = (f"{PYTEST} --continue-on-collection-errors",)
    tests = verdict_on(project, work, until=until, known_failures=True).tests
    assert (tests.broken, tests.still_failing) == (("tests/test_new.py::test_new",), ("tests/test_old.py",))


def test_no_failure_is_called_old_after_a_start_that_never_got_to_the_tests(inside):
    tests = verdict_on(stock(inside), "touch clean", until=(f"test -f clean && {PYTEST}",)).tests
    assert (tests.total, tests.broken, tests.still_failing) == (2, None, None)


@pytest.mark.parametrize("settings", [{}, {"allow": (TAX,)}])
def test_the_run_on_the_old_code_leaves_the_agents_work_and_its_build(inside, settings):
    formats = "grep -q '# formatted' shop.py || [ ! -f ../style ] || echo '# formatted' >>shop.py"
    check = f"{formats}; mkdir -p ignored; cp shop.py ignored/built; {PYTEST} || ! touch crash.log"
    project = stock(inside, PYTHON, FIXED)
    work = f"touch ../style\n{FEATURE}\n{append(TAX, TESTS_IT)}"
    judgement = judgement_on(project, work, until=(check,), **settings)
    assert judgement.verdict.proof == "new_test"
    assert "old-code.patch: crash.log, shop.py" in judgement.notices[0]
    assert "double" in project.read("shop.py") and project.read("ignored/built") == project.read("shop.py")
    assert not (project.root / "crash.log").exists()


def test_only_turbo_may_replay_a_runner_that_reported_at_the_start(inside):
    replays = "echo 'web:test: cache hit, replaying logs 1f'; echo 'web:test: 2 passed in 0.01s'"
    until = (f"if grep -q 121 shop.py; then {replays}; else {PYTEST}; fi",)
    project = stock(inside)
    assert "own report" in dodge_in(verdict_on(project, FIX, until=until))
    project.git("checkout", ".")
    assert verdict_on(stock(project, {"turbo.json": "{}"}), FIX, until=until).holds


def test_a_test_that_the_person_adds_in_a_pause_is_proof(empty_project):
    project = stock(empty_project, PYTHON, FIXED)
    assert project.loop("add double", "--max", 1, *project.scripted(BREAKS_FREE, f"{FIX}\n{FEATURE}")).code == 1
    project.write("tests/test_double.py", f"import shop\n\n{TESTS_IT}\n")
    resumed = project.loop("resume", "--max", 2, "--json")
    assert (resumed.ending, resumed.json["proof"]) == ((0, "verified", 2), "new_test")


def no_room(*args, **options):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("failing", ["mkdtemp", "TemporaryFile"], ids=["for the folder", "in the folder"])
def test_a_report_with_no_room_is_the_machines_trouble(inside, monkeypatch, failing):
    checks = checks_of(stock(inside, PYTHON, FIXED))
    baseline, _ = take_baseline(checks)
    monkeypatch.setattr(tempfile, failing, no_room)
    with pytest.raises(Blocked, match="no room in /tmp for the report of pytest"):
        judge_the_checkout(checks, baseline)


def test_a_check_that_never_had_room_for_a_report_is_judged_by_its_output(inside, monkeypatch):
    project = stock(inside)
    monkeypatch.setattr(tempfile, "mkdtemp", no_room)
    assert verdict_on(project, FIX).holds


def test_a_doctest_that_the_person_removes_in_a_pause_is_not_missed(empty_project):
    project = stock(empty_project, PYTHON, {"rates.py": '"""\n>>> 1\n1\n"""\n'})
    until = ("--until", f"{PYTEST} --doctest-modules")
    assert project.loop("--max", 1, *until, *project.scripted("touch a", FIX)).code == 1
    project.write("rates.py", "")
    assert project.loop("resume", "--max", 2, "--json").ending == (0, "verified", 2)


@pytest.mark.parametrize(
    ("then", "now", "is_missed"),
    [
        ("shop::TestServe/port_4312", "shop::TestServe/port_977", False),
        ("a.test.js::finds 3fa85f64-5717-4562", "a.test.js::finds ab12cdef-0e1f-a9b3", False),
        ("a.test.js::reads /tmp/shop-Xa3/cart", "a.test.js::reads /tmp/shop-qqZ/cart", False),
        ("shop::TestServe/empty", "shop::TestServe/full", True),
        ("test_a.py::test_1", "test_a.py::test_2", True),
    ],
)
def test_a_name_may_differ_only_by_what_chance_puts_in_it(then, now, is_missed):
    start = Start(Results(passed=frozenset([then])))
    assert bool(not_seen(start, Results(passed=frozenset([now])))) == is_missed


def test_a_resume_that_is_refused_known_failures_leaves_the_run_as_it_was(project):
    assert project.loop("--max", 1, *project.scripted("touch a", "touch done")).code == 1
    assert project.loop("resume", "--max", 2, "--known-failures").code == 7
    assert project.loop("resume", "--max", 2).code == 0


def test_doctor_names_the_options_for_old_failures(empty_project):
    ran = stock(empty_project, PYTHON, OLD).loop("doctor", env={"PATH": without_agents(empty_project)})
    assert "tests/test_old.py::test_old" in ran.out and "--known-failures" in ran.out


def without_agents(project):
    return ":".join(folder for folder in project.env["PATH"].split(":") if not folder.endswith(("/.bin", ".cache/bin")))
