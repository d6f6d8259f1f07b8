"""The time and the disk that worktrees take, for real environments of over 300 MB from your package registry."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import Figure, ratio, repository, seconds
from tests.support import LOOP, Project, finish, wait_for
from untilgreen.system import places

PYTHON_PACKAGES = ("numpy==2.2.6", "scipy==1.15.3", "pandas==2.2.3", "matplotlib==3.10.3")
NODE_PACKAGES = {"next": "15.3.3", "react": "19.1.0", "react-dom": "19.1.0", "typescript": "5.8.3", "jest": "29.7.0"}
LEAST_MEGABYTES = 300
WORKTREES = 8
REPEATS = 3


def install(project: Project, *argv: object) -> float:
    """Run an installer with the user's own variables, which name the registry. Returns its time."""
    started = time.perf_counter()
    ran = subprocess.run([*map(str, argv)], cwd=project.root, capture_output=True, text=True)
    if ran.returncode:
        raise RuntimeError(f"{argv} exited with {ran.returncode}: {ran.stderr[-2000:]}")
    return time.perf_counter() - started


def with_pip(project: Project) -> Callable[[], float]:
    """Fetch the wheels, and return a function that installs them anew."""
    wheels = project.base / "wheels"
    install(project, sys.executable, "-m", "pip", "download", "--dest", wheels, *PYTHON_PACKAGES)

    def reinstall() -> float:
        install(project, sys.executable, "-m", "venv", "--clear", "--without-pip", ".venv")
        pip = [sys.executable, "-m", "pip", "--python", ".venv", "install"]
        return install(project, *pip, "--no-index", "--find-links", wheels, *PYTHON_PACKAGES)

    return reinstall


def with_npm(project: Project) -> Callable[[], float]:
    """Fill a cache, and return a function that installs from it anew."""
    project.write("package.json", json.dumps({"private": True, "dependencies": NODE_PACKAGES}))
    options = ["--cache", project.base / "npm-cache", "--no-audit", "--no-fund", "--ignore-scripts"]
    options.append("--omit-lockfile-registry-resolved=false")  # without those URLs, `npm ci` asks the registry
    install(project, "npm", "install", *options)

    def reinstall() -> float:
        places.remove_tree(project.root / "node_modules")
        return install(project, "npm", "ci", "--offline", *options)

    return reinstall


def megabytes(*folders: Path) -> float:
    """du counts a file with several hard links once."""
    total = subprocess.check_output(["du", "-skc", *map(str, folders)], text=True).splitlines()[-1]
    return int(total.split()[0]) / 1024


def seconds_until_the_check(project: Project, needed: str) -> float:
    """Time a whole start. Nothing is left of an earlier worktree, so every file is copied."""
    stamp = project.base / "stamp"
    stamp.unlink(missing_ok=True)
    check = f"test -e {needed} && {{ test -e {stamp} || touch {stamp}; }}"
    started = time.time()
    seconds(project, LOOP, "--worktree", "--until", check, "--agent-cmd", "false")
    return stamp.stat().st_mtime - started


def megabytes_of_all_worktrees(project: Project, needed: str) -> float:
    """Measure the state folder while every try waits in its worktree."""
    go = project.base / "go"
    agent = f"touch {project.base}/ready-$LOOP_PART; until [ -e {go} ]; do sleep 1; done; touch done"
    check = f"test -e {needed} && test -e done"
    runner = project.start(LOOP, "--best-of", WORKTREES, "-j", WORKTREES, "--until", check, "--agent-cmd", agent)
    wait_for(lambda: len(list(project.base.glob("ready-*"))) == WORKTREES, seconds=600, pause=0.5)
    size = megabytes(project.state)
    go.touch()
    ran = finish(runner)
    if ran.code:
        raise RuntimeError(f"The tries were not verified: {ran}")
    return size


def figures_of(name: str, fetch: Callable[[Project], Callable[[], float]], needed: str) -> Iterator[Figure]:
    """`needed` is a file of the environment, which the check looks for."""
    with repository() as project:
        reinstall = fetch(project)
        project.write(".gitignore", ".venv\nnode_modules\n")
        project.commit()
        installs = []
        starts = []
        for _ in range(REPEATS):
            installs.append(reinstall())
            os.sync()  # or the worktree would wait for the installer's writes
            starts.append(seconds_until_the_check(project, needed))
        size = megabytes(project.root / Path(needed).parts[0])
        if size < LEAST_MEGABYTES:
            raise RuntimeError(f"The environment of {name} has only {size:.0f} MB.")
        figure = f"a worktree against an install by {name}, {size:.0f} MB"
        yield ratio(figure, statistics.median(starts), statistics.median(installs), at_most=0.25)

        together = megabytes_of_all_worktrees(project, needed)
        figure = f"the disk of {WORKTREES} worktrees against one environment of {name}"
        yield Figure(figure, together / size, "times", f"{together:.0f} MB against {size:.0f} MB", at_most=2)


def figures() -> Iterator[Figure]:
    yield from figures_of("pip", with_pip, ".venv/bin/f2py")
    yield from figures_of("npm", with_npm, "node_modules/.bin/next")
