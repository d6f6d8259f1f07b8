"""Ask the person at the terminal."""

import select
import sys
import termios
from contextlib import suppress

from untilgreen.core import text
from untilgreen.system.process import children, signals
from untilgreen.system.secrets import mask_text

ANSWER_SECONDS = 60  # a terminal does not mean that somebody is there
TYPING_SECONDS = 600  # for a person who has shown that they are


def answer(question: str, seconds: float = ANSWER_SECONDS) -> str | None:
    """Return the line that the person types, or None if nobody answers."""
    with suppress(OSError, ValueError, AttributeError):
        if children.keyboard() and sys.stderr.isatty():
            termios.tcflush(0, termios.TCIFLUSH)  # what was typed earlier is no answer
            print(text.plain(mask_text(question)), file=sys.stderr, flush=True)
            with signals.interruptible():
                if select.select([0], [], [], seconds)[0] and (line := sys.stdin.readline()):
                    return line.strip()
    return None


def says_yes(question: str) -> bool:
    typed = answer(question) or ""
    return typed.lower() in ("y", "yes")
