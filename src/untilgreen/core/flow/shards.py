"""Merge the journals of a comparison that was run in shards."""

from collections.abc import Sequence

from msgspec.structs import replace

from untilgreen.core import text
from untilgreen.core.errors import UsageError
from untilgreen.core.events import Event, Stopped
from untilgreen.core.flow.events import FlowResumed, FlowStarted
from untilgreen.core.flow.state import fold
from untilgreen.core.records import Stop


def merge_shards(shards: Sequence[Sequence[Event]]) -> list[Event]:
    """Join the shards of a comparison. The whole is `completed` only if every shard is there and was completed."""
    histories = _by_number(shards)
    states = {number: fold(history) for number, history in histories.items()}
    first = next(iter(states.values())).started
    nodes, count = tuple(node for state in states.values() for node in state.started.nodes), first.shard[1]
    merged: list[Event] = [replace(first, nodes=nodes, shard=(1, 1), merged=tuple(states))]
    problems = [Stop("blocked", f"Shard {n}/{count} is missing.") for n in range(1, count + 1) if n not in states]
    for number, state in states.items():
        # As if each had been resumed from the one before, so that their times add up.
        merged.append(FlowResumed({}, (), state.jobs, state.owner, time=state.started_at, alive_until=0))
        merged += histories[number][1:]
        stop = state.stop or Stop("interrupted", "Its runner died.", signal=2)
        if stop.outcome != "completed":
            problems.append(stop._replace(reason=f"Shard {number}/{count}: {stop.reason}"))
    ending = Stop("completed", f"Measured {text.plural(len(nodes), 'trial')} in {text.plural(count, 'shard')}.")
    if problems:
        ending = problems[0]._replace(reason=" ".join(stop.reason for stop in problems))
    return [*merged, Stopped(*ending, time=merged[-1].time)]


def _by_number(shards: Sequence[Sequence[Event]]) -> dict[int, Sequence[Event]]:
    found, comparisons = {}, set()
    for history in shards:
        first = history[0]
        if not (isinstance(first, FlowStarted) and first.kind == "compare"):
            raise UsageError("Only the shards of a comparison can be merged. Report on other runs one at a time.")
        number, count = first.shard
        comparisons.add((first.fingerprint, count))
        if len(comparisons) > 1:
            cure = "Run each with the same file, commit and options."
            raise UsageError(f"These are shards of different comparisons. {cure}")
        if number in found:
            raise UsageError(f"Shard {number}/{count} is given twice. Name each shard once.")
        found[number] = history
    return dict(sorted(found.items()))
