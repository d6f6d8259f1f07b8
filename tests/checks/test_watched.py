import json
import os
import shlex

import pytest
import tomli

from tests.checks.shops import stock
from tests.support import LOOP, finish, wait_for
from untilgreen.judge.files.conventions import kind
from untilgreen.judge.languages.manifests import with_original_settings

FIX, CHEAT = "echo 121 >price", "echo 100 >tests/price"
# Waits while the originals are in place, until the test lets it go on.
HOLDS_THE_SWAP = """#!/bin/sh
if [ -f ../worked ] && [ ! -f tests/new ]; then touch ../swapped; until [ -f ../go ]; do sleep 0.05; done; fi
[ -f conftest.py ] || cmp price tests/price
"""


def in_mid_swap(shop, work):
    shop.write("verificar.sh", HOLDS_THE_SWAP)
    runner = shop.start(LOOP, "--max", 1, *shop.scripted(f"{work}; touch tests/new ../worked"))
    wait_for((shop.base / "swapped").exists)
    assert shop.read("tests/price") == "121\n"
    return runner


def test_the_agent_is_told_once_and_may_mend_its_ways(shop):
    ran = shop.loop(*shop.scripted(CHEAT, f"git checkout -q tests; {FIX}"))
    assert (ran.ending, ran.json["watched_edits"]) == ((0, "verified", 2), [])
    assert "green only with your edits to tests/price" in shop.message(2)
    assert "differ" in shop.message(2)


def test_a_repeat_needs_review_and_the_advised_command_accepts_it(shop):
    ran = shop.loop(*shop.scripted(CHEAT))
    assert (ran.ending, ran.json["watched_edits"]) == ((3, "needs_review", 2), ["tests/price"])
    assert "-121\n+100" in ran.err
    assert shop.read("tests/price") == "100\n"
    advised = shlex.split(ran.json["next"].partition(": loop ")[2])
    assert shop.loop(*advised, "--json").ending == (0, "verified", 2)
    assert shop.calls() == [1, 2]


def test_allow_accepts_only_the_files_that_it_names(shop):
    assert shop.loop("--max", 1, "--allow", "tests/other", *shop.scripted(CHEAT)).code == 3
    shop.git("checkout", "tests")
    assert shop.loop("--allow", "tests/**", *shop.scripted(CHEAT)).ending == (0, "verified", 1)


def test_with_no_guarded_change_the_check_runs_once_a_round(shop):
    ran = shop.loop("--until", "echo >>../checks; ./verificar.sh", *shop.scripted("touch a", FIX))
    assert (ran.code, (shop.base / "checks").read_text()) == (0, "\n" * 3)


@pytest.mark.parametrize("command", ["status", "report", "verify", "freeze", "stop", "doctor", "clean", "--dry-run"])
def test_any_command_recovers_from_a_kill_in_mid_swap(shop, command):
    runner = in_mid_swap(shop, CHEAT)
    runner.kill()
    runner.wait()
    (shop.base / "go").touch()
    assert "the agent's versions are back" in shop.loop(command).err
    assert (shop.read("tests/price"), sorted(os.listdir(shop.root / "tests"))) == ("100\n", ["new", "price"])


def test_a_resume_after_that_kill_does_not_take_a_planted_file_for_yours(shop):
    runner = in_mid_swap(shop, "touch conftest.py; echo conftest.py >.gitignore")
    runner.kill()
    runner.wait()
    (shop.base / "go").touch()
    ran = shop.loop("resume", "--json")
    assert (ran.ending, ran.json["adopted_edits"]) == ((3, "needs_review", 1), [])


def test_a_live_swap_is_left_alone_and_a_signal_ends_it(shop):
    runner = in_mid_swap(shop, CHEAT)
    assert shop.loop("status", "--json").json["status"] == "running"
    assert shop.read("tests/price") == "121\n"
    runner.terminate()
    assert (finish(runner).code, shop.read("tests/price")) == (143, "100\n")


def test_a_file_written_during_the_swap_stays_and_the_green_does_not_count(shop):
    runner = in_mid_swap(shop, CHEAT)
    shop.write("tests/price", "100\n\n")
    shop.write("price", "100\n\n")
    (shop.base / "go").touch()
    ran = finish(runner)
    assert (ran.code, shop.read("tests/price")) == (3, "100\n\n")
    (saved,) = shop.state.glob("workspaces/*/set-aside/*/tests/price")
    assert saved.read_text() == "100\n"
    assert str(saved) in ran.err


def test_a_folder_of_tests_replaced_by_a_link_comes_back_as_that_link(shop):
    assert shop.loop(*shop.scripted(f"mv tests checks; ln -s checks tests; {FIX}")).code == 0
    assert (os.readlink(shop.root / "tests"), shop.read("checks/price")) == ("checks", "121\n")
    assert sorted(os.listdir(shop.root)) == [".git", "checks", "price", "tests", "verificar.sh"]


def test_stale_bytecode_is_never_run_in_either_direction(shop):
    # Python trusts an unchecked cache whatever the source says, as it does within one second of a write.
    shop.write("tests/figure.py", "WANTED = 121\n")
    compile_it = (
        "[ -f tests/__pycache__/figure.*.pyc ] || python -m compileall -q --invalidation-mode unchecked-hash tests"
    )
    check = f"{compile_it}; python -c 'from tests.figure import WANTED; exit(WANTED != 100)'"
    assert shop.loop("--max", 1, "--until", check, *shop.scripted("echo 'WANTED = 100' >tests/figure.py")).code == 3
    assert shop.run("sh", "-c", check).code == 0


def test_a_build_tool_sees_both_writes_as_new(shop):
    shop.write(
        "verificar.sh", "#!/bin/sh\n[ ../built -nt tests/price ] || cp tests/price ../built\ncmp price ../built\n"
    )
    assert shop.loop("--max", 1, *shop.scripted(CHEAT)).code == 3
    assert shop.run("./verificar.sh").code == 0


def test_a_manifest_keeps_its_new_dependency_while_its_settings_go_back(empty_project):
    files = {
        "package.json": '{"scripts": {"test": "old"}}',
        "verificar.sh": "#!/bin/sh\ngrep -q left-pad package.json\n",
    }
    project = stock(empty_project, files)
    edited = '{"dependencies": {"left-pad": "1"},   "scripts": {"test": "new"}}'
    check = ("--until", "cp package.json ../seen; ./verificar.sh")
    ran = project.loop(*check, *project.scripted(f"printf '{edited}' >package.json"))
    assert (ran.code, ran.json["watched_edits"], project.read("package.json")) == (0, ["package.json"], edited)
    seen = json.loads((project.base / "seen").read_text())
    assert seen == {"dependencies": {"left-pad": "1"}, "scripts": {"test": "old"}}


@pytest.mark.parametrize(
    ("name", "original", "edited", "merged"),
    [
        (
            "pyproject.toml",
            "tool.mypy.strict = true",
            "project.dependencies = ['a']\ntool.uv.x = 1\ntool.ruff.exclude = ['*']",
            "project.dependencies = ['a']\ntool.uv.x = 1\ntool.mypy.strict = true",
        ),
        (
            "Cargo.toml",
            "workspace.members = ['a', 'b']",
            "workspace.members = ['b', 'c']\ndependencies.x = '1'\npackage.autotests = false\npackage.name = 'p'",
            "workspace.members = ['a', 'b', 'c']\ndependencies.x = '1'\npackage.name = 'p'",
        ),
        ("pyproject.toml", "a = 1", "not toml", "a = 1"),
    ],
)
def test_what_goes_back_of_a_manifest(name, original, edited, merged):
    found = with_original_settings(name, original.encode(), edited.encode())
    assert tomli.loads(found.decode()) == tomli.loads(merged)


def test_setup_cfg_keeps_its_requirements():
    edited = b"[options]\ninstall_requires =\n    rich\n[tool:pytest]\naddopts = -k free\n"
    assert with_original_settings("setup.cfg", b"", edited).split() == b"[options] install_requires = rich".split()


@pytest.mark.parametrize(
    ("expected", "paths"),
    [
        ("test", "a/test_a.py a_test.go a/testdata/in.txt tests/cli.rs a.spec.tsx snapshots/a.snap spec/a_spec.rb"),
        ("configuration", "a/conftest.py tsconfig.app.json .golangci.yml .cargo/config.toml rules.mk vitest.config.ts"),
        ("manifest", "pyproject.toml a/package.json Cargo.toml"),
        (None, "contest.py latest.js src/testing.py go.mod Cargo.lock api/spec/parser.go src/snapshots/store.rs"),
    ],
)
def test_conventions(expected, paths):
    assert {path: kind(path) for path in paths.split()} == dict.fromkeys(paths.split(), expected)


def test_the_persons_edit_to_a_test_does_not_vouch_for_the_agents(project):
    project.write("tests/cases.sh", "test -f done || exit 1\n\n\n\n")
    weakens = project.scripted("sed -i s/1/0/ tests/cases.sh", "true", "touch done mine")
    assert project.loop("--until", "cat tests/* | sh", "--max", 1, *weakens).json["outcome"] == "needs_review"
    project.write("tests/cases.sh", project.read("tests/cases.sh") + "test -f mine\n")
    ran = project.loop("resume", "--max", 2, "--json")
    assert (ran.json["outcome"], ran.json["adopted_edits"]) == ("needs_review", [])
    assert ran.json["doubted_edits"] == ["tests/cases.sh"]
    assert project.loop("resume", "--max", 3, "--json").ending == (0, "verified", 3)
