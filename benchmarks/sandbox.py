"""What --sandbox adds to a round with an instant agent."""

import statistics
from collections.abc import Iterator
from functools import partial

from benchmarks.measuring import INSTANT_AGENT, Figure, in_turns, ratio, repository, round_times
from tests.support import Project

FROZEN = 20  # with verificar.sh


def mean_round(project: Project, *flags: str) -> float:
    # A glob of files, so that each is a mount of its own; a protected folder would be one in all.
    command = ["--agent-cmd", INSTANT_AGENT, "--protect", "*.rule", "--max", "21", *flags]
    return statistics.mean(round_times(project, *command))


def figures() -> Iterator[Figure]:
    with repository(1000) as project:
        for number in range(FROZEN - 1):
            project.write(f"rules/{number}.rule", "frozen\n")
        project.commit()
        confined, plain = in_turns(5, partial(mean_round, project, "--sandbox"), partial(mean_round, project))
    yield ratio(f"a confined round against a plain one, {FROZEN} frozen files", confined, plain, at_most=3)
