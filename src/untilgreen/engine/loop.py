"""The one loop: decide, then check, wait, begin a round or stop.

The driver, loop.sh and the gates all call `next_round`, have the agent work, call `Run.end_round`, and repeat.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from untilgreen.core import Stop
from untilgreen.core.events import AgentChanged, RoundStarted, Waiting
from untilgreen.core.run import messages
from untilgreen.core.run.decision import decide
from untilgreen.core.run.steps import Check, Chore, Go, Wait
from untilgreen.engine.checking import Checking
from untilgreen.engine.ending import closing
from untilgreen.engine.methods import ratchet, test_first
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run


class Opening(NamedTuple):
    message: str
    context: str  # fresh, summary or kept
    session: str | None = None  # the conversation to go on with
    by_user: bool = False  # the message only goes beside one of the user's own


Opener = Callable[[Run, Go], Opening | None]  # None asks for a new decision first


def opening(run: Run, go: Go) -> Opening | None:
    state, mode, summary = run.state, run.settings.mode, ""
    if mode == "keep" and state.session:
        task_file = run.journal.logs / "task.md"
        run.save(task_file, messages.task(state).removeprefix("# Task\n"))
        remind = run.context.conversation is not None  # a person's own turns may have come between
        return Opening(messages.continued(state, run.last_report(), str(task_file), remind), "kept", state.session)
    has_taken_over = state.just_resumed and state.session is None
    if mode == "compact" and state.ledger and not has_taken_over:
        saved = run.journal.round_folder(go.round) / "summary.md"  # a repeated round does not pay for it again
        if not saved.exists():
            run.save(saved, Opinions(run).summary())
            return None  # that may have taken what was left of the caps
        summary = saved.read_text(encoding="utf-8")
    return Opening(messages.fresh(state, run.last_report(), summary), "summary" if summary else "fresh")


_CHORES: dict[Chore, Callable[[Run], None]] = {
    Chore.ACCEPT_TESTS: test_first.accept,
    Chore.HIDE_TESTS: test_first.hide,
    Chore.REVEAL_TESTS: test_first.reveal,
    Chore.MEASURE: ratchet.measure,
    Chore.TAKE_BACK: ratchet.take_back,
}


def next_round(run: Run, opener: Opener = opening) -> Opening | None:
    """Go on until a round has begun, and return its opening. None means that the run has stopped, for any cause."""
    failed_holdout = ""
    with run.stopping_on_failure():
        run.holdout()  # if one is missing, that is said before any work
        run.holdout_metric()
        while not run.state.stop:
            run.supervisor.tick()
            match step := decide(run.state, run.context.shared_budget()):
                case Check() if run.state.work and run.state.stage == "test":
                    test_first.check_the_draft(run)
                case Check():
                    failed_holdout = Checking(run).record()
                case Chore.HOLD_OUT:
                    failed_holdout = ratchet.hold_out(run)
                case Chore():
                    _CHORES[step](run)
                case AgentChanged():
                    run.record(step)
                case Wait():
                    run.record(Waiting(step.seconds, time.time() + step.seconds, step.reason))
                    run.wait(step.seconds)
                case Stop():
                    closing.conclude(run, step, failed_holdout)
                case Go() if begun := _begin(run, step, opener):
                    return begun
    return None


def _begin(run: Run, go: Go, opener: Opener) -> Opening | None:
    run.hear()
    if begun := opener(run, go):
        run.record(RoundStarted(go.round, begun.context, begun.by_user))
        run.watcher.show("phase", "agent")
    return begun
