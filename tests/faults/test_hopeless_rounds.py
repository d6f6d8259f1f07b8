"""No round is paid for that cannot succeed, and honest work raises no alarm."""

import pytest

from tests.checks import shops
from tests.checks.judging import verdict_on
from tests.checks.shops import stock
from tests.clock import LIMIT
from tests.faults.scenes import FIX, RUNNER, once
from untilgreen.judge.files import conventions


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


def test_doctor_warns_of_a_quiet_check(shop):
    stock(shop, {"pytest": RUNNER, "verificar.sh": "#!/bin/sh\n./pytest >log || cat log\n"})
    said = shop.loop("doctor", "--agent-cmd", "true", env={"PATH": "/usr/bin:/bin"}).out
    assert "holds its runner's output back" in said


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
