"""Small helpers for text that came from users, agents and checks, and for figures that people read."""

import difflib
import re
from collections.abc import Iterable, Sequence

from untilgreen.core.records import Usage

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_DIRECTION_MARKS = r"[\u202a-\u202e\u2066-\u2069]"


def plain(text: str) -> str:
    """Remove anything that a terminal would obey, and replace what UTF-8 cannot encode."""
    text = re.sub(_ESCAPES, "", text)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(_CONTROLS, "", text)
    text = re.sub(_DIRECTION_MARKS, "", text)
    return text.encode(errors="replace").decode()


def one_line(text: str, width: int = 200) -> str:
    start = text[: width * 8]  # the text may be huge; the factor leaves room for whitespace and escape codes
    line = " ".join(plain(start).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def clip(text: str, limit: int) -> str:
    """Shorten the text to about `limit` characters by cutting out its middle."""
    if len(text) <= limit:
        return text
    half = limit // 2
    left_out = len(text) - 2 * half
    return f"{text[:half]}\n[... {left_out:,} characters left out ...]\n{text[-half:]}"


def listed(names: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(one_line(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def exact_glob(path: str) -> str:
    """Write a glob that matches this file alone."""
    escaped = "".join(f"\\{char}" if char in "[]*?\\" else char for char in path.lstrip("/"))
    return f"/{escaped}"


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.0) -> str:
    nearest = difflib.get_close_matches(word.lower(), list(choices), 1, cutoff)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    amounts = {"d": days, "h": hours, "m": minutes, "s": seconds}
    return "".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount)


def figure(value: float) -> str:
    """Format a measured number to six significant digits, or a large number in full without an exponent."""
    if 1e5 <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.6g}"


def with_margin(value: float, margin: float) -> str:
    """Format a number with its margin of error, if it has a margin, both to three significant digits."""
    if not margin:
        return figure(value)
    return f"{_three_digits(value)} \u00b1 {_three_digits(margin)}"


def _three_digits(value: float) -> str:
    return figure(float(f"{value:.3g}"))


def tokens(usage: Usage) -> str:
    if usage.tokens is None:
        return "-"
    return f"{usage.tokens:,}{'+' if usage.partial else ''}"


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${amount:.4f}"


def cost(usage: Usage) -> str:
    if usage.cost is None:
        return "-"
    prefix = "~" if usage.estimated else ""
    suffix = "+" if usage.partial else ""
    return f"{prefix}{dollars(usage.cost)}{suffix}"


def spending(usage: Usage) -> str:
    """Format what was reported, as in `12,600 tokens, $0.0210`. `~` marks an estimate and `+` a lower bound."""
    parts = []
    if usage.tokens is not None:
        parts.append(f"{tokens(usage)} tokens")
    if usage.cost:
        parts.append(cost(usage))
    return ", ".join(parts)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay the rows out as lines with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = map(str.ljust, row, widths)
        lines.append("  ".join(cells).rstrip())
    return lines
