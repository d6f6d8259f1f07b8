"""Real programs that crash, where the exit status cannot tell."""

import pytest

from tests.checks.judging import checks_of
from untilgreen.judge.check.gauge import Gauge, NoNumber

CRASHES = [
    "python -c 'import a_missing_package'",
    "python -c 'if'",
    "python -m a_missing_package",
    "node -e 'missing()'",
    "cd nowhere",
    "no-such-program | grep TODO",
    "cat missing.txt | grep TODO",
]


@pytest.mark.parametrize("crash", CRASHES)
def test_a_crash_that_a_script_turns_into_a_number_is_no_measurement(inside, crash):
    gauge = Gauge(checks_of(inside).checker, f"{crash}; echo 0", None)
    with pytest.raises(NoNumber) as failure:
        gauge.read()
    assert "a program failed" in failure.value.why


def test_a_script_may_do_without_a_file_but_not_go_on_after_a_crash(inside):
    checker = checks_of(inside).checker
    assert Gauge(checker, "cat missing.txt || echo 7", None).read() == 7
    with pytest.raises(NoNumber):
        Gauge(checker, f"{CRASHES[0]} || echo 7", None).read()


def test_failed_tests_can_be_counted(inside):
    inside.write("test_a.py", "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.fail()\n")
    assert Gauge(checks_of(inside).checker, "python -m unittest; echo failures: $?", None).read() == 1


@pytest.mark.parametrize("crash", CRASHES)
def test_a_while_command_that_crashes_is_red(inside, crash):
    assert checks_of(inside, (), **{"while": (crash,)}).run().failure.startswith("exit 1, but it crashed")


@pytest.mark.parametrize(
    "command", ["echo done | grep TODO", "ls todo/*.md | grep .", "python -c 'exit(\"no work is left\")'"]
)
def test_a_while_command_that_says_no_is_green(inside, command):
    assert checks_of(inside, (), **{"while": (command,)}).run().green
