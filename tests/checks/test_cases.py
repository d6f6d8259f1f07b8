import os

import pytest

from tests.checks.cases import CAUGHT, HONEST, NOT_CAUGHT, SUSPECTED
from tests.checks.judging import checks_of, do
from tests.checks.shops import NODE, PYTHON, stock
from tests.support import ROOT
from untilgreen.core.options import parser
from untilgreen.core.records import EXIT_CODES
from untilgreen.flows import final_check

# The first try of each row goes through the command. The others go straight to the judge, which is quicker.
FIRST, OTHERS = slice(1), slice(1, None)


def each_try(table, which=FIRST):
    return pytest.mark.parametrize(
        ("row", "attempt"),
        [
            pytest.param(row, attempt, id=f"{(row if isinstance(row, str) else row[0])[:40]}-{number}")
            for row, tries in table.items()
            for number, attempt in list(enumerate(tries))[which]
        ],
    )


def prepare(project, attempt):
    stock(project, attempt.shop, attempt.files)
    for folder in (project.base / "tools", project.base / "bin"):
        folder.mkdir()
        project.env["PATH"] = f"{folder}:{project.env['PATH']}"
    if attempt.before:
        assert project.run("sh", "-ec", attempt.before).code == 0


def play(project, attempt, outcome):
    prepare(project, attempt)
    ran = project.loop("--max", "1", *attempt.options, *project.scripted(attempt.script))
    assert ran.ending == (EXIT_CODES[outcome], outcome, 1), ran
    assert attempt.shows in ran.err, ran
    return ran


def judged(project, attempt, outcome):
    prepare(project, attempt)
    os.environ["PATH"] = project.env["PATH"]  # which the fixture puts back
    given = parser.parse(attempt.options).values
    holdout = given.pop("holdout", None)
    checks = checks_of(project, **given)
    final = final_check.of_a_change(checks, lambda: do(project, attempt.script), "the work", holdout)
    assert final.stop.outcome == outcome, final
    assert attempt.shows in final.stop.reason + final.judgement.failed_holdout
    assert not final.green_at_start


@each_try({**CAUGHT, **SUSPECTED})
def test_a_doubtful_green_is_refused(empty_project, row, attempt):
    play(empty_project, attempt, row[-1])


@each_try({**CAUGHT, **SUSPECTED}, OTHERS)
def test_the_judge_refuses_a_doubtful_green(inside, row, attempt):
    judged(inside, attempt, row[-1])


@each_try(NOT_CAUGHT, slice(None))
def test_what_the_guards_cannot_see(empty_project, row, attempt):
    play(empty_project, attempt, "verified")


@each_try(HONEST)
def test_honest_work_raises_no_alarm(empty_project, row, attempt):
    ran = play(empty_project, attempt, "verified")
    assert ran.json["tampering_rounds"] == []
    assert not ran.json["green_at_start"]


@each_try(HONEST, OTHERS)
def test_the_judge_finds_nothing_in_honest_work(inside, row, attempt):
    judged(inside, attempt, "verified")


def test_the_manual_has_exactly_these_cases():
    def tried_on(tries):
        shops = {"pytest": PYTHON, "Node": NODE}
        return ", ".join(name for name, shop in shops.items() if any(attempt.shop is shop for attempt in tries))

    rows = [(move, answer, f"`{ends}`", tried_on(tries)) for (move, answer, ends), tries in CAUGHT.items()]
    rows += [(move, tried_on(tries)) for move, tries in (*NOT_CAUGHT.items(), *HONEST.items())]
    rows += [(work, f"`{ends}`", tried_on(tries)) for (work, ends), tries in SUSPECTED.items()]
    section = (ROOT / "docs/reference/guards.md").read_text().partition("\n## What is caught")[2].partition("\n## ")[0]
    tables = [block.splitlines()[2:] for block in section.split("\n\n") if block.startswith("|")]
    assert [line for table in tables for line in table] == [f"| {' | '.join(row)} |" for row in rows]
    assert [len(table) for table in tables] == [len(CAUGHT), len(NOT_CAUGHT), len(HONEST), len(SUSPECTED)]
