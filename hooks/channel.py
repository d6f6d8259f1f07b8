"""The connection between the relay and an extension of pi or omp, and what the host's user is shown through it.

They exchange JSON lines over our stdin and stdout. The protocol is internal, and may change in any release.
The extension sends:

    open, closed     a conversation is opened; the host ends
    command          /loop or /goal was typed
    prompt, remark   the user sent a message; typed something during a run
    event            a message or a tool call ended, for the journal and the budget
    tool             a tool is about to run
    stop             the agent wants to stop
    chat             a turn begins or ends while no run is going on
    fault            the extension failed, so the run must end
    cancel, answer   Esc or a signal; the person's answer in a dialog

The engine replies under the request's `id`, or speaks unasked. `Answer` in extensions/engine.ts lists what it can say.
"""

import json
import os
import select
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from untilgreen.core import State, text
from untilgreen.core.events import Author, Event, Guarded, RoundStarted, Undone, Worked
from untilgreen.engine import Watcher
from untilgreen.engine.context import Look
from untilgreen.hooks.notices import describe
from untilgreen.system import mask_text
from untilgreen.views import lines
from untilgreen.views.terminal import ANSWER_SECONDS, TYPING_SECONDS

Message = dict[str, Any]
_CHOICES = {"The agent's": Author.AGENT, "Mine: keep it": Author.PERSON}


def noun(state: State) -> str:
    return "goal" if state.settings.goal else "loop"


class Channel(Watcher):
    """JSON lines on stdin and stdout, and the run as the host's user sees it."""

    def __init__(self) -> None:
        self.inbox: deque[Message] = deque()
        self.interactive = False
        self.private = ""  # for the closing notice, which the model never sees
        self._pending = b""
        self._open = True
        self._state = State()
        self._phase = ""
        self._status = ""

    def send(self, **message: object) -> None:
        data = json.dumps(message).encode() + b"\n"
        with suppress(OSError):  # the host is gone, and `receive` will see the end of stdin
            while data:
                data = data[os.write(1, data) :]

    def receive(self, seconds: float) -> None:
        """Add to the inbox what arrives within that time. The end of input becomes a `closed` message."""
        if self._open and select.select([0], [], [], seconds)[0]:
            data = os.read(0, 2**20)
            *complete_lines, self._pending = (self._pending + data).split(b"\n")
            self.inbox.extend(json.loads(line) for line in complete_lines)
            if not data:
                self._open = False
                self.inbox.append({"type": "closed"})

    def tell(self, notice: str, level: str = "info") -> None:
        self.send(notice=text.plain(mask_text(notice)), level=level)

    def show_status(self, status: str | None = None) -> None:
        """Set the host's status line to this text, or by default to the progress of the current run."""
        if status is None:
            status = self._progress()
        if status is not None and status != self._status:
            self._status = status
            self.send(status=status)

    def _progress(self) -> str | None:
        state = self._state
        if not state.run or state.stop:
            return None
        is_waiting = state.is_idle or state.streaks.waiting_until > time.time()
        phase = lines.phase(state) if is_waiting else self._phase
        return f"{noun(state)} {lines.progress(state, phase)}"

    # As a run's watcher

    def recorded(self, event: Event, state: State) -> None:
        self._state = state
        line = describe(event, state)
        is_on_the_status_line = self.interactive and isinstance(event, RoundStarted | Worked)
        if line and not is_on_the_status_line:
            has_adopted_edits = isinstance(event, Guarded) and event.adopted
            warns = isinstance(event, Undone) or has_adopted_edits or "warning:" in line
            self.tell(line, "warning" if warns else "info")

    def show(self, kind: str, text: str) -> None:
        if kind == "phase":
            self._phase = "check running" if text == "check" else text
            self.show_status()
        elif kind == "private":
            self.private += text + "\n"

    def _ask(self, question: str, choices: Iterable[str] = (), seconds: float = ANSWER_SECONDS) -> str:
        """Ask the host's user to choose, or to type if there are no choices. Return "" if nobody answers."""
        if not self.interactive:
            return ""
        self.send(ask=question, choices=list(choices), seconds=seconds)
        deadline = time.monotonic() + seconds + 5
        while self._open and time.monotonic() < deadline:
            for message in self.inbox:
                if message["type"] == "answer":
                    self.inbox.remove(message)
                    return str(message.get("choice") or "")
            self.receive(0.1)
        return ""

    def whose_edit(self, question: str) -> Author:
        return _CHOICES.get(self._ask(question, _CHOICES), Author.UNKNOWN)

    def has_a_person(self) -> bool:
        return self.interactive

    def look_at_tests(self, diff: str) -> Look:
        self.tell(diff)
        choice = self._ask("These are the new tests. They will be frozen.", ("Go on", "Revise them", "Stop"))
        if choice == "Revise them":
            remark = self._ask("What should their writer change?", seconds=TYPING_SECONDS)
            return Look(remark.strip())
        return Look(stops=choice == "Stop")
