"""The life that runs and flows share: a journal with one writer, from the start to a stop, whatever causes that."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from untilgreen import __version__
from untilgreen.core import Interrupted, JobState, LoopError, Stop, UsageError, listed, one_line
from untilgreen.core.events import Began, Event, Extras, Note, Stopped
from untilgreen.judge.files import holdout_location
from untilgreen.system import Journal, Workspace, as_typed, mask_text, places
from untilgreen.system.git.commands import GitError
from untilgreen.system.machine_errors import trouble_with
from untilgreen.system.process import signals

S = TypeVar("S", bound=JobState)
PATIENCE_SECONDS = 30  # for the processes of a job to end
_STOPPED = "Stopped by `loop stop`."
_BEAT_SECONDS = 0.2


def as_stop(error: BaseException, record: Path | None = None, workspace: Path | None = None) -> Stop:
    """Turn any error into an ending. A job passes its two folders, because their loss explains many errors."""
    if isinstance(error, Interrupted):
        return Stop("interrupted", error.reason, signal=error.signal, interrupted_by=error.by)
    if isinstance(error, OSError | GitError) and (trouble := trouble_with(error, record, workspace)):
        return Stop("blocked", trouble)
    if isinstance(error, LoopError):
        return Stop(error.outcome, str(error))
    return Stop("internal_error", f"A bug in untilgreen: {one_line(repr(error))}.{_logged(error)}")


STOPPED_ON_REQUEST = as_stop(Interrupted(reason=_STOPPED))


def _logged(error: BaseException) -> str:
    """Save the traceback, and say where."""
    versions = f"untilgreen {__version__}, Python {sys.version}\n"
    report = versions + "".join(traceback.format_exception(error))
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    with suppress(OSError, LoopError):
        path = places.private_folder("crashes") / name
        path.write_text(mask_text(report), errors="replace")
        return f" The details are in {path}"
    return ""


class Job(Generic[S]):
    def __init__(self, journal: Journal, state: S, tell: Callable[[Event, S], None]) -> None:
        """Fold the journal into the empty `state`. `tell` hears of each event that is recorded from now on."""
        self.journal = journal
        self.state = state
        self._tell = tell
        self.last_beat = journal.path.stat().st_mtime  # the previous owner of the job was alive until then
        self._offset = 0
        self._next_beat = 0.0
        journal.record_secrets()
        self.refresh()

    def refresh(self) -> None:
        events, self._offset = self.journal.read_from(self._offset)
        for event in events:
            self.state.apply(as_typed(event))

    def record(self, event: Event) -> None:
        written = self.journal.append(event)
        self.refresh()
        self._tell(written, self.state)

    def note(self, *lines: str) -> None:
        for line in lines:
            self.record(Note(line))

    def heed_stop(self) -> None:
        """Show that this process is alive, and raise Interrupted if `loop stop` has asked for that."""
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _BEAT_SECONDS
            os.utime(self.journal.path)
            if self.journal.stop_request.exists():
                raise Interrupted(reason=_STOPPED)

    def require_resumable(self) -> None:
        if self.state.stop and self.state.is_final:
            raise UsageError(f"Run {self.state.run} ended {self.state.stop.outcome}, which is final. Start a new run.")
        if unset := self.journal.unset_variables():
            cause = f"The task or a command of run {self.state.run} holds the value of {listed(unset)}"
            raise UsageError(f"{cause}, which is secret and so was not recorded. Set it, and resume again.")

    def _wind_up(self, ending: Stop, extras: Extras) -> Stopped:
        """End whatever is under way, and make the last event."""
        return Stopped(*ending)

    def stop(self, ending: Stop, extras: Extras | None = None) -> None:
        """Record the end and release the job. If even recording fails, the state in memory says how the job ended."""
        try:
            if not self.state.stop:
                self.record(self._wind_up(ending, extras or {}))
        except Exception as error:
            failure = ending if ending.outcome in ("internal_error", "blocked") else self._as_stop(error)
            with suppress(Exception):
                self._stop_as_it_stands(failure)
        finally:
            with suppress(OSError, LoopError):
                self._let_go()
            self.journal.close()
            signals.forget()

    def _stop_as_it_stands(self, ending: Stop) -> None:
        try:
            if not self.state.stop:
                self.record(Stopped(*ending))
        finally:
            if not self.state.stop:
                self.state.apply(Stopped(*ending, time=time.time()))

    def _as_stop(self, error: BaseException) -> Stop:
        return as_stop(error, self.journal.folder, Path(self.state.root))

    def _let_go(self) -> None:
        self.journal.stop_request.unlink(missing_ok=True)

    @contextmanager
    def stopping_on_failure(self) -> Iterator[None]:
        """End the job, with the outcome that fits, on an interruption or an error inside."""
        try:
            yield
        except (Exception, Interrupted) as error:
            self.stop(self._as_stop(error))


def create(started: Began) -> Journal:
    """Begin a job's journal, as its writer."""
    journal = Journal(started.run)
    journal.acquire()
    journal.append(started)
    Workspace(Path(started.root)).add_run(started.run)
    return journal


@contextmanager
def taking_over(journal: Journal, patience: float = 0) -> Iterator[None]:
    """Become the writer of a recorded job. The journal stays open afterwards, unless the block raises an error."""
    if not journal.acquire(patience):
        raise UsageError(f"Run {journal.run} is still going. Wait for it, or end it with `loop stop`.")
    try:
        yield
    except BaseException:
        journal.close()
        raise


def ask_to_stop(journal: Journal) -> None:
    """Ask the job's process to stop, and become the journal's writer once that process has gone."""
    journal.stop_request.touch()
    if not journal.acquire(PATIENCE_SECONDS):
        raise UsageError(f"Run {journal.run} was asked to stop, but has not yet. See `loop status {journal.run}`.")


def find_holdout(state: JobState, given: str | None, root: Path) -> str | None:
    """Find a job's hold-out, which its journal never holds."""
    if given or not state.settings.holdout:
        return given
    if configured := holdout_location.configured(root):
        return configured
    raise UsageError(f"Run {state.run} has a hold-out, which is never recorded. Give it again: --holdout CMD")
