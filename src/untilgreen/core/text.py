"""Small helpers for text that came from users, agents and checks, and for figures that people read."""

import difflib
import re
from collections.abc import Iterable, Sequence

from untilgreen.core.records import Usage

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_DIRECTION_MARKS = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]


def plain(text: str) -> str:
    """The text without anything that a terminal would obey or that UTF-8 cannot hold."""
    text = re.sub(_ESCAPES, "", text).replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(_CONTROLS, "", text)
    return text if text.isascii() else text.encode(errors="replace").decode().translate(dict.fromkeys(_DIRECTION_MARKS))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(plain(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def clip(text: str, limit: int) -> str:
    """About `limit` characters at most, taken from both ends."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"


def listed(names: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(one_line(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.0) -> str:
    nearest = difflib.get_close_matches(word.lower(), list(choices), 1, cutoff)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return "".join(f"{n}{unit}" for n, unit in zip((days, hours, minutes, seconds), "dhms", strict=True) if n)


def figure(value: float) -> str:
    """Write a measured number: a whole one in full, any other to six digits."""
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"


def with_margin(value: float, margin: float) -> str:
    """Write a figure with half of its interval, in no more digits than those support."""
    return " \u00b1 ".join(figure(float(f"{part:.3g}")) for part in (value, margin)) if margin else figure(value)


def tokens(usage: Usage) -> str:
    if usage.tokens is None:
        return "-"
    return f"{usage.tokens:,}{'+' if usage.partial else ''}"


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${amount:.4f}"


def cost(usage: Usage) -> str:
    if usage.cost is None:
        return "-"
    return f"{'~' if usage.estimated else ''}{dollars(usage.cost)}{'+' if usage.partial else ''}"


def spending(usage: Usage) -> str:
    """`12,600 tokens, $0.0210`, less what was not reported. `~` marks an estimate and `+` a lower bound."""
    parts = [f"{tokens(usage)} tokens" if usage.tokens is not None else "", cost(usage) if usage.cost else ""]
    return ", ".join(filter(None, parts))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
