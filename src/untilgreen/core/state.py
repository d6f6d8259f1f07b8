"""A run's state is its journal, folded. It does not grow with the number of rounds."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from untilgreen.core.records import Record, Stop, Tally, Transcript, Verdict, Work, known
from untilgreen.core.settings import Settings
from untilgreen.core.usage import Usage

LEDGER_ROUNDS = 5


class Undone(NamedTuple):
    round: int
    files: Sequence[str]
    patch: str


class State(NamedTuple):
    run: str = ""
    entry: str = "driver"  # or shell, or the host of a gate
    root: str = ""
    cwd: str = ""
    settings: Settings = Settings()
    # Time: the clock stands still while a run is stopped or waits for the user
    started_at: float = 0
    now: float = 0
    seconds: float = 0
    resting: bool = False
    # Snapshots
    first_tree: str = ""
    tree: str = ""
    tree_at: float = 0
    checked_tree: str = ""
    touched: frozenset[str] = frozenset()  # files that the agent has changed at some time
    # Guards
    originals: str = ""  # the snapshot whose tests a green must hold with
    frozen: Mapping[str, Any] = {}
    rubric: Mapping[str, str] = {}  # tag -> object, as pinned
    rubric_commit: str = ""
    check_outputs: frozenset[str] = frozenset()
    reference: Tally = Tally()  # the run of the original tests that later ones are compared with
    adopted: frozenset[str] = frozenset()  # guarded files that the person edited during the run
    persons_files: frozenset[str] = frozenset()  # all that the person edited during the run
    undone: Undone | None = None
    tampering_rounds: frozenset[int] = frozenset()
    leaning_rounds: frozenset[int] = frozenset()
    # Rounds
    phase: str = "unchecked"  # -> checked -> working -> unchecked
    round: int = 0
    round_started_at: float = 0
    by_user: bool = False  # the round began with the user's own message
    transcript: Transcript | None = None
    work: Work | None = None
    verdict: Verdict | None = None
    baseline: Verdict | None = None
    ledger: tuple[tuple[Work, Verdict], ...] = ()
    session: str | None = None
    usage: Usage = Usage()
    round_usage: Usage = Usage()
    same_failure: bool = False
    idle_streak: int = 0
    failed_streak: int = 0
    waits: int = 0  # in this outage
    waited: float = 0
    waiting_until: float = 0  # of the wait since the last attempt, if there was one
    resumed: bool = False  # and no round since: a person has answered whatever stopped it
    was_resumed: bool = False  # when this round began, in case it proves to be none
    chats: tuple[tuple[float, float], ...] = ()  # from when to when the agent has worked since the run stopped
    stop: Stop | None = None
    closing: Mapping[str, Any] = {}  # the `stopped` record

    @property
    def green_at_start(self) -> bool:
        return bool(self.baseline and self.baseline.green and self.settings.checks)

    @property
    def frozen_names(self) -> list[str]:
        """For people and agents, to whom a glob's anchor would look like an absolute path."""
        files = [path for path, entry in self.frozen.items() if entry]
        return list(dict.fromkeys([*files, *(glob.removeprefix("/") for glob in self.settings.protect)]))

    @property
    def is_chatting(self) -> bool:
        return bool(self.chats) and self.chats[-1][1] == math.inf

    @property
    def went_on(self) -> bool:
        """The run was stopped in a turn that could not be: its first chat is the rest of that turn."""
        return bool(self.chats) and self.chats[0][0] <= self.closing.get("time", 0)

    @property
    def next_round(self) -> int:
        return self.round if self.work and self.work.unfinished else self.round + 1


Changes = dict[str, Any]


def fold(records: Iterable[Record], state: State | None = None) -> State:
    return reduce(apply, records, state or State())


def apply(state: State, record: Record) -> State:
    """Records of an unknown type only move the clock."""
    now: float = record["time"]
    spent = 0 if state.resting or not state.now else max(0, record.get("alive_until", now) - state.now)
    handler = _HANDLERS.get(record["type"])
    state = state._replace(tree_at=now) if "tree" in record else state
    return state._replace(now=now, seconds=state.seconds + spent, **(handler(state, record) if handler else {}))


def _started(state: State, record: Record) -> Changes:
    settings = Settings().updated(record["settings"])
    return {**known(("run", "entry", "root", "cwd"), record), "settings": settings, "started_at": record["time"]}


def _snapshot(state: State, record: Record) -> Changes:
    changes = {"tree": record["tree"], "first_tree": state.first_tree or record["tree"]}
    if "changed" in record:  # by the agent, in chats
        changes.update(touched=state.touched.union(record["changed"]), chats=())
    return changes


def _guarded(state: State, record: Record) -> Changes:
    changes = known(("tree", "originals", "frozen", "rubric", "rubric_commit"), record)
    changes["check_outputs"] = state.check_outputs.union(record.get("check_outputs", ()))
    changes["adopted"] = state.adopted.union(record.get("adopted", ()))
    changes["persons_files"] = state.persons_files.union(record.get("edited", ()))
    if record.get("adopted"):  # the person's own tests may be fewer
        changes["reference"] = Tally(state.reference.runners, complete=False)
    return changes


def _round_started(state: State, record: Record) -> Changes:
    carried = state.round_usage if record["round"] == state.round else Usage()
    started = {"phase": "working", "round": record["round"], "round_started_at": record["time"]}
    return {
        **started,
        "round_usage": carried,
        "resumed": False,
        "was_resumed": state.resumed,
        "transcript": state.transcript if state.transcript and state.transcript.host == state.entry else None,
        "resting": False,
        "by_user": record.get("by_user", False),
    }


def _usage(state: State, record: Record) -> Changes:
    usage = Usage.from_json(record["usage"])
    return {"usage": state.usage.plus(usage), "round_usage": state.round_usage.plus(usage)}


def _undone(state: State, record: Record) -> Changes:
    undone = Undone(record["round"], record["files"], record["patch"])
    return {"undone": undone, "tampering_rounds": state.tampering_rounds | {undone.round}}


def _worked(state: State, record: Record) -> Changes:
    work = Work(**known(Work._fields, record))
    touched = state.touched if state.touched.issuperset(work.changed) else state.touched.union(work.changed)
    changes = {"phase": "unchecked", "work": work, "tree": record["tree"], "touched": touched, "waiting_until": 0}
    changes["session"] = work.session or (state.session if work.status not in ("ok", "failed") else None)
    if not work.unfinished:
        changes.update(waits=0, waited=0, failed_streak=state.failed_streak + 1 if work.status == "failed" else 0)
    return changes


def _checked(state: State, record: Record) -> Changes:
    verdict, work, previous = Verdict.from_json(record), state.work, state.verdict
    changes: Changes = {"phase": "checked", "verdict": verdict, "tree": record["tree"], "checked_tree": record["tree"]}
    if record.get("reference") or not work:
        changes["reference"] = verdict.tally
    if not work:
        return {**changes, "baseline": verdict}
    if verdict.dodged and not record.get("reused"):
        changes["tampering_rounds"] = state.tampering_rounds | {work.round}
    if verdict.leaning and not record.get("reused"):
        changes["leaning_rounds"] = state.leaning_rounds | {work.round}
    counted = bool(state.ledger) and state.ledger[-1][0].round == work.round
    if not (work.unfinished or counted):
        same = previous is not None and previous.signature == verdict.signature
        streak = 0 if work.changed else state.idle_streak + 1 if same else 1
        ledger = (*state.ledger[1 - LEDGER_ROUNDS :], (work, verdict))
        changes.update(ledger=ledger, same_failure=same, idle_streak=streak)
    return changes


def _waiting(state: State, record: Record) -> Changes:
    return {"waits": state.waits + 1, "waited": state.waited + record["seconds"], "waiting_until": record["until"]}


def _rested(state: State, record: Record) -> Changes:
    """A turn of the user's own changed nothing, so it was no round."""
    last_round = state.work.round if state.work else 0
    return {"phase": "checked", "round": last_round, "resting": True, "resumed": state.was_resumed}


def _transcript(state: State, record: Record) -> Changes:
    path = record.get("path", state.transcript.path if state.transcript else "")
    host = record.get("host", state.transcript.host if state.transcript else state.entry)
    return {"transcript": Transcript(host, path, record["offset"], record["time"])}


def _chat_ended(state: State, record: Record) -> Changes:
    ended: float = record.get("at") or record["time"]
    return {"chats": tuple((start, ended if end == math.inf else end) for start, end in state.chats)}


def _resumed(state: State, record: Record) -> Changes:
    fresh: Changes = {"idle_streak": 0, "failed_streak": 0, "leaning_rounds": frozenset()}
    fresh.update(waits=0, waited=0, waiting_until=0)
    if record.get("recheck", True) and state.phase == "checked":
        fresh["phase"] = "unchecked"
    if record["entry"] != state.entry:  # a conversation does not carry over to another way in
        fresh.update(session=None, entry=record["entry"])
    settings = state.settings.updated(record["settings"])
    return {**fresh, "settings": settings, "stop": None, "closing": {}, "resting": False, "resumed": True}


def _stopped(state: State, record: Record) -> Changes:
    return {"stop": Stop(**known(Stop._fields, record)), "closing": record, "resting": True}


def _published(state: State, record: Record) -> Changes:
    """After the stop, a worktree's work was put on its branch."""
    return {"closing": {**state.closing, "extras": {**state.closing.get("extras", {}), **record["extras"]}}}


_HANDLERS: dict[str, Callable[[State, Record], Changes]] = {
    "started": _started,
    "snapshot": _snapshot,
    "guarded": _guarded,
    "round_started": _round_started,
    "usage": _usage,
    "undone": _undone,
    "worked": _worked,
    "checked": _checked,
    "waiting": _waiting,
    "rested": _rested,
    "retasked": lambda state, record: {"settings": state.settings._replace(prompt=record["prompt"])},
    "transcript": _transcript,
    "chat_started": lambda state, record: {"chats": (*state.chats, (record["time"], math.inf))},
    "chat_ended": _chat_ended,
    "resumed": _resumed,
    "stopped": _stopped,
    "published": _published,
}


class Round(NamedTuple):
    """One row of a run's table; round 0 is the baseline."""

    number: int
    started_at: float
    work: Work | None
    verdict: Verdict | None
    usage: Usage
    tree: str  # the snapshot that the agent left
    before: str  # the snapshot that it started from
    undone: Sequence[str]


def rounds(records: Iterable[Record]) -> list[Round]:
    """Every round, for views. Attempts that were repeated under one number make one row."""
    state, rows = State(), dict[int, Round]()
    for record in records:
        state, kind = apply(state, record), record["type"]
        if kind == "rested":
            rows.pop(state.round + 1, None)
        elif kind in ("snapshot", "round_started", "usage", "undone", "worked", "checked"):
            row = rows.get(state.round) or Round(
                state.round, state.now, None, None, Usage(), state.tree, state.tree, ()
            )
            if kind == "worked" and state.work:
                earlier = row.work or Work()
                changed = sorted({*earlier.changed, *state.work.changed})
                work = state.work._replace(changed=changed, seconds=earlier.seconds + state.work.seconds)
                row = row._replace(work=work, tree=state.tree)
            elif kind == "checked":
                row = row._replace(verdict=state.verdict)
            elif kind == "undone":
                row = row._replace(undone=record["files"])
            elif kind == "usage":
                row = row._replace(usage=row.usage.plus(Usage.from_json(record["usage"])))
            rows[state.round] = row
    return list(rows.values())
