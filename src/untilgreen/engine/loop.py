"""The one loop: decide, and then judge, wait, begin a round or stop.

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
from untilgreen.engine import judging
from untilgreen.engine.ending import closing
from untilgreen.engine.methods import sealed_tests, taking_back, test_first, tester
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run


class Opening(NamedTuple):
    """How a round begins."""

    message: str
    context: str  # fresh, summary or kept
    session: str | None = None  # the conversation to go on with
    by_user: bool = False  # the message only goes beside a message of the user's own


Opener = Callable[[Run, Go], Opening | None]  # None asks for a new decision first


def opening(run: Run, go: Go) -> Opening | None:
    """Write the round's message, as --mode asks."""
    state = run.state
    feedback = run.logs.feedback()
    if run.settings.mode == "keep" and state.session:
        task_file = run.journal.logs / "task.md"
        run.logs.save(task_file, messages.task(state).removeprefix("# Task\n"))
        remind = run.context.conversation is not None  # a person's own turns may have come in between
        return Opening(messages.continued(state, feedback, str(task_file), remind), "kept", state.session)
    is_a_new_agent = state.owes_a_round and state.session is None
    if run.settings.mode != "compact" or not state.ledger or is_a_new_agent:
        return Opening(messages.fresh(state, feedback), "fresh")
    saved = run.journal.round_folder(go.round) / "summary.md"  # so that a repeated round does not pay for it again
    if not saved.exists():
        run.logs.save(saved, Opinions(run).summary())
        return None  # the summary may have used up what was left of the caps
    summary = saved.read_text(encoding="utf-8")
    return Opening(messages.fresh(state, feedback, summary), "summary" if summary else "fresh")


CHORES: dict[Chore, Callable[[Run], None]] = {
    Chore.ACCEPT_TESTS: test_first.accept,
    Chore.CALL_THE_TESTER: tester.call,
    Chore.VET_HIDDEN_TESTS: tester.vet,
    Chore.JOIN_SEALED_TESTS: sealed_tests.join,
    Chore.TAKE_BACK: taking_back.take_back,
}


def next_round(run: Run, opener: Opener = opening) -> Opening | None:
    """Go on until a round has begun, and return its opening. None means that the run has stopped, for any cause."""
    failed_holdout = ""
    with run.stopping_on_failure():
        run.holdout()  # if a hold-out's command is missing, that is said before any work
        run.holdout_metric()
        while not run.state.stop:
            run.supervisor.tick()
            run.read_inbox()
            step = decide(run.state, run.context.shared_budget())
            match step:
                case Check():
                    failed_holdout = judging.judge_the_files(run)
                case Chore.JUDGE_THE_BEST:
                    failed_holdout = judging.judge_the_best(run)
                case Chore.CALL_THE_TESTER if run.state.entry == "shell":  # loop.sh calls every agent itself
                    return Opening(tester.begin(run), "fresh")
                case Chore():
                    CHORES[step](run)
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
    begun = opener(run, go)
    if begun:
        run.checked = None
        run.authorship.before_round()
        run.record(RoundStarted(go.round, begun.context, begun.by_user))
        run.watcher.show("phase", "agent")
    return begun
