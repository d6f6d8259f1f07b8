"""A run's events in the words that a host shows."""

from untilgreen.core import State, one_line
from untilgreen.core.events import Event, Started
from untilgreen.system import mask_text
from untilgreen.views import lines


def describe(event: Event, state: State) -> str:
    """Write the notice for one event. The first notice repeats the check and the task, as they were parsed."""
    line = lines.describe(event, state)
    if not isinstance(event, Started):
        return line
    details = [f"Check: {check}" for check in state.settings.checks]
    details.append(f"Task: {state.settings.task}")
    shown = [one_line(mask_text(detail)) for detail in details]
    return "\n".join([line, *shown])
