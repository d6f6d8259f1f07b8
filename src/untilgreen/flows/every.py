"""`loop every`: pace a run's rounds by a timer."""

import math
import time

from untilgreen.core import CheckError, text
from untilgreen.core.run.steps import Go
from untilgreen.engine import Run, loop
from untilgreen.system import why_unstartable

EXPIRY = 7 * 86400
AUTO_DELAY, SHORTEST_AUTO_DELAY, LONGEST_AUTO_DELAY = 600, 60, 3600


def next_tick(last_tick: float, now: float, interval: float) -> float:
    """Find the time of the next tick. Those that passed while a job ran are dropped."""
    return last_tick + max(1, math.ceil((now - last_tick) / interval)) * interval


def named_delay(seconds: float | None) -> float:
    return min(max(seconds or AUTO_DELAY, SHORTEST_AUTO_DELAY), LONGEST_AUTO_DELAY)


class Timer:
    def __init__(self) -> None:
        self._tick = time.time()
        self._due = True
        self._last_status = ""

    def opening(self, run: Run, go: Go) -> loop.Opening | None:
        work, when, was_due = run.state.work, run.settings.when, self._due
        self._due = False
        if work and work.unfinished:  # the engine has done the waiting, and this tick's job is not done
            return loop.opening(run, go)
        if not was_due:
            self._wait(run)
            return None
        return loop.opening(run, go) if not when or self._is_wanted(run, when) else None

    def _is_wanted(self, run: Run, when: str) -> bool:
        if problem := why_unstartable(when, run.checkout.cwd):
            raise CheckError(f"--when cannot be started: {problem}")
        settings = run.settings.updated({"check_timeout": min(run.settings.check_timeout, run.budget().seconds_left)})
        ran = run.verifier().checker._replace(settings=settings).run(when)
        if run.budget().out_of_time():
            return False
        if ran.exit.code not in (0, 1) and ran.status != self._last_status:
            run.note(f"warning: --when may be broken ({ran.status}) {text.one_line(ran.digest.headline())}")
        self._last_status = ran.status
        return ran.passed

    def _wait(self, run: Run) -> None:
        settings, work, now = run.settings, run.state.work, time.time()
        if settings.every_auto:
            self._tick = now + named_delay(work.next_delay if work else None)
        else:
            self._tick = next_tick(self._tick, now, settings.every or AUTO_DELAY)
        seconds = min(self._tick - now, run.budget().seconds_left)
        run.watcher.show("phase", f"next tick at {time.strftime('%H:%M:%S', time.localtime(self._tick))}")
        if settings.every_auto:
            run.note(f"next tick in {text.duration(self._tick - now)}")
        self._due = True
        run.wait(seconds, recheck=bool(settings.checks))  # what is watched may have turned green by itself
