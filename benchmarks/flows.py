"""The cost of scheduling. The agent is a shell command, so no model is involved."""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.measuring import Figure, ratio, repository, seconds
from tests.flows.dask_cluster import Cluster
from tests.support import LOOP

COMPARISON = """\
trials = 4
until = "test -f done"
agent-cmd = "sleep 2; touch done"
[arm.a]
[arm.b]
"""


def chain(length: int) -> str:
    """Agent loops that each change a file, so every node makes a worktree, a run, a commit and a branch."""
    lines = [f'until = "grep -qx n{length - 1} latest"', "agent-cmd = 'echo $LOOP_PART > latest'"]
    for number in range(length):
        lines += [f"[node.n{number}]", 'prompt = "Go."', f'until = "grep -qx n{number} latest"']
        lines += [f'needs = "n{number - 1}"'] if number else []
    return "\n".join(lines)


def seconds_for(command: str, content: str, *flags: str) -> float:
    """The wall time of the command on that file, in a new repository."""
    with repository() as project:
        project.write("flow.toml", content)
        project.commit()
        elapsed = seconds(project, LOOP, command, "flow.toml", *flags)
        parts = project.loop("status", project.run_folder().name, "--json").json["parts"]
    if any(part["outcome"] != "verified" for part in parts):
        raise RuntimeError(f"loop {command} did not verify every part: {parts}")
    return elapsed


def on_a_cluster() -> Figure:
    """Two workers on loopback, with four slots each. Their start is not timed."""
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
        cluster.have_workers(2, slots=4)
        flags = ("--cluster", cluster.address, "-j")
        serial = seconds_for("compare", COMPARISON, *flags, "1")  # mostly sleep, so it is steady
        parallel = statistics.median(seconds_for("compare", COMPARISON, *flags, "8") for _ in range(5))
    return ratio("8 trials of a 2 s agent, one by one against 8 worker slots", serial, parallel, at_least=4)


def figures() -> Iterator[Figure]:
    serial, parallel = (seconds_for("compare", COMPARISON, "-j", jobs) for jobs in ("1", "8"))
    yield ratio("8 trials of a 2 s agent, one by one against -j 8", serial, parallel, at_least=5)
    yield on_a_cluster()
    small, large = (seconds_for("graph", chain(length)) / length for length in (20, 200))
    yield ratio("a node of 200 against a node of 20", large, small, at_most=1.5)
