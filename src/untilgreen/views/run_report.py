"""What a reviewer needs to know of one run, from what it recorded."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from untilgreen.core import run_result, text
from untilgreen.core.events import Event, Note
from untilgreen.core.run.history import Round, rounds
from untilgreen.core.run.state import fold
from untilgreen.system import Journal
from untilgreen.views import lines
from untilgreen.views.closing import closing_lines
from untilgreen.views.document import Block, Chart, Mark, Paragraph, Plot, Point, Section, Table, Tone
from untilgreen.views.report_blocks import Detail, diff_section, excerpt, label_notice, moment, overview, read_log
from untilgreen.views.round_report import RoundReport, diff_between, steps_by_round, tone_of

MOST_ROUNDS = 50  # in detail; the table has them all
_MOST_NOTES = 300
_MOST_NAMED_FILES = 500  # in one git command


def _fields(event: Event | None) -> dict[str, object] | None:
    if event is None:
        return None
    record = msgspec.to_builtins(event)
    return {key: value for key, value in record.items() if key not in ("type", "time", "tree")}


class RunReport:
    def __init__(self, journal: Journal, detail: Detail) -> None:
        self.journal = journal
        self.detail = detail
        self.live = journal.is_live()
        self.events = journal.events()
        self.state = fold(self.events)
        self.rows = rounds(self.events)
        self.result = run_result(self.state, self.live)
        self._detailed_rows = self.rows[-MOST_ROUNDS:]
        self._steps = steps_by_round(journal, [row.number for row in self._detailed_rows])

    def to_json(self) -> dict[str, Any]:
        report: dict[str, Any] = dict(self.result)
        report["label"] = self.journal.started.label
        report["history"] = [self._round_as_json(row) for row in self.rows]
        if self.detail.holdout:
            report["holdout_log"] = self._holdout_log()
        return report

    def _round_as_json(self, row: Round) -> dict[str, object]:
        by_purpose = self._steps.get(row.number, {})
        calls = {purpose: steps for purpose, steps in by_purpose.items() if steps}
        return {
            "round": row.number,
            "started_at": row.started_at,
            "work": _fields(row.work),
            "verdict": _fields(row.verdict),
            "measured": _fields(row.measured),
            "usage": row.usage.to_json(),
            "undone": row.undone,
            "steps": calls,
        }

    def _holdout_log(self) -> str:
        return read_log(self.journal.folder / "holdout.log")

    def cases(self) -> list[tuple[str, Mapping[str, Any]]]:
        return [("verdict", self.result)]

    def document(self) -> Section:
        closing = closing_lines(self.state, self.live, in_full=True)
        if self.journal.started.parent:  # what to do next is the flow's to say
            closing = [line for line in closing if line != self.result["next"]]
        blocks = overview(self.result["outcome"], closing, self._warnings(), self._facts())
        task = self.state.settings.task
        is_an_audit = bool(self.state.settings.audit)
        if self.state.settings.prompt or not is_an_audit:
            blocks.append(Section("Task", [excerpt(task, 8000)], folded=len(task) > 1000))
        if self.rows and not is_an_audit:
            blocks.append(Section("Rounds", [*self._plot(), self._timeline(), self._table()]))
        blocks += self._suspect_lines()
        blocks += self._whole_change()
        blocks += self._notes()
        blocks += self._rounds_in_detail()
        return Section(f"{'Audit' if is_an_audit else 'Run'} {self.state.run}", blocks)

    def _facts(self) -> dict[str, str]:
        state = self.state
        settings = state.settings
        agent = settings.agent_cmd or settings.agent or state.entry
        if settings.model:
            agent += f" {settings.model}"
        check = " and ".join(settings.checks) or "none"
        if audit := settings.audit:
            at_the_base = lines.verdict_words(state.first_verdict, settings)
            facts = {
                "Work": f"{audit.work} at {audit.commit[:10]}",
                "Base": f"{audit.start}: {at_the_base}",
                "Check": check,
            }
            return facts | {"Tester": agent} if settings.hidden_tests else facts
        caps = f"{lines.caps(settings)}, mode {settings.mode}"
        started = f"{moment(state.started_at)} in {state.cwd}"
        return {"Agent": agent, "Check": check, "Caps": caps, "Started": started}

    def _warnings(self) -> list[Block]:
        state = self.state
        found = label_notice(self.journal.started)
        if state.round and state.has_nothing_to_mend and state.proof == "none":
            doubt = "The check was green at the start, so it does not show that the task was done."
            found.append(Paragraph(doubt, "warn"))
        if self.result["holdout"] is False:
            found.append(self._failed_holdout())
        return found

    def _failed_holdout(self) -> Block:
        if self.detail.holdout:
            return Section("Hold-out", [excerpt(self._holdout_log(), 30_000)], "bad")
        return Paragraph("The hold-out's command and output are left out. --with-holdout adds them.")

    def _table(self) -> Table:
        cells = [lines.cells(row, self.state.settings) for row in self.rows]
        tones = [tone_of(row, self.state) for row in self.rows]
        return Table(lines.COLUMNS, cells, tones)

    def _plot(self) -> list[Block]:
        points = []
        for row in self.rows:
            measured = row.measured
            if measured and (words := lines.measure_words(measured)):
                caption = f"round {measured.round}: {words}"
                points.append(Point(measured.round, measured.value, caption, not measured.why))
        if not points:
            return []
        name = self.state.ratchet.name or "The number"
        legend = "Filled dots were kept, and the line is the best so far. Red ones on the axis have no figure."
        return [Plot(f"{name} by round. {legend}", points)]

    def _timeline(self) -> Chart:
        lanes = []
        now = 0.0
        for row in self._detailed_rows:
            marks = []
            if row.work:
                marks.append(_mark("agent", now, row.work.seconds))
                now += row.work.seconds
            if row.tester_seconds:
                marks.append(_mark("tester", now, row.tester_seconds, "tester"))
                now += row.tester_seconds
            if row.verdict:
                marks.append(_mark("check", now, row.verdict.seconds, tone_of(row, self.state)))
                now += row.verdict.seconds
            lanes.append((lines.round_name(self.state, row.number), marks))
        tester = " the tester in purple," if any(row.tester_seconds for row in self._detailed_rows) else ""
        caption = f"Working time: the agent in grey,{tester} then the round's last check"
        return Chart(caption, lanes, text.duration(now))

    def _suspect_lines(self) -> list[Block]:
        verdict = self.state.verdict
        if not (verdict and verdict.suspect):
            return []
        rows = []
        tones: list[Tone] = []
        for line in verdict.suspect:
            rows.append((f"{line.path}:{line.line}", line.what))
            tones.append("warn" if line.alarming else "")
        return [Section("Lines to read", [Table(("line", "what it does"), rows, tones)])]

    def _whole_change(self) -> list[Block]:
        state = self.state
        changed = self.result["files_changed"]
        has_hidden_tests = bool(state.tester.tests.files)  # which are in no round's diff
        is_shown_by_its_round = state.round == 1 and not has_hidden_tests
        if is_shown_by_its_round or not changed:
            return []
        last_tree = state.tree
        if state.work and not (state.settings.measure or has_hidden_tests):
            last_tree = state.work.tree
        paths = changed if len(changed) <= _MOST_NAMED_FILES else ()
        diff = diff_between(state, state.first_tree, last_tree, paths)
        return diff_section("The change as a whole", diff, self.detail.room // 20)

    def _notes(self) -> list[Block]:
        notes = [event for event in self.events if isinstance(event, Note)]
        rows = [[moment(note.time), note.text] for note in notes[-_MOST_NOTES:]]
        return [Section("Notes", [Table((), rows)])] if rows else []

    def _rounds_in_detail(self) -> list[Block]:
        blocks: list[Block] = []
        if len(self.rows) > MOST_ROUNDS:
            blocks.append(Paragraph(f"The last {MOST_ROUNDS} rounds follow. All are in {self.journal.folder}"))
        for row in self._detailed_rows:
            room = self.detail.room // len(self._detailed_rows)
            report = RoundReport(self.journal, self.state, row, room)
            blocks.append(report.section(self._steps[row.number], self.detail.streams))
        return blocks


def _mark(name: str, start: float, seconds: float, tone: Tone | Literal["tester"] = "") -> Mark:
    return Mark(f"{name}: {text.duration(seconds)}", start, seconds, tone)
