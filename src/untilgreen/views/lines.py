"""A run in plain sentences: one line as each thing happens, the live line, and the table of rounds."""

import textwrap
import time
from collections.abc import Iterator, Sequence

from untilgreen.core import Phase, Round, Settings, State, Texts, events, text
from untilgreen.core.done import findings
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.findings import Kind
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event, Worked
from untilgreen.core.ratchet.events import BestJudged, Measured, TakenBack
from untilgreen.core.run.review import UserAccepted
from untilgreen.core.run.tester_calls import HiddenTestsKept, HiddenTestsRefused, TesterEnded, TesterStarted
from untilgreen.system import mask_text

COLUMNS = ("round", "agent", "files", "tokens", "cost", "tests", "check")
_ENDINGS = {"ok": "stopped", "timeout": "timed out", "budget": "was stopped at the budget", "cut": "was cut short"}
_WITHOUT_A_CHECK = {
    "model": "until a second opinion accepts it",
    "self": "until the agent says so",
    None: "with no check",
}
_PHASES = {Phase.WORKING: "agent", Phase.TESTING: "tester", Phase.UNCHECKED: "check"}
_PASSED = {Stage.REVIEW: "approved", Stage.HOLDOUT: "hold-out green"}


def caps(settings: Settings) -> str:
    stated = []
    if settings.max:
        stated.append(text.plural(settings.max, "round"))
    if settings.for_:
        stated.append(text.duration(settings.for_))
    if settings.max_tokens:
        stated.append(f"{settings.max_tokens:,} tokens")
    if settings.max_cost:
        stated.append(text.dollars(settings.max_cost))
    timeouts = f"{text.duration(settings.round_timeout)} a round, {text.duration(settings.check_timeout)} a check"
    return f"at most {', '.join(stated)} ({timeouts})"


def opening(settings: Settings) -> str:
    conditions = [f"until {command}" for command in settings.until]
    conditions += [f"while {command}" for command in settings.while_]
    goal = text.one_line(mask_text(" and ".join(conditions)), 120) or _WITHOUT_A_CHECK[settings.judge]
    if settings.audit:
        return f"audit of {settings.audit.work} against {settings.audit.start}, {goal}"
    agent = text.one_line(mask_text(settings.agent_cmd or settings.agent or ""), 40)
    return f"{agent} {goal}, {caps(settings)}, mode {settings.mode}"


def round_name(state: State, number: int | None = None) -> str:
    number = state.round if number is None else number
    most = f"/{state.settings.max}" if state.settings.max else ""
    if number:
        return f"round {number}{most}"
    return state.brought_from or "baseline"


def clock(moment: float) -> str:
    is_soon = moment - time.time() < 12 * 3600
    return time.strftime("%H:%M:%S" if is_soon else "%a %H:%M", time.localtime(moment))


def verdict_words(verdict: Verdict | None, settings: Settings) -> str:
    if verdict is None:
        return "not checked"
    found = findings.most_serious(verdict.findings)
    summary = text.one_line(findings.summary(found), 400) if found else ""
    if settings.judge:
        kind = "second opinion" if settings.judge == "model" else "opinion"
        said = "done" if verdict.passed(Stage.OPINION) else "not done"
        return f"{kind}: {summary or said}"
    if not settings.checks:
        return "no check"
    if verdict.draft is not None:
        return summary or "red with the new tests, as it should be"
    if not verdict.green:
        return f"red ({verdict.failure})"
    if verdict.finding(Kind.NO_OPINION):
        return f"green, but {summary}"
    passed = [words for stage, words in _PASSED.items() if verdict.passed(stage)]
    return summary or ", ".join(["green", *passed])


def measure_words(measured: Measured) -> str:
    value = text.figure(measured.value or 0)
    if measured.kept:
        return f"kept: {value}, a gain of {text.with_margin(measured.gain, measured.margin)}"
    if measured.why:
        return f"discarded: {text.one_line(measured.why)}"
    if measured.round or not measured.best:
        return ""
    return f"measured {value}, {'steady' if measured.best.steady else 'noisy, so rounds are measured in pairs'}"


def tests_words(verdict: Verdict | None) -> str:
    """Say how the tests stand against the start, as in `2 fixed, 1 broken, 3 left`."""
    tests = verdict and verdict.tests
    if not tests:
        return ""
    words = {"fixed": "fixed", "broken": "broken", "still_failing": "left", "added": "new", "flaky": "flaky"}
    counts = {word: tests.count(which) for which, word in words.items()}
    new_and_failing = set(tests.broken or ()).intersection(tests.added or ())
    counts["broken"] -= len(new_and_failing)  # they never passed, so they count only as new
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)


def describe(event: Event, state: State) -> str:
    """Write the line for one event, given the state after it. Most have none."""
    name = round_name(state)
    match event:
        case events.Started():
            return f"loop: {opening(state.settings)} [run {state.run}]"
        case events.Resumed():
            return f"loop resumed: {opening(state.settings)} [run {state.run}]"
        case events.Guarded():
            return "\n".join(_on_the_baseline(event, state))
        case Verdict():
            return _on_the_check(event, state)
        case events.RoundStarted():
            return f"{name}: agent {'writing tests' if state.is_writing_tests else 'working'}"
        case Worked():
            said = f"\n{name}: it said: {event.last_words[-200:]}" if event.last_words else ""
            return f"{name}: {_on_the_work(event, state)}{said}"
        case events.Undone() if state.settings.audit:
            return f"{text.listed(event.files)} changed, and the audit uses the base's version"
        case events.Undone():
            return "\n".join(f"{name}: {line}" for line in _on_the_undoing(event))
        case events.Waiting():
            return f"{name}: waiting {text.duration(event.seconds)} for the provider, until {clock(event.until)}"
    return _on_the_tester(event, state) or _between_rounds(event, state)


def _on_the_tester(event: Event, state: State) -> str:
    match event:
        case TesterStarted():
            return "tester: reading the work" if state.tester.tests.files else "tester: testing the task"
        case TesterEnded():
            return f"tester: {_on_the_testers_call(event)}"
        case HiddenTestsRefused() if event.patch:
            return f"tester: its tests are taken out, and saved in {event.patch}. {event.objection}"
        case HiddenTestsRefused():
            return f"tester: its tests are refused. {event.objection}"
        case HiddenTestsKept() if event.tests.found:
            return f"tester: the work fails {text.listed(event.tests.found)}"
    return ""


def _on_the_testers_call(call: TesterEnded) -> str:
    ended = _ENDINGS.get(call.status, f"failed ({call.error})")
    parts = [f"{ended} after {text.duration(call.seconds)}", f"wrote {text.listed(call.drafts) or 'no test'}"]
    if call.answer and call.answer.opinion:
        parts.append(f"{call.answer.opinion}s the work")
    return "; ".join(parts)


def _between_rounds(event: Event, state: State) -> str:
    name = round_name(state)
    match event:
        case events.Note():
            return event.text
        case events.Remarked():
            return f"added to the task: {text.one_line(event.text)}"
        case events.AgentChanged():
            successor = ":".join(filter(None, (state.acting.agent or "the first agent", state.acting.model)))
            return f"{name}: {successor} takes over ({text.one_line(event.reason)})"
        case events.TestsAccepted():
            return f"tests accepted and frozen: {text.listed(state.baseline.acceptance)}"
        case UserAccepted():
            return f"accepted by you: {text.listed(for_findings(event.findings).files) or 'the work as it is'}"
        case Measured() if words := measure_words(event):
            return f"{name}: {words}"
        case BestJudged() if event.verdict.findings or event.verdict.passed(Stage.HOLDOUT):
            return f"the best tree: check {verdict_words(event.verdict, state.settings)}"
        case TakenBack():
            return f"{name}: taken back{_in_brackets(event.files)}, and saved in {event.patch}"
    return ""


def _in_brackets(files: Texts) -> str:
    return f" ({text.listed(files)})" if files else ""


def _on_the_baseline(event: events.Guarded, state: State) -> Iterator[str]:
    if event.check_outputs is not None:
        yield f"frozen: {text.listed(state.frozen_names, 12) or 'nothing (add files with --protect)'}"
    if event.adopted:
        yield f"your edits are the baseline now: {text.listed(event.adopted)}"
    if event.doubted:
        files = text.listed(sorted(event.doubted))
        yield f"warning: the edits to {files} may be yours or an agent's. They stay, but no green may depend on them."


def _on_the_undoing(event: events.Undone) -> Iterator[str]:
    if undone := [path for path in event.files if path not in event.left]:
        what = "the product," if event.product else "frozen"
        yield f"undid changes to {what} {text.listed(undone)}; they are saved in {event.patch}"
    if event.left:
        yield f"frozen {text.listed(event.left)} changed and cannot be put back: too large to store, or unreadable"


def _on_the_check(verdict: Verdict, state: State) -> str:
    subject = "check " if state.settings.checks else ""
    line = f"{round_name(state)}: {subject}{verdict_words(verdict, state.settings)}"
    if state.has_work and verdict.draft is None and (tests := tests_words(verdict)):
        line += f"; tests: {tests}"
    needs_no_proof = state.settings.check == "after" and not (state.settings.proof or state.settings.audit)
    if not state.has_work and state.has_nothing_to_mend and needs_no_proof:
        line += "\nwarning: green at the start, so a green will not show that the task was done"
    if not state.has_work and verdict.timed_out and not verdict.finding(Kind.HUNG):
        cure = "Unless that hang is the task, stop this run, and turn off any watch mode or raise --check-timeout."
        line += f"\nwarning: the check timed out, and may do so in every round. {cure}"
    return line if state.settings.checks or (state.settings.judge and state.round) else ""


def _on_the_work(work: Worked, state: State) -> str:
    ended = _ENDINGS.get(work.status, f"failed ({work.error})")
    parts = [f"agent {ended} after {text.duration(work.seconds)}", f"changed {text.listed(work.changed) or 'no file'}"]
    parts.append(text.spending(state.round_usage))
    parts.append(f"ended its processes: {text.listed(work.leftovers)}" if work.leftovers else "")
    return "; ".join(filter(None, parts))


def phase(state: State) -> str:
    """Say what a live run is doing, as far as its journal tells."""
    if state.is_idle:
        return "waiting for your next message"
    if state.streaks.waiting_until > time.time():
        return f"waiting for the provider until {clock(state.streaks.waiting_until)}"
    return _PHASES.get(state.phase, "between rounds")


def progress(state: State, phase: str, tool: str = "") -> str:
    """Write the live line, or a host's status line."""
    parts = [round_name(state), phase, text.duration(int(state.budget(time.time()).seconds))]
    if state.ratchet.start:
        parts.append(f"best {text.figure(state.ratchet.best.value)} {text.one_line(state.ratchet.name, 20)}".strip())
    if state.settings.max_tokens:
        used = text.tokens(state.usage) if state.usage.tokens else "0"
        parts.append(f"{used}/{state.settings.max_tokens:,} tokens")
    elif state.usage.tokens:
        parts.append(f"{text.tokens(state.usage)} tokens")
    parts += [text.cost(state.usage) if state.usage.cost else "", text.one_line(tool, 60)]
    return " · ".join(filter(None, parts))


def cells(row: Round, settings: Settings) -> tuple[str, ...]:
    """Write one row under COLUMNS."""
    checked = verdict_words(row.verdict, settings) + ("; files were put back" if row.undone else "")
    if row.measured and row.verdict and row.verdict.holds:
        checked = "; ".join(filter(None, (checked, measure_words(row.measured))))
    elif row.measured and row.measured.why:
        checked = f"discarded: {checked}"
    if not row.work:
        return (str(row.number or "start"), "", "", "", "", tests_words(row.verdict), checked)
    agent = text.duration(row.work.seconds) + ("" if row.work.status == "ok" else f" ({row.work.status})")
    spent = (text.tokens(row.usage), text.cost(row.usage))
    return (str(row.number), agent, str(len(row.work.changed)), *spent, tests_words(row.verdict), checked)


def table(rows: Sequence[tuple[str, ...]], width: int) -> list[str]:
    """Lay rounds out in the columns that they use. The last has the failure, so it is wrapped, and never cut."""
    last = len(COLUMNS) - 1
    used = [column for column in range(last) if _is_used(column, rows)]
    all_rows = [COLUMNS, *rows]
    beginnings = []
    for row in all_rows:
        beginning = [row[column] for column in used]
        beginnings.append([*beginning, "|"])  # the bar marks where the last column begins
    lines = []
    for aligned, row in zip(text.aligned(beginnings), all_rows, strict=True):
        indent = aligned.removesuffix("|")
        room = max(width - 1, len(indent) + 30)
        last_cell = text.one_line(row[last], 300)
        lines += textwrap.wrap(last_cell, room, initial_indent=indent, subsequent_indent=" " * len(indent))
    return lines


def _is_used(column: int, rows: Sequence[tuple[str, ...]]) -> bool:
    return any(row[column].strip("-") for row in rows)
