"""A commit or a branch holds the whole verified work and nothing of the user's, or the run says why there is none."""

import os
import shutil
import signal

import pytest

from tests.checks.shops import stock
from tests.faults.scenes import FIX, add_submodule, once, shell
from tests.flows.building import files_on, start
from tests.support import pid_in
from untilgreen.system.git.commands import differing_from

BARE = "echo '*.pyc' >.gitignore"


@pytest.mark.parametrize(
    ("work", "flags"),
    [(BARE, ()), (BARE, ("--protect", ".env")), ("rm .gitignore", ()), (f"{BARE}; git add -A", ())],
)
def test_files_that_a_new_gitignore_bares_are_not_the_agents(shop, work, flags):
    users = {".env": "PASSWORD=x\n", "private/deep/key": "x\n", "tests/secret.csv": "x\n"}
    stock(shop, {".gitignore": ".env\nprivate/\n*.csv\n", **users})
    ran = once(shop, f"{work}; {FIX}", "--commit", *flags)
    assert ran.json["commit"] and ran.json["files_changed"] == [".gitignore", "price"]
    assert files_on(shop, "HEAD").isdisjoint(users)


@pytest.mark.parametrize("path", [".env", "private/.env"])
def test_a_bared_file_that_the_agent_adds_to_is_not_committed_either(shop, path):
    stock(shop, {".gitignore": "/.env\nprivate/\n", path: "PASSWORD=x\n"})
    ran = once(shop, f"{BARE}; echo TAX=21 >>{path}; {FIX}", "--commit")
    assert ran.code == 3 and path not in files_on(shop, "HEAD") and path in ran.json["commit_note"]


@pytest.mark.parametrize("ignore", ["none", "dirty", "all"])
def test_a_fix_in_a_submodule_makes_no_commit(shop, ignore):
    add_submodule(shop)
    shop.git("config", "submodule.lib.ignore", ignore)
    ran = once(shop, f"{FIX}; echo 121 >lib/price", "--commit")
    assert (ran.code, ran.json["commit"]) == (3, None) and "nested repository holds lib/price" in ran.err


@pytest.mark.parametrize(
    ("before", "path"),
    [
        ("echo rate >.gitignore", "rate"),
        ("touch rate; git add rate; git update-index --assume-unchanged rate", "rate"),
        ("touch rate; git add rate; git update-index --skip-worktree rate", "rate"),
    ],
)
def test_a_fix_that_git_overlooks_makes_no_commit(shop, before, path):
    shell(shop, before)
    shop.commit()
    ran = once(shop, f"{FIX}; echo 21 >{path}", "--commit", "--until", f"./verificar.sh && grep -q 21 {path}")
    assert (ran.code, ran.json["commit"]) == (3, None) and path in ran.json["commit_note"]


def test_a_tracked_file_in_an_ignored_folder_and_a_new_one_beside_ignored_ones_are_committed(shop):
    stock(shop, {".gitignore": "build/\n.env\n", "build/rate": "0\n", "build/app": "", "conf/.env": ""})
    shell(shop, "git add -f build/rate; git commit -qm rate")
    once(shop, f"{FIX}; echo 21 | tee build/rate conf/rate", "--commit")
    assert [shop.git("show", f"HEAD:{folder}/rate") for folder in ("build", "conf")] == ["21", "21"]


def test_a_commit_names_the_users_ignored_files_that_the_agent_wrote_but_not_the_checks(shop):
    stock(shop, {".gitignore": "rate\nlocal/\nlog\n", "rate": "0\n", "local/rate": "0\n", "local/other": ""})
    ran = once(shop, f"{FIX}; echo 21 | tee rate local/rate", "--commit", "--until", "date >log; ./verificar.sh")
    assert ran.json["commit_note"].endswith("Also changed, but ignored by git: local/rate, rate.")


def test_odd_names_are_compared_with_a_commit(inside):
    names = ['"quoted"', "two\nlines", "back\\slash", "ñ"]
    stock(inside, dict.fromkeys(names, "one\n"))
    inside.write("two\nlines", "two\n")
    assert differing_from(inside.root, "HEAD", names) == ["two\nlines"]


STAGED = "$(git diff --cached --name-only -- '*.py')"


def test_a_hook_that_selects_files_by_a_pattern_finds_them_and_none_of_our_settings(shop):
    shop.write(".git/hooks/pre-commit", f'#!/bin/sh\nenv >../seen\n[ -z "{STAGED}" ] || ! echo no Python\n')
    ran = once(shop, f"{FIX}; touch app.py", "--commit")
    assert ran.json["commit"] is None and "no Python" in ran.json["commit_note"]
    ours = shop.read("../seen")
    shop.git("commit", "-qam", "by hand")
    names = [{line.split("=")[0] for line in seen.split() if "GIT_" in line} for seen in (ours, shop.read("../seen"))]
    assert names[0] == names[1]


def test_a_hook_that_formats_and_adds_again_leaves_the_index_clean(shop):
    shop.write(".git/hooks/pre-commit", f"#!/bin/sh\nfor f in {STAGED}; do echo tidy >$f; git add $f; done\n")
    ran = once(shop, f"{FIX}; echo messy >app.py; touch '[a]*'", "--commit")
    assert (shop.git("show", "HEAD:app.py"), shop.git("status", "--short")) == ("tidy", "")
    assert "hooks changed app.py" in ran.json["commit_note"]


@pytest.mark.parametrize("step", ["merge -q", "refs/published:refs/heads/*[!x]"])
def test_a_ticket_that_is_killed_while_it_lands_is_landed_by_resume(shop, step):
    stock(shop, {"loop.toml": '[ticket.tax]\nprompt = "Add tax."\ncriteria.A = "grep -q 121 price"\n'})
    at, pattern = shop.base / "at", step.replace(" ", "\\ ") + ("*" if " " in step else "")
    waits_once = (
        f'case "$*" in *{pattern}) [ -e {at} ] || {{ echo $$ >{at}-git; echo $PPID >{at}; exec sleep 60; }} esac'
    )
    slow = shop.write("../tools/git", f'#!/bin/sh\n{waits_once}\nexec {shutil.which("git")} "$@"\n')
    shop.env["PATH"] = f"{slow.parent}:{shop.env['PATH']}"
    runner = start(shop, "tasks", *shop.scripted(FIX)[:2])
    for pid in (pid_in(at), runner.pid, pid_in(f"{at}-git")):
        os.kill(pid, signal.SIGKILL)
    runner.wait()
    if " " in step:
        assert shop.loop("stop").code == 0
    ran = shop.loop("resume", "--json")
    assert (ran.code, shop.calls()) == (0, [1])
    assert shop.git("show", f"{ran.json['branch']}:price") == "121"
    assert not shop.git("branch", "--list", f"{ran.json['branch']}.tax")


def test_a_worktree_has_the_submodules(shop):
    add_submodule(shop)
    ran = once(shop, FIX, "--worktree", "--until", "cmp price lib/tests/price")
    assert ran.code == 0 and shop.git("diff", "--name-only", "HEAD", ran.json["branch"]) == "price"


def test_status_says_where_the_work_is_that_no_branch_can_hold(shop):
    add_submodule(shop)
    ran = once(shop, "echo 121 >lib/price", "--worktree", "--until", "cmp lib/price lib/tests/price")
    place = shop.loop("status", "--json").json["worktree"]
    assert ran.code == 3 and shop.read(f"{place}/lib/price") == "121\n"
    assert f"The work is on no branch. Take it from {place}" in shop.loop("status").text


def encrypt_with_a_key_in(project, key):
    project.write(".git/crypt/key", "a-zn-za-m\n")
    project.write(".gitattributes", "secret filter=crypt\n")
    for way in ("clean", "smudge"):
        project.git("config", f"filter.crypt.{way}", f'test -f "{key}" && tr a-z n-za-m')
    project.git("config", "filter.crypt.required", "true")
    stock(project, {"secret": "open\n"})


def test_a_filter_finds_its_key_in_a_worktree(shop):
    encrypt_with_a_key_in(shop, "$(git rev-parse --git-dir)/crypt/key")
    ran = once(shop, "echo more >>secret", "--worktree", "--until", "grep -q open secret && grep -q more secret")
    assert ran.code == 0 and shop.git("show", f"{ran.json['branch']}:secret") == "bcra\nzber"


def test_a_filter_that_cannot_work_there_is_refused_with_the_cure(shop):
    stock(shop, {".gitignore": "key\n", "key": ""})
    encrypt_with_a_key_in(shop, "key")
    ran = once(shop, FIX, "--worktree")
    assert (ran.code, shop.calls()) == (2, []) and "without --worktree" in ran.err
