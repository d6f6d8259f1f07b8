"""Turns that the engine did not see to their end, or did not gate. Their edits are told from the person's by time."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from untilgreen.agents import activity, transcripts
from untilgreen.agents.prices import priced_together
from untilgreen.core.decision import reached_cap
from untilgreen.core.text import listed
from untilgreen.core.usage import Usage
from untilgreen.engine import guarding
from untilgreen.engine.run import Run
from untilgreen.verify import conventions

_LAST_WRITES_SECONDS = 2


def _written_in(run: Run, periods: Sequence[tuple[float, float]], surely: bool = False) -> Callable[[str], bool]:
    """Of a deleted file, its folder tells only the latest time at which it can have gone."""

    def test(name: str) -> bool:
        path = run.workspace.root / (name.replace("tag ", ".git/refs/tags/") if name.startswith(guarding.TAG) else name)
        there = next(step for step in (path, *path.parents) if os.path.lexists(step))
        moment = os.lstat(there).st_ctime
        return any(start <= moment and (moment <= end or (there != path and not surely)) for start, end in periods)

    return test


def _edited(run: Run) -> tuple[str, set[str]]:
    state = run.state
    tree = guarding.full_snapshot(run, since=state.tree_at)
    return tree, {*run.snapshots.changed(state.tree, tree), *run.freezer.violations(state.frozen, state.tree, tree)}


def _with(run: Run, tree: str, paths: set[str]) -> str:
    """The run's last snapshot, with these files as they are in `tree`."""
    changes = run.snapshots.changes(run.state.tree, tree)
    return run.snapshots.tree_with(run.state.tree, {path: changes[path][1] for path in paths & changes.keys()})


# A Stop hook's round. Neither host calls the hook after Esc or a provider's error.


def _uncounted(run: Run) -> tuple[Usage, int] | None:
    """What the transcript has gained, priced, and its new length."""
    place = run.state.transcript
    if not (place and os.path.isfile(place.path)):
        return None
    usage, offset, model = transcripts.usage_since(place)
    return priced_together(usage, model or run.settings.model), offset


def count_usage(run: Run, said: str = "") -> None:
    with closing(run.call("agent", "")) as call:
        call.said(said)
        if gained := _uncounted(run):
            usage, offset = gained
            call.spent(usage)
            run.record("transcript", offset=offset)


def cap_passed_unseen(run: Run) -> str | None:
    """The cap on time, tokens or money that an open round has reached. Nothing is counted yet."""
    state = run.state
    if (run.settings.max_tokens or run.settings.max_cost) and (gained := _uncounted(run)):
        state = state._replace(usage=state.usage.plus(gained[0]))
    seconds = state.seconds + time.time() - state.now
    return reached_cap(state._replace(seconds=seconds, settings=state.settings._replace(max=None)))


def _adopt_all_but(run: Run, period: tuple[float, float]) -> None:
    is_agents, (tree, edited) = _written_in(run, [period]), _edited(run)
    if persons := {path for path in edited if not is_agents(path)}:
        guarding.adopt_edits(run, persons, claimed=False)
        run.record("snapshot", tree=_with(run, tree, persons))  # so that they are not the round's work


def catch_up(run: Run, died: bool) -> None:
    """Before a round is closed as cut: count what it spent. After its turn ended, time and edits are the person's."""
    if place := run.state.transcript:
        moment = activity.acted_until(place) if died else activity.turn_end(place)
        if moment:
            run.record("woke", alive_until=min(moment, time.time()))
        count_usage(run)
        if moment:
            _adopt_all_but(run, (0, moment))


def background_task_ended(run: Run) -> None:
    """Between the user's turns. A job such as `jest -u` writes its results as it ends; older edits are the person's."""
    _adopt_all_but(run, (time.time() - _LAST_WRITES_SECONDS, math.inf))


# Chats: the agent's turns while its run is stopped.


def let_turn_go_on(run: Run) -> None:
    """A Stop hook cannot end a turn, so the rest of one whose run is stopped from outside is a chat."""
    place = run.state.phase == "working" and run.state.transcript
    if place and activity.turn_end(place) in (None, place.read_at):  # the latter: it may be about to answer
        run.record("chat_started")


def end_chat(run: Run, just_now: bool = False) -> None:
    state = run.state
    if state.is_chatting:
        ended = not just_now and state.transcript and activity.turn_end(state.transcript, or_answered=True)
        run.record("chat_ended", **({"at": ended} if ended else {}))


def account_for_chats(run: Run) -> None:
    """On a resume: what the agent changed in a chat is guarded like its work in a round."""
    end_chat(run)
    if not run.state.chats:
        return
    is_agents, (tree, edited) = _written_in(run, run.state.chats), _edited(run)
    agents = set(filter(is_agents, edited))
    agents.difference_update(guarding.undo_frozen(run, tree, only=is_agents))
    run.record("snapshot", tree=_with(run, tree, agents), changed=sorted(agents))


# When another run follows. These return the frozen files that were undone, and what to tell the user.


def after_death(dead: Run) -> tuple[list[str], list[str]]:
    """Only edits made while it was known to be alive are undone."""
    place, alive_until = dead.state.transcript, dead.journal.path.stat().st_mtime
    last_sign = max(alive_until, (place and activity.acted_until(place)) or 0)
    try:
        return _clear_up(dead, "died in mid-round", (0, last_sign), bool)
    finally:
        os.utime(dead.journal.path, (alive_until, alive_until))  # its heartbeat


def after_last_turn(run: Run) -> tuple[list[str], list[str]]:
    end_chat(run)
    period = run.state.chats[0]
    return _clear_up(run, "ended while its agent worked on", period, _written_in(run, [period]))


def _clear_up(
    run: Run, how: str, period: tuple[float, float], may_be_agents: Callable[[str], bool]
) -> tuple[list[str], list[str]]:
    name, (tree, edited) = f"Run {run.state.run} {how}", _edited(run)
    guarded = [path for path in edited if conventions.kind(path) or run.freezer.covers(path, run.state.frozen)]
    suspect = set(filter(may_be_agents, guarded))
    undone = guarding.undo_frozen(run, tree, ask=False, only=_written_in(run, [period], surely=True))
    notes = [f"{name}. Undid its changes to frozen {listed(undone)}; see {run.folder() / 'undone.patch'}"]
    left = sorted(suspect.difference(undone))
    warning = f"warning: {name}, so the changes to {listed(left)} may be its agent's. This run takes them for yours."
    return undone, notes * bool(undone) + [warning] * bool(left)
