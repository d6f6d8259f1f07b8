"""Tell a flow about the run of one of its parts: the rounds, and what they spend."""

from untilgreen.core import State
from untilgreen.core.events import Event, Resumed, RoundStarted, Spent, Started
from untilgreen.core.flow.events import PartRan, PartSpent
from untilgreen.engine.context import Look, Watcher
from untilgreen.flows.part_spec import Link


class Progress(Watcher):
    def __init__(self, link: Link) -> None:
        self._link = link
        self._display = link.watcher()

    def recorded(self, event: Event, state: State) -> None:
        if isinstance(event, Spent):
            self._link.record(PartSpent(self._link.part, event.usage))
        elif isinstance(event, Started | Resumed | RoundStarted):
            self._link.record(PartRan(self._link.part, state.run, state.round))
        if not isinstance(event, Started | Resumed):  # the flow announces its parts itself
            self._display.recorded(event, state)

    def show(self, kind: str, text: str) -> None:
        self._display.show(kind, text)

    def has_a_person(self) -> bool:
        return self._display.has_a_person()

    def look_at_tests(self, diff: str) -> Look:
        return self._display.look_at_tests(diff)
