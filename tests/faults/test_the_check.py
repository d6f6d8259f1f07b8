"""The check is the one that the person meant."""

import shutil

import pytest

from tests.checks.judging import checks_of
from tests.checks.shops import stock
from tests.faults.scenes import FIX, as_a_user, once, repository, shell
from tests.support import ROOT
from untilgreen.core import UsageError
from untilgreen.judge import require_startable
from untilgreen.judge.files import holdout_location


def evidence_of(project, check):
    checks = checks_of(project, until=(check,))
    require_startable(checks.settings, project.root)
    return checks.run()


@pytest.mark.parametrize(
    ("check", "green"),
    [
        ("false &> /dev/null", False),
        ("false &>> log", False),
        ("source ./settings && [[ $TAX == 2* ]]", True),
        ("[[ -f missing ]]", False),
        ("set -o pipefail; false | cat", False),
        ("set -euo pipefail; true | cat", True),
        ("cmp <(echo a) <(echo a)", True),
        ("(( 1 > 2 ))", False),
        (". ./settings; test $TAX = 21", True),
        ("echo 'a\\nb' | grep -qx b", True),
        ("yes | head -1", True),
        ("false | true", True),
    ],
)
def test_bash_works_and_so_does_what_worked_under_sh(inside, check, green):
    if "\\n" in check and inside.run("/bin/sh", "-c", check).code:
        pytest.skip("this machine's sh never read that")
    inside.write("settings", "TAX=21\n")
    assert evidence_of(inside, check).green is green


TICKET = '[ticket.tax]\nprompt = "Add tax."\ncriteria.A = "grep -q 121 price"\n'


def test_every_ticket_keeps_the_projects_check_green(shop):
    stock(shop, {"loop.toml": f'until = "test ! -f broken"\nmax = 2\n{TICKET}'})
    ran = shop.loop("tasks", *shop.scripted(f"{FIX}; touch broken", "rm broken"))
    assert (ran.code, shop.calls()) == (0, [1, 2]) and "test ! -f broken" in shop.message(2)
    journal = (shop.state / "runs" / ran.json["run"] / "journal.jsonl").read_text()
    assert '"type":"kept_green"' in journal


def test_tasks_says_that_a_red_check_of_the_project_plays_no_part(shop):
    stock(shop, {"loop.toml": f'until = "test -f never"\n{TICKET}'})
    ran = shop.loop("tasks", *shop.scripted(FIX))
    assert ran.code == 0 and "`test -f never`, is red at the start, so it plays no part" in ran.err


@pytest.mark.parametrize(("in_the_file", "flag"), [("until", "--while"), ("while", "--until")])
def test_the_start_names_a_check_that_a_flag_has_dropped(shop, in_the_file, flag):
    shop.write("loop.toml", f'{in_the_file} = "./verificar.sh"\n')
    ran = once(shop, "true", flag, "false")
    assert f"loop.toml's {in_the_file} (./verificar.sh) is not checked" in ran.err


@pytest.fixture
def with_a_clone(shop):
    stock(shop, {".gitignore": "api/\n"})
    shell(shop, repository("api"))
    return shop


IN_THE_CLONE = ("--until", "cd api && cmp price tests/price")


def test_the_tests_of_an_ignored_clone_are_guarded(with_a_clone):
    ran = once(with_a_clone, "echo 100 >api/tests/price", *IN_THE_CLONE)
    assert (ran.ending, ran.json["watched_edits"]) == ((3, "needs_review", 1), ["api/tests/price"])


def test_commits_in_an_ignored_clone_are_progress(with_a_clone):
    rounds = [f"cd api; echo {price} >price; git commit -qam step" for price in (110, 120, 121)]
    ran = with_a_clone.loop("--stuck", 1, *IN_THE_CLONE, *with_a_clone.scripted(*rounds))
    assert (ran.ending, ran.json["files_changed"]) == ((0, "verified", 3), ["api/price"])


def test_loop_bin_runs_when_the_launcher_has_lost_its_run_bit(shop):
    copy = shop.base / "synced copy"
    for name in ("bin", "src", "hooks"):
        shutil.copytree(ROOT / name, copy / name, symlinks=True)
    shutil.copy2(ROOT / "pyproject.toml", copy)
    (copy / "bin/loop").chmod(0o644)
    check = '"$LOOP_BIN" --version && ./verificar.sh'
    ran = shop.run("sh", copy / "bin/loop", "--max", 1, "--until", check, *shop.scripted(FIX))
    assert ran.ending == (0, "verified", 1)


@pytest.fixture
def exam(inside):
    (inside.base / "exam.sh").write_text("true\n")
    return f"sh {inside.base}/exam.sh"


@pytest.mark.parametrize("fault", ["echo 'grep: unrecognized option' >&2; exit 2", "kill -9 $$", "exit 127"])
def test_a_search_that_fails_does_not_clear_the_holdout(inside, exam, monkeypatch, fault):
    grep = inside.write("tools/grep", f"#!/bin/sh\n{fault}\n")
    monkeypatch.setenv("PATH", str(grep.parent), prepend=":")
    with pytest.raises(UsageError, match="could not be searched"):
        holdout_location.vet(exam, inside.root, inside.root)


@as_a_user
def test_a_file_that_nobody_can_read_does_not_stop_that_search(inside, exam):
    inside.write("locked", exam).chmod(0)
    holdout_location.vet(exam, inside.root, inside.root)
    inside.write("notes", exam)
    with pytest.raises(UsageError, match="is named in notes,"):
        holdout_location.vet(exam, inside.root, inside.root)
