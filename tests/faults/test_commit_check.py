"""A commit passes the check by itself, or the run ends with no commit, does not exit 0, and can be resumed."""

import os
import signal

import pytest

from tests.checks.shops import stock
from tests.entries import enter, rounds, status
from tests.faults.scenes import FIX, TOO_LARGE, add_submodule, once, resized, shell
from tests.flows.building import files_on, start
from tests.support import pid_in

COUNTED = ("--until", "echo >>../checks; ./verificar.sh")
NEEDS_THE_RATE = ("--until", "./verificar.sh && grep -q 21 rate")
BREAKS_THE_PRICE = "echo 0 >price; git add price"


def hook(project, script, name="pre-commit"):
    return project.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n")


def branch_and_index(project):
    return project.git("rev-parse", "HEAD"), project.git("ls-files", "--stage")


def stage_one_version_and_keep_another(project):
    shell(project, "echo staged >notes; git add notes; echo edited >notes; chmod 600 notes")


def assert_blocked(ran, detail):
    assert (ran.code, ran.json["outcome"], ran.json["commit"]) == (3, "blocked", None), ran
    assert "The work passed the check" in ran.json["reason"] and "loop resume" in ran.json["next"]
    assert detail in ran.json["commit_note"]


def resumed(project):
    """Resume, which must succeed without the agent."""
    ran = project.loop("resume", "--json")
    assert (ran.ending, project.calls()) == ((0, "verified", 1), [1]), ran
    return ran


@pytest.mark.parametrize(
    "users",
    [
        "echo 21 >rate",
        "echo 21 >rate; git add rate",
        "echo 0 >rate; git add rate; git commit -qm rate; echo 21 >rate",
        "echo 0 >rate; git add rate; git commit -qm rate; git update-index --assume-unchanged rate; echo 21 >rate",
    ],
)
def test_work_that_needs_the_users_uncommitted_file_is_committed_only_after_that_file(shop, users):
    shell(shop, users)
    hook(shop, "touch ../published", "post-commit")
    before = branch_and_index(shop)
    assert_blocked(once(shop, FIX, "--commit", *NEEDS_THE_RATE), "rate")
    assert (branch_and_index(shop), shop.read("rate")) == (before, "21\n")
    assert not (shop.base / "published").exists()
    shell(shop, "git add rate; git update-index --no-assume-unchanged rate; git commit -qm rate rate")
    assert resumed(shop).json["commit"] == shop.git("rev-parse", "HEAD")


def test_work_that_needs_the_users_deletion_is_not_committed(shop):
    stock(shop, {"obsolete": ""})
    (shop.root / "obsolete").unlink()
    assert_blocked(once(shop, FIX, "--commit", "--until", "./verificar.sh && ! test -e obsolete"), "obsolete")
    assert not (shop.root / "obsolete").exists()


def test_work_that_needs_the_users_edit_in_a_submodule_is_not_committed(shop):
    add_submodule(shop)
    shop.write("lib/price", "121\n")
    assert_blocked(once(shop, FIX, "--commit", "--until", "./verificar.sh && cmp price lib/price"), "lib/price")
    assert shop.read("lib/price") == "121\n"


@pytest.mark.parametrize("work", ["echo 21 >rate", "echo 21 >rate; touch more"])
def test_work_that_needs_a_new_ignored_file_is_committed_only_after_that_file(shop, work):
    stock(shop, {".gitignore": "rate\n"})
    assert_blocked(once(shop, work, "--commit", "--until", "grep -qs 21 rate"), "rate")
    shell(shop, "git add -f rate; git commit -qm rate")
    resumed(shop)
    assert not shop.git("status", "--short")


@pytest.mark.parametrize(
    ("users", "pre_commit", "checks"),
    [
        ("true", "true", 2),
        ("true", "echo 121 euros >price", 2),  # not added, so not in the commit
        ("true", "echo 121 euros >price; git add price", 3),
        ("echo mine >notes", "true", 3),
    ],
)
def test_the_check_runs_again_only_if_the_commit_differs_from_what_was_checked(shop, users, pre_commit, checks):
    shell(shop, users)
    hook(shop, pre_commit)
    ran = once(shop, FIX, "--commit", *COUNTED)
    assert (ran.code, ran.json["commit"]) == (0, shop.git("rev-parse", "HEAD"))
    assert shop.read("../checks").count("\n") == checks


def test_the_checks_untracked_files_need_not_be_committed(shop):
    shop.write("check.sh", "#!/bin/sh\necho >>../checks; date +%N >log; test -f loop.toml && cmp price $1\n")
    shop.write("loop.toml", 'until = "./check.sh tests/price"\n')
    shop.write("tests/price", "121\n")
    ran = once(shop, FIX, "--commit")
    assert ran.json["commit"] and files_on(shop, "HEAD") == {"price", "verificar.sh"}
    assert shop.read("../checks").count("\n") == 2


def test_the_users_files_are_as_they_were_although_the_check_rewrites_the_committed_version(shop):
    stock(shop, {"notes": "untidy\n"})
    stage_one_version_and_keep_another(shop)
    ran = once(shop, FIX, "--commit", "--until", "grep -q untidy notes && echo tidy >notes; ./verificar.sh")
    assert ran.json["commit"] and "commit-check.patch" in ran.err
    assert (shop.read("notes"), shop.git("show", ":notes")) == ("edited\n", "staged")
    assert (shop.root / "notes").stat().st_mode & 0o777 == 0o600


def test_the_commits_files_are_checked_as_git_checks_them_out(shop):
    stock(shop, {".gitattributes": "notes text eol=crlf\n", "notes": "one\r\n"})
    shop.write("notes", "two\r\n")
    assert once(shop, FIX, "--commit", "--until", "./verificar.sh && test $(wc -c <notes) = 5").json["commit"]


def test_a_file_that_is_too_large_to_set_aside_is_named(shop):
    shell(shop, resized("video", TOO_LARGE))
    ran = once(shop, FIX, "--commit")
    assert ran.json["commit"] and "to check without: video" in ran.json["commit_note"]


def test_a_commit_that_a_hook_makes_red_is_taken_back(shop):
    stage_one_version_and_keep_another(shop)
    hook(shop, BREAKS_THE_PRICE)
    before = branch_and_index(shop)
    assert_blocked(once(shop, f"{FIX}; touch new", "--commit"), "price")
    assert (branch_and_index(shop), shop.read("price"), shop.read("notes")) == (before, "0\n", "edited\n")
    hook(shop, "true")
    shell(shop, FIX)
    assert resumed(shop).json["commit"] and shop.git("status", "--short") == "AM notes"


@pytest.mark.parametrize(("pre_commit", "commits"), [(BREAKS_THE_PRICE, "0"), ("echo 121 >>price; git add price", "1")])
def test_a_first_commit_is_checked_too(empty_project, pre_commit, commits):
    project = empty_project
    project.git("update-ref", "-d", "HEAD")
    (project.root / ".git" / "index").unlink(missing_ok=True)
    hook(project, pre_commit)
    once(project, FIX, "--commit", "--until", "grep -qs 121 price")
    assert project.git("rev-list", "--count", "--all") == commits


def test_a_hook_that_formats_and_refuses_is_satisfied_by_a_resume(shop):
    hook(shop, "grep -q euros price || { echo 121 euros >price; echo reformatted; exit 1; }")
    assert_blocked(once(shop, FIX, "--commit"), "reformatted")
    shop.write("verificar.sh", shop.read("verificar.sh") + "# mine\n")
    resumed(shop)
    assert (shop.git("show", "HEAD:price"), shop.git("diff", "--name-only")) == ("121 euros", "verificar.sh")


def test_a_locked_index_makes_no_commit(shop):
    before = branch_and_index(shop)
    lock = shop.write(".git/index.lock", "")
    assert_blocked(once(shop, FIX, "--commit"), "index.lock")
    assert branch_and_index(shop) == before
    lock.unlink()
    assert resumed(shop).json["commit"]


def test_a_shared_file_blocks_until_the_user_has_committed_it(shop):
    shop.write("price", "mine\n")
    assert_blocked(once(shop, "echo 121 >>price", "--commit"), "both changed price")
    assert_blocked(shop.loop("resume", "--json"), "both changed price")
    shop.commit()
    assert resumed(shop).json["commit"] is None


def test_work_in_a_submodule_blocks_until_the_user_has_committed_it(shop):
    add_submodule(shop)
    assert_blocked(once(shop, f"{FIX}; echo 121 >lib/price", "--commit"), "lib/price")
    shell(shop, "git -C lib commit -qam price; git commit -qm lib lib")
    assert resumed(shop).json["commit"]


def test_work_that_the_agent_has_committed_is_verified(shop):
    ran = once(shop, f"{FIX}; git commit -qam price", "--commit")
    assert (ran.code, ran.json["commit"], ran.json["commit_note"]) == (0, None, "There was nothing left to commit.")


def waits_once(project):
    """A command that tells its pid and waits, the first time that it runs."""
    at = project.base / "at"
    return at, f"[ -e {at} ] || {{ echo $$ >{at}; exec sleep 60; }}"


@pytest.mark.parametrize("name", ["pre-commit", "post-commit"])
def test_an_interrupted_commit_keeps_the_signals_code_and_is_made_by_a_resume(shop, name):
    stage_one_version_and_keep_another(shop)
    at, wait = waits_once(shop)
    hook(shop, wait, name)
    before = branch_and_index(shop)
    process = start(shop, "--commit", *shop.scripted(f"{FIX}; touch new")[:2])
    pid_in(at)
    process.send_signal(signal.SIGINT)
    assert (process.wait(), branch_and_index(shop)) == (130, before)
    assert "The work passed the check" in status(shop)["reason"]
    assert resumed(shop).json["commit"]


def test_a_crash_leaves_no_unchecked_commit_on_the_branch(shop):
    at, wait = waits_once(shop)
    hook(shop, BREAKS_THE_PRICE)
    before = branch_and_index(shop)
    check = f"if grep -qx 0 price; then {wait}; fi; ./verificar.sh"
    process = start(shop, "--commit", "--until", check, *shop.scripted(FIX)[:2])
    checks_pid = pid_in(at)
    process.kill()
    process.wait()
    os.kill(checks_pid, signal.SIGKILL)
    assert branch_and_index(shop) == before


@pytest.mark.parametrize("entry", ["pi", "claude"])
def test_a_gate_says_why_there_is_no_commit(shop, entry):
    hook(shop, "echo no commits today; false")
    shop.model(entry, rounds(FIX))
    ran = enter(shop, entry, "add tax", "--until", "./verificar.sh", "--commit")
    assert status(shop)["outcome"] == "blocked"
    assert "The work passed the check" in ran.text and "no commits today" in ran.text


def test_a_ratchet_at_its_cap_commits_on_resume(shop):
    stock(shop, {"price": "121\n", "number": "9\n"})
    hook(shop, "false")
    ratchet = ("--minimize", "cat number")
    assert_blocked(once(shop, "echo 5 >number", "--commit", *ratchet), "git commit failed")
    hook(shop, "true")
    assert resumed(shop).json["commit"]
