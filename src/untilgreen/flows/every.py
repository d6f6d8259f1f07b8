"""`loop every`: pace a run's rounds by a timer."""

import math
import time

from untilgreen.core import CheckError, Options, State, UsageError, text
from untilgreen.core.run.steps import Go
from untilgreen.engine import Run, loop
from untilgreen.judge import Ran
from untilgreen.system import why_unstartable

EXPIRY = 7 * 86400
AUTO_DELAY = 600
SHORTEST_AUTO_DELAY = 60
LONGEST_AUTO_DELAY = 3600


def next_tick(last_tick: float, now: float, interval: float) -> float:
    """Return the time of the next tick. Ticks that passed while the agent worked are dropped."""
    intervals_passed = math.ceil((now - last_tick) / interval)
    return last_tick + max(1, intervals_passed) * interval


def named_delay(seconds: float | None) -> float:
    """Clamp the delay that the agent asked for under `loop every auto`."""
    return min(max(seconds or AUTO_DELAY, SHORTEST_AUTO_DELAY), LONGEST_AUTO_DELAY)


def require_time_to_resume(state: State, given: Options) -> None:
    """Refuse to resume an expired timer, which would end `completed` without trying its --when again."""
    if state.is_final or not (state.settings.when and state.settings.repeat):
        return
    limit = given.get("for", state.settings.for_)
    if limit and state.seconds >= limit:
        cure = f"Give it more time with --for, above the {text.duration(state.seconds)} that it has used."
        raise UsageError(f"Run {state.run} has expired, so --when cannot be tried again. {cure}")


class Timer:
    def __init__(self) -> None:
        self._tick = time.time()
        self._is_due = True
        self._last_condition: Ran | None = None  # the latest result of the --when command

    def opening(self, run: Run, go: Go) -> loop.Opening | None:
        """Open a round if a tick is due and --when allows it. None asks the engine to decide again."""
        was_due = self._is_due
        self._is_due = False
        work = run.state.work
        if work and work.unfinished:  # the engine has done the waiting, and this tick's job is not done
            return loop.opening(run, go)
        if not was_due:
            self._wait(run)
        elif self._condition_holds(run):
            return loop.opening(run, go)
        if run.settings.repeat and run.calls.budget().out_of_time():
            self._require_working_condition()
        return None

    def _condition_holds(self, run: Run) -> bool:
        """Run the --when command, if there is one, and tell whether the agent is to be called."""
        command = run.settings.when
        if not command:
            return True
        if problem := why_unstartable(command, run.checkout.cwd):
            raise CheckError(f"--when cannot be started: {problem}")
        ran = _run_condition(run, command)
        previous = self._last_condition
        has_expired = bool(run.calls.budget().out_of_time())
        if has_expired and ran.exit.timed_out and previous:
            return False  # the expiry cut the command short, so the previous result stands
        self._last_condition = ran
        is_news = previous is None or previous.status != ran.status
        if _is_broken(ran) and is_news:
            run.note(f"warning: --when may be broken {_describe(ran)}")
        return ran.exit.code == 0 and not has_expired

    def _require_working_condition(self) -> None:
        """Keep a timer from ending `completed` when nobody knows whether there was work for the agent."""
        ran = self._last_condition
        if ran and _is_broken(ran):
            cause = f"The timer expired while --when was broken {_describe(ran).rstrip('.')}."
            raise CheckError(f"{cause} Mend the command: it must exit 0 to call the agent, or 1 to skip the tick.")

    def _wait(self, run: Run) -> None:
        now = time.time()
        if run.settings.every_auto:
            work = run.state.work
            self._tick = now + named_delay(work.next_delay if work else None)
        else:
            self._tick = next_tick(self._tick, now, run.settings.every or AUTO_DELAY)
        delay = self._tick - now
        seconds = min(delay, run.calls.budget().seconds_left)
        clock_time = time.strftime("%H:%M:%S", time.localtime(self._tick))
        run.watcher.show("phase", f"next tick at {clock_time}")
        if run.settings.every_auto:
            run.note(f"next tick in {text.duration(delay)}")
        self._is_due = True
        run.wait(seconds, recheck=bool(run.settings.checks))  # what is watched may have turned green by itself


def _run_condition(run: Run, command: str) -> Ran:
    timeout = min(run.settings.check_timeout, run.calls.budget().seconds_left)
    settings = run.settings.updated({"check_timeout": timeout})
    return run.checks().checker._replace(settings=settings).run_plainly(command)


def _is_broken(ran: Ran) -> bool:
    """Tell whether --when said neither yes nor no: it exited above 1, timed out or was killed."""
    return ran.exit.code not in (0, 1)


def _describe(ran: Ran) -> str:
    return f"({ran.status}) {text.one_line(ran.digest.headline())}".rstrip()
