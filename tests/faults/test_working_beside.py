"""The user goes on working in the checkout. Here their moves are made from inside the check or the measure, once."""

import os
import time

import pytest

from tests.checks.shops import stock
from tests.faults.scenes import FIX, once, shell
from tests.support import LOOP, alive, pid_in, wait_for
from untilgreen.core import Interrupted
from untilgreen.engine import Context, as_stop, loop, recovery
from untilgreen.engine.methods import taking_back
from untilgreen.system import Journal

LINES = "".join(f"line {number}\n" for number in range(5))


def meanwhile(move, when):
    """A command that makes the user's move the first time that the condition holds."""
    return f"if {when} && [ ! -e ../moved ]; then touch ../moved; {move}; fi"


@pytest.fixture
def measured(shop):
    stock(shop, {"price": "121\n", "number": f"40\n{LINES}", "notes": "notes\n"})
    shell(shop, "git switch -qc feature; echo mine >feature; git add .; git commit -qm feature; git switch -q main")
    return shop


def ratchet(project, move, work="sed s/40/50/ number >../new; cat ../new >number", *flags):
    measure = f"head -1 number; {meanwhile(move, 'grep -q 50 number')}"
    return once(project, work, "--minimize", measure, *flags)


def test_a_ratchet_takes_back_only_what_the_round_wrote(measured):
    ran = ratchet(measured, "echo mine >>notes; echo mine >draft; echo mine >>number")
    assert ran.code == 1
    assert [measured.read(name) for name in ("notes", "draft")] == ["notes\nmine\n", "mine\n"]
    assert measured.read("number") == f"40\n{LINES}mine\n"
    assert "taken back (number), and saved in" in ran.err


def test_an_edit_to_the_rounds_own_line_stays_and_is_measured(measured):
    ran = ratchet(measured, "sed s/50/45/ number >../new; cat ../new >number")
    assert measured.read("number") == f"45\n{LINES}"
    assert "Round 1 stays in number" in ran.err
    assert ran.json["metric"]["best"] == 45


def test_a_ratchet_keeps_what_is_edited_long_after_a_crash(measured, inside, monkeypatch):
    agent = measured.scripted("echo 50 >number; echo $$ >../agent; until [ -e ../go ]; do sleep 0.02; done")
    runner = measured.start(LOOP, "--minimize", "head -1 number", "--max", 1, *agent)
    orphan = pid_in(measured.base / "agent")
    runner.kill()
    runner.wait()
    (measured.base / "go").touch()
    wait_for(lambda: not alive(orphan))
    died_at = time.time()
    os.utime(measured.run_folder() / "journal.jsonl", (died_at, died_at))
    monkeypatch.setattr(taking_back, "ORPHANS_SECONDS", 0)
    wait_for(lambda: measured.write("notes", "notes\nmine\n").stat().st_ctime > died_at)

    run = recovery.take_over(Journal(measured.run_folder().name), Context())
    recovery.resume(run, {})
    assert loop.next_round(run)  # the killed round is taken back before it begins again
    run.stop(as_stop(Interrupted()))
    assert measured.git("status", "--porcelain") == "M notes"


def test_what_a_formatter_in_the_check_rewrites_is_still_the_rounds(measured):
    formats = "tr -d _ <number >../tidy; cmp -s ../tidy number || cat ../tidy >number"
    ratchet(measured, "true", "echo 5_0 >number", "--until", formats)
    assert measured.git("status", "--porcelain") == ""


def test_a_discarded_commit_is_undone_by_a_commit_and_the_users_own_is_not(measured):
    work = "echo 50 >number; touch litter; git add .; git commit -qm worse"
    ratchet(measured, "echo mine >>notes; git commit -qam mine", work)
    assert measured.git("log", "-3", "--format=%s").splitlines() == ["Take back round 1", "mine", "worse"]
    assert measured.git("diff", "--name-only", "HEAD~3") == "notes"
    assert measured.git("status", "--porcelain") == ""


@pytest.mark.parametrize("target", ["feature", "--detach older"])
def test_a_ratchet_stops_on_another_branch_and_goes_on_once_its_own_is_back(measured, target):
    shell(measured, "git tag older; git commit -q --allow-empty -m newer")
    ran = ratchet(measured, f"git switch -q {target}")
    assert (ran.code, ran.json["outcome"]) == (3, "blocked")
    assert "`git switch main`" in ran.json["reason"]
    assert measured.git("status", "--porcelain") == "M number"
    assert measured.loop("resume").code == 2
    measured.git("switch", "-q", "main")
    assert measured.loop("resume").code == 1
    assert measured.git("status", "--porcelain") == ""


def test_a_switch_during_a_round_undoes_no_frozen_file_of_the_other_branch(shop):
    shell(shop, "git switch -qc other; echo '# theirs' >>verificar.sh; git commit -qam other; git switch -q main")
    assert once(shop, f"{FIX}; git switch -q other").json["outcome"] == "blocked"
    assert shop.git("status", "--porcelain") == "M price"
    shop.git("switch", "-q", "main")
    assert shop.loop("resume", "--max", 2, "--json").json["files_changed"] == ["price"]


def test_a_new_run_on_the_other_branch_doubts_none_of_its_files(shop):
    shell(shop, "git switch -qc other; echo '# theirs' >>verificar.sh; git commit -qam other; git switch -q main")
    once(shop, "git switch -q other")
    ran = once(shop, FIX)
    assert (ran.code, ran.json["doubted_edits"]) == (0, [])


def test_nothing_is_committed_on_another_branch(shop):
    shop.git("branch", "release")
    switch = meanwhile("git switch -q release", "grep -q 121 price")
    assert once(shop, FIX, "--commit", "--until", f"{switch}; ./verificar.sh").code == 3
    assert shop.git("rev-list", "--count", "--all") == "1"


def test_a_branch_that_the_agent_makes_is_no_alarm(shop):
    ran = once(shop, f"git switch -qc fix; {FIX}", "--commit")
    assert ran.code == 0
    assert "on branch fix" in ran.json["commit_note"]


def test_the_commit_leaves_out_an_edit_made_during_the_check(shop):
    stock(shop, {"notes": "notes\n"})
    edit = meanwhile("echo private >>notes", "grep -q 121 price")
    ran = once(shop, FIX, "--commit", "--until", f"{edit}; ./verificar.sh")
    assert "Left out your own changes: notes" in ran.json["commit_note"]
    assert (shop.git("show", "HEAD:notes"), shop.read("notes")) == ("notes", "notes\nprivate\n")


def test_an_edit_made_while_the_commit_is_checked_joins_the_users_version(shop):
    stock(shop, {"notes": "notes\n"})
    shop.write("notes", "notes\nbefore\n")
    edit = meanwhile("echo during >>notes", "! grep -q before notes")
    assert once(shop, FIX, "--commit", "--until", f"{edit}; ./verificar.sh").json["commit"]
    assert shop.read("notes") == "notes\nbefore\nduring\n"


@pytest.mark.parametrize("method", ["--until", "--minimize"])
def test_an_edit_to_the_checks_script_while_no_agent_runs_is_not_undone(measured, method):
    when = "[ -e idea ]" if method == "--until" else "true"  # during the round's check, or the first measurement
    edit = meanwhile("echo '# mine' >>verificar.sh", when)
    command = f"{edit}; ./verificar.sh && [ -e idea ]" if method == "--until" else f"{edit}; head -1 number"
    ran = once(measured, "touch idea; echo 30 >number", method, command)
    assert (ran.code, ran.json["doubted_edits"]) == (0, ["verificar.sh"])
    assert measured.read("verificar.sh").endswith("# mine\n")


def test_an_edit_made_during_the_first_check_is_no_output_of_the_check(shop):
    edit = meanwhile("echo '# mine' >>verificar.sh", "true")
    ran = once(shop, "echo true >>verificar.sh", "--until", f"{edit}; ./verificar.sh")
    assert ran.json["outcome"] == "tampered"
    assert shop.read("verificar.sh").endswith("price\n# mine\n")


def test_an_edit_made_during_the_first_check_is_not_committed_with_the_work(shop):
    edit = meanwhile("echo private >>price", "true")
    ran = once(shop, "echo 121 >>price", "--commit", "--until", f"{edit}; ./verificar.sh")
    assert "you and the agent both changed price" in ran.json["commit_note"]
