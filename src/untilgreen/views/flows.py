"""A flow for people: its live lines, its tables, Mermaid, and its report."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from untilgreen.core import Usage, text
from untilgreen.core.events import Event, Note
from untilgreen.core.flow import events
from untilgreen.core.flow.comparison import COMPARED, Json
from untilgreen.core.flow.events import FINAL_CHECK
from untilgreen.core.flow.result import FlowResult, PartResult, flow_result
from untilgreen.core.flow.shards import merge_shards
from untilgreen.core.flow.state import FlowState, fold
from untilgreen.system import Journal
from untilgreen.views.closing import summary
from untilgreen.views.document import Block, Chart, Code, Graph, Mark, Node, Paragraph, Section, Table, Tone
from untilgreen.views.run_report import Detail, RunReport, label_notice, moment, overview
from untilgreen.views.terminal import QUIET_SECONDS, Terminal, answer, say

FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "seconds": ("time", text.duration),
    "tokens": ("tokens", lambda count: f"{count:,.0f}"),
    "cost": ("cost", text.dollars),
    "cache_share": ("cache share", lambda share: f"{share:.0%}"),
    "files": ("files touched", lambda count: f"{round(count, 1):g}"),
    "commits": ("commits", lambda count: f"{round(count, 1):g}"),
    "subagent_calls": ("subagent calls", lambda count: f"{round(count, 1):g}"),
}
_IN_THE_WAY = ("failed", "waiting", "lost")
_TITLES = {"graph": "Graph", "tasks": "Tickets", "compare": "Comparison", "best-of": "Tries"}


def tables(result: FlowResult) -> dict[str, Table]:
    """Tabulate the parts, by title; for a comparison, the trials and then the arms side by side."""
    if "comparison" in result:
        label = result["comparison"]["label"]
        title = f"Arms ({label})" if label else "Arms"
        return {"Trials": _trials(result), title: _arms(result)}
    if result["kind"] == "best-of":
        return {"Tries": _tries(result)}
    rows = [(part["name"], _outcome(part), *_spent(part), *_work(part)) for part in result["parts"]]
    noun = "node" if result["kind"] == "graph" else "ticket"
    columns = (noun, "outcome", "rounds", "time", "tokens", "cost", "proof", "branch")
    return {f"{noun.title()}s": Table(columns, rows, [*map(_tone, result["parts"])])}


def _spent(what: PartResult | FlowResult) -> tuple[str, ...]:
    usage = Usage(**what["usage"])
    return str(what["rounds"] or ""), text.duration(what["seconds"]), text.tokens(usage), text.cost(usage)


def _work(part: PartResult) -> tuple[str, str]:
    return (part["proof"] or "").replace("_", " "), part["branch"] or ""


def _tries(result: FlowResult) -> Table:
    has_numbers, rows = any(part["metric"] for part in result["parts"]), []
    for part in result["parts"]:
        name = part["name"] + (" (winner)" if part["name"] == result["winner"] else "")
        number = [text.figure(part["metric"]["best"]) if part["metric"] else ""] if has_numbers else []
        lines = "" if part["lines"] is None else str(part["lines"])
        rows.append((name, _outcome(part), *_spent(part), *number, lines, *_work(part)))
    columns = ("try", "outcome", "rounds", "time", "tokens", "cost", *["number"] * has_numbers, "lines")
    total = ("in all", "", *_spent(result), *[""] * (has_numbers + 3))
    return Table((*columns, "proof", "branch"), [*rows, total], [*map(_tone, result["parts"]), ""])


def standing(status: str, outcome: str | None) -> str:
    return str(outcome) if status in ("passed", "failed") else status.replace("_", " ")


def _outcome(part: PartResult) -> str:
    return "invalid" if measured(part).get("invalid") else standing(part["status"], part["outcome"])


def measured(part: PartResult) -> Mapping[str, Any]:
    """Give a trial's figures by name; other parts have none."""
    return part["figures"] or {}


def _trials(result: FlowResult) -> Table:
    rows = []
    for part in result["parts"]:
        trial = measured(part)
        checks = [{True: "green", False: "red", None: "-"}[trial.get(key)] for key in ("check", "holdout")]
        figures = ["-" if trial.get(key) is None else show(trial[key]) for key, (_, show) in FIGURES.items()]
        rows.append((part["name"], _outcome(part), *checks, "yes" if trial.get("tampered") else "-", *figures))
    headings = ("time", "tokens", "cost", "cache", "files", "commits", "subagent calls")
    columns = ("trial", "outcome", "check", "hold-out", "tampering", *headings)
    return Table(columns, rows, [*map(_tone, result["parts"])])


def _arms(result: FlowResult) -> Table:
    arms = result["comparison"]["arms"]
    counted = {"passed": "verified", "check": "check green", "holdout": "hold-out green", "tampered": "tampering"}
    if all(measured(part).get("holdout") is None for part in result["parts"]):
        del counted["holdout"]
    prices = [text.dollars(arm["cost_per_success"]) if arm["cost_per_success"] else "-" for arm in arms]
    rows = [(name, *(f"{arm[key]}/{arm['valid']}" for arm in arms)) for key, name in counted.items()]
    rows += [("invalid, left out", *(str(arm["invalid"]) for arm in arms))]
    rows += [(name, *(_spread(arm, key) for arm in arms)) for key, (name, _) in FIGURES.items()]
    rows += [("cost per verified success", *prices)]
    return Table(("mean (range)", *(arm["name"] for arm in arms)), rows)


def _spread(arm: Json, key: str) -> str:
    found, show = arm[key], FIGURES[key][1]
    if not found:
        return "-"
    about = "~" if arm["estimated"] and key == "cost" else ""
    at_least = "+" if arm["partial"] and key in ("tokens", "cost") else ""
    mean, least, most = f"{about}{show(found['mean'])}{at_least}", show(found["min"]), show(found["max"])
    return mean if least == most else f"{mean} ({least} to {most})"


def findings(result: FlowResult) -> list[str]:
    """Say why parts did not pass; and for a comparison, give the ratios and the five questions."""
    unmeasured = [part for part in result["parts"] if not part["figures"]]
    lines = [f"{part['name']}: {part['reason']}" for part in unmeasured if part["status"] in _IN_THE_WAY]
    lines += [f"{part['name']} is invalid: {why}" for part in result["parts"] if (why := measured(part).get("invalid"))]
    return [*lines, *_compared(result["comparison"])] if "comparison" in result else [*lines, *_left(result)]


def _left(result: FlowResult) -> list[str]:
    tickets = [part for part in result["parts"] if part["kind"] == "ticket"]
    left = [f"  {part['title']} ({_outcome(part)})" for part in tickets if part["status"] != "passed"]
    return [f"Left to do, {len(left)} of {len(tickets)}:", *left] if left else []


def _compared(comparison: Json) -> list[str]:
    lines = [f"These figures are {comparison['label']}."] if comparison["label"] else []
    for other in comparison["against"]:
        lines.append(f"{other['arm']} against {comparison['baseline']}:")
        lines += [_difference(key, found) for key, found in other["differences"].items()]
        lines += rating(other["questions"]) if other["splits"] else []
    return lines


def _difference(key: str, found: Json) -> str:
    if key == "passed":
        name, size = "pass rate", f"{found['difference'] * 100:+.0f} points"
    else:
        name, size = FIGURES[key][0], "no ratio" if found["ratio"] is None else f"{found['ratio']:.2f} times"
    doubt = "could be noise at this sample size" if found["noise"] else "more than noise"
    return f"  {name}: {size} ({doubt})" if found["difference"] else f"  {name}: the same"


def rating(questions: Sequence[Json]) -> list[str]:
    words = {True: "yes", False: "no", None: "unknown"}
    lines = [f"  {n}. {q['question']} {words[q['answer']]}: {q['why']}" for n, q in enumerate(questions, 1)]
    score = sum(bool(question["answer"]) for question in questions)
    return [*lines, f"  {score} of 5{': a single loop is probably the better tool.' if score < 3 else '.'}"]


def closing(result: FlowResult) -> list[str]:
    details = [f"The work is on branch {result['branch']}."] if result["branch"] else []
    if tests := result.get("acceptance"):
        details.insert(0, f"Tests written first: {text.listed(tests, 10)}")
    return summary(result, details, result["next"])


def report(result: FlowResult) -> list[str]:
    """Write the whole text report. That of a comparison ends with its findings."""
    lines = []
    for table in tables(result).values():
        lines += ["", *text.aligned([table.columns, *table.rows])]
    if "comparison" in result:
        return [text.plain(line) for line in (*closing(result), *lines, "", *findings(result))]
    explained = [line for line in findings(result) if line not in result["reason"]]
    return [text.plain(line) for line in (*lines[1:], "", *explained, *closing(result))]


def drawn_needs(nodes: Collection[events.Node]) -> list[tuple[events.Node, list[str]]]:
    """Pair each node with the edges to draw. The final check needs all nodes; edges from the last say as much."""
    inner = {name for node in nodes if node.name != FINAL_CHECK for name in node.needs}
    edges = [(node, node.after if node.kind == "winner" else node.needs) for node in nodes]
    return [(node, [name for name in needs if node.name != FINAL_CHECK or name not in inner]) for node, needs in edges]


def mermaid(nodes: Sequence[events.Node]) -> str:
    """Draw the graph. Names appear only in quoted labels, so one such as `end` is no keyword."""
    ids = {node.name: f"n{number}" for number, node in enumerate(nodes)}
    shapes = {"run": '[["{}"]]', "review": '{{{{"{}"}}}}', "approve": '[/"{}"/]', "final": '(["{}"])'}
    lines = ["flowchart TD"]
    for node in nodes:
        label = "".join(char if char.isalnum() or char in " .-_" else f"#{ord(char)};" for char in node.name)
        lines.append(f"  {ids[node.name]}" + shapes.get(node.kind, '["{}"]').format(label))
    for node, needs in drawn_needs(nodes):
        for name in needs:
            condition = f"|{node.when[1]}|" if name in node.when[:1] else ""
            lines.append(f"  {ids[name]} -->{condition} {ids[node.name]}")
        if node.on_fail:
            lines.append(f"  {ids[node.name]} -.->|on fail, {node.attempts} attempts| {ids[node.on_fail]}")
    return "\n".join(lines)


class FlowTerminal:
    """Follows a flow on stderr, in plain lines: several processes write there."""

    def __init__(self, verbose: bool = False, prefix: str = "") -> None:
        self.verbose, self._prefix, self._ticked_at = verbose, prefix, time.monotonic()

    def recorded(self, event: Event, state: FlowState) -> None:
        line = ""
        match event:
            case events.FlowStarted() | events.FlowResumed():
                verb = " resumed" if isinstance(event, events.FlowResumed) else ""
                size = f"{text.plural(len(state.nodes), 'part')}, {state.jobs} at a time"
                line = f"{state.kind}{verb}: {size} [run {state.run}]"
            case events.PartStarted():
                line = f"[{event.part}] started"
            case events.PartEnded():
                line = f"[{event.part}] {standing(event.status, event.outcome)}: {event.reason}"
            case events.SentBack():
                line = f"[{event.part}] back to {event.to}, with the failure"
            case Note():
                line = event.text
        self.show(line and self._prefix + line)

    def of_run(self, part: str) -> Terminal:
        return Terminal(self.verbose, prefix=f"{self._prefix}[{part}] ")

    def alone(self) -> Terminal:
        return Terminal(self.verbose)

    def of_flow(self, part: str) -> "FlowTerminal":
        return FlowTerminal(self.verbose, f"{self._prefix}[{part}] ")

    def show(self, text: str) -> None:
        if text:
            say(text)

    def tick(self, state: FlowState) -> None:
        if time.monotonic() - self._ticked_at >= QUIET_SECONDS and (running := state.having("running")):
            self._ticked_at, spent = time.monotonic(), text.duration(int(state.budget(time.time()).seconds))
            self.show(f"{self._prefix}still going after {spent}: {text.listed(running)}")

    def approves(self, question: str) -> bool:
        typed = answer(f"{question}\nType y to approve, or Enter to stop here:") or ""
        return typed.lower() in ("y", "yes")


def report_on(journals: Sequence[Journal], detail: Detail) -> "RunReport | FlowReport":
    """Choose the report. Several journals are the shards of a comparison."""
    first = journals[0]
    if len(journals) > 1:
        return FlowReport(False, fold(merge_shards([journal.events() for journal in journals])), detail)
    return FlowReport(first.is_live(), first.flow_state(), detail) if first.is_flow else RunReport(first, detail)


def _tone(part: PartResult) -> Tone:
    trial = measured(part)
    if trial.get("invalid") or part["status"] in ("waiting", "lost"):
        return "warn"
    if part["status"] not in ("passed", "failed"):
        return ""
    return "good" if trial.get("passed", part["status"] == "passed") else "bad"


class FlowReport:
    def __init__(self, live: bool, state: FlowState, detail: Detail) -> None:
        self.state, self.result = state, flow_result(state, live)
        self._parts = self.result["parts"]
        self._detail = detail._replace(room=detail.room // max(1, sum(len(part["runs"]) for part in self._parts)))

    def to_json(self) -> Mapping[str, object]:
        return self.result

    def cases(self) -> list[tuple[str, Mapping[str, Any]]]:
        """List the tests for JUnit. A part that neither passed nor failed is skipped."""
        codes = {"good": 0} if self.state.winner else {"good": 0, "bad": 1}  # a try may lose
        cases: list[tuple[str, Mapping[str, Any]]] = [("the whole run", self.result)]
        for part in self._parts:
            reason = measured(part).get("invalid") or part["reason"]
            cases.append((part["name"], {**part, "reason": reason, "exit_code": codes.get(_tone(part))}))
        return cases

    def document(self) -> Section:
        state, result = self.state, self.result
        facts = {"Started": f"{moment(state.started_at)} in {state.cwd}", "From commit": result["base"]}
        blocks = overview(result["outcome"], closing(result), label_notice(state.started), facts)
        blocks.append(self._plots() if "comparison" in result else self._graph())
        blocks += [Section(title, [table]) for title, table in tables(result).items()]
        if found := findings(result):
            blocks.append(Section("Findings", [Code("\n".join(found))]))
        blocks.append(Section("In detail", [self._part(part) for part in self._parts]))
        return Section(f"{_TITLES[state.kind]} {state.run}", blocks)

    def _graph(self) -> Graph:
        paired = zip(self._parts, drawn_needs(self.state.nodes.values()), strict=True)
        return Graph([Node(n.name, _outcome(part), _tone(part), needs, n.on_fail) for part, (n, needs) in paired])

    def _plots(self) -> Section:
        legend = Paragraph("A green dot is a verified trial, a red one is not. Invalid ones are left out.")
        valid = [part for part in self._parts if part["figures"] and not part["figures"]["invalid"]]
        charts = [self._chart(measure, valid) for measure in COMPARED]
        return Section("Each trial", [legend, *filter(None, charts)])

    def _chart(self, measure: str, trials: list[PartResult]) -> Chart | None:
        caption, show = FIGURES[measure]
        lanes: dict[str, list[Mark]] = {name: [] for name in self.state.started.arms}
        for part in trials:
            if (value := measured(part)[measure]) is not None:
                lanes[part["arm"] or ""].append(Mark(f"{part['name']}: {show(value)}", value, tone=_tone(part)))
        values = [mark.start for marks in lanes.values() for mark in marks]
        return Chart(caption.title(), list(lanes.items()), show(max(values))) if values else None

    def _part(self, part: PartResult) -> Section:
        node, failure = self.state.nodes[part["name"]], self.state.parts[part["name"]].failure
        facts = {"Kind": node.kind, "Given": node.text, "Needs": ", ".join(node.needs), "When": " ".join(node.when)}
        facts |= {"On failure": node.on_fail or "", "Branch": part["branch"] or "", "Why": part["reason"]}
        blocks: list[Block] = [Table((), [fact for fact in facts.items() if fact[1]])]
        blocks += [Code(failure)] if failure and part["status"] == "failed" else []
        for journal in map(Journal, part["runs"]):
            missing = Paragraph(f"Run {journal.run} is not on this machine.")
            blocks.append(report_on([journal], self._detail).document() if journal.path.exists() else missing)
        return Section(f"{node.name}: {_outcome(part)}", blocks, _tone(part), folded=True)
