"""The phases of a run, and the events that move it between them.

                 RoundStarted              Worked
       CHECKED ---------------> WORKING ------------> UNCHECKED
        ^   ^                   | |  ^                   |
        |   +-------------------+ |  | RoundStarted      |
        |   Worked, turned away   v  |                   |
        |                   Idled IDLE                   |
        +------------------------------------------------+
                              Verdict

The tester's call is a phase too, TESTING. Its answer leads to UNCHECKED.

A run begins UNCHECKED. Only a CHECKED or an IDLE run can begin a round or end well.

Being stopped is not a phase. A stop closes an open round first, and a resume goes on from the phase that it left.
"""

from enum import Enum

from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event, Idled, Resumed, RoundStarted, Woke, WorkBrought, Worked
from untilgreen.core.run.review import UserAccepted
from untilgreen.core.run.tester_calls import HiddenTestsKept, TesterEnded, TesterStarted


class Phase(Enum):
    UNCHECKED = "unchecked"  # the tree may have changed since the last verdict
    CHECKED = "checked"  # the next step is a decision
    WORKING = "working"  # a round is open
    TESTING = "testing"  # the tester is at work
    IDLE = "idle"  # in a gate: checked, and waiting for the user's next message; the clock stands still


def next_phase(phase: Phase, event: Event) -> Phase:
    match event:
        case RoundStarted():
            return Phase.WORKING
        case Worked():
            return Phase.CHECKED if event.turned_away else Phase.UNCHECKED
        case TesterStarted():
            return Phase.TESTING
        case TesterEnded(answer=None):  # it is called again, and the work is judged after that call
            return Phase.CHECKED
        case WorkBrought() | TesterEnded() | HiddenTestsKept() | UserAccepted():
            return Phase.UNCHECKED
        case Verdict():
            return Phase.CHECKED
        case Idled():
            return Phase.IDLE
        case Resumed(recheck=True) | Woke(recheck=True) if phase not in (Phase.WORKING, Phase.TESTING):
            return Phase.UNCHECKED
        case Resumed() if phase is Phase.IDLE:
            return Phase.CHECKED
    return phase
