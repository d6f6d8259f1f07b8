"""Follow a run on stderr: plain lines in a pipe; on a terminal also a live line and questions."""

import os
import select
import shutil
import sys
import termios
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TextIO

from untilgreen.core import Phase, State, rounds, text
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Author, Event, Stopped, Waiting, Worked
from untilgreen.core.run.tester_calls import TesterEnded
from untilgreen.engine import Watcher, accepting
from untilgreen.engine.context import Look
from untilgreen.system import Journal, mask_text
from untilgreen.system.process import children, signals
from untilgreen.views import lines, review
from untilgreen.views.closing import closing_lines, what_is_to_be_reviewed

if TYPE_CHECKING:
    from untilgreen.views.live import Screen

QUIET_SECONDS = 60  # a log that says nothing for longer looks hung, and some CI services end its job
ANSWER_SECONDS = 60  # a terminal does not mean that somebody is there
TYPING_SECONDS = 600  # for a person who has just answered
_MOST_ROWS = 30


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


class Choice(NamedTuple):
    """A person's answer to a run that needs review. With neither field, the run stays stopped."""

    accepts: bool = False
    remark: str = ""  # with which the work is sent back


class Terminal(Watcher):
    def __init__(
        self, verbose: bool = False, stream: TextIO | None = None, prefix: str = "", may_ask: bool = True
    ) -> None:
        """With a `prefix`, several runs share the stream, so there is no live line and no question."""
        self._may_ask = may_ask
        self._verbose = verbose
        self._stream = stream or sys.stderr
        self._prefix = prefix
        self._state = State()
        self._phase = ""
        self._tool = ""
        self._last_said = ""
        self._unended = ""  # the agent's output since its last line break
        self._has_shown_the_review = False
        self._screen: Screen | None = None
        self._spoke_at = time.monotonic()
        if self._stream.isatty() and os.environ.get("TERM") != "dumb" and not prefix:
            from untilgreen.views import live  # rich is heavy

            self._screen = live.Screen(self._stream, self._progress)

    def _progress(self) -> str:
        return lines.progress(self._state, self._phase, self._tool)

    def say(self, message: str) -> None:
        self._spoke_at = time.monotonic()
        self._last_said = message
        if self._screen:
            self._screen.print(text.plain(mask_text(message)))
        else:
            say("\n".join(self._prefix + line for line in message.split("\n")), self._stream)

    def tick(self) -> None:
        # A wait needs no such line, because it was announced with its length.
        is_working = self._state.phase in (Phase.WORKING, Phase.TESTING, Phase.UNCHECKED)
        has_been_quiet = time.monotonic() - self._spoke_at >= QUIET_SECONDS
        if is_working and has_been_quiet and not self._screen:
            self.say(f"still going: {self._progress()}")

    def pause(self) -> None:
        """Take the live line down."""
        if self._screen:
            self._screen.pause()

    def recorded(self, event: Event, state: State) -> None:
        self._state = state
        if self._unended and isinstance(event, Worked | TesterEnded):
            self.show("output", "\n")
        line = lines.describe(event, state)
        # A best of N judges its winner again as it goes on with it. The same verdict twice in a row is no news.
        is_repeated = isinstance(event, Verdict) and line == self._last_said
        if line and not is_repeated:
            self.say(line)
        if isinstance(event, Waiting):
            self.show("phase", f"waiting until {lines.clock(event.until)}")
        if isinstance(event, Stopped):
            self.pause()

    def show(self, kind: str, shown: str) -> None:
        if kind == "phase":
            self._phase = shown
            self._tool = ""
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
        typed = answer(f"{question}\n{choices}") if self._screen and self._may_ask else None
        if typed is None:
            return Author.UNKNOWN
        return Author.PERSON if typed.lower() in ("m", "mine") else Author.AGENT

    def has_a_person(self) -> bool:
        return bool(self._may_ask and self._screen and children.keyboard())

    def look_at_tests(self, diff: str) -> Look:
        self.pause()
        self.say(diff)
        choices = f"Enter goes on, r revises them, s stops (it waits {ANSWER_SECONDS}s):"
        typed = answer(f"These are the new tests. They will be frozen.\n{choices}") or ""
        if typed.lower() in ("r", "revise"):
            return Look(answer("What should their writer change?", TYPING_SECONDS) or "")
        if typed.lower() in ("s", "stop", "n", "no"):
            return Look(stops=True)
        is_a_sentence = " " in typed and typed.lower() != "go on"
        return Look(typed if is_a_sentence else "")

    def review(self, state: State) -> Choice:
        """Show a person what the run needs them for, and ask what to do."""
        self.pause()
        shown = [review.evidence_with_the_diff(state), *what_is_to_be_reviewed(state)]
        self.say("\n".join(filter(None, shown)))
        typed = answer(f"a accepts it, b sends it back, s stops here (it waits {ANSWER_SECONDS}s):") or ""
        if typed.lower() in ("a", "accept"):
            return Choice(accepts=True)
        if typed.lower() in ("b", "back", "send back"):
            remark = answer("What should the agent change?", TYPING_SECONDS)
            if remark is not None:
                return Choice(remark=remark or accepting.usual_remark(state))
        self._has_shown_the_review = True
        return Choice()

    def finish(self, state: State, live: bool = False, in_full: bool = False) -> None:
        """Say how the run has ended. `in_full` adds the table of rounds and the details."""
        self.pause()
        if in_full and self._screen and state.tree:
            with suppress(OSError):
                self.say("\n".join(["", *_table_of_rounds(state)]))
        if self._screen:
            self.say("")
        evidence = "" if self._has_shown_the_review else review.evidence(state)
        for line in filter(None, (evidence, *closing_lines(state, live, in_full))):
            self.say(line)


def _table_of_rounds(state: State) -> list[str]:
    latest_rounds = rounds(Journal(state.run).events())[-_MOST_ROWS:]
    rows = [lines.cells(row, state.settings) for row in latest_rounds]
    return lines.table(rows, shutil.get_terminal_size().columns)
