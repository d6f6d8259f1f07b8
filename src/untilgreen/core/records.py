"""The values that events carry: usage, outcomes, counts of tests, versions of files, and an agent's reply."""

import re
from typing import Literal, NamedTuple, TypedDict, TypeVar, cast

from msgspec import Struct

FORMAT = 1  # of the objects that --json prints
JOURNAL_FORMAT = 2  # core/upgrade.py reads the earlier ones
# Git's file modes
LINK = "120000"
EXECUTABLE = "100755"
REGULAR = "100644"
UNSTORED = "160000"  # a submodule's mode, which here marks a file that is too large to store, or unreadable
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
Number = TypeVar("Number", int, float)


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
        return _sum_of_known(self.input, self.output, self.cache_read, self.cache_write)

    @property
    def unpriced(self) -> bool:
        return bool(self.tokens) and not self.cost

    @property
    def cache_share(self) -> float | None:
        """The share of the input that was read from the provider's cache."""
        all_input = _sum_of_known(self.input, self.cache_read, self.cache_write)
        if not all_input or self.cache_read is None:
            return None
        return self.cache_read / all_input

    def plus(self, other: "Usage") -> "Usage":
        cost = _sum_of_known(self.cost, other.cost)
        misses_a_price = bool(cost) and (self.unpriced or other.unpriced)
        return Usage(
            input=_sum_of_known(self.input, other.input),
            output=_sum_of_known(self.output, other.output),
            cache_read=_sum_of_known(self.cache_read, other.cache_read),
            cache_write=_sum_of_known(self.cache_write, other.cache_write),
            cost=cost,
            estimated=self.estimated or other.estimated,
            partial=self.partial or other.partial or misses_a_price,
        )

    def to_json(self) -> UsageJson:
        fields = self._asdict()
        if self.cost is not None:
            fields["cost"] = round(self.cost, 10)
        stated = {key: value for key, value in fields.items() if value is not False}
        return cast(UsageJson, stated)


def _sum_of_known(*figures: Number | None) -> Number | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None


class Stop(NamedTuple):
    outcome: str
    reason: str
    decided_by: str | None = None
    signal: int = 0
    interrupted_by: str = ""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.outcome, 1) + self.signal


CRASHED = Stop("interrupted", "The runner died.", signal=2)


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
    changed: Names = ()  # old tests whose expectation was changed or removed; their files, if they have no names
    cut: dict[str, int] = {}  # the whole length of each list that is longer than MOST_NAMES
    known: str = "counts"  # how much is known: `counts`, the names of `failures`, all `names`, or a runner's `report`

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
    """Whether each of these versions can be put in place. An absent file can, by deleting it."""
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
    is_uncounted: bool = False  # it has spent an unknown amount, so a budget cannot be enforced


def closing_line(text: str, label: str) -> str | None:
    """Give what follows `LABEL:` if that is the reply's last line. A label further up is only a mention."""
    lines = text[-8000:].splitlines()
    written = [line for line in lines if line.strip(" \t`")]
    if not written:
        return None
    found = re.match(rf"[\s>*_`]*{label}[*_`]*(?::|\s*$)(.*)", written[-1])
    return found[1].strip(" \t*_`") if found else None
