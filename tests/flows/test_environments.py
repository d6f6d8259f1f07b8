"""With no --setup, a worktree's check works, reads the worktree's code, and leaves the user's packages alone."""

import json
import shlex
import sys

import pytest
from uv import find_uv_bin

from tests.flows.building import files_on, worktrees
from tests.support import LOOP
from tests.test_installing import OFFLINE, lend
from untilgreen.system.environments import copies, editable

PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "tide"
version = "1"
"""
TEST = """\
import unittest, tide
class Tide(unittest.TestCase):
    def test_height(self): self.assertEqual(tide.HEIGHT, 2)
"""
UNITTEST = "python -B -m unittest discover -s tests"
MENDS = "echo 'HEIGHT = 2' >src/tide/__init__.py"
INSTALLERS = {
    "pip": ".venv/bin/python -B -m pip install -q --no-compile -e .",
    "uv": f"{shlex.quote(find_uv_bin())} pip install -q --no-build-isolation --python .venv/bin/python -e .",
}


@pytest.fixture
def tide(empty_project):
    """A project with a src layout. Its test is red, and only an install makes its package importable."""
    empty_project.write("pyproject.toml", PYPROJECT)
    empty_project.write("src/tide/__init__.py", "HEIGHT = 1\n")
    empty_project.write("tests/test_tide.py", TEST)
    empty_project.write(".gitignore", ".venv\n.env\n__pycache__\n")
    empty_project.commit()
    return empty_project


def new_environment(project, folder):
    """Returns its folder of packages."""
    assert project.run(sys.executable, "-m", "venv", "--without-pip", folder).code == 0
    return editable.sites_of(folder)[0]


def contents(folder):
    files = [path for path in folder.rglob("*") if "__pycache__" not in path.parts]
    return {path: path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes() for path in files}


@pytest.mark.parametrize("installer", INSTALLERS)
def test_an_editable_install_follows_the_worktree_and_a_new_install_stays_there(tide, installer):
    venv = tide.root / ".venv"
    new_environment(tide, venv)
    lend(venv, tide.base / "lent", "pip", "hatchling", "editables")
    tide.env.update(OFFLINE)
    assert tide.run("sh", "-c", INSTALLERS[installer]).code == 0
    before = contents(venv)
    agent = tide.scripted(f"{INSTALLERS[installer]} && {MENDS}")
    ran = tide.loop("--worktree", "--until", f".venv/bin/{UNITTEST}", *agent)
    assert ran.ending == (0, "verified", 1), ran
    assert contents(venv) == before
    assert tide.read("src/tide/__init__.py") == "HEIGHT = 1\n"


@pytest.mark.parametrize("reached_by", ["PATH", "its full path", "poetry"])
def test_an_environment_outside_the_checkout_imports_the_worktree(tide, reached_by):
    outside = tide.base / "environment"
    (new_environment(tide, outside) / "tide.pth").write_text(f"{tide.root}/src\n")
    check = UNITTEST
    if reached_by == "PATH":
        tide.env["PATH"] = f"{outside}/bin:{tide.env['PATH']}"
    elif reached_by == "its full path":
        check = f"{outside}/bin/{UNITTEST}"
    else:  # as Poetry does, this stand-in prefers an activated environment to its own
        running = f'shift; PATH="${{VIRTUAL_ENV:-{outside}}}/bin:$PATH" exec "$@"'
        tide.write("../tools/poetry", f'#!/bin/sh\n[ "$1" = env ] && echo {outside} && exit\n{running}\n')
        tide.write("poetry.lock", "")
        tide.commit()
        tide.env["PATH"] = f"{tide.base}/tools:{tide.env['PATH']}"
        check = f"poetry run {UNITTEST}"
    before = contents(outside)
    assert tide.loop("--worktree", "--until", check, *tide.scripted(MENDS)).ending == (0, "verified", 1)
    assert contents(outside) == before


def test_a_check_that_imports_the_checkout_is_refused_and_the_cure_can_be_pasted(tide):
    outside = tide.base / "environment"
    (new_environment(tide, outside) / "tide.pth").write_text(f"{tide.root}/src\n")
    tide.write("../tools/runner", f"#!/bin/sh\nexec $(cat {tide.base}/prefix)/bin/{UNITTEST}\n")
    tide.write("../prefix", str(outside))  # so that no text of the check names the environment
    tide.env["PATH"] = f"{tide.base}/tools:{tide.env['PATH']}"
    ran = tide.loop("--worktree", "--until", "runner", *tide.scripted(MENDS))
    assert (ran.code, tide.calls()) == (7, []), ran
    assert "imports src/tide/__init__.py from your checkout" in ran.json["reason"]

    cure = ran.json["next"].partition(": ")[2]
    assert cure.startswith("PYTHONPATH="), ran
    assert tide.run("sh", "-c", cure, env=with_loop_on_the_path(tide)).code == 0


def with_loop_on_the_path(project):
    return {"PATH": f"{LOOP.parent}:{project.env['PATH']}"}


def test_a_large_ignored_folder_is_named_and_the_cure_can_be_pasted(project):
    project.write(".gitignore", "data\n")
    project.commit()
    with open(project.write("data/big", ""), "wb") as file:
        file.truncate(21 * 2**20)
    ran = project.loop(
        "--best-of", "2", "--until", "cat data/big >/dev/null && test -f done", *project.scripted("touch done")
    )
    assert (ran.code, project.calls()) == (7, []), ran

    cure = ran.json["next"].partition(": ")[2]
    assert "--setup" in cure
    resumed = project.run("sh", "-c", f"{cure} --json", env=with_loop_on_the_path(project))
    assert resumed.code == 0, resumed
    assert files_on(project, resumed.json["branch"]) == {".gitignore", "verificar.sh", "done"}


def test_a_workspaces_own_package_resolves_to_the_worktree(empty_project):
    project = empty_project
    project.write("package.json", json.dumps({"name": "root", "workspaces": ["packages/*"]}))
    project.write("packages/tide/package.json", json.dumps({"name": "tide", "version": "1.0.0"}))
    project.write("packages/tide/index.js", "exports.height = 1\n")
    project.write("packages/app/package.json", json.dumps({"name": "app", "dependencies": {"tide": "workspace:*"}}))
    project.write("packages/app/check.js", "process.exit(require('tide').height - 2)\n")
    project.write(".gitignore", "node_modules\n")
    assert project.run("bun", "install").code == 0
    project.commit()
    before = contents(project.root / "packages"), contents(project.root / "node_modules")
    agent = project.scripted("bun install && echo 'exports.height = 2' >packages/tide/index.js")
    assert project.loop("--worktree", "--until", "node packages/app/check.js", *agent).ending == (0, "verified", 1)
    assert (contents(project.root / "packages"), contents(project.root / "node_modules")) == before


def test_a_write_to_an_installed_file_reaches_neither_the_user_nor_the_packages_cache(project):
    project.write(".gitignore", "node_modules\n")
    project.commit()
    cached = project.write("../cache/index.js", "original")
    (project.root / "node_modules/left").mkdir(parents=True)
    (project.root / "node_modules/left/index.js").hardlink_to(cached)
    agent = project.scripted("echo patched >>node_modules/left/index.js; cp node_modules/left/index.js done")
    branch = project.loop("--worktree", *agent).json["branch"]
    assert project.git("show", f"{branch}:done") == "originalpatched"
    assert cached.read_text() == "original"
    assert not worktrees(project)
    assert not list((project.state / copies.POOL).glob("[!.]*"))


@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_dotenv_file_is_there_for_the_check_and_stays_off_the_branch(project, is_ignored):
    project.write(".gitignore", ".env\n" if is_ignored else "")
    project.commit()
    project.write(".env", "MODE=test\n")
    agent = project.scripted("touch done; git add -A; git commit -qm all")
    ran = project.loop("--worktree", "--until", "grep -q MODE .env && test -f done", *agent)
    assert ran.ending == (0, "verified", 1)
    assert ".env" not in project.git("log", "--format=", "--name-only", ran.json["branch"]).split()


def test_an_environment_that_git_does_not_ignore_is_copied_too(project):
    project.write("venv/pyvenv.cfg", "")
    project.write("venv/bin/runner", "#!/bin/sh\ntest -f done\n")
    ran = project.loop("--worktree", "--until", "venv/bin/runner", *project.scripted("touch done"))
    assert ran.ending == (0, "verified", 1)
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", "done"}


def test_a_check_that_names_the_checkout_is_refused(project):
    ran = project.loop("--worktree", "--until", f"cd {project.root} && ./verificar.sh", *project.scripted("touch done"))
    assert (ran.code, project.calls()) == (7, [])
