import re

import pytest

PYTEST = {"tests/test_a.py": "import os\ndef test_done():\n    assert os.path.exists('done')\n"}
NPM = {"package.json": '{"scripts": {"test": "test -f done || exit 3"}}'}
MAKE = {"Makefile": "CC := cc\nall test: \n\ttest -f done\n"}
SCRIPTS = '{"scripts": {"test": "vitest", "typecheck": "tsc --noEmit", "lint": "eslint .%s"}}'
TOOLS = {"pyproject.toml": "[tool.ruff.lint]\n[tool.mypy]\nfiles = ['src']\n[tool.pyright]\n"}


def write_all(project, files):
    for name, content in files.items():
        project.write(name, content)


def commands(project):
    return project.read("verificar.sh").partition('cd "$(dirname "$0")"\n')[2].splitlines()


def test_from_nothing_to_a_verified_run(empty_project):
    write_all(empty_project, PYTEST)
    assert empty_project.loop("init").code == 0
    assert empty_project.loop(*empty_project.scripted("touch done")).ending == (0, "verified", 1)


@pytest.mark.parametrize(("files", "args"), [(MAKE, ()), ({}, ("--until", "test -f done || exit 9 # it's; fine"))])
def test_the_script_runs_the_real_command_from_anywhere_and_exits_0_or_1(empty_project, files, args):
    write_all(empty_project, files)
    empty_project.loop("init", *args)
    script = empty_project.root / "verificar.sh"
    assert empty_project.run(script, cwd="..").code == 1
    empty_project.write("done", "")
    assert empty_project.run(script, cwd="..").code == 0
    assert empty_project.run("shellcheck", script).code == 0


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (NPM, ["CI=true npm test"]),
        ({"package.json": "\ufeff" + NPM["package.json"], "pnpm-lock.yaml": ""}, ["CI=true pnpm test"]),
        ({"Cargo.toml": "", "go.mod": ""}, ["cargo test --workspace", "go test ./..."]),
        ({**PYTEST, "uv.lock": ""}, ["uv run python -m pytest"]),
        ({"pytest.ini": "", ".venv/bin/python": ""}, [".venv/bin/python -m pytest"]),
        ({**PYTEST, **NPM, **MAKE}, ["make test"]),
        ({**PYTEST, "Makefile": "test := 1\ncheck:\n"}, ["python3 -m pytest"]),
        ({"package.json": SCRIPTS % ""}, ["npm run typecheck", "npm run lint", "CI=true npm test"]),
        ({"package.json": SCRIPTS % " --fix", "bun.lock": ""}, ["bun run typecheck", "CI=true bun run test"]),
        ({**TOOLS, "Makefile": "test:\n\tpytest\nlint:\n\truff check\n"}, ["make lint", "make test"]),
        ({**TOOLS, **PYTEST}, ["ruff check .", "mypy", "python3 -m pytest"]),
        (
            {**PYTEST, "mypy.ini": "[mypy]\n", "uv.lock": 'name = "mypy"'},
            ["uv run python -m mypy .", "uv run python -m pytest"],
        ),
        ({"Makefile": "check:\n"}, ["make check"]),
        ({"pom.xml": "", "mvnw": ""}, ["./mvnw --batch-mode --fail-at-end test"]),
        ({"build.gradle.kts": ""}, ["gradle --no-daemon --no-build-cache --continue cleanTest test"]),
    ],
)
def test_finds_the_test_command(empty_project, files, expected):
    write_all(empty_project, files)
    assert empty_project.loop("init").code == 0
    assert commands(empty_project) == expected


@pytest.mark.parametrize(
    "files",
    [{}, {"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, {"package.json": "{,"}],
)
def test_with_no_command_nothing_is_written(empty_project, files):
    write_all(empty_project, files)
    ran = empty_project.loop("init")
    assert ran.code == 2
    assert "loop init --until" in ran.err
    assert {path.name for path in empty_project.root.iterdir()} == {".git", *files}


def test_tox_where_it_is_installed(empty_project):
    write_all(empty_project, {**PYTEST, "tox.ini": "[testenv]\ncommands = pytest\n", "bin/tox": "#!/bin/sh\n"})
    empty_project.loop("init", env={"PATH": f"{empty_project.root}/bin:{empty_project.env['PATH']}"})
    assert commands(empty_project) == ["tox -e py -x testenv.pass_env+=PYTHONPATH"]


def test_a_lock_file_without_its_tool_leaves_the_projects_environment(empty_project):
    write_all(empty_project, {**PYTEST, "uv.lock": "", ".venv/bin/python": ""})
    empty_project.loop("init", env={"PATH": str(empty_project.home)})
    assert commands(empty_project) == [".venv/bin/python -m pytest"]


def test_the_script_does_not_hide_a_missing_runner(empty_project):
    empty_project.loop("init", "--until", "no-such-runner", "--until", "true")
    assert empty_project.run("./verificar.sh").code == 127


def test_unittest_where_there_is_no_pytest(empty_project):
    empty_project.write("tests/test_a.py", "import unittest\n")
    empty_project.loop("init", env={"PATH": str(empty_project.home)})
    assert commands(empty_project) == ["python3 -m unittest discover -s tests"]


def test_overwrites_nothing_and_hides_no_settings(empty_project):
    write_all(empty_project, {"loop.toml": "max = 2\n", "app/go.mod": ""})
    (empty_project.root / "verificar.sh").symlink_to("missing")
    assert empty_project.loop("init").out.count("Kept") == 2
    assert empty_project.loop("init", cwd="app").code == 0
    assert empty_project.read("loop.toml") == "max = 2\n"
    assert not (empty_project.root / "missing").exists()
    assert not (empty_project.root / "app/loop.toml").exists()


def test_every_commented_setting_is_valid(empty_project):
    empty_project.loop("init", "--until", "true")
    empty_project.write("loop.toml", re.sub(r"(?m)^# (?=[\w.-]+ = |\[)", "", empty_project.read("loop.toml")))
    settings = empty_project.loop("--dry-run", "--json").json["settings"]
    assert (settings["for"], settings["max_cost"], settings["protect"]) == (7200, 1.5, ["migrations/"])
