"""What a round costs with an instant agent: in time, in memory, in guarding, late in a run and in a large tree."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any
from unittest import mock

import psutil

from benchmarks.measuring import (
    INSTANT_AGENT,
    Figure,
    hook_event,
    in_turns,
    ratio,
    repository,
    require_rounds,
    round_times,
    seconds,
)
from tests.support import LOOP, Project, finish
from untilgreen.engine import Context, config
from untilgreen.engine.entries import driver
from untilgreen.judge.files.ignored_files import IgnoredFiles
from untilgreen.judge.guards import rules


def mean_round(project: Project, rounds: int) -> float:
    return statistics.mean(round_times(project, "--agent-cmd", INSTANT_AGENT, "--max", rounds + 1))


def against_status(project: Project, files: int, rounds: int, at_most: float) -> Figure:
    ours, status = in_turns(5, lambda: mean_round(project, rounds), lambda: seconds(project, "git", "status"))
    return ratio(f"a round against git status, {files:,} files", ours, status, at_most=at_most)


def peak_megabytes(project: Project, agent: str) -> float:
    process = project.start(LOOP, "--agent-cmd", agent, "--max", "1")
    runner, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, runner.memory_info().rss)
        time.sleep(0.002)
    if (ran := finish(process)).code != 1:
        raise RuntimeError(ran.err)
    return peak / 1e6


def memory(project: Project) -> Figure:
    loud, quiet = (peak_megabytes(project, agent) for agent in ("yes 'a line of talk' | head -c 300000000", "sleep 1"))
    detail = f"{loud / quiet:.2f} times the {quiet:.1f} MB with a silent agent"
    return Figure("memory while the agent prints 300 MB", loud, "MB", detail, at_most=60)


def time_in_guards(project: Project, agent: str, outcome: str) -> float:
    """Time the guards inside a real one-round run, with the search for the ignored files that they need."""
    spent, run = [], None

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            started = time.perf_counter()
            found = list(function(*args))
            spent.append((time.perf_counter() - started) * run.state.round)  # the baseline is no round
            return found

        return call

    (project.root / "done").unlink(missing_ok=True)
    with ExitStack() as patches:
        patches.enter_context(mock.patch.dict(os.environ, project.env, clear=True))
        patches.enter_context(mock.patch.object(rules, "GUARDS", [*map(timed, rules.GUARDS)]))
        patches.enter_context(mock.patch.object(IgnoredFiles, "search", timed(IgnoredFiles.search)))
        run = driver.start(config.plan(project.root, {"agent_cmd": agent, "max": 1}), Context())
        state = driver.drive(run)
    if state.ending.outcome != outcome:
        raise RuntimeError(state.stop)
    return sum(spent)


def guarding(project: Project) -> Figure:
    green, red, status = in_turns(
        15,
        lambda: time_in_guards(project, "touch done", "verified"),
        lambda: time_in_guards(project, "echo $LOOP_RUN_ID > work", "capped"),
        lambda: seconds(project, "git", "status"),
    )
    detail = f"{red * 1000:.1f} ms in a red one; git status takes {status * 1000:.1f} ms"
    return Figure("guarding a green round, 1,000 files", green * 1000, "ms", detail, at_most=15)


def late_in_the_driver() -> Figure:
    with repository() as project:
        runs = [round_times(project, "--agent-cmd", INSTANT_AGENT, "--max", 211) for _ in range(3)]
    late, early = (statistics.mean(t for run in runs for t in run[at - 9 : at + 9]) for at in (200, 10))
    return ratio("round 200 against round 10, driver", late, early, at_most=1.3)


def late_in_the_gate() -> Figure:
    """Each decision of a Stop hook is a new process, which must rebuild the run from its journal."""
    with repository() as old, repository() as young:
        for project, rounds in ((old, 189), (young, 0)):
            hook_event(project, "UserPromptSubmit")
            for _ in range(rounds):
                hook_event(project, "Stop")
        late, early = in_turns(19, lambda: hook_event(old, "Stop"), lambda: hook_event(young, "Stop"))
        require_rounds(old, 209)
    return ratio("round 200 against round 10, Stop hook", late, early, at_most=1.3)


def figures() -> Iterator[Figure]:
    with repository(1000) as project:
        yield against_status(project, 1000, rounds=50, at_most=8)
        yield from (measure(project) for measure in (memory, guarding))
    yield from (measure() for measure in (late_in_the_driver, late_in_the_gate))
    with repository(50_000) as project:
        yield against_status(project, 50_000, rounds=10, at_most=3)
