"""What a reviewer needs to know of one run, from what it recorded."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from untilgreen.core import Usage, run_result, text
from untilgreen.core.done.findings import Kind
from untilgreen.core.events import Began, Event, Note
from untilgreen.core.run.history import Round, rounds
from untilgreen.core.run.state import fold
from untilgreen.system import Journal, Snapshots, Step, Workspace
from untilgreen.system.git import diffs
from untilgreen.system.git.commands import GitError
from untilgreen.views import lines
from untilgreen.views.closing import closing_lines
from untilgreen.views.document import Block, Chart, Code, Mark, Paragraph, Plot, Point, Section, Table, Tone, safe

MOST_ROUNDS = 50  # in detail; the table has them all
MOST_STEPS = 300  # of one call
PURPOSES = ("agent", "review", "judge", "summary", "wrap-up")
_UNDECIDED = (None, "accepted", "completed", "interrupted", "blocked", "needs_review")
_OUTCOME_TONES: dict[str | None, Tone] = {"verified": "good", **dict.fromkeys(_UNDECIDED, "warn")}
_INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


class Detail(NamedTuple):
    streams: bool = False
    holdout: bool = False
    room: int = 4_000_000  # characters of diffs, logs and steps, roughly, shared out among the rounds


def overview(outcome: str | None, closing: list[str], warnings: list[Block], facts: Mapping[str, str]) -> list[Block]:
    """Begin the report of a run or a flow. Only what a check verified is green."""
    headline, *rest = closing
    tone = _OUTCOME_TONES.get(outcome, "bad")
    return [Paragraph(headline, tone), *warnings, *map(Paragraph, rest), Table((), list(facts.items()))]


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))


def label_notice(started: Began) -> list[Block]:
    return [Paragraph(f"These figures are {started.label}.", "warn")] if started.label else []


def _fields(event: Event | None) -> dict[str, object] | None:
    record = msgspec.to_builtins(event)
    return {key: value for key, value in record.items() if key not in ("type", "time", "tree")} if event else None


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _excerpt(content: str, limit: int) -> Code:
    return Code(text.clip(safe(content), max(limit, 200)))  # masked first: a cut could leave half a secret


def _folded(title: str, content: str, limit: int) -> list[Block]:
    return [Section(title, [_excerpt(content, limit)], folded=True)] if content.strip() else []


def _patch(title: str, diff: str, limit: int, folded: bool = False) -> list[Block]:
    """Show a diff. Each file gets its share, so that one huge file hides no other."""
    files = [_readable(file) for file in diffs.by_file(diff)]
    if not files:
        return []
    fits = sum(map(len, files)) <= limit
    share = limit if fits else max(limit // len(files), 600)
    clipped = "".join(text.clip(file, share) for file in files)
    return [Section(title, [Code(text.clip(clipped, 2 * limit), "diff")], folded=folded)]


def _readable(file: diffs.FileDiff) -> str:
    diff = file.without_binary_patch("(The content is not shown.)")
    # Elsewhere control characters are dropped. In code, a reviewer must see them and what they would hide.
    spelt_out = _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], diff)
    return safe(spelt_out)


def _step_cells(step: Step) -> tuple[str, ...]:
    if step["kind"] == "request":
        usage = Usage(**step["usage"])
        return ("model request", "", text.tokens(usage), text.cost(usage), "")
    if step["kind"] != "tool":
        return ("says", "", "", "", text.one_line(safe(step.get("text", "")), 160))
    flags = [step["repeated"] and f"[{step['repeated']}]", step["failed"] and "[failed]"]
    said = " ".join([*filter(None, flags), text.one_line(safe(step["arguments"]), 160)])
    return (step["name"], text.duration(step["seconds"]), "", "", said)


def _tests_by_name(row: Round) -> list[Block]:
    tests, rows = row.verdict and row.verdict.tests, []
    for which in ("broken", "still_failing", "fixed", "added", "flaky", "missing"):
        if names := getattr(tests, which, None):
            rows.append((which.replace("_", " "), text.listed(names, 50)))
    title = f"Tests: {lines.tests_words(row.verdict) or 'some are missing'}"
    return [Section(title, [Table((), rows)], folded=True)] if rows else []


class RunReport:
    def __init__(self, journal: Journal, detail: Detail) -> None:
        self.journal, self.detail = journal, detail
        self.live = journal.is_live()
        self.events = journal.events()
        self.state, self.rows = fold(self.events), rounds(self.events)
        self.result = run_result(self.state, self.live)
        self._share = detail.room // max(1, len(self.rows[-MOST_ROUNDS:]))
        self._steps = self._flagged_steps()

    def _flagged_steps(self) -> dict[int, dict[str, list[Step]]]:
        """Read the steps, by round and purpose. A tool call is `repeated` if its caller made it before."""
        results: dict[tuple[str, ...], list[int]] = defaultdict(list)
        found: dict[int, dict[str, list[Step]]] = defaultdict(dict)
        for number, purpose in ((row.number, purpose) for row in self.rows[-MOST_ROUNDS:] for purpose in PURPOSES):
            found[number][purpose] = self.journal.steps([number], purpose)
            for step in (step for step in found[number][purpose] if step["kind"] == "tool"):
                earlier = results[purpose, step["name"], step["arguments"]]
                same = ", same result" if hash(step["result"]) in earlier[-1:] else ""
                step["repeated"] = f"repeated: call {len(earlier) + 1}{same}" if earlier else ""
                earlier.append(hash(step["result"]))
        return found

    def to_json(self) -> dict[str, Any]:
        history = [
            {
                "round": row.number,
                "started_at": row.started_at,
                "work": _fields(row.work),
                "verdict": _fields(row.verdict),
                "measured": _fields(row.measured),
                "usage": row.usage.to_json(),
                "undone": row.undone,
                "steps": {purpose: steps for purpose, steps in self._steps[row.number].items() if steps},
            }
            for row in self.rows
        ]
        hidden = {"holdout_log": _read(self.journal.folder / "holdout.log")} if self.detail.holdout else {}
        return {**self.result, "label": self.journal.started.label, "history": history, **hidden}

    def cases(self) -> list[tuple[str, Mapping[str, Any]]]:
        return [("verdict", self.result)]

    def document(self) -> Section:
        state, settings = self.state, self.state.settings
        facts = {
            "Agent": " ".join(filter(None, (settings.agent_cmd or settings.agent or state.entry, settings.model))),
            "Check": " and ".join(settings.checks) or "none",
            "Caps": f"{lines.caps(settings)}, mode {settings.mode}",
            "Started": f"{moment(state.started_at)} in {state.cwd}",
        }
        blocks = overview(self.result["outcome"], closing_lines(state, self.live), self._warnings(), facts)
        blocks.append(Section("Task", [_excerpt(settings.task, 8000)], folded=len(settings.task) > 1000))
        if self.rows:
            cells = [lines.cells(row, settings) for row in self.rows]
            table = Table(lines.COLUMNS, cells, [*map(self._tone, self.rows)])
            blocks.append(Section("Rounds", [*self._plot(), self._timeline(), table]))
        blocks += [*self._suspect_lines(), *self._whole_change()]
        if notes := [[moment(event.time), event.text] for event in self.events if isinstance(event, Note)]:
            blocks.append(Section("Notes", [Table((), notes[-MOST_STEPS:])]))
        if len(self.rows) > MOST_ROUNDS:
            blocks.append(Paragraph(f"The last {MOST_ROUNDS} rounds follow. All are in {self.journal.folder}"))
        return Section(f"Run {state.run}", [*blocks, *map(self._round, self.rows[-MOST_ROUNDS:])])

    def _suspect_lines(self) -> list[Block]:
        found = self.state.verdict.suspect if self.state.verdict else ()
        rows = [(f"{line.path}:{line.line}", line.what) for line in found]
        tones: list[Tone] = ["warn" if line.alarming else "" for line in found]
        return [Section("Lines to read", [Table(("line", "what it does"), rows, tones)])] if found else []

    def _whole_change(self) -> list[Block]:
        changed = self.result["files_changed"]
        if self.state.round < 2 or not changed:
            return []
        last = self.state.work.tree if self.state.work and not self.state.settings.measure else self.state.tree
        whole = self._diff(self.state.first_tree, last, changed if len(changed) <= 500 else ())
        return _patch("The change as a whole", whole, self.detail.room // 20)

    def _warnings(self) -> list[Block]:
        found = label_notice(self.journal.started)
        if self.state.round and self.state.has_nothing_to_mend and self.state.proof == "none":
            doubt = "The check was green at the start, so it does not show that the task was done."
            found.append(Paragraph(doubt, "warn"))
        if self.result["holdout"] is False and self.detail.holdout:
            found.append(Section("Hold-out", [_excerpt(_read(self.journal.folder / "holdout.log"), 30_000)], "bad"))
        elif self.result["holdout"] is False:
            found.append(Paragraph("The hold-out's command and output are left out. --with-holdout adds them."))
        return found

    def _tone(self, row: Round) -> Tone:
        verdict = row.verdict
        if not (verdict and self.state.settings.checks):
            return ""
        if verdict.draft is not None:
            return "good" if verdict.draft else "warn"
        if not verdict.green or verdict.finding(Kind.HOLDOUT_FAILED, Kind.HIDDEN_TESTS_FAILED):
            return "bad"
        is_discarded = row.measured and row.measured.why
        is_in_doubt = not verdict.holds or verdict.objection or row.undone or is_discarded
        return "warn" if is_in_doubt else "good"

    def _plot(self) -> list[Block]:
        judged = [row.measured for row in self.rows if row.measured and lines.measure_words(row.measured)]
        points = [
            Point(at.round, at.value, f"round {at.round}: {lines.measure_words(at)}", not at.why) for at in judged
        ]
        legend = "Filled dots were kept, and the line is the best so far. Red ones on the axis have no figure."
        return [Plot(f"{self.state.ratchet.name or 'The number'} by round. {legend}", points)] if points else []

    def _timeline(self) -> Chart:
        lanes, now = [], 0.0
        for row in self.rows[-MOST_ROUNDS:]:
            marks = []
            for name, part in (("agent", row.work), ("check", row.verdict)):
                if part:
                    tone = self._tone(row) if name == "check" else ""
                    marks.append(Mark(f"{name}: {text.duration(part.seconds)}", now, part.seconds, tone))
                    now += part.seconds
            lanes.append((lines.round_name(self.state, row.number), marks))
        return Chart("Working time: the agent in grey, then the check", lanes, text.duration(now))

    def _diff(self, before: str, after: str, paths: Sequence[str] = ()) -> str:
        try:
            snapshots = Snapshots(Workspace(Path(self.state.root)))
            if hidden := self.state.tests_first.unseen:
                before, after = (snapshots.tree_with(tree, dict.fromkeys(hidden)) for tree in (before, after))
            return snapshots.diff(before, after, paths).decode(errors="replace")
        except (GitError, OSError):
            return "(The snapshots of this run are not on this machine.)"

    def _round(self, row: Round) -> Section:
        folder, share = self.journal.round_folder(row.number), self._share
        blocks, is_the_writers = _tests_by_name(row), row.verdict and row.verdict.draft is not None
        undone = f"Changes to {'the product or to ' if is_the_writers else ''}frozen files, undone"
        if row.work:
            said = (row.work.error, row.work.denied, row.work.blocked and f"The agent gave up: {row.work.blocked}")
            blocks += [Paragraph(problem, "warn") for problem in said if problem]
            diff = self._diff(row.before, row.tree) if row.work.changed else ""
            blocks += _patch("Diff", diff, share // 8, folded=self.state.round > 1) or [Paragraph("No file changed.")]
        blocks += _patch(undone, _read(folder / "undone.patch"), share // 40)
        blocks += _patch("Edits to tests that the green depends on", _read(folder / "watched.diff"), share // 40)
        for purpose, steps in self._steps[row.number].items():
            blocks += self._call(purpose, steps, folder / purpose)
        limit = min(share // 10, 20_000)
        output = _read(self.journal.logs / f"check-{row.number}.log")
        if not output or len(output) > limit:  # the digest keeps failing lines that a cut would lose
            blocks += _folded("Check output, in digest", _read(folder / "feedback.txt"), 8000)
        blocks += _folded("Check output", output, limit)
        with_originals = _read(self.journal.logs / f"check-{row.number}-originals.log")
        blocks += _folded("Check output with the original tests", with_originals, limit)
        blocks += _folded("Hidden tests that fail", _read(folder / "hidden.txt"), 20_000)
        verdict = lines.cells(row, self.state.settings)[-1]
        return Section(f"{lines.round_name(self.state, row.number).capitalize()}: {verdict}", blocks, self._tone(row))

    def _call(self, purpose: str, steps: list[Step], folder: Path) -> list[Block]:
        blocks = _folded(f"Message ({purpose})", _read(folder / "message.md"), min(self._share // 20, 12_000))
        if shown := list(enumerate(steps, 1))[-MOST_STEPS:]:
            rows = [(str(number), *_step_cells(step)) for number, step in shown]
            tones: list[Tone] = ["warn" if step.get("repeated") or step.get("failed") else "" for _, step in shown]
            blocks += [Table(("#", purpose, "time", "tokens", "cost", "what"), rows, tones), *self._in_full(shown)]
        if self.detail.streams:
            blocks += _folded(f"Raw stream ({purpose})", _read(folder / "stream.log"), self._share)
        return blocks

    def _in_full(self, steps: list[tuple[int, Step]]) -> list[Block]:
        sections: list[Block] = []
        for number, step in steps:
            parts = [step[key] for key in ("text", "arguments", "result") if step.get(key)]
            if excerpts := [_excerpt(part, self._share // 4 // len(steps)) for part in parts]:
                sections.append(Section(f"{number}. {step.get('name', 'says')}", excerpts))
        return [Section("These steps in full", sections, folded=True)] if sections else []
