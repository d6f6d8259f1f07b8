"""A failure is red, whatever the check exits with."""

import pytest

from tests.checks.judging import checks_of, verdict_on
from tests.checks.shops import FIX, PYTEST, PYTHON, stock
from tests.faults.scenes import RUNNER

LINT = "#!/bin/sh\nseq 20000\ngrep -q 121 price\n"  # no known runner, and more output than a pipe holds
FILES = {
    "price": "100\n",
    "pytest": RUNNER,
    "lint": LINT,
    "app": "#!/bin/sh\n./lint | tail -1\necho usage; exit 2\n",
    "piped.sh": '#!/bin/sh\ncd "$(dirname "$0")"\n./lint 2>&1 |\n  tail -5\necho "done $1"\n',
    "outer.sh": '#!/usr/bin/env bash\nset -e\ncd "$(dirname "${BASH_SOURCE[0]}")"\nA=1 ./piped.sh\n',
    "sub/piped.sh": "#!/bin/sh\necho another script\n",
}


@pytest.fixture
def failing(inside):
    for name, content in FILES.items():
        inside.write(name, content)
    return inside


def run(project, check, **settings):
    return checks_of(project, (check,), **settings).run()


def assert_red_until_mended(project, check, reason):
    assert run(project, check).failure.startswith(f"exit 0, but {reason}")
    project.write("price", "121\n")
    assert run(project, check).green


@pytest.mark.parametrize(
    "check", ["./pytest || true", "./pytest; echo done", "./pytest | tail -20", "./pytest | grep passed"]
)
def test_a_reported_failure_is_red(failing, check):
    assert_red_until_mended(failing, check, "its runner reports 1 failed test")


def test_a_failure_in_a_junit_report_turns_its_writer_red(inside):
    inside.write("new", '<testsuite><testcase name="a"><failure/></testcase></testsuite>')
    evidence = checks_of(inside, ("cp new out.xml", "true"), junit="out.xml").run()
    assert [ran.status for ran in evidence.commands] == ["exit 0, but its runner reports 1 failed test", "exit 0"]


@pytest.mark.parametrize(
    "check",
    [
        "./lint | tail -20",
        "./lint | head -1",
        "./lint 2>&1|tee log|tail",
        "./lint |& LC_ALL=C sort",
        "./lint \\\n | (cat)",
        "./lint | grep -v noise",
        "echo año | ./lint | awk '{print}'",
        "./lint | while read -r line; do echo; done",
        "cd . && ./lint | tail; echo done",
        "{ true; ./lint; } | tail || exit 1",
        "if ! ./lint | tail; then exit 1; fi",
        "sh <<E | tail\n./lint\nE",
        "./lint | tail # set -o pipefail",
        "sh -c './lint | tail'",
        'bash -ec "./lint | tail"',
        "./piped.sh",
        "sh piped.sh",
        "./outer.sh",
    ],
)
def test_a_failure_before_a_filter_is_red(failing, check):
    assert_red_until_mended(failing, check, "a pipe hides that")


@pytest.mark.parametrize(
    "check",
    [
        "yes | head -1",
        "grep TODO price | head",
        "./app | grep usage",
        "./app | tee log; grep -q usage log",
        "! ./app",
        'test "$(./app | tail -1)" = usage',
        "./lint | tail || true",
        "./lint | tail; test ${PIPESTATUS[0]} = 1",
        "echo './lint | tail'",
        "cd sub && ./piped.sh | grep another && ./piped.sh",
    ],
)
def test_a_failure_that_the_check_expects_is_green(failing, check):
    assert run(failing, check).green


def test_a_watched_script_prints_what_it_would_have(failing):
    assert run(failing, "./piped.sh 'a b'").commands[0].output == failing.run("./piped.sh", "a b").out.strip()


def test_a_script_that_ignores_failures_needs_known_failures(inside):
    project = stock(inside, PYTHON, {"tests/test_old.py": "def test_old():\n    assert False\n"})
    until = (f"{PYTEST} || true",)
    assert not verdict_on(project, FIX, until=until).holds
    verdict = verdict_on(project, "echo '# a note' >>shop.py", until=until, known_failures=True)
    assert verdict.holds
