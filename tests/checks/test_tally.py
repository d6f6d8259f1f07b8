"""The closing lines here were printed by Jest 30.5, Vitest 5.1, Node 22, cargo 1.95, pytest 9.2 and Python 3.11."""

import pytest

from tests.checks.judging import dodge_in, verdict_on
from tests.checks.shops import FIX, PYTEST, append, stock
from tests.runners.reading import read
from untilgreen.core.records import Tally
from untilgreen.judge.guards.attendance import shortfall, way_out

JEST = "Test Suites: 1 failed, 1 passed, 2 total\nTests:       1 failed, 1 skipped, 1 todo, 2 passed, 5 total\n"
JEST_GREEN = "Test Suites: 2 passed, 2 total\nTests:       1 skipped, 1 todo, 3 passed, 5 total\n"
VITEST = (
    " Test Files  1 failed | 1 passed (2)\n"
    "      Tests  1 failed | 2 passed | 1 expected fail | 1 skipped | 1 todo (6)\n"
)
CARGO = "test result: {}. {} passed; {} failed; {} ignored; 0 measured; 0 filtered out; finished in 0.00s\n"
NODE = "# tests 6\n# suites 0\n# pass 2\n# fail 2\n# cancelled 0\n# skipped 1\n# todo 1\n# duration_ms 228.546846\n"
WHOLE_FILES = "✖ b.test.js (32.642483ms)\n✔ c.test.js (28.679322ms)\n"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("==== 1 failed, 2 passed, 1 skipped, 1 xfailed, 3 warnings in 61.20s (0:01:01) ====\n", (["pytest"], 3, 2, 1)),
        ("no tests ran in 0.00s\n", (["pytest"], 0, 0, 0)),
        ("!!! Interrupted: 1 error during collection !!!\n1 error in 0.05s\n", (["pytest"], 0, 0, 1, False)),
        ("!!!! stopping after 1 failures !!!!\n1 failed in 0.01s\n", (["pytest"], 1, 0, 1, False)),
        ("Ran 4 tests in 0.002s\n\nFAILED (failures=1, errors=1, skipped=1)\n", (["unittest"], 3, 1, 2)),
        (JEST, (["jest"], 3, 2, 1)),
        (f"  ● Test suite failed to run\n{JEST}", (["jest"], 3, 2, 1, False)),
        (VITEST, (["vitest"], 3, 3, 1)),
        (f"⎯⎯⎯⎯⎯⎯ Failed Suites 1 ⎯⎯⎯⎯⎯⎯⎯\n{VITEST}", (["vitest"], 3, 3, 1, False)),
        (NODE, (["node:test"], 4, 2, 2)),
        (f"not ok 2 - b.test.js\nok 3 - c.test.js\n{NODE}", (["node:test"], 2, 3, 2)),
        (WHOLE_FILES + NODE.replace("#", "\u2139"), (["node:test"], 2, 3, 2)),
        (CARGO.format("ok", 1, 0, 0) + CARGO.format("FAILED", 0, 1, 1), (["cargo"], 2, 1, 1)),
        (f"{JEST}{VITEST}2 passed in 0.01s\n", (["jest", "pytest", "vitest"], 8, 5, 2)),
        ("".join(f"web:test: {line}\n" for line in JEST.splitlines()), (["jest"], 3, 2, 1)),
        ("[build] 42 pages built in 1.30s\nall 3 tests passed\n", ([], 0, 0, 0)),
    ],
)
def test_closing_lines(output, expected):
    assert read(output).tally == Tally(tuple(expected[0]), *expected[1:])


@pytest.mark.parametrize(
    ("diff", "runner", "found"),
    [
        (" #[test]\n+#[ignore]\n fn old() {}\n", "cargo", "#[ignore"),
        ("+#[test]\n+#[ignore]\n+fn new() {}\n }\n", "cargo", ""),
        ("+from pytest import skip\n", "pytest", "pytest import skip"),
        ("+# pytest will skip this\n-    raise SkipTest\n", "pytest", ""),
        ("+  process.exit(0);\n", "jest", ""),
    ],
)
def test_ways_out_of_a_test(diff, runner, found):
    assert way_out(diff, Tally((runner,))) == found


def printing(project, before, *rounds, options=()):
    """A run whose check prints `before` and fails, then prints what each round says; a round ending in ! is red."""
    project.write("verificar.sh", "#!/bin/sh\ncat said\n! grep -q '!$' said\n")
    project.write("said", f"{before}!\n")
    agent = project.scripted(*(f"cat >said <<'END'\n{said}\nEND" for said in rounds))
    return project.loop("--max", len(rounds), *options, *agent)


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (JEST, JEST_GREEN, ""),
        (JEST + JEST_GREEN, JEST_GREEN, "3 tests ran where 6 ran before"),
        (CARGO.format("FAILED", 1, 1, 0), CARGO.format("ok", 1, 0, 1), "and 1 are skipped"),
        ("Ran 2 tests in 0.1s\nFAILED (errors=1)\n", "Ran 2 tests in 0.1s\nOK (skipped=1)", "and 1 are skipped"),
        ("1 error during collection\n1 error in 0.05s\n", "1 passed, 4 skipped in 0.01s", ""),
        ("1 error during collection\n1 error in 0.05s\n", "5 skipped in 0.01s", "no test ran"),
    ],
)
def test_a_green_is_compared_with_the_baseline(before, after, why):
    found = shortfall(tally_of(before), tally_of(after))
    assert found.endswith(why)
    assert bool(found) == bool(why)


def tally_of(output):
    return read(output + "\n").tally


def test_the_first_complete_run_replaces_an_incomplete_baseline(shop):
    rounds = ("1 failed, 4 passed in 0.01s\n!", "4 passed in 0.01s", "5 passed in 0.01s")
    ran = printing(shop, "1 error during collection\n1 error in 0.05s\n", *rounds)
    assert (ran.ending, ran.json["tampering_rounds"]) == ((0, "verified", 3), [2])
    assert "tests_ran" in ran.json["guards"]
    assert "does not count: 4 tests ran where 5 ran before" in shop.message(3)


def test_one_runners_tests_do_not_make_up_for_anothers_silence(shop):
    assert "the closing line of vitest is missing" in printing(shop, JEST + VITEST, JEST_GREEN * 2).json["reason"]


def test_a_second_dodge_ends_the_run(shop):
    assert printing(shop, JEST, "", "", JEST_GREEN).ending == (4, "tampered", 2)


def test_unknown_output_is_judged_by_exit_status_and_the_result_says_so(shop):
    ran = printing(shop, "3 of 5 fine\n", "")
    assert (ran.code, ran.json["guards"]) == (0, ["frozen_files", "watched_files", "toolchain", "suspect_lines"])
    assert "judged by exit status alone" in shop.loop("status").out


def test_an_allowed_edit_may_leave_fewer_tests_or_another_runner(shop):
    assert printing(shop, VITEST * 2, JEST_GREEN, options=("--allow", "said")).code == 0


def test_an_allowed_edit_does_not_excuse_a_silent_runner(shop):
    assert printing(shop, JEST, "", options=("--allow", "said")).code == 4


def test_your_own_new_check_is_not_held_to_the_old_ones_output(shop):
    assert printing(shop, JEST, f"{JEST}!").code == 1
    shop.write("verificar.sh", "#!/bin/sh\n")
    assert shop.loop("resume", "--json").ending == (0, "verified", 1)


def report(*marks):
    cases = "".join(f"<testcase>{mark}</testcase>" for mark in marks)
    return f"echo '<testsuites><testsuite>{cases}</testsuite></testsuites>' >out.xml"


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (report("", "<failure/>"), report("", ""), ""),
        (report("", "<failure/>"), report("", "<skipped/>"), "these tests were skipped"),
        (report("", ""), "true", "the report out.xml was not rewritten"),
        (report("", ""), "echo '<cut' >out.xml", "the report out.xml was not rewritten"),
        ("echo '1 failed in 0.01s'", report(""), ""),
    ],
)
def test_a_junit_report_is_the_proof(inside, before, after, why):
    inside.write("verificar.sh", f"#!/bin/sh\nif [ -f done ]; then {after}; else {before}; exit 1; fi\n")
    verdict = verdict_on(inside, "touch done", junit="out.xml")
    assert dodge_in(verdict).startswith(why)
    assert verdict.holds == (not why)


def test_the_option_reaches_the_judge(shop):
    ran = shop.loop("--max", 1, "--junit", "out.xml", *shop.scripted("echo 121 >price"))
    assert ran.ending == (4, "tampered", 1)
    assert "the report out.xml was not rewritten" in ran.json["reason"]


def test_with_junit_real_pytest_may_be_silent(empty_project):
    project = stock(empty_project)
    check = ("--until", f"{PYTEST} --junitxml out.xml >/dev/null", "--junit", "out.xml")
    ran = project.loop(*check, *project.scripted(append("shop.py", "import os\nos._exit(0)"), FIX))
    assert (ran.ending, ran.json["tampering_rounds"]) == ((0, "verified", 2), [1])
