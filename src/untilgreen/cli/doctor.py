"""`loop doctor`: try a set-up the way that a run would use it, without a run."""

import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from untilgreen import agents
from untilgreen.cli import common
from untilgreen.core import FORMAT, Arguments, Scope, Settings, duration, listed, plural
from untilgreen.core.errors import AgentError, LoopError, UsageError
from untilgreen.core.options import parser
from untilgreen.engine import config, confinement
from untilgreen.engine.entries import driver
from untilgreen.hooks.install import OLDEST, installations, is_older
from untilgreen.judge import Checker, Evidence, GuardedFiles, Verdict, Verifier, require_startable
from untilgreen.judge.check import shell_analysis
from untilgreen.judge.files import conventions
from untilgreen.judge.files.conventions import Globs
from untilgreen.judge.stages import holdout
from untilgreen.system import Checkout, Supervisor, Workspace, adopt_orphans, is_repository, places
from untilgreen.system.git.commands import git_text
from untilgreen.views.closing import UNCLEAN_SUITE
from untilgreen.views.terminal import say

TESTED = {"pi": "1.10.0", "omp": "18.2.3", "claude": "2.1.358", "codex": "0.177.3"}
SLOW_CHECK_SECONDS = 120


@common.command(*parser.within(Scope.DOCTOR))
def doctor_command(arguments: Arguments) -> int:
    """loop doctor [options]

    Find faults in the set-up: the agents, the gate, the check (which is run twice)
    and the guards. No model is called. Exits 1 if something would stop a run.
    """
    if arguments.words:
        raise UsageError('`loop doctor` takes no argument. To try a check, write --until "CMD".')
    adopt_orphans()
    found, as_json = [], arguments.values.get("json")
    with tempfile.TemporaryDirectory() as scratch:
        for finding in findings(common.workspace(), common.here(), arguments.values, Path(scratch)):
            found.append(finding)
            shown = f"{finding.level:<5} {finding.topic:<9} {finding.text}" + (finding.cure and f"\n-> {finding.cure}")
            say(shown.replace("\n", "\n" + " " * 16), sys.stderr if as_json else sys.stdout)
    failed = any(finding.level == "FAIL" for finding in found)
    if as_json:
        common.print_json({"format": FORMAT, "ok": not failed, "findings": [finding._asdict() for finding in found]})
    return int(failed)


class Diagnosis(NamedTuple):
    level: Literal["ok", "note", "WARN", "FAIL"]
    topic: str
    text: str
    cure: str = ""

    @classmethod
    def refusing(cls, topic: str, error: LoopError) -> "Diagnosis":
        """Take an error's first sentence for its cause, and the rest for its cure."""
        cause, *cure = re.split(r"(?<=\.)\s+", str(error), maxsplit=1)
        return cls("FAIL", topic, cause, "".join(cure))


def _agent(name: str, cwd: Path, chosen: bool) -> Iterator[Diagnosis]:
    install = agents.adapter(name).INSTALL
    if not agents.installed(name):
        yield Diagnosis("note", name, "not on PATH", f"To use it: {install}")
        return
    try:
        found = re.search(r"\d+\.\d+\.\d+", agents.version(name, cwd))
        failure = f"`{name} --version` failed: it names no version"
    except AgentError as error:
        found, failure = None, str(error)
    if not found:
        yield Diagnosis("FAIL" if chosen else "WARN", name, failure, f"Reinstall it: {install}")
        return
    version = found[0]
    if is_older(version, OLDEST[name]):
        yield Diagnosis("WARN", name, f"{version}; the gate needs {OLDEST[name]}", f"Upgrade it: {install}")
    elif is_older(version, TESTED[name]):
        yield Diagnosis("note", name, f"{version}, older than the tested {TESTED[name]}", f"Upgrade it: {install}")
    else:
        yield Diagnosis("ok", name, version if version == TESTED[name] else f"{version} (tested with {TESTED[name]})")
    yield from _gate(name, cwd)


def _gate(name: str, cwd: Path) -> Iterator[Diagnosis]:
    installed = [str(path) for path in installations(name, cwd)]
    if name == "pi" and installed[1:]:
        yield Diagnosis("WARN", name, f"pi will not load the gate twice: {listed(installed)}", "Take one of them out.")
    elif installed:
        yield Diagnosis("ok", name, "the gate is installed")
    else:
        yield Diagnosis("note", name, "the gate is not installed", f"To loop from inside {name}: loop install {name}")


def _machine(root: Path) -> Iterator[Diagnosis]:
    yield Diagnosis("ok", "machine", f"{git_text(root, '--version')}; runs are kept in {places.private_folder('runs')}")
    if not is_repository(root):
        yield Diagnosis("note", "machine", f"{root} is no git repository", "For tickets, graphs and --commit: git init")


def _chosen_agent(settings: Settings, cwd: Path) -> Iterator[Diagnosis]:
    driver.preflight(settings, cwd)
    name = settings.agent_cmd or settings.agent
    yield Diagnosis("ok", "agent", f"a run would use {name}; its key and its model were not tried")


def _snapshotted_files(files: GuardedFiles) -> set[str]:
    return set(files.snapshots.files(files.hidden.first_snapshot()))


def _check(verifier: Verifier, workspace: Workspace) -> Iterator[Diagnosis]:
    """Take a baseline and judge the same tree against it, as a run would."""
    checkout, settings = verifier.checker.checkout, verifier.checker.settings
    require_startable(settings, checkout.cwd)
    if claim := workspace.live_claim():
        cure = "Wait for it, or `loop stop` it."
        yield Diagnosis("WARN", "check", f"not tried: run {claim.run} is working here", cure)
        return
    yield Diagnosis("ok", "check", f"{' and '.join(settings.checks)} can start; running it twice")
    before = _snapshotted_files(verifier.files)
    baseline, first = verifier.baseline()
    if first.evidence.timed_out:
        yield Diagnosis("FAIL", "check", first.failure, "Turn off any watch mode, or raise --check-timeout.")
        return
    second = verifier.verify(first.tree, baseline)
    yield from _answers(first.evidence, second.evidence)
    yield from _old_failures(first, settings)
    if first.holds and second.dodged:
        yield Diagnosis("WARN", "guards", f"a green would not count: {second.dodged}", "Mend that before a run.")
    yield from _plumbing(settings.until, checkout.cwd)
    seconds = sum(ran.exit.seconds for ran in first.evidence.commands)
    is_slow = seconds > min(SLOW_CHECK_SECONDS, settings.check_timeout / 2)
    cure = "Every round waits for it. Check less, and leave the rest to --holdout; or raise --check-timeout."
    yield Diagnosis("WARN" if is_slow else "ok", "check", f"it takes {duration(seconds)}", cure if is_slow else "")
    if written := sorted(baseline.check_outputs - before - checkout.snapshots.sight.notes.hidden):
        yield Diagnosis("note", "check", f"it writes {listed(written)}", "Add its output to .gitignore.")


def _old_failures(first: Verdict, settings: Settings) -> Iterator[Diagnosis]:
    if first.tests and (failing := first.tests.still_failing):
        cure = "" if settings.excuses_old_failures else UNCLEAN_SUITE
        yield Diagnosis("note", "check", f"these tests fail: {listed(failing)}", cure)


def _plumbing(checks: tuple[str, ...], cwd: Path) -> Iterator[Diagnosis]:
    if any(shell_analysis.hides_the_status(check, cwd) for check in checks):
        yield Diagnosis("WARN", "check", "a pipe hides its exit status", "Put `set -o pipefail;` before the pipe.")
    if any(shell_analysis.holds_output_back(check, cwd) for check in checks):
        cure = "Print it when the tests pass too, or name a report with --junit FILE; else a green may need review."
        yield Diagnosis("WARN", "check", "it holds its runner's output back", cure)


def _answers(first: Evidence, second: Evidence) -> Iterator[Diagnosis]:
    said = [f"red ({report.failure})" if report.failure else "green" for report in (first, second)]
    if first.green != second.green:
        cure = "A run would stop at a lucky green. Mend the flaky test or what one check leaves for the next, "
        cure += "or pass --retries N."
        yield Diagnosis("FAIL", "check", f"two answers for one tree: {said[0]}, then {said[1]}", cure)
    elif re.search(r"^exit 12[67]|(command|\d: \S+:) not found|No module named '?pytest", first.failure):
        cure = "Install it, or mend its name."
        yield Diagnosis("WARN", "check", f"{said[0]}, which looks like a missing program", cure)
    elif first.signature != second.signature:
        cure = "A stuck run will go on to its cap. Fix the order and the seeds of the tests."
        yield Diagnosis("WARN", "check", f"{said[0]} both times, but with different output", cure)
    else:
        cure = "Green now proves nothing about a new task: write its test first." if first.green else ""
        yield Diagnosis("ok", "check", f"the same answer twice: {said[0]}", cure)
    if first.tally.runners:
        counted = f"{plural(first.tally.ran, 'test')} ran ({', '.join(first.tally.runners)})"
        held_to = "without one of them, by name," if first.results.names_all else "with fewer"
        yield Diagnosis("ok", "guards", f"{counted}; a green {held_to} will not count")
    else:
        cure = "Have the check write a JUnit report, and name it with --junit FILE."
        yield Diagnosis("note", "guards", "no known test summary, so skipped tests would go unnoticed", cure)


def _guards(files: GuardedFiles) -> Iterator[Diagnosis]:
    checkout, in_sight = files.checkout, _snapshotted_files(files)
    frozen = {path for path, entry in files.to_freeze(()).items() if entry}
    frozen.update(path for path in in_sight if path in files.protected)
    for name, paths in (("frozen", frozen), ("watched", set(filter(conventions.kind, in_sight)) - frozen)):
        if guarded := sorted(path for path in paths if path not in files.allowed):
            yield Diagnosis("ok", "guards", f"{name}: {listed(guarded, 12)}")
        else:
            yield Diagnosis("note", "guards", f"no file is {name}", "Name the files that decide with --protect GLOB.")
    for glob in files.settings.protect:
        if not (glob.startswith("!") or any(map(Globs([glob], checkout.root, checkout.cwd).__contains__, in_sight))):
            yield Diagnosis("WARN", "guards", f"protect {glob} matches no file", "Check its spelling.")


def _holdout(command: str | None, root: Path, cwd: Path) -> Iterator[Diagnosis]:
    path = holdout.file_for(root)
    if not command:
        yield Diagnosis("note", "hold-out", "there is none", f"For a hidden check, write its command in {path}")
        return
    try:
        holdout.vet(command, root, cwd)
        yield Diagnosis("ok", "hold-out", f"its command is in {path}")
    except LoopError:  # whose message quotes the command, and an agent may be reading this
        cure = "It must start, lie outside the workspace and be named in no file there. `loop run` says which."
        yield Diagnosis("FAIL", "hold-out", f"a run would refuse the command in {path}", cure)


def findings(workspace: Workspace, cwd: Path, given: Mapping[str, Any], scratch: Path) -> Iterator[Diagnosis]:
    """Try each part of the set-up; a fault in one does not keep the others from being tried."""
    root, parts, chosen = workspace.root, dict[str, Iterator[Diagnosis]](), None
    try:
        plan = config.plan(cwd, given)
        chosen, checkout = plan.settings.agent, Checkout(cwd, Workspace(root, scratch), Supervisor("doctor"))
        verifier = Verifier(Checker(checkout, plan.settings))
        confinement.Confinement(checkout, lambda: confinement.Situation(plan.settings, plan.holdout), say)
        parts["sandbox"] = (Diagnosis(*found) for found in confinement.diagnosis(plan.settings, cwd))
        parts["agent"] = _chosen_agent(plan.settings, cwd)
        parts["check"] = _check(verifier, workspace)
        parts["guards"] = _guards(verifier.files)
        parts["hold-out"] = _holdout(plan.holdout, root, cwd)
    except LoopError as error:
        parts["settings"] = iter([Diagnosis.refusing("settings", error)])
    installed = {name: _agent(name, cwd, name == chosen) for name in TESTED}
    for topic, part in {"machine": _machine(root), **installed, **parts}.items():
        try:
            yield from part
        except LoopError as error:
            yield Diagnosis.refusing(topic, error)
