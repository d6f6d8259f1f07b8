"""The building blocks that the reports of runs and flows share: the overview, excerpts of logs, and diffs."""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import text
from untilgreen.core.events import Began
from untilgreen.judge.check.digest import without_passing_tests
from untilgreen.system.git import diffs
from untilgreen.views.document import Block, Code, Paragraph, Section, Statements, Table, Tone, safe

_UNDECIDED = (None, "accepted", "completed", "interrupted", "blocked", "needs_review")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_SHORTEST_EXCERPT = 200
_SHORTEST_FILE_DIFF = 600


class Detail(NamedTuple):
    streams: bool = False
    holdout: bool = False
    room: int = 4_000_000  # characters of diffs, logs and steps, roughly, shared out among the rounds


def overview(outcome: str | None, closing: list[str], warnings: list[Block], facts: Mapping[str, str]) -> list[Block]:
    """Begin the report of a run or a flow."""
    headline, *other_lines = closing
    blocks: list[Block] = [Paragraph(headline, tone_of(outcome)), *warnings]
    blocks.append(Statements(other_lines))
    blocks.append(Table((), list(facts.items())))
    return blocks


def tone_of(outcome: str | None) -> Tone:
    """Only what a check verified is green."""
    if outcome == "verified":
        return "good"
    return "warn" if outcome in _UNDECIDED else "bad"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def label_notice(started: Began) -> list[Block]:
    return [Paragraph(f"These figures are {started.label}.", "warn")] if started.label else []


def read_log(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def excerpt(content: str, limit: int) -> Code:
    masked = safe(content)  # before the cut, which could leave half a secret
    return Code(text.clip(masked, max(limit, _SHORTEST_EXCERPT)))


def shortened(output: str) -> str:
    """Take the passing tests out of what a check or a tool has printed."""
    return without_passing_tests(safe(output))


def folded_excerpt(title: str, content: str, limit: int) -> list[Block]:
    if not content.strip():
        return []
    return [Section(title, [excerpt(content, limit)], folded=True)]


def diff_section(title: str, diff: str, limit: int, folded: bool = False) -> list[Block]:
    if not diff:
        return []
    return [Section(title, [Code(readable_diff(diff, limit), "diff")], folded=folded)]


def readable_diff(diff: str, limit: int) -> str:
    """Make a diff safe to show. Each file gets its share of the limit, so that one huge file hides no other."""
    files = [_readable(file) for file in diffs.by_file(diff)]
    share = limit
    if sum(map(len, files)) > limit:
        share = max(limit // len(files), _SHORTEST_FILE_DIFF)
    clipped = "".join(text.clip(file, share) for file in files)
    return text.clip(clipped, 2 * limit)


def _readable(file: diffs.FileDiff) -> str:
    diff = file.without_binary_patch("(The content is not shown.)")
    # Elsewhere control characters are dropped. In code, a reviewer must see them and what they would hide.
    return safe(_INVISIBLE.sub(spelt_out, diff))


def spelt_out(character: re.Match[str]) -> str:
    """Write a control character as Python would in a string."""
    return ascii(character[0])[1:-1]
