"""Cards: the messages that pi and omp draw in their transcripts. extensions/cards.ts draws them.

A card has a coloured title, and lines that the user unfolds with Ctrl+O.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from untilgreen.core import State, run_result, text
from untilgreen.core.done.findings import Kind
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event, Guarded, Resumed, Started, Undone
from untilgreen.hooks.notices import describe
from untilgreen.system import Journal
from untilgreen.system.git import diffs
from untilgreen.views import closing, lines, review
from untilgreen.views.document import Tone, safe, safe_line
from untilgreen.views.report_blocks import read_log, readable_diff, tone_of

Style = Tone | Literal["dim", "heading", "added", "removed"]
SCREENFUL = 30  # lines shown at once of something that the user has asked to see
_LONGEST_DIFF = 200_000  # characters; the card is stored in the host's conversation
_DIFF_STYLES: dict[str, Style] = {"+": "added", "-": "removed", "@": "dim", "\\": "dim"}
_GIT_HEADERS = ("diff --git ", "index ", "--- ", "+++ ")


class Line(Struct, frozen=True):
    text: str
    style: Style = ""


class Card(Struct, frozen=True):
    title: str
    tone: Tone = ""
    lines: Sequence[Line] = ()
    shown: int = 0  # how many of the lines are visible while the card is folded

    def as_text(self) -> str:
        return "\n".join([self.title, *(line.text for line in self.lines)])


def lines_of(content: str, style: Style = "") -> list[Line]:
    """Split any text into lines that are safe to draw."""
    content = safe(content).expandtabs(4).strip("\n")
    return [Line(line, style) for line in content.split("\n")] if content else []


def unfolded(content: str, tone: Tone = "") -> Card:
    """Make a card that hides nothing. The first line is its title."""
    title, _, rest = content.partition("\n")
    body = lines_of(rest)
    return Card(safe_line(title), tone, body, shown=len(body))


# Diffs


def lines_of_a_diff(diff: str) -> list[Line]:
    """Colour a diff. Each file's path takes the place of git's header."""
    drawn = []
    for file in diffs.by_file(readable_diff(diff, _LONGEST_DIFF)):
        header, marker, hunks = file.text.partition("\n@@ ")
        drawn += lines_of(file.path, "heading")
        drawn += [line for line in lines_of(header, "dim") if not line.text.startswith(_GIT_HEADERS)]
        for line in lines_of(marker + hunks):
            drawn.append(Line(line.text, _DIFF_STYLES.get(line.text[:1], "")))
    return drawn


def lines_of_evidence(evidence: str) -> list[Line]:
    """Draw what a review is about: a diff, the source of a test, or a check's output."""
    return lines_of_a_diff(evidence) if evidence.startswith("diff --git ") else lines_of(evidence)


def of_a_diff(diff: str) -> Card:
    files = diffs.by_file(diff)
    if not files:
        return Card("No file was changed.")
    signs: Counter[str] = Counter()
    for file in files:
        for hunk in file.hunks():
            signs.update(line.sign for line in hunk.lines)
    counts = f"+{signs[diffs.ADDED]:,} -{signs[diffs.REMOVED]:,}"
    title = f"diff: {text.plural(len(files), 'file')}, {counts}"
    return Card(title, "", lines_of_a_diff(diff), SCREENFUL)


# The events of a run


def is_a_warning(event: Event, notice: str) -> bool:
    has_adopted_edits = isinstance(event, Guarded) and bool(event.adopted)
    return isinstance(event, Undone) or has_adopted_edits or "warning:" in notice


def of_an_event(event: Event, state: State) -> Card:
    """Make the card for an event that has a notice."""
    notice = describe(event, state)
    card = unfolded(notice, "warn" if is_a_warning(event, notice) else "")
    if isinstance(event, Verdict):
        return _of_a_check(event, state, card)
    if isinstance(event, Started):
        return Card(card.title, lines=card.lines)
    if isinstance(event, Resumed):
        return Card("loop resumed", lines=lines_of(lines.opening(state.settings)))
    return card


def _of_a_check(verdict: Verdict, state: State, notice: Card) -> Card:
    """Put the cause of a failure first, so that a narrow terminal still shows it."""
    warnings = [Line(line.text, "warn") for line in notice.lines]
    output = lines_of(read_log(Journal(state.run).round_folder(verdict.round) / "feedback.txt"))
    if verdict.draft is not None or not state.settings.checks:
        return Card(notice.title, "", [*warnings, *output], len(warnings))
    if verdict.green:
        has_an_objection = any(finding.kind is not Kind.AWAITS_TESTER for finding in verdict.findings)
        tone: Tone = "warn" if has_an_objection else "good"
        return Card(notice.title, tone, [*warnings, *output], len(warnings))
    cause = re.sub(r"^exit \d+: ", "", verdict.failure)
    title = safe_line(f"{lines.round_name(state)} red: {cause}")
    counts = lines.tests_words(verdict) if state.has_work else ""
    tests = lines_of(f"tests: {counts}") if counts else []
    return Card(title, "bad", [*warnings, *tests, *output], len(warnings))


def of_the_end(state: State) -> Card:
    """Make the verdict's card. Folding hides neither a warning nor, unless the work is done, the next step."""
    headline, *others = closing.closing_lines(state)
    warnings = closing.warnings(state)
    advice = run_result(state)["next"] if state.ending.exit_code else ""
    visible = [*_joined(warnings, "warn"), *lines_of(advice)]
    rest = [line for line in others if line not in (*warnings, advice)]
    hidden = [*_joined(rest), *lines_of_evidence(review.evidence(state))]
    return Card(safe_line(headline), tone_of(state.ending.outcome), [*visible, *hidden], len(visible))


def _joined(texts: Iterable[str], style: Style = "") -> list[Line]:
    return lines_of("\n".join(texts), style)


def outcome_in_the_footer(state: State) -> str:
    outcome = state.ending.outcome
    if outcome == VERIFIED:
        return "\u2713 verified"
    if outcome == ACCEPTED:
        return "accepted, not verified"
    return "paused" if outcome == "interrupted" else outcome.replace("_", " ")
