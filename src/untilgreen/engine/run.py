"""An open run: its journal, the state folded from it, and the tools that act on its workspace."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Protocol

from untilgreen.agents.call import Call, Request, Tools
from untilgreen.core.decision import spent_budget, time_left
from untilgreen.core.errors import Interrupted
from untilgreen.core.records import Record
from untilgreen.core.settings import Settings
from untilgreen.core.state import State, apply
from untilgreen.core.usage import Usage
from untilgreen.system import places
from untilgreen.system.journal import Journal, with_secrets
from untilgreen.system.secrets import check_environment, mask
from untilgreen.system.snapshots import Snapshots
from untilgreen.system.supervisor import Supervisor
from untilgreen.system.workspace import Workspace
from untilgreen.verify import rubric
from untilgreen.verify.check import Checker
from untilgreen.verify.frozen import Freezer


class Watcher(Protocol):
    """Whoever follows the run: a terminal, or a host's status line."""

    def recorded(self, record: Record, state: State) -> None: ...

    def show(self, kind: str, text: str) -> None:
        """Something passing: the `phase`, the agent's `tool`, its `text` or raw `output`, or a `private` note."""

    def is_persons_edit(self, question: str) -> bool:
        """False if the edit is the agent's, or if nobody answers."""


class Unwatched:
    def recorded(self, record: Record, state: State) -> None:
        pass

    def show(self, kind: str, text: str) -> None:
        pass

    def is_persons_edit(self, question: str) -> bool:
        return False


class Run:
    def __init__(self, journal: Journal, state: State, watcher: Watcher, holdout: str | None = None) -> None:
        self.journal, self.watcher, self.holdout = journal, watcher, holdout
        self.state = with_secrets(state)
        self.supervisor = Supervisor(journal.run, self._pulse, journal.process_note)
        self.agents_own: set[str] = set()  # edits that the person has disowned, so as not to ask again
        self.holdout_failure = ""
        self.conversation: str | None = None  # in a gate
        self.known: State | None = None  # an earlier run, whose last green can serve as the baseline
        self.on_pulse: Callable[[], None] = lambda: None
        self.never_committed: Callable[[], set[str]] = set  # in a worktree: files that its branch will lack
        self._next_beat = 0.0

    @property
    def settings(self) -> Settings:
        return self.state.settings

    @property
    def cwd(self) -> Path:
        return Path(self.state.cwd)

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(Path(self.state.root))

    @cached_property
    def snapshots(self) -> Snapshots:
        snapshots = Snapshots(self.workspace)
        snapshots.prepare()
        return snapshots

    @cached_property
    def freezer(self) -> Freezer:
        return Freezer(self.snapshots, self.settings, self.cwd)

    def record(self, kind: str, /, **fields: object) -> None:
        record = self.journal.append(kind, **fields)
        self.state = apply(self.state, record)
        if kind in ("started", "resumed", "retasked"):
            self.state = with_secrets(self.state)
            self.__dict__.pop("freezer", None)
        self.watcher.recorded(record, self.state)

    def note(self, text: str) -> None:
        self.record("note", text=text)

    def save(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(mask(text.encode(errors="replace")))

    def folder(self) -> Path:
        """The current round's."""
        folder = self.journal.round_folder(self.state.round)
        folder.mkdir(exist_ok=True)
        return folder

    def last_report(self) -> str:
        """The digest of the latest check."""
        verdict = self.state.verdict
        path = self.journal.round_folder(verdict.round if verdict else 0) / "feedback.txt"
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def _pulse(self) -> None:
        self.on_pulse()
        self.heed_stop()

    def heed_stop(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + 0.2
            self.journal.beat()
            if self.journal.stop_request.exists():
                raise Interrupted(reason="Stopped by `loop stop`.")

    def variables(self) -> dict[str, str]:
        """What the agent and the checks are told of the run."""
        state = self.state
        ours = {"LOOP_RUN_ID": state.run, "LOOP_ROUND": str(state.round), "LOOP_BIN": places.launcher()}
        return {**ours, **(rubric.pin(state.rubric_commit, self.workspace.root) if state.originals else {})}

    def checker(self) -> Checker:
        env = {**check_environment(self.settings.hide_keys), **self.variables()}
        return Checker(self.supervisor, self.cwd, env, self.settings.check_timeout)

    def call(self, purpose: str, message: str, session: str | None = None, tools: Tools = "all") -> Call:
        """`purpose` is `agent` for the round's own work; its files lie in a folder of that name."""
        settings = self.settings
        if purpose in ("judge", "review") and settings.judge_model:
            settings = settings._replace(model=settings.judge_model)
        records, sessions = self.folder() / purpose, self.journal.folder / "sessions"
        sessions.mkdir(exist_ok=True)
        if message:
            self.save(records / "message.md", message)
        left = 120 if purpose == "wrap-up" else time_left(self.state, time.time())
        env = {**os.environ, **self.variables()}
        request = Request(
            message, settings, self.cwd, env, sessions, records, min(settings.round_timeout, left), session, tools
        )
        return Call(request, self.supervisor, _Meter(self, purpose))


class _Meter:
    def __init__(self, run: Run, purpose: str) -> None:
        self._run, self._purpose = run, purpose
        self.show = run.watcher.show

    def spend(self, usage: Usage) -> bool:
        self._run.record("usage", round=self._run.state.round, by=self._purpose, usage=usage.to_json())
        return not spent_budget(self._run.state)
