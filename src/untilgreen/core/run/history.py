"""A run's journal as a table of its rounds, for views."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import events
from untilgreen.core.events import Checked, Event, Undone, Worked
from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Usage
from untilgreen.core.run.state import State


class Round(NamedTuple):
    """One row of a run's table; round 0 is the start."""

    number: int
    started_at: float
    before: str  # the snapshot that the agent started from
    tree: str  # the one that it left
    work: Worked | None = None
    verdict: Checked | None = None
    usage: Usage = Usage()
    undone: Texts = ()
    measured: events.Measured | None = None


def rounds(history: Iterable[Event]) -> list[Round]:
    """List every round, for views. Attempts that were repeated under one number make one row."""
    state, rows = State(), dict[int, Round]()
    for event in history:
        state.apply(event)
        if isinstance(event, events.Idled):
            rows.pop(state.round + 1, None)
        elif state.tree:
            row = rows.get(state.round) or Round(state.round, state.now, state.tree, state.tree)
            rows[state.round] = _with_event(row, event)
    return list(rows.values())


def _with_event(row: Round, event: Event) -> Round:
    match event:
        case Worked() if row.work:
            changed = tuple(sorted({*row.work.changed, *event.changed}))
            work = replace(event, changed=changed, seconds=row.work.seconds + event.seconds)
            return row._replace(work=work, tree=event.tree)
        case Worked():
            return row._replace(work=event, tree=event.tree)
        case Checked() if not event.reused:
            return row._replace(verdict=event)
        case Undone():
            return row._replace(undone=event.files)
        case events.Measured() if event.kept or event.why or not row.measured:
            return row._replace(measured=event)
        case events.Spent():
            return row._replace(usage=row.usage.plus(Usage(**event.usage)))
    return row
