"""From a fresh clone or a package to a verified run. Dependencies are lent, so no package index is asked."""

import fcntl
import os
import pty
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import tomli
from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.entries import rounds
from tests.support import AGENT_BIN, QUICK_BIN, ROOT, finish, wait_for

LINKS = {"hooks": "hooks", "extensions": "extensions", "demo/tienda": "examples/tienda"}  # in the package: at the root
# pip reads the second the other way round: this turns isolation off.
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_CONFIG_FILE": os.devnull, "UV_OFFLINE": "1"}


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
    project.env.update(OFFLINE, PATH="/usr/bin:/bin", TMPDIR=str(project.base), LOOP_PYTHON=sys.executable)
    return folder


def required_by(name):
    if name == "untilgreen":  # what was installed may be older than the checkout
        declared = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    else:
        declared = metadata.requires(name) or ()
    for requirement in map(Requirement, declared):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield requirement.name
            yield from required_by(requirement.name)


def lend(venv, folder, *tools):
    """Show `venv`, which need not be made yet, our own copies of these tools and of what the package declares."""
    names = {*tools, *(name for needing in ("untilgreen", *tools) for name in required_by(needing))}
    folder.mkdir()
    files = (file for name in names for file in metadata.files(name))
    for top, file in {file.parts[0]: file for file in files if file.parts[0] not in ("..", "__pycache__")}.items():
        (folder / top).symlink_to(file.dist.locate_file(top))
    packages = venv / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    packages.mkdir(parents=True, exist_ok=True)
    (packages / "lent.pth").write_text(f"{folder}\n")
    return packages


@pytest.fixture
def packages(project, clone):
    """The site-packages of the clone's environment-to-be, with all that an installer would fetch."""
    return lend(clone / ".venv", project.base / "lent", "pip", "hatchling", "editables")


def put_uv_on_path(project, flags):
    project.write("../tools/uv", f'#!/bin/sh\nexec "{find_uv_bin()}" "$@" {flags}\n')
    project.env["PATH"] = f"{project.base / 'tools'}:{project.env['PATH']}"
    project.env["UV_DEFAULT_INDEX"] = project.home.as_uri()  # which has no packages


def test_a_clone_sets_itself_up_once_and_needs_no_agent(project, clone, packages):
    link = project.base / "loop"
    link.symlink_to("a clone/bin/loop")
    with open(clone / ".venv.lock", "w") as lock:  # held until both have come to it, so that they truly overlap
        fcntl.flock(lock, fcntl.LOCK_EX)
        starts = [project.start(launcher, "--version") for launcher in (link, clone / "bin" / "loop")]
        for start in starts:
            assert "waiting for another start" in start.stderr.readline()
    first, second = map(finish, starts)
    said = first.err + second.err
    assert first.code == second.code == 0, (first, second)
    assert said.count("setting up") == 1, (first, second)
    assert "installing with pip" in said
    again = project.run(link, "--version")
    assert again.err == ""
    assert first.out == second.out == again.out
    ran = project.run(link, "demo", "--json")
    assert ran.ending == (0, "verified", 2)
    assert "REPLAY" in ran.err
    assert project.records("started")[0]["settings"]["agent"] == (
        "pi" if shutil.which("pi", path="/usr/bin") else "builtin"
    )
    assert project.git("-C", clone, "status", "--porcelain") == ""


def test_a_first_start_takes_uv_and_leaves_everything_compiled(project, clone, packages):
    put_uv_on_path(project, "--no-deps --no-build-isolation")
    project.write("uv.toml", 'required-version = "==0.0.1"\n')  # the user's project has no say
    (packages / "dependency.py").touch()
    ran = project.run("sh", clone / "bin" / "loop", "--version", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert ran.code == 0, ran
    assert "installing with uv" in ran.err, ran
    assert "with pip" not in ran.err, ran
    assert ran.out.count("\n") == 1
    assert "\r" not in ran.err
    for source in (packages / "dependency.py", clone / "hooks/stop.py", clone / "src/untilgreen/cli/hook.py"):
        assert list(source.parent.glob(f"__pycache__/{source.stem}.*.pyc"))


def test_pip_takes_over_where_uv_finds_no_packages(project, clone, packages):
    put_uv_on_path(project, "")
    project.write(clone / ".venv/bin/pip", "")  # adding pip takes seconds, and the first test has done it
    ran = project.run(clone / "bin" / "loop", "--version")
    assert ran.code == 0, ran
    assert "uv failed" in ran.err, ran
    assert "installing with pip" in ran.err, ran


@pytest.fixture
def bootstrap(inside):
    """The names in bin/bootstrap.py, without the machine's own settings for pip."""
    names = runpy.run_path(str(ROOT / "bin" / "bootstrap.py"))["showing"].__wrapped__.__globals__
    names["PIP_SETTINGS"] = [name for name in names["PIP_SETTINGS"] if not name.startswith("/")]
    return names


@pytest.mark.parametrize(
    ("variables", "settings", "installer"),
    [
        ({}, "timeout = 60", "uv"),
        ({}, "index-url = file:///mirror", "pip"),
        ({"PIP_INDEX_URL": "file:///mirror"}, "", "pip"),
        ({"PIP_NO_INDEX": "1"}, "", "pip"),
        ({"UV_DEFAULT_INDEX": "file:///mirror"}, "index-url = file:///mirror", "uv"),
    ],
)
def test_uv_never_goes_past_an_index_that_only_pip_knows(
    inside, bootstrap, monkeypatch, variables, settings, installer
):
    inside.write("../home/.config/pip/pip.conf", f"[global]\n{settings}\n")
    for name, path in (("uv", "venv/bin/uv"), ("pip", "venv/bin/python"), ("", "venv/bin/pip")):
        inside.write(path, f'#!/bin/sh\necho {name} >>"{inside.root}/used"\n')
    for name, value in {**variables, "PATH": str(inside.root / "venv/bin")}.items():
        monkeypatch.setenv(name, value)
    bootstrap["install"](inside.root / "venv", "project")
    assert inside.read("used").split() == [installer]


@pytest.mark.parametrize(("connect", "sign"), [(os.pipe, "\nloop: waiting ("), (pty.openpty, "\rloop: waiting (")])
def test_a_long_step_shows_signs_of_life(bootstrap, monkeypatch, connect, sign):
    bootstrap["PIPE_SECONDS"] = 0.01
    reading, writing = connect()
    os.set_blocking(reading, False)
    seen = bytearray()
    with open(reading, "rb", buffering=0) as screen, open(writing, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        with bootstrap["showing"]("waiting"):
            wait_for(lambda: seen.extend(screen.read(4096) or b"") or b"s)" in seen)
    assert seen.decode().startswith(f"loop: waiting{sign}")


def whole_product(project, clone):
    """Each file that a wheel must hold, and whether it can be run."""
    places = {"": "src/untilgreen", **LINKS}
    return {
        str(Path("untilgreen", inside, name)): os.access(clone / folder / name, os.X_OK)
        for inside, folder in places.items()
        for name in project.git("-C", clone / folder, "ls-files").split("\n")
        if not (clone / folder / name).is_symlink()
    }


def contents(wheel):
    files = (file for file in zipfile.ZipFile(wheel).infolist() if "dist-info" not in file.filename)
    return sorted((file.filename, bool(file.external_attr >> 16 & 0o100)) for file in files)


def build(project, clone, *flags):
    """Run `python -m build`, which makes the wheel from the sdist unless it is asked for only one of them."""
    ran = project.run(sys.executable, "-m", "build", "--no-isolation", *flags, "--outdir", project.base / "dist", clone)
    assert ran.code == 0, ran
    return next(project.base.glob("dist/*.whl"))


@pytest.mark.slow
def test_the_package_works_without_the_checkout(project, clone):
    for litter in ("tests/real_agents/node_modules", "extensions/node_modules", ".venv", "examples/tienda/.venv"):
        project.write(clone / litter / "litter.py", "")
    (clone / ".gitignore").unlink()  # the build must not depend on it
    wheel = build(project, clone)
    assert contents(wheel) == sorted(whole_product(project, clone).items())
    with tarfile.open(next(project.base.glob("dist/*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert not [name for name in names if "litter" in name]
    # All that bin/loop and an editable install need, though an sdist has no links.
    assert {"bin/loop", *(f"src/{name}" for name, _ in contents(wheel))} <= names
    shutil.rmtree(clone)

    venv = project.base / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    lend(venv, project.base / "lent")
    ran = project.run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-compile", wheel)
    assert ran.code == 0, ran
    project.env["PATH"] = f"{QUICK_BIN}:{AGENT_BIN}:{project.env['PATH']}"
    project.model("pi", rounds("touch done"))
    assert project.run(venv / "bin" / "loop", "demo", "--json").ending == (0, "verified", 2)
    assert project.run(venv / "bin" / "untilgreen", "install", "pi").code == 0
    ran = project.run("pi", "-p", "--until", "./verificar.sh", stdin="make the file")
    assert ran.code == 0, ran
    assert project.records("stopped")[0]["outcome"] == "verified"
    assert project.run(venv / "bin" / "loop", "install", "pi", "--remove").code == 0


@pytest.mark.slow
def test_pip_builds_the_whole_product_from_a_git_url(project, clone):
    ran = project.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "wheels", f"git+{clone.as_uri()}")
    assert ran.code == 0, ran
    assert contents(next(project.root.glob("wheels/*.whl"))) == sorted(whole_product(project, clone).items())


@pytest.mark.slow
def test_a_copy_whose_links_became_files_builds_the_whole_product(project, clone):
    """That is how pip unpacks a zip archive of the repository."""
    wanted = sorted(whole_product(project, clone).items())
    for link in (clone / "src" / "untilgreen" / name for name in LINKS):
        target = os.readlink(link)
        link.unlink()
        link.write_text(target)
    assert contents(build(project, clone, "--wheel")) == wanted


def test_without_python_the_launcher_says_what_to_install(project):
    ran = project.run(
        "/bin/sh", ROOT / "bin" / "loop", env={"PATH": "/nowhere", "LOOP_VENV": str(project.base / "new")}
    )
    assert ran.code == 2
    assert "Python 3.10 or newer was not found" in ran.err
