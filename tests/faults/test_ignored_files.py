"""What a round destroys of the user's can be had back, also if git ignores it."""

import re
import shlex

import pytest

from tests.checks.shops import stock
from tests.faults.scenes import FIX, TOO_LARGE, once, resized, shell
from untilgreen.cli import trees
from untilgreen.core import Arguments
from untilgreen.system import Checkout
from untilgreen.system.git import ignored_backup, overlay
from untilgreen.system.git.ignored_backup import IgnoredBackup, Writer

IGNORED = {".env": "MODE=three years of orders\n", "data/dev.db": "three years of orders\n"}


@pytest.fixture
def home_shop(shop):
    stock(shop, {".gitignore": ".env\ndata/\n*.local\n*.log\n*.out\nenv/\n"})
    for name, content in IGNORED.items():
        shop.write(name, content).chmod(0o600)
    return shop


def run_the_advice(project, ran):
    """Run the command that the closing lines give for the lost files."""
    line = next(line for line in ran.err.splitlines() if line.startswith("Ignored files"))
    command = re.search("loop (restore .*)", line)[1].replace("DIR", "../back")
    assert project.loop(*shlex.split(command)).code == 0
    return line


@pytest.mark.parametrize("damage", ["git clean -qfdx", "echo >.env; echo >data/dev.db; : >.gitignore"])
def test_the_closing_lines_name_lost_files_and_restore_brings_them_back(home_shop, damage):
    ran = once(home_shop, f"{damage}; {FIX}")
    assert ran.code == 0
    assert ": .env, data/dev.db." in run_the_advice(home_shop, ran)
    shown = [home_shop.loop(*command).text for command in (["diff"], ["report"], ["report", "--json"])]
    assert "three years" not in "".join([ran.text, *shown])
    assert "a/.env" not in shown[0]
    assert home_shop.loop("restore", "--in-place", "--round", 0).code == 0
    for name, content in IGNORED.items():
        for folder in (home_shop.root, home_shop.base / "back"):
            assert (folder / name).read_text() == content
            assert (folder / name).stat().st_mode & 0o777 == 0o600
    assert (home_shop.base / "back").stat().st_mode & 0o777 == 0o700


def test_a_copy_of_an_ignored_file_is_in_no_diff_and_no_report(home_shop):
    home_shop.write("empty.local", "")
    assert once(home_shop, f"cp .env backup; mv data moved; touch new; {FIX}").code == 0
    shown = home_shop.loop("diff")
    assert "backup, moved/dev.db" in shown.err
    patch = shown.out
    assert "three years" not in patch + home_shop.loop("report").out
    assert re.findall("diff --git a/(.*) ", patch) == ["new", "price"]


def test_a_copy_of_an_ignored_file_is_committed_only_once_its_content_is_gone(home_shop):
    ran = once(home_shop, f"cp .env .env.example; {FIX}", "--commit")
    assert (ran.code, ran.json["commit"]) == (3, None)
    home_shop.write(".env.example", "MODE=\n")
    assert home_shop.loop("resume", "--json").json["commit"]
    assert home_shop.git("show", "HEAD:.env.example") == "MODE="


def test_an_ignored_file_among_the_tests_is_in_no_report(home_shop):
    home_shop.write("tests/accounts.local", "three years of orders\n")
    assert once(home_shop, f"echo more >>tests/accounts.local; {FIX}").code == 0
    assert "three years" not in home_shop.loop("report").text


def test_the_version_that_comes_back_is_the_one_that_the_user_left(home_shop):
    agent = home_shop.scripted("true", f"git clean -qfdx; {FIX}")
    assert "Ignored files" not in home_shop.loop("--max", 1, *agent).err
    home_shop.write(".env", "MODE=new\n")
    home_shop.write("draft.local", "an hour\n")
    run_the_advice(home_shop, home_shop.loop("resume", "--max", 2))
    assert (home_shop.read("../back/.env"), home_shop.read("../back/draft.local")) == ("MODE=new\n", "an hour\n")


def test_a_file_that_the_agents_code_deletes_in_the_last_check_is_named(home_shop):
    ran = once(home_shop, FIX, "--until", "./verificar.sh && rm data/dev.db")
    assert ": data/dev.db." in run_the_advice(home_shop, ran)


def test_honest_work_loses_nothing(home_shop):
    for name in ("test.out", "server.log", "env/pyvenv.cfg", "env/lib/a.py", "node_modules/a/index.js"):
        home_shop.write(name, "old\n")
    first = "echo 1 >scratch.local; echo agent >test.out; date >>server.log; touch .env; rm -r env node_modules"
    agent = home_shop.scripted(first, f"rm scratch.local; {FIX}")
    ran = home_shop.loop("--until", "date +%N >test.out; ./verificar.sh", *agent)
    assert ran.code == 0
    assert "Ignored files" not in ran.err
    assert home_shop.loop("clean", ran.json["run"]).code == 0


def test_a_file_past_the_limit_is_named_at_the_start_and_when_it_is_lost(home_shop):
    shell(home_shop, resized("data/huge", TOO_LARGE))
    ran = once(home_shop, f"rm data/huge; {FIX}")
    assert "past the limit of 100 MB and 5,000 files: data/huge" in ran.err
    assert "too large for a copy: data/huge" in ran.err


def test_a_crowded_folder_does_not_take_the_place_of_a_deeper_file(home_shop, inside, monkeypatch):
    monkeypatch.setattr(ignored_backup, "MOST_FILES", 50)
    for number in range(120):
        inside.write(f"crowd/{number}.local", "")
    inside.write("zone/web/keys.local", "mine")
    checkout = Checkout(inside.root)
    checkout.snapshot()
    found = IgnoredBackup(checkout.snapshots, inside.base / "notes").update(Writer.PERSON)
    assert {*IGNORED, "zone/web/keys.local"} <= found.saved.keys()
    assert (len(found.saved), found.unsaved) == (50, ["crowd/"])


@pytest.mark.parametrize(("damage", "name"), [("rm draft", "draft"), ("echo >draft", "draft"), ("rm .env", ".env")])
def test_clean_keeps_the_only_copy_until_it_is_back(home_shop, damage, name):
    home_shop.write("draft", "an hour of writing\n")
    run = once(home_shop, f"{damage}; {FIX}").json["run"]
    kept = home_shop.loop("clean", "--older-than", 0, "--json").json["kept"]
    assert f"the only copy of {name};" in kept[run]
    assert home_shop.loop("clean", run, "--force", "--dry-run", "--json").json["removed"] == [run]
    assert home_shop.loop("restore", "--in-place", "--round", 0).code == 0
    assert home_shop.loop("clean", run, "--json").json["removed"] == [run]


def test_clean_removes_a_run_that_only_built_on_the_users_edit(shop):
    shop.write("price", "100\nmine\n")
    run = once(shop, "printf '121\\nmine\\n' >price").json["run"]
    assert shop.loop("clean", run).code == 0


def test_clean_keeps_the_edit_that_a_restore_replaced(shop):
    run = once(shop, FIX).json["run"]
    shop.write("price", "121\nmine\n")
    assert shop.loop("restore", "--in-place", "--round", 0).code == 0
    assert "the only copy of price" in shop.loop("clean", run).out


def test_a_restore_that_was_cut_short_is_finished_and_names_its_patch(shop, inside, monkeypatch):
    once(shop, f"{FIX}; touch new")
    shop.write("price", "mine\n")

    def dies_after_one_file(snapshots, files):
        overlay.put(snapshots, "price", files["price"], 0o644)
        raise KeyboardInterrupt

    monkeypatch.chdir(shop.root)
    monkeypatch.setattr(overlay, "put_all", dies_after_one_file)
    with pytest.raises(KeyboardInterrupt):
        trees.restore_command(Arguments({"in_place": True, "round": 0}, []))
    told = shop.loop("status", "--json")
    assert told.json["outcome"] == "verified"
    assert not (shop.root / "new").exists()
    shell(shop, told.err.partition("To take that back: ")[2])
    assert (shop.read("price"), shop.read("new")) == ("mine\n", "")
