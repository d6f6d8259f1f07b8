"""The counts that make a run give up: rounds that change nothing, failures of the agent, waits, and warnings."""

from msgspec import Struct

from untilgreen.core.done.findings import KINDS, Kind, Response
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Waiting, Worked


class Streaks(Struct):
    idle: int = 0  # rounds in a row with no change
    same_failure: bool = False  # the last two rounds failed in the same way
    no_gain: set[int] = set()  # a ratchet's rounds since it last kept one
    failed: int = 0  # rounds in a row in which the agent failed
    warned: dict[Kind, set[int]] = {}  # the rounds that had each kind of finding that the agent is warned of
    denied: str = ""  # the latest permission that the agent was refused; it may not ask for it in every round
    # In the present outage of the provider
    waits: int = 0
    waited: float = 0
    waiting_until: float = 0  # the end of the wait since the last attempt, if there was a wait

    def worked(self, work: Worked) -> None:
        self.waiting_until = 0
        self.denied = work.denied or self.denied
        if not work.unfinished:
            self.end_outage()
            self.failed = self.failed + 1 if work.status == "failed" else 0

    def waiting(self, event: Waiting) -> None:
        self.waits += 1
        self.waited += event.seconds
        self.waiting_until = event.until

    def end_outage(self) -> None:
        self.waits = 0
        self.waited = 0
        self.waiting_until = 0

    def note_warnings(self, verdict: Verdict, round_number: int) -> None:
        for finding in verdict.findings:
            if KINDS[finding.kind].response is Response.WARN:
                self.warned.setdefault(finding.kind, set()).add(round_number)

    def count_round(self, work: Worked, same_failure: bool) -> None:
        self.same_failure = same_failure
        if work.changed:
            self.idle = 0
        elif same_failure:
            self.idle += 1
        else:
            self.idle = 1
