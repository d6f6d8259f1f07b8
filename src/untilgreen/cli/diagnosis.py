"""Try a set-up the way that a run would use it, without a run: the findings of `loop doctor`."""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from untilgreen import agents
from untilgreen.core.errors import LoopError
from untilgreen.core.settings import Settings
from untilgreen.core.text import duration, listed, one_line, plural
from untilgreen.engine import config, driver
from untilgreen.hooks.install import OLDEST, installations, is_older
from untilgreen.system import places
from untilgreen.system.children import Command
from untilgreen.system.git import git, git_text, names
from untilgreen.system.secrets import check_environment
from untilgreen.system.snapshots import CACHES
from untilgreen.system.streams import Tail
from untilgreen.system.supervisor import Supervisor
from untilgreen.system.workspace import Workspace, is_repository
from untilgreen.verify import conventions, frozen, holdout, project
from untilgreen.verify.check import Checker, Report, require_startable, run_checks
from untilgreen.verify.conventions import Globs

TESTED = {"pi": "1.10.0", "omp": "18.2.3", "claude": "2.1.358", "codex": "0.177.3"}
SLOW_CHECK_SECONDS = 120


class Finding(NamedTuple):
    level: Literal["ok", "note", "WARN", "FAIL"]
    topic: str
    text: str
    cure: str = ""

    @classmethod
    def refusing(cls, topic: str, error: LoopError) -> "Finding":
        """An error's first sentence is its cause, and the rest its cure."""
        cause, *cure = re.split(r"(?<=\.)\s+", str(error), maxsplit=1)
        return cls("FAIL", topic, cause, "".join(cure))


def _agent(name: str, cwd: Path, chosen: bool) -> Iterator[Finding]:
    install = agents.adapter(name).INSTALL
    if not agents.installed(name):
        yield Finding("note", name, "not on PATH", f"To use it: {install}")
        return
    output = Tail(2000)
    try:
        started = Supervisor().run(Command([name, "--version"], cwd, os.environ), 30, [output.write]).code == 0
    except OSError:
        started = False
    if not (started and (found := re.search(r"\d+\.\d+\.\d+", output.text()))):
        failure = f"`{name} --version` failed: {one_line(output.text())}"
        yield Finding("FAIL" if chosen else "WARN", name, failure, f"Reinstall it: {install}")
        return
    version = found[0]
    if is_older(version, OLDEST[name]):
        yield Finding("WARN", name, f"{version}; the gate needs {OLDEST[name]}", f"Upgrade it: {install}")
    elif is_older(version, TESTED[name]):
        yield Finding("note", name, f"{version}, older than the tested {TESTED[name]}", f"Upgrade it: {install}")
    else:
        yield Finding("ok", name, version + f" (tested with {TESTED[name]})" * (version != TESTED[name]))
    installed = [str(path) for path in installations(name, cwd)]
    if name == "pi" and installed[1:]:
        yield Finding("WARN", name, f"pi will not load the gate twice: {listed(installed)}", "Take one of them out.")
    elif installed:
        yield Finding("ok", name, "the gate is installed")
    else:
        yield Finding("note", name, "the gate is not installed", f"To loop from inside {name}: loop install {name}")


def _machine(root: Path) -> Iterator[Finding]:
    yield Finding("ok", "machine", f"{git_text(root, '--version')}; runs are kept in {places.private_folder('runs')}")
    if not is_repository(root):
        yield Finding("note", "machine", f"{root} is no git repository", "For tickets, graphs and --commit: git init")


def _chosen_agent(settings: Settings, cwd: Path) -> Iterator[Finding]:
    driver.preflight_agent(settings, cwd)
    name = settings.agent_cmd or settings.agent
    yield Finding("ok", "agent", f"a run would use {name}; its key and its model were not tried")


def _files(root: Path) -> set[str]:
    """All that git would not ignore. An empty repository elsewhere makes that work outside one too."""
    with tempfile.TemporaryDirectory() as empty:
        git(root, "init", "-q", "--bare", empty)
        where = [] if is_repository(root) else [f"--git-dir={empty}", "--work-tree=."]
        caches = (f"--exclude={pattern}" for pattern in CACHES)
        return set(names(git(root, *where, "ls-files", "-zco", "--exclude-standard", *caches)))


def _check(settings: Settings, workspace: Workspace, cwd: Path) -> Iterator[Finding]:
    require_startable(settings, cwd)
    if claim := workspace.live_claim():
        yield Finding("WARN", "check", f"not tried: run {claim.run} is working here", "Wait for it, or `loop stop` it.")
        return
    yield Finding("ok", "check", f"{' and '.join(settings.checks)} can start; running it twice")
    checker = Checker(Supervisor("doctor"), cwd, check_environment(settings.hide_keys), settings.check_timeout)
    before, started = _files(workspace.root), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        first = run_checks(checker, settings, Path(folder) / "check.log")
        seconds = time.monotonic() - started
        if first.failure.startswith("timed out"):
            yield Finding("FAIL", "check", first.failure, "Turn off any watch mode, or raise --check-timeout.")
            return
        second = run_checks(checker, settings, Path(folder) / "check.log")
    yield from _answers(first, second)
    if seconds > min(SLOW_CHECK_SECONDS, settings.check_timeout / 2):
        cure = "Every round waits for it. Check less, and leave the rest to --holdout; or raise --check-timeout."
        yield Finding("WARN", "check", f"it takes {duration(seconds)}", cure)
    else:
        yield Finding("ok", "check", f"it takes {duration(seconds)}")
    if written := sorted(_files(workspace.root) - before):
        yield Finding("note", "check", f"it writes {listed(written)}", "Add its output to .gitignore.")


def _answers(first: Report, second: Report) -> Iterator[Finding]:
    said = [f"red ({report.failure})" if report.failure else "green" for report in (first, second)]
    if first.green != second.green:
        cure = "A run would stop at a lucky green. Mend the flaky test, or what one check leaves for the next."
        yield Finding("FAIL", "check", f"two answers for one tree: {said[0]}, then {said[1]}", cure)
    elif re.search(r"^exit 12[67]|(command|\d: \S+:) not found|No module named '?pytest", first.failure):
        yield Finding(
            "WARN", "check", f"{said[0]}, which looks like a missing program", "Install it, or mend its name."
        )
    elif first.signature != second.signature:
        cure = "A stuck run will go on to its cap. Fix the order and the seeds of the tests."
        yield Finding("WARN", "check", f"{said[0]} both times, but with different output", cure)
    else:
        cure = "Green now proves nothing about a new task: write its test first." * first.green
        yield Finding("ok", "check", f"the same answer twice: {said[0]}", cure)
    if first.tally.runners:
        counted = f"{plural(first.tally.ran, 'test')} ran ({', '.join(first.tally.runners)})"
        yield Finding("ok", "guards", f"{counted}; a green with fewer will not count")
    else:
        cure = "Have the check write a JUnit report, and name it with --junit FILE."
        yield Finding("note", "guards", "no known test summary, so skipped tests would go unnoticed", cure)


def _guards(settings: Settings, root: Path, cwd: Path) -> Iterator[Finding]:
    files = _files(root)
    protected, allowed = Globs(settings.protect, root, cwd), Globs(settings.allow, root, cwd)
    deciding = frozen.deciding_files(settings.checks, root, cwd, project.load(root, cwd))
    fixed = {path for path in deciding if (root / path).exists()} | {path for path in files if path in protected}
    watched = {path for path in files if conventions.kind(path)} - fixed
    for name, paths in (("frozen", fixed), ("watched", watched)):
        if guarded := sorted(path for path in paths if path not in allowed):
            yield Finding("ok", "guards", f"{name}: {listed(guarded, 12)}")
        else:
            yield Finding("note", "guards", f"no file is {name}", "Name the files that decide with --protect GLOB.")
    for pattern in (pattern for pattern in settings.protect if not pattern.startswith("!")):
        if not any(map(Globs([pattern], root, cwd).__contains__, files)):
            yield Finding("WARN", "guards", f"protect {pattern} matches no file in sight of git", "Check its spelling.")


def _holdout(command: str | None, root: Path, cwd: Path) -> Iterator[Finding]:
    path = holdout.file_for(root)
    if not command:
        yield Finding("note", "hold-out", "there is none", f"For a hidden check, write its command in {path}")
        return
    try:
        holdout.vet(command, root, cwd)
        yield Finding("ok", "hold-out", f"its command is in {path}")
    except LoopError:  # whose message quotes the command, and an agent may be reading this
        cure = "It must start, lie outside the workspace and be named in no file there. `loop run` says which."
        yield Finding("FAIL", "hold-out", f"a run would refuse the command in {path}", cure)


def findings(workspace: Workspace, cwd: Path, given: Mapping[str, Any]) -> Iterator[Finding]:
    """`given` are options by Option.key. A fault in one part does not keep the others from being tried."""
    root = workspace.root
    parts, chosen = {}, None
    try:
        plan = config.plan(cwd, given)
        chosen = plan.settings.agent
        parts["agent"] = _chosen_agent(plan.settings, cwd)
        parts["check"] = _check(plan.settings, workspace, cwd)
        parts["guards"] = _guards(plan.settings, root, cwd)
        parts["hold-out"] = _holdout(plan.holdout, root, cwd)
    except LoopError as error:
        parts["settings"] = iter([Finding.refusing("settings", error)])
    installations = {name: _agent(name, cwd, name == chosen) for name in TESTED}
    for topic, part in {"machine": _machine(root), **installations, **parts}.items():
        try:
            yield from part
        except LoopError as error:
            yield Finding.refusing(topic, error)
