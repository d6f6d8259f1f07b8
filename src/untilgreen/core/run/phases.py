"""The phases of a run, and the events that move it between them.

                 RoundStarted              Worked
       CHECKED ---------------> WORKING ------------> UNCHECKED
        ^   ^                   | |  ^                   |
        |   +-------------------+ |  | RoundStarted      |
        |   Worked, turned away   v  |                   |
        |                   Idled IDLE                   |
        +------------------------------------------------+
                              Verdict

A run begins UNCHECKED. Only a CHECKED or an IDLE run can begin a round or end well.

Being stopped is not a phase. A stop closes an open round first, and a resume goes on from the phase that it left.
"""

from enum import Enum

from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event, Idled, Resumed, RoundStarted, Woke, WorkBrought, Worked


class Phase(Enum):
    UNCHECKED = "unchecked"  # the tree may have changed since the last verdict
    CHECKED = "checked"  # the next step is a decision
    WORKING = "working"  # a round is open
    IDLE = "idle"  # in a gate: checked, and waiting for the user's next message; the clock stands still


def next_phase(phase: Phase, event: Event) -> Phase:
    match event:
        case RoundStarted():
            return Phase.WORKING
        case Worked():
            return Phase.CHECKED if event.turned_away else Phase.UNCHECKED
        case WorkBrought():
            return Phase.UNCHECKED
        case Verdict():
            return Phase.CHECKED
        case Idled():
            return Phase.IDLE
        case Resumed(recheck=True) | Woke(recheck=True) if phase is not Phase.WORKING:
            return Phase.UNCHECKED
        case Resumed() if phase is Phase.IDLE:
            return Phase.CHECKED
    return phase
