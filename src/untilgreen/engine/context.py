"""What a run is given by whoever opens it. None of it is in the journal."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Budget, State
from untilgreen.core.events import Author, Event
from untilgreen.judge.check.cache import CheckCache
from untilgreen.system import Identity, Pulse, Worktree


class Look(NamedTuple):
    """What a person makes of the new tests. With no remark and no stop, the run goes on."""

    remark: str = ""
    stops: bool = False


class Watcher:
    """Whoever follows a run: a terminal, or a host's status line. This base class shows nothing and never answers."""

    def recorded(self, event: Event, state: State) -> None:
        pass

    def show(self, kind: str, text: str) -> None:
        """Show what is not recorded: the `phase`, the agent's `tool`, `text` or raw `output`, or a `private` note."""

    def tick(self) -> None:
        """Called many times a second while the run waits for something."""

    def saw_the_agent_edit(self, file: Path) -> bool:
        """Whether the file is known to be as a tool call of the agent's left it."""
        return False

    def whose_edit(self, question: str) -> Author:
        return Author.UNKNOWN

    def has_a_person(self) -> bool:
        return False

    def look_at_tests(self, diff: str) -> Look:
        return Look()


class Context(NamedTuple):
    watcher: Watcher = Watcher()
    holdout: str | None = None
    holdout_metric: str | None = None
    entry: str = "driver"  # or shell, or the host of a gate
    owner: Callable[[], Identity] = lambda: Identity.of(os.getpid())  # the run counts as crashed when this process dies
    env: Mapping[str, str] = os.environ
    pulse: Pulse = lambda: None
    deadline: float = math.inf  # for all of the run's commands, on the monotonic clock
    # In a gate
    conversation: str | None = None
    interactive: bool = False
    missed_the_start: bool = False  # the agent has worked before the run could take its baseline
    # In a worktree, and as a part of a flow
    worktree: Worktree | None = None
    before_merging: str = ""  # see events.Began
    parent: str | None = None
    parents_holdout: str | None = None  # never run here, but a sandbox hides it
    shared_budget: Callable[[], Budget | None] = lambda: None
    check_cache: CheckCache | None = None
