"""From a fresh clone or a package to a verified run. These reach the package index."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.entries import rounds
from tests.support import AGENT_BIN, ROOT, finish

# What pip needs to find its index, which the clean environment would take away.
PIP = {name: value for name, value in os.environ.items() if name.upper().startswith(("PIP_", "SSL_", "REQUESTS_"))}
PIP |= {name: value for name, value in os.environ.items() if name.upper().endswith("_PROXY") or name == "HOME"}
PIP["PIP_COMPILE"] = "0"


@pytest.fixture
def clone(project):
    """The working tree as git would hand it out."""
    folder = project.base / "a clone"
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: os.path.lexists(ROOT / name), listed.split("\0")[:-1]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "clone"]):
        project.git("-C", folder, *command)
    del project.env["LOOP_VENV"]
    project.env.update(PATH="/usr/bin:/bin", TMPDIR=str(project.base))
    return folder


def required_by(name):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield requirement.name
            yield from required_by(requirement.name)


def lend_dependencies(venv, folder):
    """Show `venv` our own copies of what the package declares, and nothing else. The clone's test fetches them."""
    folder.mkdir()
    files = (file for name in set(required_by("untilgreen")) for file in metadata.files(name))
    for top, file in {file.parts[0]: file for file in files if file.parts[0] not in ("..", "__pycache__")}.items():
        (folder / top).symlink_to(file.dist.locate_file(top))
    (next(venv.glob("lib/*/site-packages")) / "lent.pth").write_text(f"{folder}\n")


def test_a_clone_sets_itself_up_once_and_needs_no_agent(project, clone):
    link = project.base / "loop"
    link.symlink_to("a clone/bin/loop")
    env = {**PIP, "LOOP_PYTHON": sys.executable}
    starts = [project.start(launcher, "--version", env=env) for launcher in (link, clone / "bin" / "loop")]
    first, second = map(finish, starts)
    assert first.code == second.code == 0 and (first.err + second.err).count("setting up") == 1, (first, second)
    assert project.run(link, "--version").err == ""
    ran = project.run(link, "demo", "--json")
    assert ran.ending == (0, "verified", 2) and "REPLAY" in ran.err
    assert project.records("started")[0]["settings"]["agent"] == (
        "pi" if shutil.which("pi", path="/usr/bin") else "builtin"
    )
    assert project.git("-C", clone, "status", "--porcelain") == ""


def test_the_package_works_without_the_checkout(project, clone):
    venv, wheels = project.base / "venv", project.base / "wheels"

    def pip(*args):
        ran = project.run(sys.executable, "-m", "pip", "--python", venv, "-q", *args, env=PIP)
        assert ran.code == 0, ran

    def use():
        away = clone.rename(project.base / "away")
        assert project.run(venv / "bin" / "loop", "demo", "--json").ending == (0, "verified", 2)
        assert project.run(venv / "bin" / "untilgreen", "install", "pi").code == 0
        ran = project.run("pi", "-p", "--until", "./verificar.sh", stdin="make the file")
        assert ran.code == 0 and "green after round 1" in ran.err, ran
        assert project.run(venv / "bin" / "loop", "install", "pi", "--remove").code == 0
        (project.root / "done").unlink()
        away.rename(clone)

    project.env["PATH"] = f"{AGENT_BIN}:{project.env['PATH']}"
    project.model("pi", rounds("touch done", "touch done"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    lend_dependencies(venv, project.base / "lent")
    pip("wheel", "--no-deps", "-w", wheels, clone)
    (wheel,) = wheels.iterdir()
    tracked = project.git("-C", clone, "ls-files", "hooks", "extensions", "examples/tienda", "src/untilgreen").split(
        "\n"
    )
    wanted = {
        "untilgreen/" + name.removeprefix("src/untilgreen/").replace("examples/", "demo/")
        for name in tracked
        if not (clone / name).is_symlink()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == wanted
    pip("install", wheel)
    use()
    pip("uninstall", "-y", "untilgreen")
    pip("install", f"git+{clone.as_uri()}")
    use()


def test_without_python_the_launcher_says_what_to_install(project):
    ran = project.run(
        "/bin/sh", ROOT / "bin" / "loop", env={"PATH": "/nowhere", "LOOP_VENV": str(project.base / "new")}
    )
    assert ran.code == 2 and "Python 3.10 or newer was not found" in ran.err
