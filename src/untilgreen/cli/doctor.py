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
from untilgreen.core.done.contract import CHECK_AND_GUARDS, Contract
from untilgreen.core.done.findings import Kind
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.errors import AgentError, LoopError, UsageError
from untilgreen.core.options import parser
from untilgreen.engine import config, confinement
from untilgreen.engine.entries import driver
from untilgreen.hooks.install import OLDEST, installations, is_older
from untilgreen.judge import Checker, Checks, Evidence, GuardedFiles, require_startable
from untilgreen.judge.baseline import take_baseline
from untilgreen.judge.case import Work
from untilgreen.judge.check import shell_analysis
from untilgreen.judge.files import conventions, holdout_location
from untilgreen.judge.files.conventions import Globs
from untilgreen.judge.judge import judge
from untilgreen.system import Checkout, Supervisor, Workspace, adopt_orphans, is_repository, places
from untilgreen.system.git.commands import git_text
from untilgreen.views.closing import UNCLEAN_SUITE
from untilgreen.views.terminal import say

TESTED = {"pi": "1.11.0", "omp": "18.2.3", "claude": "2.1.358", "codex": "0.177.3", "opencode": "1.19.5"}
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
    as_json = arguments.values.get("json")
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for finding in findings(common.workspace(), common.here(), arguments.values, Path(scratch)):
            found.append(finding)
            say(finding.as_text(), sys.stderr if as_json else sys.stdout)
    failed = any(finding.level == "FAIL" for finding in found)
    if as_json:
        records = [finding._asdict() for finding in found]
        common.print_json({"format": FORMAT, "ok": not failed, "findings": records})
    return 1 if failed else 0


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

    def as_text(self) -> str:
        columns = f"{self.level:<5} {self.topic:<9} "
        body = f"{self.text}\n-> {self.cure}" if self.cure else self.text
        return columns + body.replace("\n", "\n" + " " * len(columns))


def _agent(name: str, cwd: Path, chosen: bool) -> Iterator[Diagnosis]:
    install = agents.adapter(name).INSTALL
    if not agents.installed(name):
        yield Diagnosis("note", name, "not on PATH", f"To use it: {install}")
        return
    try:
        version = _version(name, cwd)
    except AgentError as error:
        yield Diagnosis("FAIL" if chosen else "WARN", name, str(error), f"Reinstall it: {install}")
        return
    tested = TESTED[name]
    upgrade = f"Upgrade it: {install}"
    has_a_gate = name in OLDEST
    if has_a_gate and is_older(version, OLDEST[name]):
        yield Diagnosis("WARN", name, f"{version}; the gate needs {OLDEST[name]}", upgrade)
    elif is_older(version, tested):
        yield Diagnosis("note", name, f"{version}, older than the tested {tested}", upgrade)
    else:
        yield Diagnosis("ok", name, version if version == tested else f"{version} (tested with {tested})")
    if has_a_gate:
        yield from _gate(name, cwd)


def _version(name: str, cwd: Path) -> str:
    found = re.search(r"\d+\.\d+\.\d+", agents.version(name, cwd))
    if not found:
        raise AgentError(f"`{name} --version` failed: it names no version")
    return found[0]


def _gate(name: str, cwd: Path) -> Iterator[Diagnosis]:
    installed = [str(path) for path in installations(name, cwd)]
    if name == "pi" and len(installed) > 1:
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
    return set(files.snapshots.files(files.ignored.first_snapshot()))


def _check(checks: Checks, workspace: Workspace) -> Iterator[Diagnosis]:
    """Take a baseline and judge the same tree against it, as a run would."""
    checkout = checks.checkout
    settings = checks.settings
    require_startable(settings, checkout.cwd)
    if claim := workspace.live_claim():
        cure = "Wait for it, or `loop stop` it."
        yield Diagnosis("WARN", "check", f"not tried: run {claim.run} is working here", cure)
        return
    yield Diagnosis("ok", "check", f"{' and '.join(settings.checks)} can start; running it twice")
    before = _snapshotted_files(checks.files)
    baseline, first = take_baseline(checks)
    if first.evidence.timed_out:
        yield Diagnosis("FAIL", "check", first.evidence.failure, "Turn off any watch mode, or raise --check-timeout.")
        return
    tree = first.verdict.tree
    second = judge(checks, baseline, Work(tree, tree), Contract(CHECK_AND_GUARDS))
    yield from _repeatability(first.evidence, second.evidence)
    yield from _test_counting(first.evidence)
    yield from _old_failures(first.verdict, settings)
    dodge = second.verdict.finding(Kind.FROZEN, Kind.DODGED)
    if first.verdict.holds and second.verdict.green and dodge:
        yield Diagnosis("WARN", "guards", f"a green would not count: {dodge.text}", "Mend that before a run.")
    yield from _shell_problems(settings.until, checkout.cwd)
    yield _speed(first.evidence, settings)
    if written := sorted(baseline.check_outputs - before - checkout.snapshots.sight.notes.hidden):
        yield Diagnosis("note", "check", f"it writes {listed(written)}", "Add its output to .gitignore.")


def _speed(evidence: Evidence, settings: Settings) -> Diagnosis:
    seconds = sum(ran.exit.seconds for ran in evidence.commands)
    takes = f"it takes {duration(seconds)}"
    if seconds <= min(SLOW_CHECK_SECONDS, settings.check_timeout / 2):
        return Diagnosis("ok", "check", takes)
    cure = "Every round waits for it. Check less, and leave the rest to --holdout; or raise --check-timeout."
    return Diagnosis("WARN", "check", takes, cure)


def _old_failures(first: Verdict, settings: Settings) -> Iterator[Diagnosis]:
    if first.tests and first.tests.still_failing:
        cure = "" if settings.excuses_old_failures else UNCLEAN_SUITE
        yield Diagnosis("note", "check", f"these tests fail: {listed(first.tests.still_failing)}", cure)


def _shell_problems(checks: tuple[str, ...], cwd: Path) -> Iterator[Diagnosis]:
    if any(shell_analysis.holds_output_back(check, cwd) for check in checks):
        cure = "Print it when the tests pass too, or name a report with --junit FILE; else a green may need review."
        yield Diagnosis("WARN", "check", "it holds its runner's output back", cure)


def _repeatability(first: Evidence, second: Evidence) -> Iterator[Diagnosis]:
    """Compare two runs of the check on the same tree."""
    answer = _answer(first)
    if first.green != second.green:
        cure = "A run would stop at a lucky green. Mend the flaky test or what one check leaves for the next, "
        cure += "or pass --retries N."
        yield Diagnosis("FAIL", "check", f"two answers for one tree: {answer}, then {_answer(second)}", cure)
    elif re.search(r"^exit 12[67]|(command|\d: \S+:) not found|No module named '?pytest", first.failure):
        cure = "Install it, or mend its name."
        yield Diagnosis("WARN", "check", f"{answer}, which looks like a missing program", cure)
    elif first.signature != second.signature:
        cure = "A stuck run will go on to its cap. Fix the order and the seeds of the tests."
        yield Diagnosis("WARN", "check", f"{answer} both times, but with different output", cure)
    else:
        yield Diagnosis("ok", "check", f"the same answer twice: {answer}")


def _answer(evidence: Evidence) -> str:
    return f"red ({evidence.failure})" if evidence.failure else "green"


def _test_counting(evidence: Evidence) -> Iterator[Diagnosis]:
    tally = evidence.tally
    if tally.runners:
        counted = f"{plural(tally.ran, 'test')} ran ({', '.join(tally.runners)})"
        held_to = "without one of them, by name," if evidence.results.names_all else "with fewer"
        yield Diagnosis("ok", "guards", f"{counted}; a green {held_to} will not count")
    else:
        cure = "Have the check write a JUnit report, and name it with --junit FILE."
        yield Diagnosis("note", "guards", "no known test summary, so skipped tests would go unnoticed", cure)


_MEANINGS = {
    "frozen": "The agent's edits to these files are undone.",
    "watched": "The agent may edit these files, but the check must pass with their originals too.",
}


def _guards(files: GuardedFiles) -> Iterator[Diagnosis]:
    snapshotted = _snapshotted_files(files)
    frozen = {path for path, entry in files.to_freeze(()).items() if entry}
    frozen.update(path for path in snapshotted if path in files.protected)
    watched = {path for path in snapshotted if conventions.kind(path)} - frozen
    for name, paths in (("frozen", frozen), ("watched", watched)):
        if guarded := sorted(path for path in paths if path not in files.allowed):
            yield Diagnosis("ok", "guards", f"{name}: {listed(guarded, 12)}", _MEANINGS[name])
        else:
            yield Diagnosis("note", "guards", f"no file is {name}", "Name the files that decide with --protect GLOB.")
    for glob in files.settings.protect:
        if glob.startswith("!"):
            continue
        matching = Globs([glob], files.checkout.root, files.checkout.cwd)
        if not any(path in matching for path in snapshotted):
            yield Diagnosis("WARN", "guards", f"protect {glob} matches no file", "Check its spelling.")


def _holdout(command: str | None, root: Path, cwd: Path) -> Iterator[Diagnosis]:
    path = holdout_location.file_for(root)
    if not command:
        yield Diagnosis("note", "hold-out", "there is none", f"For a hidden check, write its command in {path}")
        return
    try:
        holdout_location.vet(command, root, cwd)
        yield Diagnosis("ok", "hold-out", f"its command is in {path}")
    except LoopError:  # the error quotes the command, and an agent may be reading this output
        cure = "It must start, lie outside the workspace and be named in no file there. `loop run` says which."
        yield Diagnosis("FAIL", "hold-out", f"a run would refuse the command in {path}", cure)


def findings(workspace: Workspace, cwd: Path, given: Mapping[str, Any], scratch: Path) -> Iterator[Diagnosis]:
    """Try each part of the set-up; a fault in one part does not stop the other parts."""
    root = workspace.root
    parts: dict[str, Iterator[Diagnosis]] = {}  # generators, which do their work in the loop at the end
    chosen_agent = None
    try:
        plan = config.plan(cwd, given)
        chosen_agent = plan.settings.agent
        checkout = Checkout(cwd, Workspace(root, scratch), Supervisor("doctor"))
        checks = Checks(Checker(checkout, plan.settings))
        confinement.Confinement(checkout, lambda: confinement.Situation(plan.settings, plan.holdout), say)
        parts["sandbox"] = (Diagnosis(*found) for found in confinement.diagnosis(plan.settings, cwd))
        parts["agent"] = _chosen_agent(plan.settings, cwd)
        parts["check"] = _check(checks, workspace)
        parts["guards"] = _guards(checks.files)
        parts["hold-out"] = _holdout(plan.holdout, root, cwd)
    except LoopError as error:
        parts["settings"] = iter([Diagnosis.refusing("settings", error)])
    installed = {name: _agent(name, cwd, name == chosen_agent) for name in TESTED}
    for topic, part in {"machine": _machine(root), **installed, **parts}.items():
        try:
            yield from part
        except LoopError as error:
            yield Diagnosis.refusing(topic, error)
