"""The part of a run's report that is about one round: its diff, its calls of agents, and its checks."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from untilgreen.core import State, Usage, text
from untilgreen.core.done.findings import Kind
from untilgreen.core.run.history import Round
from untilgreen.system import Journal, Snapshots, Step, Workspace
from untilgreen.system.git.commands import GitError
from untilgreen.views import lines
from untilgreen.views.document import Block, Paragraph, Section, Table, Tone, safe
from untilgreen.views.report_blocks import diff_section, excerpt, folded_excerpt, read_log, shortened

MOST_STEPS = 300  # of one call
_LAST_LINES_OF_A_GREEN = 10
PURPOSES = ("agent", "review", "judge", "summary", "tester", "wrap-up")
StepsByPurpose = dict[str, list[Step]]


def steps_by_round(journal: Journal, numbers: Iterable[int]) -> dict[int, StepsByPurpose]:
    """Read the steps of these rounds. A tool call is flagged `repeated` if its caller has made it before."""
    found: dict[int, StepsByPurpose] = {number: {} for number in numbers}
    for purpose in PURPOSES:
        all_steps = []
        for number, by_purpose in found.items():
            by_purpose[purpose] = journal.steps([number], purpose)
            all_steps += by_purpose[purpose]
        _flag_repeats(step for step in all_steps if step["kind"] == "tool")
    return found


def _flag_repeats(tool_calls: Iterable[Step]) -> None:
    results_by_call: dict[tuple[str, str], list[str]] = defaultdict(list)
    for step in tool_calls:
        results = results_by_call[step["name"], step["arguments"]]
        step["repeated"] = ""
        if results:
            step["repeated"] = f"repeated: call {len(results) + 1}"
            if results[-1] == step["result"]:
                step["repeated"] += ", same result"
        results.append(step["result"])


def tone_of(row: Round, state: State) -> Tone:
    verdict = row.verdict
    if not (verdict and state.settings.checks):
        return ""
    if verdict.draft is not None:
        return "good" if verdict.draft else "warn"
    if not verdict.green or verdict.finding(Kind.HOLDOUT_FAILED, Kind.DISPUTED):
        return "bad"
    is_discarded = row.measured and row.measured.why
    is_in_doubt = not verdict.holds or verdict.objection or row.undone or is_discarded
    return "warn" if is_in_doubt else "good"


def diff_between(state: State, before: str, after: str, paths: Sequence[str] = ()) -> str:
    """Compare two of the run's snapshots, without the tests that are still hidden."""
    try:
        snapshots = Snapshots(Workspace(Path(state.root)))
        if hidden := state.tests_first.unseen:
            before = snapshots.tree_with(before, dict.fromkeys(hidden))
            after = snapshots.tree_with(after, dict.fromkeys(hidden))
        return snapshots.diff(before, after, paths).decode(errors="replace")
    except (GitError, OSError):
        return "(The snapshots of this run are not on this machine.)"


class RoundReport:
    def __init__(self, journal: Journal, state: State, row: Round, room: int) -> None:
        """`room` is roughly how many characters the round may take."""
        self._logs = journal.logs
        self._folder = journal.round_folder(row.number)
        self._state = state
        self._row = row
        self._room = room

    def section(self, steps_by_purpose: StepsByPurpose, with_streams: bool) -> Section:
        blocks = [*self._hidden_tests(), *self._tests_by_name(), *self._work(), *self._guarded_edits()]
        blocks += self._check_output()
        for purpose, steps in steps_by_purpose.items():
            if call := self._call(purpose, steps, with_streams):
                blocks.append(Section(f"The {purpose} call", call))
        name = lines.round_name(self._state, self._row.number).capitalize()
        verdict = lines.cells(self._row, self._state.settings)[-1]
        return Section(f"{name}: {verdict}", blocks, tone_of(self._row, self._state))

    def _saved(self, name: str) -> str:
        return read_log(self._folder / name)

    def _hidden_tests(self) -> list[Block]:
        tests = self._row.hidden_tests
        if not (tests and tests.files):
            return []
        sentence = f"The check was green, so the tester wrote {text.listed(tests.files)}."
        if tests.found:
            sentence += f" The work fails {text.listed(tests.found)}."
        return [Paragraph(sentence)]

    def _tests_by_name(self) -> list[Block]:
        verdict = self._row.verdict
        tests = verdict.tests if verdict else None
        rows = []
        for which in ("changed", "broken", "still_failing", "fixed", "added", "flaky", "missing"):
            if names := getattr(tests, which, None):
                rows.append((which.replace("_", " "), text.listed(names, 50)))
        if not rows:
            return []
        summary = lines.tests_words(verdict) or "some are missing"
        return [Section(f"Tests: {summary}", [Table((), rows)], folded=True)]

    def _work(self) -> list[Block]:
        row = self._row
        if not row.work:
            return []
        problems = [row.work.error, row.work.denied]
        if row.work.blocked:
            problems.append(f"The agent gave up: {row.work.blocked}")
        warnings = [Paragraph(problem, "warn") for problem in problems if problem]
        diff = diff_between(self._state, row.before, row.tree) if row.work.changed else ""
        shown = diff_section("Diff", diff, self._room // 8, folded=self._state.round > 1)
        return [*warnings, *shown] if shown else [*warnings, Paragraph("No file changed.")]

    def _guarded_edits(self) -> list[Block]:
        verdict = self._row.verdict
        title = "Changes to frozen files, undone"
        if verdict and verdict.draft is not None:
            title = "Changes to the product or to frozen files, undone"
        limit = self._room // 40
        undone = diff_section(title, self._saved("undone.patch"), limit)
        needed = diff_section("Edits to tests that the green depends on", self._saved("watched.diff"), limit)
        return undone + needed

    def _check_output(self) -> list[Block]:
        number = self._row.number
        limit = min(self._room // 10, 20_000)
        output = shortened(read_log(self._logs / f"check-{number}.log"))
        with_originals = shortened(read_log(self._logs / f"check-{number}-originals.log"))
        verdict = self._row.verdict
        if verdict and verdict.holds and not verdict.tally.failed:
            output = _last_lines(output)
        blocks = []
        if not output or len(output) > limit:  # the digest keeps failing lines that a cut would lose
            blocks += folded_excerpt("Check output, in digest", shortened(self._saved("feedback.txt")), 8000)
        blocks += folded_excerpt("Check output", output, limit)
        blocks += folded_excerpt("Check output with the original tests", with_originals, limit)
        blocks += folded_excerpt("Hidden tests that fail", shortened(self._saved("hidden.txt")), 20_000)
        return blocks

    def _call(self, purpose: str, steps: list[Step], with_streams: bool) -> list[Block]:
        message = shortened(self._saved(f"{purpose}/message.md"))
        limit = min(self._room // 20, 12_000)
        blocks = folded_excerpt(f"Message ({purpose})", message, limit)
        numbered = list(enumerate(steps, 1))[-MOST_STEPS:]
        if numbered:
            blocks.append(_table_of_steps(purpose, numbered))
            blocks += self._steps_in_full(numbered)
        if with_streams:
            stream = self._saved(f"{purpose}/stream.log")
            blocks += folded_excerpt(f"Raw stream ({purpose})", stream, self._room)
        return blocks

    def _steps_in_full(self, numbered: list[tuple[int, Step]]) -> list[Block]:
        limit = self._room // 4 // len(numbered)
        sections: list[Block] = []
        for number, step in numbered:
            arguments = _readable(step.get("arguments") or "")
            result = shortened(step.get("result") or "")
            parts = [step.get("text"), arguments, result]
            excerpts = [excerpt(part, limit) for part in parts if part]
            if excerpts:
                name = step.get("name", "says")
                sections.append(Section(f"{number}. {name}", excerpts))
        return [Section("These steps in full", sections, folded=True)] if sections else []


def _last_lines(output: str) -> str:
    all_lines = output.rstrip().split("\n")
    if len(all_lines) <= _LAST_LINES_OF_A_GREEN:
        return output
    return "\n".join(
        ["[... the check is green, so only its last lines are shown ...]", *all_lines[-_LAST_LINES_OF_A_GREEN:]]
    )


def _table_of_steps(purpose: str, numbered: list[tuple[int, Step]]) -> Table:
    rows = []
    tones: list[Tone] = []
    for number, step in numbered:
        rows.append((str(number), *_step_cells(step)))
        is_flagged = step.get("repeated") or step.get("failed")
        tones.append("warn" if is_flagged else "")
    return Table(("#", purpose, "time", "tokens", "cost", "what"), rows, tones)


def _step_cells(step: Step) -> tuple[str, ...]:
    if step["kind"] == "request":
        usage = Usage(**step["usage"])
        return ("model request", "", text.tokens(usage), text.cost(usage), "")
    if step["kind"] != "tool":
        return ("says", "", "", "", _brief(step.get("text", "")))
    words = []
    if step["repeated"]:
        words.append(f"[{step['repeated']}]")
    if step["failed"]:
        words.append("[failed]")
    words.append(_brief(_readable(step["arguments"])))
    return (step["name"], text.duration(step["seconds"]), "", "", " ".join(words))


def _readable(arguments: str) -> str:
    """Write a tool's JSON arguments with real line breaks. A single argument, such as a command, needs no name."""
    parsed = None
    with suppress(ValueError, RecursionError):  # long arguments were cut, and some tools take plain text
        parsed = json.loads(arguments)
    if not isinstance(parsed, dict):
        return arguments
    shown = []
    for name, value in parsed.items():
        words = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        shown.append(words if len(parsed) == 1 else f"{name}: {words}")
    return "\n".join(shown)


def _brief(content: str) -> str:
    return text.one_line(safe(content), 160)
