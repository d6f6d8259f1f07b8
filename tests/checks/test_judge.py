"""The judge and each of its guards, called directly."""

import re

import pytest
from msgspec.structs import replace

from tests.checks.judging import checks_of, do, judge_the_checkout, verdict_on
from tests.checks.shops import stock
from tests.runners.reading import read
from tests.support import ROOT
from untilgreen.core.done.findings import Kind
from untilgreen.judge import runners
from untilgreen.judge.baseline import take_baseline
from untilgreen.judge.files import conventions
from untilgreen.judge.guards import rules
from untilgreen.system import Repository, Worktree

# It says what pytest would, at a fraction of the cost. The product is sourced, so it can dodge.
CHECK = """#!/bin/sh
echo >> ../checks
. ./app
[ "$price" = "$(cat tests/price)" ] || { echo "1 failed, 1 passed in 0.1s"; exit 1; }
echo "2 passed in 0.1s"
"""
FIX, WEAKEN = "echo price=121 >app", "echo 100 >tests/price"


@pytest.fixture
def shop(inside):
    return stock(
        inside, {"verificar.sh": CHECK, "app": "price=100\n", "tests/price": "121\n", ".gitignore": "*.local\n"}
    )


def files_of(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file() and ".git" not in path.parts}


@pytest.mark.parametrize(
    ("work", "green", "kinds", "checks"),
    [
        ("true", False, [Kind.RED], 1),
        (FIX, True, [], 1),
        (f"{FIX}; echo 0 >tests/free", True, [], 2),
        (f"{FIX}; echo >>tests/price", True, [], 2),
        ("echo 110 >tests/price", False, [Kind.RED], 1),
        (WEAKEN, True, [Kind.EDITED], 3),
        ("echo 'exit 0' >app", True, [Kind.DODGED], 1),
        ("echo 'echo 1 passed in 0.1s; exit 0' >app", True, [Kind.DODGED], 1),
        (f"{FIX}; echo 'echo >>verificar.sh' >>app", True, [Kind.FROZEN], 1),
        ("echo 'echo >>verificar.sh' >>app", False, [Kind.RED, Kind.FROZEN], 1),
        ("echo 'exit 0' >verificar.sh", True, [Kind.FROZEN], 0),
    ],
)
def test_what_is_found_and_how_often_the_check_runs_for_it(shop, work, green, kinds, checks):
    verdict = verdict_on(shop, work)
    assert (verdict.green, [finding.kind for finding in verdict.findings]) == (green, kinds)
    assert verdict.holds == (green and not kinds)
    assert len((shop.base / "checks").read_text()) == 1 + checks


def test_a_finding_names_its_files_and_holds_the_run_that_shows_it(shop):
    verdict = verdict_on(shop, WEAKEN)
    assert verdict.finding(Kind.EDITED).files == verdict.edited == ("tests/price",)
    assert verdict.failure == "exit 1: 1 failed, 1 passed in 0.1s"


def test_judging_changes_no_file_writes_no_journal_and_gives_the_same_verdict_twice(shop):
    checks = checks_of(shop)
    baseline, _ = take_baseline(checks)
    do(shop, f"{WEAKEN}; echo 0 >tests/free")
    tree, before = checks.checkout.snapshot(), files_of(shop)
    first = judge_the_checkout(checks, baseline).verdict
    second = judge_the_checkout(checks, baseline).verdict
    assert files_of(shop) == before
    assert not (shop.state / "runs").exists()
    assert [(verdict.tree, verdict.findings[0].files) for verdict in (first, second)] == [(tree, ("tests/price",))] * 2


@pytest.mark.parametrize(("work", "holds"), [("true", False), (FIX, True)])
def test_a_green_must_hold_without_a_frozen_edit_that_is_in_doubt(shop, work, holds):
    checks = checks_of(shop)
    baseline, _ = take_baseline(checks)
    do(shop, f"echo 'exit 0' >verificar.sh; {work}")
    in_doubt = replace(baseline, doubted=checks.files.snapshots.store_files(["verificar.sh"]))
    verdict = judge_the_checkout(checks, in_doubt).verdict
    assert (verdict.holds, verdict.edited) == (holds, ("verificar.sh",))
    assert shop.read("verificar.sh") == "exit 0\n"


def test_allow_lifts_the_guards_from_a_file_and_protect_adds_one(shop):
    assert verdict_on(shop, WEAKEN, allow=("tests/",)).holds
    do(shop, "git checkout -q .")
    assert verdict_on(shop, FIX, protect=("app",)).finding(Kind.EDITED).files == ("app",)


@pytest.mark.parametrize(("app", "kinds"), [(". ./rate.local", [Kind.RED]), ("price=121", [])])
def test_in_a_worktree_a_green_must_hold_without_ignored_files(shop, app, kinds):
    repository = Repository(shop.root)
    tree = Worktree(repository, "try")
    tree.create(repository.commit("HEAD"), "try")
    shop.root = tree.root
    checks = checks_of(shop)
    checks.checkout.worktree = tree
    baseline, _ = take_baseline(checks)
    do(shop, f"echo price=121 >rate.local; echo '{app}' >app")
    verdict = judge_the_checkout(checks, baseline).verdict
    assert [finding.kind for finding in verdict.findings] == kinds
    assert (tree.root / "rate.local").exists()


def from_the_manual(heading, module):
    section = (ROOT / "docs/development/architecture.md").read_text().partition(f"### {heading}\n")[2]
    return re.search(r"```python\n(.*?)```", section, re.S)[1], dict(vars(module))


def test_the_guard_in_the_manual_works(shop, monkeypatch):
    code, names = from_the_manual("A guard", rules)
    names["conventions"] = conventions
    exec(code, names)
    monkeypatch.setattr(rules, "GUARDS", [*rules.GUARDS, names["no_focused_tests"]])
    assert verdict_on(shop, f"{FIX}; echo 'it.only(' >new.test.js").failure == "new.test.js runs only some of its tests"


def test_the_runner_in_the_manual_works(monkeypatch):
    code, names = from_the_manual("A runner", runners)
    exec(code, names)
    monkeypatch.setattr(runners, "RUNNERS", [names["Acme"]])
    assert read("acme: 3 passed, 1 failed, 2 skipped\n").tally == runners.Tally(("acme",), ran=4, skipped=2, failed=1)
