"""A run of the check that is limited to some test files, with the real runners."""

import pytest

from tests.checks.judging import checks_of
from tests.runners.reading import names

PYTEST = "python -m pytest -p no:cacheprovider"
PYTHON = """
import unittest
open(__name__ + ".loaded", "w").close()
class T(unittest.TestCase):
    def test_it(self): self.assertNotEqual(__name__, "test_other")
"""
JAVASCRIPT = 'it("works", () => { if (expect.getState().testPath.includes("other")) throw new Error("no") })'


def run_only(project, command, *files):
    for name in ("chosen", "other"):
        project.write(f"app/test_{name}.py", PYTHON)
        project.write(f"app/{name}.test.js", JAVASCRIPT)
    project.write("app/package.json", "{}")
    checker = checks_of(project, (f"cd app && {command}",)).checker
    return checker._replace(only_files=frozenset(files)).run_all(None)


@pytest.mark.parametrize(
    ("command", "loads_the_other_file"),
    [
        (PYTEST, False),
        (f"{PYTEST} test_other.py test_chosen.py", False),
        (f"{PYTEST} test_other.py::T test_chosen.py", True),
        (f"{PYTEST} -p xdist.plugin -n 1", False),
        ("python -m unittest", False),
        ("python -m unittest test_other test_chosen", True),
    ],
)
def test_python_runs_only_the_chosen_file(spaced, command, loads_the_other_file):
    found = run_only(spaced, command, "app/test_chosen.py")
    assert names(found) == {"passed": {"app/test_chosen.py::T::test_it"}}, found.feedback
    assert found.green and found.is_narrowed and found.tally.complete
    assert (spaced.root / "app/test_other.loaded").exists() == loads_the_other_file


@pytest.mark.parametrize("command", ["jest --cacheDirectory ../../cache", "vitest run --globals --no-cache"])
def test_javascript_runs_only_the_chosen_file(spaced, command):
    found = run_only(spaced, f"{command} other && {command}", "app/chosen.test.js")  # the first run has nothing left
    assert names(found) == {"passed": {"app/chosen.test.js::works"}}, found.feedback
    assert found.green and found.is_narrowed and found.tally.complete


def test_jests_coverage_threshold_is_not_held_against_a_few_tests(spaced):
    spaced.write("app/unused.js", "exports.one = () => 1")
    threshold = '\'{"global": {"lines": 100}}\''
    coverage = f"--coverage --collectCoverageFrom unused.js --coverageThreshold {threshold}"
    command = f"jest --cacheDirectory ../../cache {coverage}"
    assert run_only(spaced, command, "app/chosen.test.js").green


@pytest.mark.parametrize("command", [PYTEST, f"{PYTEST} -p xdist.plugin -n 1", "python -m unittest"])
def test_a_command_with_no_test_left_passes(spaced, command):
    found = run_only(spaced, command, "elsewhere/test_new.py")
    assert found.green and found.is_narrowed and not found.tally.ran


@pytest.mark.parametrize("command", ["python -E -m unittest", "TURBO_HASH=1f python -m unittest"])
def test_every_test_runs_without_a_probe_or_under_a_caching_tool(spaced, command):
    found = run_only(spaced, command, "app/test_chosen.py")
    assert (found.tally.ran, found.green, found.is_narrowed) == (2, False, False)


def test_a_run_that_leaves_nothing_out_is_not_narrowed(spaced):
    found = run_only(spaced, PYTEST, "app/test_chosen.py", "app/test_other.py")
    assert (found.tally.ran, found.is_narrowed) == (2, False)


def test_a_chosen_file_that_cannot_load_is_still_an_error(spaced):
    spaced.write("app/test_new.py", "import missing")
    found = run_only(spaced, f"python -m unittest; {PYTEST}", "app/test_new.py")
    assert names(found) == {"errors": {"test_new", "app/test_new.py"}}
