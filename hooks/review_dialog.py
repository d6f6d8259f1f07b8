"""The dialog for a run that needs review.

The run has stopped, so the engine does not wait for the answer, and the dialog stays until somebody comes.
"""

from untilgreen.core import State
from untilgreen.hooks import cards
from untilgreen.hooks.channel import Question
from untilgreen.views import review
from untilgreen.views.closing import what_is_to_be_reviewed
from untilgreen.views.document import safe_line

# The topics
DECISION = "review"
REMARK = "remark"

ACCEPT = "Accept"
SEND_BACK = "Send back"
STOP = "Stop"
REMARK_QUESTION = Question("What should the agent change?", topic=REMARK)
_CHOICES = (ACCEPT, SEND_BACK, STOP)


def question(state: State) -> Question:
    reason, *details = what_is_to_be_reviewed(state)
    lines = cards.lines_of("\n".join(details))
    lines += cards.lines_of_evidence(review.evidence_with_the_diff(state))
    title = safe_line(f"Needs review: {reason}")
    # The dialog may open while the user is typing, and their Enter must not accept anything.
    return Question(title, _CHOICES, lines=lines, preselected=_CHOICES.index(STOP), topic=DECISION)
