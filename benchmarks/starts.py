"""What starting the program costs, against starting Python."""

import sys
import time
from collections.abc import Iterator

from benchmarks.measuring import Figure, hook_event, in_turns, ratio, repository, require_rounds, seconds
from tests.support import LOOP, Project

REPEATS = 30


def to_first_call(project: Project) -> float:
    """Until the agent's program has started: the launcher, the snapshot and the baseline check are all in it."""
    started = time.time()
    seconds(project, LOOP, "--agent-cmd", "bash -c 'echo $EPOCHREALTIME' > ../called", "--max", 1, expect=1)
    return float((project.base / "called").read_text()) - started


def figures() -> Iterator[Figure]:
    with repository() as driven, repository() as gated:
        hook_event(gated, "UserPromptSubmit")
        start, decision, python = in_turns(
            REPEATS,
            lambda: to_first_call(driven),
            lambda: hook_event(gated, "Stop"),
            lambda: seconds(driven, sys.executable, "-c", "pass"),
        )
        require_rounds(gated, REPEATS + 1)
    yield ratio("start to the first agent call, against python -c pass", start, python)
    yield ratio("a Stop hook's decision, against python -c pass", decision, python)
