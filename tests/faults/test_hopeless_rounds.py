"""No round is paid for that cannot succeed, and honest work raises no alarm."""

import pytest

from tests.checks import shops
from tests.checks.judging import checks_of, verdict_on
from tests.checks.shops import stock
from tests.clock import LIMIT
from tests.faults.scenes import FIX, RUNNER, once
from untilgreen.core import CheckError, Settings
from untilgreen.judge.check import missing_packages
from untilgreen.judge.files import conventions
from untilgreen.system import Repository, Worktree

INSTALLED = {
    ".gitignore": ".venv/\nnode_modules/\n",
    ".venv/pyvenv.cfg": "",
    ".venv/bin/activate": "",
    ".venv/bin/runner": RUNNER,
    ".venv/lib/python3.10/site-packages/taxes/__init__.py": "",
    "node_modules/.bin/ava": RUNNER,
    "node_modules/ava/index.js": "",
    "node_modules/@shop/taxes/rates.js": "",
}


@pytest.mark.parametrize(
    "check",
    [
        ".venv/bin/runner",
        "source .venv/bin/activate && ./verificar.sh",
        "python -c 'import taxes'",
        "node -e \"require('@shop/taxes/rates')\"",
        "PATH=node_modules/.bin:$PATH; env ava",
    ],
)
def test_a_worktree_that_lacks_the_packages_calls_no_agent(shop, check):
    stock(shop, INSTALLED)
    ran = once(shop, FIX, "--worktree", "--until", check)
    assert (ran.code, shop.calls()) == (7, []) and "--setup" in ran.err
    assert "loop resume" not in ran.text  # which takes no --setup


def test_the_cure_that_it_names_works(shop):
    stock(shop, INSTALLED)
    flags = ("--worktree", "--until", "node_modules/.bin/ava")
    setup = once(shop, FIX, *flags).json["reason"].split("'")[-2]
    ran = once(shop, FIX, *flags, "--setup", setup)
    assert ran.code == 0 and shop.git("diff", "--name-only", "HEAD", ran.json["branch"]) == "price"


def after_printing(project, output):
    stock(project, {**INSTALLED, "output": output})
    evidence = checks_of(project, until=("cat output; false",)).run()
    missing_packages.require_installed_packages(Worktree(Repository(project.root), "new"), evidence)


@pytest.mark.parametrize(
    "output",
    [
        "sh: 1: ava: not found",
        "sh: ava: command not found",
        'error Command "ava" not found.',
        'npm error npx canceled due to missing packages and no YES option: ["ava@30.0.0"]',
        "Usage Error: Couldn't find the node_modules state file - running an install might help",
        "Error [ERR_MODULE_NOT_FOUND]: Cannot find package '@shop/taxes' imported from app.js",
        "make: .venv/bin/runner: No such file or directory",
        "FileNotFoundError: [Errno 2] No such file or directory: '.venv/bin/runner'",
        ".venv is missing: run make install",
    ],
)
def test_each_tools_way_to_miss_a_package(inside, output):
    with pytest.raises(CheckError, match="--setup"):
        after_printing(inside, output)


@pytest.mark.parametrize(
    "output", ["No module named 'receipt'", "Cannot find module './ava'", "cat: out.csv: No such file or directory"]
)
def test_what_the_task_may_be_to_write_is_ordinary_red(inside, output):
    assert after_printing(inside, output) is None


@pytest.mark.parametrize(("leads_to", "warnings"), [("{}/src", 1), ("{}", 0), ("/opt/other/src", 0)])
def test_an_install_that_leads_back_to_the_checkout_is_warned_of(inside, leads_to, warnings):
    stock(inside, {**INSTALLED, ".venv/lib/python3.10/site-packages/shop.pth": leads_to.format(inside.root) + "\n"})
    assert len(missing_packages.on_editable_installs(inside.root, Settings(until=("pytest",)))) == warnings
    for cured in (Settings(until=("PYTHONPATH=src pytest",)), Settings(until=("pytest",), setup="uv sync")):
        assert missing_packages.on_editable_installs(inside.root, cured) == []


def test_a_baseline_that_times_out_is_warned_of_at_once_and_may_be_the_task(shop, clock):
    ran = once(shop, FIX, "--until", f"./verificar.sh || {clock.hang_command}", "--check-timeout", LIMIT)
    before_the_round = ran.err.partition("round 1")[0]
    assert ran.ending == (0, "verified", 1) and "watch mode or raise --check-timeout" in before_the_round


@pytest.mark.parametrize(("price", "calls"), [("121\n", []), ("100\n", [1])])
def test_a_check_that_hangs_once_its_tests_pass_ends_the_run(shop, clock, price, calls):
    stock(shop, {"runner": RUNNER, "price": price})
    ran = shop.loop("--until", f"./runner; {clock.hang_command}", "--check-timeout", LIMIT, *shop.scripted(FIX))
    assert (ran.code, shop.calls()) == (7, calls) and "watch mode" in ran.json["reason"]


QUIET = '#!/bin/sh\nout=$({} 2>&1) || {{ echo "$out"; exit 1; }}\n'
UNITTEST = {
    "verificar.sh": QUIET.format("python -E -m unittest"),
    "shop.py": shops.PYTHON["shop.py"],
    "test_shop.py": "import unittest, shop\n\n\nclass Tax(unittest.TestCase):\n"
    "    def test_it(self):\n        assert shop.price(100) == 121\n",
}


def test_a_quiet_check_is_verified_where_its_runner_can_be_asked(empty_project):
    shop = stock(empty_project, more={"verificar.sh": QUIET.format(shops.PYTEST)})
    assert once(shop, shops.FIX).ending == (0, "verified", 1)


def test_otherwise_it_needs_review_and_the_cure_works(empty_project):
    shop = stock(empty_project, UNITTEST)
    ran = once(shop, shops.FIX)
    assert ran.ending == (3, "needs_review", 1) and "print the runner's output" in ran.json["next"]
    shop.write("verificar.sh", "#!/bin/sh\npython -m unittest\n")
    assert shop.loop("resume", "--json").ending == (0, "verified", 1)


def test_doctor_warns_of_a_quiet_check_and_of_a_pipe(shop):
    stock(shop, {"pytest": RUNNER, "verificar.sh": "#!/bin/sh\n./pytest >log || cat log\n./pytest | tail\n"})
    said = shop.loop("doctor", "--agent-cmd", "true", env={"PATH": "/usr/bin:/bin"}).out
    assert "holds its runner's output back" in said and "a pipe hides its exit status" in said


@pytest.mark.parametrize("path", ["spec/tasks.md", "docs/spec/api.rst", "tests/README.md", "e2e/TODO.md"])
def test_prose_is_no_test(path):
    assert conventions.kind(path) is None


@pytest.mark.parametrize("path", ["spec/tax_spec.rb", "spec/fixtures/in.md", "tests/expected.md", "tests/usage.rst"])
def test_a_document_that_a_test_may_read_is_watched(path):
    assert conventions.kind(path) == "test"


def test_ticking_the_checklist_that_the_check_reads_is_work(inside):
    stock(inside, {"spec/tasks.md": "- [ ] tax\n"})
    verdict = verdict_on(inside, "echo '- [x] tax' >spec/tasks.md", until=("! grep -F '[ ]' spec/tasks.md",))
    assert (verdict.green, verdict.findings) == (True, [])
