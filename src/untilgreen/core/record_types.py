"""The types of record that a journal may hold, by the value of their `type` key.

A run's journal may also hold the RECORDS of core/run/safekeeping.py.
"""

from untilgreen.core import events
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event
from untilgreen.core.flow import events as flow
from untilgreen.core.ratchet import events as ratchet
from untilgreen.core.run import review, tester_calls


def _by_tag(*types: type[Event]) -> dict[str, type[Event]]:
    return {str(event_type.__struct_config__.tag): event_type for event_type in types}


_JOB_RECORDS = _by_tag(events.Note, events.Woke, events.Stopped, events.Remarked)

RUN_RECORDS = _JOB_RECORDS | _by_tag(
    events.Started,
    events.Snapshot,
    events.Guarded,
    events.WorkBrought,
    events.Restored,
    events.RoundStarted,
    events.Spent,
    events.Undone,
    events.Worked,
    events.Waiting,
    events.Idled,
    events.Retasked,
    events.TranscriptRead,
    events.ChatStarted,
    events.ChatEnded,
    events.Resumed,
    events.Published,
    events.AgentChanged,
    events.TestsReturned,
    events.TestsAccepted,
    tester_calls.TesterStarted,
    tester_calls.TesterEnded,
    tester_calls.HiddenTestsKept,
    tester_calls.HiddenTestsRefused,
    review.UserAccepted,
    review.UserSentBack,
    Verdict,
    ratchet.Measured,
    ratchet.TakenBack,
    ratchet.BestJudged,
)

FLOW_RECORDS = _JOB_RECORDS | _by_tag(
    flow.FlowStarted,
    flow.PartStarted,
    flow.PartRan,
    flow.PartSpent,
    flow.PartEnded,
    flow.SentBack,
    flow.SentToMerge,
    flow.KeptGreen,
    flow.FlowPublished,
    flow.FlowResumed,
)
