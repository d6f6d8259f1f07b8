"""A run's journal as a table of its rounds, for views."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import events
from untilgreen.core.done.tester import HiddenTests
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event, Undone, Worked
from untilgreen.core.options.settings import Texts
from untilgreen.core.ratchet.events import Measured
from untilgreen.core.records import Usage
from untilgreen.core.run.state import State
from untilgreen.core.run.tester_calls import HiddenTestsKept, TesterEnded


class Round(NamedTuple):
    """One row of a run's table; round 0 is the start."""

    number: int
    started_at: float
    before: str  # the snapshot that the agent started from
    tree: str  # the snapshot that the agent left
    work: Worked | None = None
    verdict: Verdict | None = None
    usage: Usage = Usage()
    undone: Texts = ()
    measured: Measured | None = None
    tester_seconds: float = 0
    hidden_tests: HiddenTests | None = None  # in the round after which the tester wrote them


def rounds(history: Iterable[Event]) -> list[Round]:
    """List every round, for views. Attempts that were repeated under one number make one row."""
    state = State()
    rows: dict[int, Round] = {}
    for event in history:
        state.apply(event)
        if isinstance(event, events.Idled):
            rows.pop(state.round + 1, None)
        elif state.tree:
            new_row = Round(state.round, state.now, state.tree, state.tree)
            row = rows.get(state.round, new_row)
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
        case Verdict():
            return row._replace(verdict=event)
        case Undone():
            return row._replace(undone=event.files)
        case Measured() if event.kept or event.why or not row.measured:
            return row._replace(measured=event)
        case TesterEnded():
            return row._replace(tester_seconds=row.tester_seconds + event.seconds)
        case HiddenTestsKept():
            return row._replace(hidden_tests=event.tests)
        case events.Spent():
            return row._replace(usage=row.usage.plus(Usage(**event.usage)))
    return row
