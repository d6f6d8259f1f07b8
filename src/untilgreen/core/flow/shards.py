"""Merge the journals of a comparison that was run in shards."""

from collections.abc import Sequence

from msgspec.structs import replace

from untilgreen.core import text
from untilgreen.core.errors import UsageError
from untilgreen.core.events import Event, Stopped
from untilgreen.core.flow.events import FlowResumed, FlowStarted, Node
from untilgreen.core.flow.state import FlowState, fold
from untilgreen.core.records import Stop

DIFFERENT_COMPARISONS = (
    "These are shards of different comparisons: their comparison file, commit, options or release of untilgreen "
    "differ. Run every shard with the same file, commit, options and release."
)


def merge_shards(shards: Sequence[Sequence[Event]]) -> list[Event]:
    """Join the shards of a comparison. The whole is `completed` only if every shard is there and was completed."""
    histories = _by_number(shards)
    states = {number: fold(history) for number, history in histories.items()}
    nodes: list[Node] = []
    for state in states.values():
        nodes += state.started.nodes
    first = states[min(states)].started
    _, shard_count = first.shard

    merged: list[Event] = [replace(first, nodes=tuple(nodes), shard=(1, 1), merged=tuple(states))]
    for number, state in states.items():
        # Each shard reads as a resume of the previous shard, so that their times add up.
        merged.append(FlowResumed({}, (), state.jobs, state.owner, time=state.started_at, alive_until=0))
        merged += histories[number][1:]
    ending = _ending(states, shard_count, len(nodes))
    return [*merged, Stopped(*ending, time=merged[-1].time)]


def _ending(states: dict[int, FlowState], shard_count: int, trial_count: int) -> Stop:
    """Return the outcome of the first missing or unfinished shard, with the reasons of all such shards."""
    problems = []
    for number in range(1, shard_count + 1):
        if number not in states:
            problems.append(Stop("blocked", f"Shard {number}/{shard_count} is missing."))
    for number, state in states.items():
        stop = state.stop or Stop("interrupted", "Its runner died.", signal=2)
        if stop.outcome != "completed":
            problems.append(stop._replace(reason=f"Shard {number}/{shard_count}: {stop.reason}"))
    if problems:
        return problems[0]._replace(reason=" ".join(stop.reason for stop in problems))
    return Stop("completed", f"Measured {text.plural(trial_count, 'trial')} in {text.plural(shard_count, 'shard')}.")


def _by_number(shards: Sequence[Sequence[Event]]) -> dict[int, Sequence[Event]]:
    """Sort the shards by number, and refuse shards that do not belong together."""
    histories = {}
    comparisons = set()
    for history in shards:
        started = history[0]
        if not (isinstance(started, FlowStarted) and started.kind == "compare"):
            raise UsageError("Only the shards of a comparison can be merged. Report on other runs one at a time.")
        number, count = started.shard
        comparisons.add((started.fingerprint, count))
        if len(comparisons) > 1:
            raise UsageError(DIFFERENT_COMPARISONS)
        if number in histories:
            raise UsageError(f"Shard {number}/{count} is given twice. Name each shard once.")
        histories[number] = history
    return dict(sorted(histories.items()))
