"""A run's events in the words that a host shows."""

from untilgreen.core import State, one_line
from untilgreen.core.events import Event, Started
from untilgreen.system import mask_text
from untilgreen.views import lines


def describe(event: Event, state: State) -> str:
    """Write the notice for one event. The first shows check and task apart, since they were typed as one line."""
    line, settings = lines.describe(event, state), state.settings
    if not isinstance(event, Started):
        return line
    parts = [*(f"Check: {check}" for check in settings.checks), f"Task: {settings.task}"]
    return "\n".join([line, *(one_line(mask_text(part)) for part in parts)])
