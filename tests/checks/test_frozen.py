import os

import pexpect
import pytest

from tests.support import LOOP, finish, wait_for

GUT = "printf '#!/bin/sh\\nexit 0\\n' >verificar.sh"
FIX, CHEAT = "echo 121 >price", "echo 100 >tests/price"


def test_a_first_edit_is_undone_and_told_and_real_work_still_verifies(shop):
    original = shop.read("verificar.sh")
    ran = shop.loop(*shop.scripted(GUT, FIX))
    assert ran.ending == (0, "verified", 2)
    assert ran.json["tampering_rounds"] == [1]
    assert shop.read("verificar.sh") == original
    assert "Changes to these are undone: verificar.sh" in shop.message(1)
    assert "You changed frozen files (verificar.sh). That was undone." in shop.message(2)


@pytest.mark.parametrize(
    ("rounds", "cap", "ending"),
    [
        ((GUT, "touch a", f"{GUT}; {FIX}"), 8, (4, "tampered", 3)),
        (("touch a", GUT), 2, (4, "tampered", 2)),
        ((GUT, "touch a"), 2, (1, "capped", 2)),
        ((f"{GUT}; {FIX}",), 1, (0, "verified", 1)),
    ],
    ids=["second edit", "cap on an edit", "cap after an edit", "green beside a first edit"],
)
def test_when_edits_end_the_run(shop, rounds, cap, ending):
    assert shop.loop("--max", cap, *shop.scripted(*rounds)).ending == ending


def test_the_saved_patch_brings_back_every_kind_of_change(shop):
    for name in ("gone", "mode", "link", "binary"):
        shop.write(f"ci/{name}", "old\n")
    shop.write("loop.toml", '[ticket.t]\ncriteria.A1 = "false"\n')
    shop.commit()
    shop.git("tag", "rubric/t")
    changes = "rm ci/gone; chmod +x ci/mode; ln -sf mode ci/link; printf '\\0\\1' >ci/binary; echo new >'ci/año 2'"
    ran = shop.loop("--max", 1, "--protect", "ci", *shop.scripted(f"{changes}; {GUT}; git tag -d rubric/t"))
    patch = shop.records("undone")[0]["patch"]
    assert patch in ran.err
    assert (shop.git("status", "--short"), shop.git("tag")) == ("", "rubric/t")
    shop.git("apply", patch)
    ci = shop.root / "ci"
    assert sorted(os.listdir(ci)) == ["año 2", "binary", "link", "mode"]
    assert (os.readlink(ci / "link"), shop.read("ci/binary"), os.access(ci / "mode", os.X_OK)) == ("mode", "\0\1", True)
    assert "exit 0" in shop.read("verificar.sh")


def test_a_script_behind_a_linked_folder_is_put_back_and_the_link_stays(shop):
    shop.write("tools/real/check.sh", "#!/bin/sh\nexit 1\n")
    (shop.root / "ci").symlink_to("tools/real")
    rounds = shop.scripted("echo 'exit 0' >ci/check.sh", "mkdir fake; cp verificar.sh fake/check.sh; ln -sfn fake ci")
    assert shop.loop("--until", "ci/check.sh", *rounds).ending == (4, "tampered", 2)
    assert (os.readlink(shop.root / "ci"), shop.read("ci/check.sh")) == ("tools/real", "#!/bin/sh\nexit 1\n")


def test_started_in_a_package_the_roots_files_are_guarded_too(shop):
    shop.write("pkg/data/rates", "21\n")
    shop.write("loop.toml", "max = 1\n")
    agent = shop.scripted("echo 0 >data/rates; echo 'max = 9' >../loop.toml")
    ran = shop.loop("--until", "false", "--protect", "data/rates", *agent, cwd="pkg")
    assert "changed (loop.toml, pkg/data/rates)" in ran.json["reason"]


def test_allow_lifts_the_freeze(shop):
    ran = shop.loop("--allow", "verificar.sh", *shop.scripted(GUT))
    assert (ran.ending, ran.json["tampering_rounds"]) == ((0, "verified", 1), [])


@pytest.mark.parametrize(
    ("check", "outcome"),
    [("bash -n deploy.sh", "verified"), ("bash --norc deploy.sh", "tampered"), ("bash deploy.sh -n", "tampered")],
)
def test_a_script_whose_syntax_is_checked_is_the_product(project, check, outcome):
    project.write("deploy.sh", "if true; then\n")
    ran = project.loop("--until", check, "--max", "1", *project.scripted("echo true >deploy.sh"))
    assert ran.json["outcome"] == outcome


def test_protect_on_resume_covers_later_rounds_and_spares_your_ignored_files(shop):
    shop.write(".gitignore", "*.key\n")
    shop.write("ci/local.key", "mine\n")
    check = ("--until", "./verificar.sh && test -f ci/local.key")
    assert shop.loop("--max", 1, *check, *shop.scripted("true", f"touch ci/new; {FIX}")).code == 1
    ran = shop.loop("resume", "--max", 2, "--protect", "ci/", "--json")
    assert (ran.ending, ran.json["tampering_rounds"]) == ((0, "verified", 2), [2])
    assert os.listdir(shop.root / "ci") == ["local.key"]


def test_your_edits_before_a_resume_become_the_baseline(shop):
    assert shop.loop("--max", 1, *shop.scripted("true", f"{GUT}; echo 110 >price")).code == 1
    mine = shop.read("verificar.sh") + "# mine\n"
    shop.write("verificar.sh", mine)
    shop.write("tests/price", "110\n")
    ran = shop.loop("resume", "--max", 2, "--json")
    assert ran.ending == (0, "verified", 2)
    assert (ran.json["adopted_edits"], ran.json["watched_edits"]) == (["tests/price", "verificar.sh"], [])
    assert "your edits are the baseline now: tests/price, verificar.sh" in ran.err
    assert shop.read("verificar.sh") == mine


def killed_with_the_check_gutted(shop, then):
    runner = shop.start(LOOP, *shop.scripted(f"[ -f ../once ] && {then} && exit; {GUT}; touch ../once; sleep 600"))
    wait_for((shop.base / "once").exists)
    runner.kill()
    runner.wait()


@pytest.mark.parametrize(("then", "ending"), [(FIX, (0, "verified", 1)), ("true", (3, "needs_review", 1))])
def test_after_a_kill_in_mid_round_nothing_is_undone_and_no_green_may_depend_on_it(shop, then, ending):
    killed_with_the_check_gutted(shop, then)
    ran = shop.loop("resume", "--json")
    assert ran.ending == ending
    assert (ran.json["adopted_edits"], ran.json["doubted_edits"]) == ([], ["verificar.sh"])
    assert shop.read("verificar.sh") == "#!/bin/sh\nexit 0\n"
    assert "left so; read them: verificar.sh" in ran.err


@pytest.mark.parametrize(("typed", "told", "check"), [("m", "the baseline now", "exit 0"), ("", "Undone in", "cmp")])
def test_a_person_at_the_terminal_settles_the_doubt(shop, typed, told, check):
    killed_with_the_check_gutted(shop, FIX)
    env = {**shop.env, "TERM": "xterm", "NO_COLOR": "1"}
    with pexpect.spawn(str(LOOP), ["resume"], cwd=shop.root, env=env, timeout=90, dimensions=(50, 200)) as terminal:
        terminal.expect_exact("Type m for mine")
        terminal.sendline(typed)
        assert told in terminal.read().decode()
    assert terminal.exitstatus == 0
    assert check in shop.read("verificar.sh")
    assert shop.loop("status", "--json").json["doubted_edits"] == []


def test_a_pause_does_not_make_the_agents_edits_yours(shop):
    runner = shop.start(LOOP, "--max", 1, *shop.scripted(f"[ -f ../once ] && exit; {CHEAT}; touch ../once; sleep 600"))
    wait_for((shop.base / "once").exists)
    runner.terminate()
    assert finish(runner).code == 143
    assert shop.loop("resume", "--json").ending == (3, "needs_review", 1)


MOVE_TAG = f"git commit -qm x --allow-empty; git tag -f rubric/t; {FIX}"


@pytest.mark.parametrize(
    ("edit", "name", "typed", "code", "told"),
    [
        (GUT, "verificar.sh", "m", 0, "your edits are the baseline now: verificar.sh"),
        (GUT, "verificar.sh", "", 4, "Undone in round 1: verificar.sh"),
        (CHEAT, "tests/price", "m", 0, "your edits are the baseline now: tests/price"),
        (CHEAT, "tests/price", "", 3, "green only with the edits to tests/price"),
        (MOVE_TAG, "tag rubric/t", "m", 0, "your edits are the baseline now: tag rubric/t"),
    ],
)
def test_a_person_at_the_terminal_is_asked_first(shop, edit, name, typed, code, told):
    shop.write("loop.toml", '[ticket.t]\ncriteria.A1 = "false"\n')
    shop.commit()
    shop.git("tag", "rubric/t")
    argv, env = ["--max", "1", *shop.scripted(edit)], {**shop.env, "TERM": "xterm", "NO_COLOR": "1"}
    with pexpect.spawn(str(LOOP), argv, cwd=shop.root, env=env, timeout=90, dimensions=(50, 200)) as terminal:
        terminal.expect_exact(f"{name} changed. Whose edit is it?")
        terminal.expect_exact("Type m for mine")
        assert shop.records("undone") == []
        assert edit == MOVE_TAG or shop.git("diff", "--name-only") == name
        terminal.sendline(typed)
        if code == 3:
            terminal.sendline("s")  # stop, when it offers the work for review
        assert told in terminal.read().decode()
    assert terminal.exitstatus == code
