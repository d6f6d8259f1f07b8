"""Follow a run on stderr: plain lines in a pipe; on a terminal also a live line and a closing table."""

import os
import select
import shutil
import sys
import termios
import time
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from untilgreen.core import Phase, State, rounds, text
from untilgreen.core.events import Author, Event, Stopped, Waiting, Worked
from untilgreen.engine import Watcher
from untilgreen.engine.context import Look
from untilgreen.system import Journal, mask_text
from untilgreen.system.process import children, signals
from untilgreen.views import lines
from untilgreen.views.closing import closing_lines

if TYPE_CHECKING:
    from untilgreen.views.live import Screen

QUIET_SECONDS = 60  # a log that says nothing for longer looks hung, and some CI services end its job
ANSWER_SECONDS = 60  # a terminal does not mean that somebody is there
TYPING_SECONDS = 600  # for one who has shown that they are


def say(message: str, stream: TextIO | None = None) -> None:
    """Print text that may hold anything. A closed pipe must not end a run."""
    safe = text.plain(mask_text(message))
    if os.environ.get("GITHUB_ACTIONS"):  # there, such a line in the log is a command to the runner
        safe = "\n".join(f"| {line}" if line.lstrip().startswith("::") else line for line in safe.split("\n"))
        safe = safe.replace("##[", "## [")
    with suppress(OSError):
        print(safe, file=stream or sys.stderr, flush=True)


def answer(question: str, seconds: float = ANSWER_SECONDS) -> str | None:
    """Ask the person at the keyboard. None if nobody answers."""
    with suppress(OSError, ValueError, AttributeError):
        if children.keyboard() and sys.stderr.isatty():
            termios.tcflush(0, termios.TCIFLUSH)  # what was typed earlier is no answer
            say(question)
            with signals.interruptible():
                if select.select([0], [], [], seconds)[0] and (line := sys.stdin.readline()):
                    return line.strip()
    return None


def for_review(state: State) -> str:
    """Read what a run that needs review asks the person to look at: edits to tests, or hidden tests that fail."""
    name = "hidden.txt" if state.tests_first.have_failed else "watched.diff"
    path = Journal(state.run).round_folder(state.round) / name
    is_wanted = state.stop and state.stop.outcome == "needs_review" and path.exists()
    return text.clip(path.read_text(encoding="utf-8"), 6000 if name == "watched.diff" else 18_000) if is_wanted else ""


class Terminal(Watcher):
    def __init__(self, verbose: bool = False, stream: TextIO | None = None, prefix: str = "") -> None:
        """With a `prefix`, several runs share the stream, so there is no live line and no question."""
        self._verbose, self._stream, self._prefix = verbose, stream or sys.stderr, prefix
        self._state, self._phase, self._tool, self._unended = State(), "", "", ""
        self._screen: Screen | None = None
        self._spoke_at = time.monotonic()
        if self._stream.isatty() and os.environ.get("TERM") != "dumb" and not prefix:
            from untilgreen.views import live  # rich is heavy

            self._screen = live.Screen(self._stream, lambda: lines.progress(self._state, self._phase, self._tool))

    def say(self, message: str) -> None:
        self._spoke_at = time.monotonic()
        if self._screen:
            self._screen.print(text.plain(mask_text(message)))
        else:
            say("\n".join(self._prefix + line for line in message.split("\n")), self._stream)

    def tick(self) -> None:
        is_working = self._state.phase in (Phase.WORKING, Phase.UNCHECKED)  # a wait has said how long it is
        if is_working and not self._screen and time.monotonic() - self._spoke_at >= QUIET_SECONDS:
            self.say(f"still going: {lines.progress(self._state, self._phase, self._tool)}")

    def pause(self) -> None:
        """Take the live line down."""
        if self._screen:
            self._screen.pause()

    def recorded(self, event: Event, state: State) -> None:
        self._state = state
        if self._unended and isinstance(event, Worked):
            self.show("output", "\n")
        if line := lines.describe(event, state):
            self.say(line)
        if isinstance(event, Waiting):
            self.show("phase", f"waiting until {lines.clock(event.until)}")
        if isinstance(event, Stopped):
            self.pause()

    def show(self, kind: str, shown: str) -> None:
        if kind == "phase":
            self._phase, self._tool = shown, ""
            if self._screen and not self._state.settings.confirm:  # the agent needs the terminal for its questions
                self._screen.resume()
        elif kind == "private":
            self.say(shown)
        elif kind == "tool":
            self._tool = mask_text(shown)
            if shown and self._verbose:
                self.say(f"  > {text.one_line(self._tool)}")
        elif self._verbose:
            self._stream_out(f"{shown}\n" if kind == "text" else shown)

    def _stream_out(self, output: str) -> None:
        whole, _, unended = (self._unended + output).rpartition("\n")
        self._unended = unended[-4000:]
        if whole:
            self.say("\n".join(f"  | {line}" for line in text.plain(whole).split("\n")))

    def whose_edit(self, question: str) -> Author:
        self.pause()
        choices = f"Type m for mine, or Enter for the agent's (it waits {ANSWER_SECONDS}s):"
        typed = answer(f"{question}\n{choices}") if self._screen else None
        if typed is None:
            return Author.UNKNOWN
        return Author.PERSON if typed.lower() in ("m", "mine") else Author.AGENT

    def has_a_person(self) -> bool:
        return bool(self._screen and children.keyboard())

    def look_at_tests(self, diff: str) -> Look:
        self.pause()
        self.say(diff)
        choices = f"Enter goes on, r revises them, s stops (it waits {ANSWER_SECONDS}s):"
        typed = answer(f"These are the new tests. They will be frozen.\n{choices}") or ""
        if typed.lower() in ("r", "revise"):
            return Look(answer("What should their writer change?", TYPING_SECONDS) or "")
        return Look(
            typed if " " in typed and typed.lower() != "go on" else "", typed.lower() in ("s", "stop", "n", "no")
        )

    def finish(self, state: State, live: bool = False) -> None:
        self.pause()
        if self._screen and state.tree:
            with suppress(OSError):
                rows = [lines.cells(row, state.settings) for row in rounds(Journal(state.run).events())[-30:]]
                self.say("\n".join(["", *lines.table(rows, shutil.get_terminal_size().columns), ""]))
        for line in filter(None, (for_review(state), *closing_lines(state, live))):
            self.say(line)
