"""The parts of the display that need a real terminal. Text is never read as markup."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from untilgreen.core.records import EXIT_CODES


class Screen:
    def __init__(self, stream: TextIO, status: Callable[[], str]) -> None:
        colours = None if os.environ.get("NO_COLOR") else "auto"
        self._console = Console(file=stream, highlight=False, color_system=colours)  # type: ignore[arg-type]
        self._status = status
        self._spinner = Spinner("line")
        self._live: Live | None = None

    def _line(self) -> Spinner:
        self._spinner.text = Text(self._status()[: self._console.width - 3])
        return self._spinner

    def resume(self) -> None:
        if self._live is None:
            self._live = Live(
                console=self._console,
                get_renderable=self._line,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            with suppress(OSError):
                self._live.start(refresh=True)

    def pause(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None

    def print(self, line: str) -> None:
        with suppress(OSError):
            self._console.print(_coloured(line), soft_wrap=True)


def _coloured(line: str) -> Text:
    styled = Text(line)
    styled.highlight_regex(r"(?:(?<=  )|(?<=: check ))green\b", "green")
    styled.highlight_regex(r"(?:(?<=  )|(?<=: check ))red\b", "red")
    styled.highlight_regex(r"^warning:", "yellow")
    outcome = line.partition(":")[0]
    if outcome in EXIT_CODES:
        styled.stylize("bold red" if EXIT_CODES[outcome] else "bold green", 0, len(outcome))
    return styled
