"""Ask a person before a writing tool runs."""

import os
import termios
from collections.abc import Callable, Mapping
from contextlib import suppress

Confirm = Callable[[str, Mapping[str, object]], bool]


def keyboard() -> str | None:
    """The terminal on stdin. A job in the background has none: it would take the keys meant for the shell."""
    with suppress(OSError):
        if os.tcgetpgrp(0) == os.getpgrp():
            return os.ttyname(0)
    return None


def ask_person(name: str, arguments: Mapping[str, object]) -> bool:
    return ask_on(keyboard(), name, arguments)


def ask_on(terminal: str | None, name: str, arguments: Mapping[str, object]) -> bool:
    """Ask on this terminal. Only a typed yes allows the call."""
    if terminal is None:
        return False
    shown = "".join(f"  {key}: {_visible(value)}\n" for key, value in arguments.items())
    try:
        with open(os.open(terminal, os.O_RDWR | os.O_NOCTTY), "w", encoding="utf-8") as screen:
            termios.tcflush(screen, termios.TCIFLUSH)  # what was typed before the question does not answer it
            print(f"\nThe agent wants to call {name}:\n{shown}Allow it? [y/N] ", end="", file=screen, flush=True)
            return os.read(screen.fileno(), 4096).strip().lower() in (b"y", b"yes")
    except (OSError, termios.error):
        return False


def _visible(value: object) -> str:
    """Spell out control characters, and drop none: the person must see exactly what would run."""
    spelled = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in str(value))
    return spelled.replace("\n", "\n    | ")
