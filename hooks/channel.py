"""The connection between the relay and an extension of pi or omp, and what the host's user is shown through it.

They exchange JSON lines over our stdin and stdout. The protocol is internal, and may change in any release.
The extension sends:

    open, closed     a conversation is opened; the host ends
    command          /loop or /goal was typed
    prompt, remark   the user sent a message; typed something during a run
    event            a message or a tool call ended, for the journal and the budget
    complete         the user is typing after /loop or /goal, or has pressed Tab there
    tool             a tool is about to run
    tool_result      it has run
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
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from untilgreen.core import State, run_result, text
from untilgreen.core.events import Author, Event, RoundStarted, Worked
from untilgreen.core.run.tester_calls import TesterStarted
from untilgreen.engine import Watcher
from untilgreen.engine.context import Look
from untilgreen.hooks import cards
from untilgreen.hooks.agents_edits import AgentsEdits
from untilgreen.hooks.cards import Card, Line
from untilgreen.hooks.notices import describe
from untilgreen.system import mask_text
from untilgreen.views import lines, review
from untilgreen.views.closing import closing_lines
from untilgreen.views.document import Tone
from untilgreen.views.report_blocks import tone_of
from untilgreen.views.terminal import ANSWER_SECONDS, TYPING_SECONDS

Message = dict[str, Any]
_CHOICES = {"The agent's": Author.AGENT, "Mine: keep it": Author.PERSON}


class Question(Struct, frozen=True):
    """A dialog. With no choices, the user types the answer."""

    title: str
    choices: Sequence[str] = ()
    seconds: float = 0  # until it closes by itself; with 0 it stays
    lines: Sequence[Line] = ()  # what the question is about, to scroll through
    preselected: int = 0
    topic: str = ""  # comes back with the answer, for a question that the engine does not wait for


def noun(state: State) -> str:
    return "goal" if state.settings.goal else "loop"


class Channel(Watcher):
    """JSON lines on stdin and stdout, and the run as the host's user sees it."""

    def __init__(self) -> None:
        self.inbox: deque[Message] = deque()
        self.interactive = False
        self.draws = False  # the host has a terminal interface, and so can draw cards
        self.agents_edits = AgentsEdits()
        self._private = ""  # for the end of the run; the model never sees it, and the host does not store it
        self._pending = b""
        self._open = True
        self._state = State()
        self._phase = ""
        self._status = ""

    def send(self, **message: object) -> None:
        data = json.dumps(to_builtins(message)).encode() + b"\n"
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

    def show_card(self, card: Card) -> None:
        if self.draws:
            self.send(card=card)
        else:
            self.tell(card.as_text().strip(), "warning" if card.tone == "warn" else "info")

    def announce_the_end(self, state: State) -> None:
        stop = state.ending
        level = "info" if stop.exit_code in (0, 130) else "warning"
        if stop.interrupted_by == "escape" and self.interactive:
            self.show_card(cards.unfolded(f"{stop.reason}\n{run_result(state)['next']}"))
        elif self.draws:
            self.show_card(cards.of_the_end(state))
        else:
            parts = [review.evidence(state), *closing_lines(state)]
            self.tell("\n".join(filter(None, parts)), level)
        if self._private:
            notice = {"notice": text.plain(mask_text(self._private.strip())), "level": "warning"}
            self.send(**({"at_rest": notice} if self.draws else notice))
        self._private = ""

    def show_outcome(self, state: State) -> None:
        self.show_status(f"{noun(state)} {cards.outcome_in_the_footer(state)}", tone_of(state.ending.outcome))

    def show_status(self, status: str | None = None, tone: Tone = "") -> None:
        """Set the host's status line to this text, or by default to the progress of the current run."""
        if status is None:
            status = self._progress()
        if status is not None and status != self._status:
            self._status = status
            self.send(status=status, tone=tone)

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
        notice = describe(event, state)
        is_on_the_status_line = self.interactive and isinstance(event, RoundStarted | Worked | TesterStarted)
        if not notice or is_on_the_status_line:
            return
        if self.draws:
            self.show_card(cards.of_an_event(event, state))
        else:
            self.tell(notice, "warning" if cards.is_a_warning(event, notice) else "info")

    def show(self, kind: str, text: str) -> None:
        if kind == "phase":
            self._phase = "check running" if text == "check" else text
            self.show_status()
        elif kind == "private":
            self._private += text + "\n"

    def _ask(self, question: Question) -> str:
        """Ask the host's user, and wait. Return "" if nobody answers."""
        if not self.interactive:
            return ""
        self.send(ask=question)
        deadline = time.monotonic() + question.seconds + 5
        while self._open and time.monotonic() < deadline:
            for message in self.inbox:
                if message["type"] == "answer":
                    self.inbox.remove(message)
                    return str(message.get("choice") or "")
            self.receive(0.1)
        return ""

    def saw_the_agent_edit(self, file: Path) -> bool:
        return self.agents_edits.includes(file)

    def whose_edit(self, question: str) -> Author:
        choice = self._ask(Question(question, list(_CHOICES), ANSWER_SECONDS))
        return _CHOICES.get(choice, Author.UNKNOWN)

    def has_a_person(self) -> bool:
        return self.interactive

    def look_at_tests(self, diff: str) -> Look:
        if not self.draws:
            self.tell(diff)
        title = "These are the new tests. They will be frozen."
        choices = ("Go on", "Revise them", "Stop")
        choice = self._ask(Question(title, choices, ANSWER_SECONDS, cards.lines_of_evidence(diff)))
        if choice == "Revise them":
            remark = self._ask(Question("What should their writer change?", seconds=TYPING_SECONDS))
            return Look(remark.strip())
        return Look(stops=choice == "Stop")
