"""The real pytest and unittest."""

import os
import re

import pytest

from tests.checks.judging import verdict_on
from tests.runners.reading import check, known, names
from untilgreen.core import Tally
from untilgreen.judge.check import interference
from untilgreen.judge.runners import probe_reports
from untilgreen.system import secrets

PYTEST = "python -m pytest -p no:cacheprovider"
SMALL = {"test_a.py": "def test_good(): pass\ndef test_bad(): assert 0\n"}
SMALL_NAMES = {"passed": {"test_a.py::test_good"}, "failed": {"test_a.py::test_bad"}}
EVERY_KIND = """
import pytest
@pytest.fixture
def broken(): raise OSError
@pytest.fixture
def messy():
    yield
    raise OSError
@pytest.mark.parametrize("value", ["a - b", __file__])
def test_rows(value): assert value != "a - b"
def test_setup(broken): pass
def test_teardown(messy): pass
@pytest.mark.skip
def test_skip(): pass
@pytest.mark.xfail
def test_xfail(): assert 0
def test_parts(subtests):
    for n in range(3):
        with subtests.test(n=n): assert n == 0
class TestCart:
    def test_one(self): pass
"""
NESTING = """
import os, subprocess, sys, pytest
def test_environment():
    assert not [value for value in [*os.environ.values(), *sys.path] if "/tmp/loop-" in value]
    assert os.environ["PYTHONPATH"] == "lib" and "NODE_OPTIONS" not in os.environ and sys.own_sitecustomize
def test_nests():
    print("Ran 7 tests in 0.1s", flush=True)
    assert subprocess.run([sys.executable, "-m", "pytest", "test_a.py"]).returncode == 1
    assert pytest.main(["test_a.py"]) == 1
    assert 0
"""
UNITTEST = """
import unittest
class Cart(unittest.TestCase):
    def test_good(self): pass
    def test_parts(self):
        for n in range(3):
            with self.subTest(n=n): self.assertEqual(n, 0)
    @unittest.skip("no")
    def test_skip(self): pass
    @unittest.expectedFailure
    def test_known(self): self.fail()
    @classmethod
    def tearDownClass(cls): raise OSError
"""


@pytest.mark.parametrize("options", ["-qq >/dev/null", "-p xdist.plugin -n 1"])
def test_pytest_names_every_kind_of_test(spaced, options):
    files = {"api/test_a.py": EVERY_KIND, "api/calc.py": '"""\n>>> 1\n1\n"""', "api/pytest.ini": ""}
    found = check(spaced, f"cd api && {PYTEST} --doctest-modules {options}", files)
    at = "api/test_a.py::"
    assert names(found) == {
        "passed": {f"{at}test_rows[api/test_a.py]", f"{at}TestCart::test_one", "api/calc.py::calc"},
        "failed": {at + name for name in ("test_rows[a - b]", "test_setup", "test_teardown", "test_parts")},
        "skipped": {f"{at}test_skip", f"{at}test_xfail"},
    }
    assert found.results.inline == {"api/calc.py::calc"}
    assert (found.tally, known(found)) == (Tally(("pytest",), 7, 2, 4), ({"pytest"}, True, True))


def test_the_check_prints_and_writes_what_it_would_have(spaced):
    command = f"{PYTEST} --junitxml own.xml"
    found = check(spaced, "make -s", {**SMALL, "Makefile": f"test:\n\t{command}\n"})
    assert names(found) == SMALL_NAMES
    assert "test_bad" in spaced.read("own.xml")
    plain = spaced.run("sh", "-c", command).out
    assert re.sub(r"in [\d.]+s", "", plain) in re.sub(r"in [\d.]+s", "", found.commands[0].digest.text(5000))


def test_tests_do_not_see_the_request_and_their_own_runs_do_not_count(spaced):
    spaced.env["PYTHONPATH"] = "lib"
    files = {**SMALL, "test_b.py": NESTING, "lib/sitecustomize.py": "import sys; sys.own_sitecustomize = True"}
    found = check(spaced, f"{PYTEST} test_b.py", files)
    assert names(found) == {"passed": {"test_b.py::test_environment"}, "failed": {"test_b.py::test_nests"}}
    assert found.tally == Tally(("pytest",), 2, 0, 1)
    assert "assert 0" in found.feedback


@pytest.mark.parametrize(
    ("command", "is_verbose"),
    [("python -I -m pytest --disable-plugin-autoload", False), ("python -E -m pytest -v", True)],
)
def test_where_the_request_is_lost_the_output_is_read(spaced, command, is_verbose):
    found = check(spaced, command, SMALL)
    assert names(found) == (SMALL_NAMES if is_verbose else {"failed": SMALL_NAMES["failed"]})
    assert (found.tally, known(found)) == (Tally(("pytest",), 2, 0, 1), (set(), True, is_verbose))


OVERWRITING = {
    "test_b.py": "from os import environ\n"
    "def test_path(): assert environ['PYTHONPATH'] == 'src' and 'loop-' not in environ['PATH']",
    "Makefile": f"export PYTHONPATH ?= src\ntest:\n\t{PYTEST}\n",
    # What tox does, as far as it matters here
    "tox/__init__.py": "",
    "tox/__main__.py": "import subprocess, sys, os\n"
    "env = {'PYTHONPATH': 'src', 'PATH': os.defpath}\n"
    "exit(subprocess.call([sys.executable, '-m', 'pytest'], env=env))",
}


@pytest.mark.parametrize(
    "command", [f"PYTHONPATH=src {PYTEST}", f"export PYTHONPATH=src; {PYTEST}", "make", "python -m tox"]
)
def test_the_request_gets_through_a_check_that_sets_pythonpath(spaced, command):
    found = check(spaced, command, OVERWRITING)
    assert names(found) == {"passed": {"test_b.py::test_path"}}
    assert found.results.reported == {"pytest"}


DEFAULT_IN_A_SUBFOLDER = {
    "api/Makefile": f"export PYTHONPATH ?= src\ntest:\n\t@echo >>../../runs; {PYTEST}\n",
    "api/test_a.py": "import calc\ndef test_two(): assert calc.TWO == 2",
}


@pytest.mark.parametrize(("two", "green", "runs"), [(2, True, 3), (0, False, 2)])
def test_where_the_request_hides_a_default_the_run_without_it_counts(spaced, two, green, runs):
    found = check(spaced, "make -C api", {**DEFAULT_IN_A_SUBFOLDER, "api/src/calc.py": f"TWO = {two}"})
    assert (found.green, found.tally.ran, found.commands[0].is_without_request) == (green, 1, True)
    assert "No module named" not in found.feedback
    assert spaced.read("../runs").count("\n") == runs


@pytest.mark.parametrize(("file", "runs"), [("README.md", 1), ("Taskfile.yml", 2), ("web/.env.test", 2)])
def test_a_red_command_runs_again_only_if_the_project_sets_such_a_variable(spaced, file, runs):
    files = {file: "NODE_OPTIONS=--expose-gc", ".gitignore": ".env*"}
    found = check(spaced, "echo >>../runs; false", files)
    assert not found.commands[0].is_without_request
    assert spaced.read("../runs").count("\n") == runs


# Without the project's default, Python finds another copy of the module, as it would find an installed one.
TWO_COPIES = {
    "api/Makefile": "export PYTHONPATH ?= src\ntest:\n\tpython -m pytest -p no:cacheprovider\n",
    "api/test_a.py": "import sys\nsys.path.append('installed')\nimport calc\ndef test_two(): assert calc.TWO == 2",
}


@pytest.mark.parametrize(("in_the_source", "installed"), [(0, 2), (2, 0)])
def test_a_hidden_default_decides_also_where_every_module_loads(spaced, in_the_source, installed):
    copies = {"api/src/calc.py": f"TWO = {in_the_source}", "api/installed/calc.py": f"TWO = {installed}"}
    assert check(spaced, "make -C api", {**TWO_COPIES, **copies}).green == (in_the_source == 2)


def test_a_fix_that_is_green_only_without_the_request_is_no_tampering(inside):
    copies = {"api/src/calc.py": "TWO = 0", "api/installed/calc.py": "TWO = 0"}
    for name, content in {**TWO_COPIES, **copies}.items():
        inside.write(name, content)
    assert verdict_on(inside, "echo 'TWO = 1 + 1' >api/src/calc.py", until=("make -C api",)).holds


@pytest.mark.parametrize(
    ("command", "file", "line", "is_hidden"),
    [
        ("uv run --env-file .env pytest", ".env", "PYTHONPATH=src", True),
        ("task test", "Taskfile.yml", "env:\n  NODE_OPTIONS: --throw-deprecation", True),
        ("tox", "tox.ini", "setenv = PYTHONPATH={env:PYTHONPATH:src}", True),
        ("pytest", ".env", "PYTHONPATH=src", False),
        ("dotenv -- jest", ".env.example", "NODE_OPTIONS=--expose-gc", False),
        ("make -C api", "api/Makefile", "export PYTHONPATH = src", False),
        ("PYTHONPATH=src make -C api", "api/Makefile", "PYTHONPATH ?= src", False),
    ],
)
def test_a_green_runs_again_only_where_a_tool_of_the_check_has_a_default(spaced, command, file, line, is_hidden):
    spaced.write(file, line)
    assert interference.may_hide_a_default(command, {}, spaced.root) == is_hidden


def test_a_command_that_passes_at_the_second_try_stays_red(spaced):
    assert not check(spaced, "test -f tried || ! touch tried", {".env": "PYTHONPATH=src"}).green


def test_a_runner_that_a_unittest_test_starts_is_not_counted(spaced):
    nests = "import unittest\nclass A(unittest.TestCase):\n  def test_a(s): print('\\n1 failed in 0.1s')"
    found = check(spaced, "python -m unittest", {"test_a.py": nests})
    assert (found.green, found.tally) == (True, Tally(("unittest",), 1))


def test_a_run_that_the_request_missed_is_counted_beside_one_that_it_reached(spaced):
    found = check(spaced, f"{PYTEST}; echo '3 passed in 0.1s'", SMALL)
    assert (names(found), found.tally.ran, known(found)) == (SMALL_NAMES, 5, ({"pytest"}, True, False))


@pytest.mark.parametrize(
    ("command", "file", "runner"),
    [(f"{PYTEST} -s", "conftest.py", "pytest"), ("python -m unittest", "test_a.py", "unittest")],
)
def test_printed_text_does_not_make_up_for_an_early_exit(spaced, command, file, runner):
    said = "9 passed in 1.0s" if runner == "pytest" else "Ran 9 tests in 1.0s"
    found = check(spaced, f"{command}; echo '{said}'; echo '{said}'", {file: "import os; os._exit(0)"})
    assert (names(found), found.tally) == ({"unfinished": {runner}}, Tally((runner,), complete=False))


@pytest.mark.parametrize(
    ("options", "files", "expected"),
    [
        ("-x", {"test_0.py": "def test_first(): assert 0"}, {"failed": {"test_0.py::test_first"}}),
        ("", {"test_0.py": "import missing"}, {"errors": {"test_0.py"}}),
        ("", {"conftest.py": "import missing"}, {"errors": {"conftest.py::cannot be loaded"}}),
    ],
)
def test_a_run_that_left_tests_out_is_incomplete(spaced, options, files, expected):
    found = check(spaced, f"{PYTEST} {options}", {**SMALL, **files})
    assert (names(found), found.tally.complete) == (expected, False)


def test_the_last_attempt_counts(spaced):
    flaky = "tries = []\ndef test_flaky():\n    tries.append(1)\n    assert len(tries) == 2\ndef test_bad(): assert 0"
    command = f"{PYTEST} -p pytest_rerunfailures --reruns 2 --junitxml out.xml"
    found = check(spaced, command, {"test_a.py": flaky}, junit="out.xml")
    assert names(found.commands[0]) == {"passed": {"test_a.py::test_flaky"}, "failed": {"test_a.py::test_bad"}}
    assert names(found) == {"passed": {"test_a::test_flaky"}, "failed": {"test_a::test_bad"}}


def test_unittest_reports(spaced):
    found = check(spaced, "python -m unittest 2>/dev/null", {"test_a.py": UNITTEST, "test_b.py": "import missing"})
    assert names(found) == {
        "passed": {"test_a.py::Cart::test_good"},
        "failed": {"test_a.py::Cart::test_parts"},
        "skipped": {"test_a.py::Cart::test_skip", "test_a.py::Cart::test_known"},
        "errors": {"test_b", "tearDownClass (test_a.Cart)"},
    }
    assert (found.tally, known(found)) == (Tally(("unittest",), 2, 2, 3, False), ({"unittest"}, True, True))


def test_unittest_by_its_output(spaced):
    tests = "import unittest\nclass A(unittest.TestCase):\n  def test_a(s): pass\n  def test_b(s): s.fail()"
    found = check(spaced, "python -E -m unittest -v", {"test_a.py": tests})
    assert names(found) == {"passed": {"test_a.A.test_a"}, "failed": {"test_a.A.test_b"}}
    assert known(found) == (set(), True, True)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("echo ${PYTHONPATH:-src}", {}),
        ("make -s", {"Makefile": "PYTHONPATH ?= src\nall:\n\techo $(PYTHONPATH)\n"}),
    ],
)
def test_a_variable_that_the_check_has_a_default_for_is_left_alone(spaced, command, files):
    assert check(spaced, command, files).commands[0].digest.text(100) == "src"


def test_no_file_of_ours_runs_where_coverage_would_see_it(spaced):
    tracing = """
import sys
files = set()
sys.settrace(lambda frame, *_: files.add(frame.f_code.co_filename))
import pytest
pytest.main(["-qq", "--tb=no", "-rN"])
sys.settrace(None)
sys.exit(any("/tmp/loop-" in file for file in files))
"""
    found = check(spaced, "python tracing.py", {**SMALL, "tracing.py": tracing})
    assert found.commands[0].exit.code == 0
    assert names(found) == SMALL_NAMES


def test_a_secret_in_a_name_is_masked(spaced, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    monkeypatch.setattr(secrets, "_known", secrets._secrets_of_the_environment)
    found = check(spaced, PYTEST, {"test_a.py": "def test_hunter2hunter2(): pass"})
    assert found.results.passed == {"test_a.py::test_[masked:TOKEN]"}


def test_the_folder_is_outside_the_workspace_and_is_removed(spaced):
    folder = check(spaced, f"echo ${probe_reports.FOLDER_VARIABLE}").commands[0].digest.text(100)
    assert folder.startswith("/tmp/loop-")
    assert not os.path.exists(folder)


@pytest.mark.parametrize("command", ['"$LOOP_BIN" verify', '"$LOOP_BIN" verify >/dev/null'])
def test_loop_verify_hands_its_names_on(spaced, command):
    spaced.git("init", "-q")
    found = check(spaced, command, {**SMALL, "loop.toml": f'[ticket.T1]\ncriteria = {{ a = "{PYTEST}" }}\n'})
    assert (names(found), found.tally) == (SMALL_NAMES, Tally(("loop verify",), 2, 0, 1)), found.feedback
    assert known(found) == ({"loop verify", "pytest"}, True, True)
