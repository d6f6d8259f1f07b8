"""The values that events carry: usage, outcomes, counts of tests, versions of files, and an agent's reply."""

import re
from typing import Any, Literal, NamedTuple, TypedDict, cast

from msgspec import Struct

FORMAT = 1
# The modes of git. That of a submodule marks a file that is too large to store, or unreadable.
LINK, EXECUTABLE, REGULAR, UNSTORED = "120000", "100755", "100644", "160000"
EXIT_CODES = {
    "verified": 0,
    "accepted": 0,
    "completed": 0,
    "capped": 1,
    "usage_error": 2,
    "stuck": 3,
    "blocked": 3,
    "needs_review": 3,
    "tampered": 4,
    "holdout_failed": 5,
    "agent_error": 6,
    "check_error": 7,
    "internal_error": 70,
    "interrupted": 128,  # plus the signal
}
FINAL_OUTCOMES = ("verified", "accepted", "completed", "tampered", "holdout_failed")  # the rest can be resumed
FAULTS = ("usage_error", "check_error", "internal_error", "interrupted")  # they say nothing of the work
Status = Literal[
    "ok",
    "timeout",  # we ended it: out of time
    "budget",  # we ended it: out of tokens or money
    "cut",  # the run was interrupted
    "failed",  # it crashed, or gave no answer; another round may do better
    "limited",  # a rate limit, an outage or a usage limit: worth waiting for
    "refused",  # a bad key, no credit, an unknown model: waiting will not help
]


class UsageJson(TypedDict, total=False):
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cost: float | None
    estimated: bool  # this and the next are left out unless true
    partial: bool


class Usage(NamedTuple):
    """Tokens and cost. A figure that nobody reported is None, never 0."""

    input: int | None = None  # without the cached tokens
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None
    estimated: bool = False  # the cost comes from a price list, not from the agent
    partial: bool = False  # the total is known to miss something

    @property
    def tokens(self) -> int | None:
        known = [count for count in self[:4] if count is not None]
        return sum(known) if known else None

    @property
    def unpriced(self) -> bool:
        return bool(self.tokens) and not self.cost

    @property
    def cache_share(self) -> float | None:
        read = (self.tokens or 0) - (self.output or 0)
        return self.cache_read / read if read and self.cache_read is not None else None

    def plus(self, other: "Usage") -> "Usage":
        mixed = (self.unpriced and bool(other.cost)) or (other.unpriced and bool(self.cost))
        sums: list[Any] = [
            None if ours is None and theirs is None else (ours or 0) + (theirs or 0)
            for ours, theirs in zip(self[:5], other[:5], strict=True)
        ]
        return Usage._make([*sums, self.estimated or other.estimated, self.partial or other.partial or mixed])

    def to_json(self) -> UsageJson:
        cost = None if self.cost is None else round(self.cost, 10)
        stated = {key: value for key, value in self._replace(cost=cost)._asdict().items() if value is not False}
        return cast(UsageJson, stated)


class Stop(NamedTuple):
    outcome: str
    reason: str
    decided_by: str | None = None
    signal: int = 0
    interrupted_by: str = ""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.outcome, 1) + self.signal


RUNNER_DIED = Stop("interrupted", "The runner died.", signal=2)


class Tally(Struct, frozen=True):
    """What the test runners' closing lines add up to."""

    runners: tuple[str, ...] = ()
    ran: int = 0
    skipped: int = 0
    failed: int = 0
    complete: bool = True  # no runner stopped early or failed to load a test file


MOST_NAMES = 1000  # in one list of tests
Names = tuple[str, ...]
Proof = Literal["red_to_green", "new_test", "metric", "none"]


class Tests(Struct, frozen=True):
    """One run of the check against the start, by name. A list that the runner cannot give is None."""

    total: int
    fixed: Names | None = None
    broken: Names | None = None
    still_failing: Names | None = None
    missing: Names | None = None
    added: Names | None = None
    flaky: Names | None = None
    cut: dict[str, int] = {}  # the whole length of each list that is longer than MOST_NAMES
    known: str = "counts"  # or the names of its `failures`, all `names`, or all from the runner's own `report`

    def count(self, which: str) -> int:
        return self.cut.get(which, len(getattr(self, which) or ()))


class Suspect(Struct, frozen=True):
    """An added line of the product that a person should read."""

    path: str
    line: int
    what: str
    alarming: bool = True  # else it is only listed

    def __str__(self) -> str:
        return f"{self.path}:{self.line} {self.what}"


class Tool(NamedTuple):
    """One part of what runs the check. judge.guards.toolchain says what is compared."""

    path: str
    version: str
    digest: str


Toolchain = dict[str, Tool]


class Entry(NamedTuple):
    """One version of a file, in the snapshot store."""

    mode: str
    blob: str  # or, if it is not stored, its fingerprint


def are_stored(*versions: Entry | None) -> bool:
    """Whether each can be put in place, and so taken away. An absent file can."""
    return all(version is None or version.mode != UNSTORED for version in versions)


Entries = dict[str, Entry | None]  # by path; None means that there is no such file


class Transcript(NamedTuple):
    """How far a Stop hook has read its host's record of the conversation."""

    host: str
    path: str
    offset: int
    read_at: float


class Reply(NamedTuple):
    """How one call of an agent ended."""

    status: Status = "ok"
    text: str = ""  # the agent's last message
    error: str = ""  # the provider's or the agent's own words
    session: str | None = None  # what to pass back to go on with this conversation
    retry_at: float | None = None  # when a limit lifts (epoch seconds), if the provider said
    denied: str = ""  # a permission that the agent was refused, and the flag that cures it


def closing_line(text: str, label: str) -> str | None:
    """What follows `LABEL:` if that is the reply's last line. A mention further up is only a mention."""
    lines = [line for line in text[-8000:].splitlines() if line.strip(" \t`")]
    found = re.match(rf"[\s>*_`]*{label}[*_`]*(?::|\s*$)(.*)", lines[-1]) if lines else None
    return found[1].strip(" \t*_`") if found else None
