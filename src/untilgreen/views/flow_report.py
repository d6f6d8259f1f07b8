"""The report on a flow, for `loop report`."""

from collections.abc import Mapping, Sequence
from typing import Any

from untilgreen.core.flow.comparison import COMPARED
from untilgreen.core.flow.events import FIRST_CHECK
from untilgreen.core.flow.result import PartResult, flow_result
from untilgreen.core.flow.shards import merge_shards
from untilgreen.core.flow.state import FlowState, fold
from untilgreen.system import Journal
from untilgreen.views.document import Block, Chart, Code, Graph, Mark, Node, Paragraph, Section, Table
from untilgreen.views.flows import FIGURES, closing, drawn_needs, findings, label, measured, outcome_of, tables, tone_of
from untilgreen.views.report_blocks import Detail, label_notice, moment, overview
from untilgreen.views.run_report import RunReport

_TITLES = {"graph": "Graph", "tasks": "Tickets", "compare": "Comparison", "best-of": "Tries"}


def report_on(journals: Sequence[Journal], detail: Detail) -> "RunReport | FlowReport":
    """Choose the report. Several journals are the shards of a comparison."""
    for journal in journals:
        journal.learn_secrets()
    if len(journals) > 1:
        merged = merge_shards([journal.events() for journal in journals])
        return FlowReport(False, fold(merged), detail)
    journal = journals[0]
    if journal.is_flow:
        return FlowReport(journal.is_live(), journal.flow_state(), detail)
    return RunReport(journal, detail)


class FlowReport:
    def __init__(self, live: bool, state: FlowState, detail: Detail) -> None:
        self.state = state
        self.result = flow_result(state, live)
        self._parts = self.result["parts"]
        run_count = sum(len(part["runs"]) for part in self._parts)
        self._detail = detail._replace(room=detail.room // max(1, run_count))  # the runs share the report's size

    def to_json(self) -> Mapping[str, object]:
        return self.result

    def cases(self) -> list[tuple[str, Mapping[str, Any]]]:
        """List the tests for JUnit. A part that neither passed nor failed is skipped."""
        codes = {"good": 0} if self.state.winner else {"good": 0, "bad": 1}  # a try may lose
        cases: list[tuple[str, Mapping[str, Any]]] = [("the whole run", self.result)]
        for part in self._parts:
            reason = measured(part).get("invalid") or part["reason"]
            case = {**part, "reason": reason, "exit_code": codes.get(tone_of(part))}
            cases.append((part["name"], case))
        return cases

    def document(self) -> Section:
        state = self.state
        result = self.result
        facts = {"Started": f"{moment(state.started_at)} in {state.cwd}", "From commit": result["base"]}
        blocks = overview(result["outcome"], closing(result), label_notice(state.started), facts)
        if "comparison" in result:
            blocks.append(self._plots())
        elif self._has_a_shape():
            blocks.append(self._graph())
        blocks += [Section(title, [table]) for title, table in tables(result).items()]
        if found := findings(result):
            blocks.append(Section("Findings", [Code("\n".join(found))]))
        blocks.append(Section("In detail", [self._part(part) for part in self._parts]))
        return Section(f"{_TITLES[state.kind]} {state.run}", blocks)

    def _has_a_shape(self) -> bool:
        """Tickets that need no other ticket would be drawn as one wide row, which says less than their table."""
        tickets = [node for node in self.state.nodes.values() if node.kind == "ticket"]
        return not tickets or any(set(ticket.needs) - {FIRST_CHECK} for ticket in tickets)

    def _graph(self) -> Graph:
        edges = drawn_needs(self.state.nodes.values())
        boxes = []
        for part, (node, sources) in zip(self._parts, edges, strict=True):
            boxes.append(Node(node.name, outcome_of(part), tone_of(part), sources, node.on_fail))
        return Graph(boxes)

    def _plots(self) -> Section:
        legend = Paragraph("A green dot is a verified trial, a red one is not. Invalid ones are left out.")
        valid = [part for part in self._parts if part["figures"] and not part["figures"]["invalid"]]
        charts = [self._chart(measure, valid) for measure in COMPARED]
        return Section("Each trial", [legend, *filter(None, charts)])

    def _chart(self, measure: str, trials: list[PartResult]) -> Chart | None:
        caption, show = FIGURES[measure]
        lanes: dict[str, list[Mark]] = {name: [] for name in self.state.started.arms}
        values = []
        for part in trials:
            value = measured(part)[measure]
            if value is not None:
                mark = Mark(f"{part['name']}: {show(value)}", value, tone=tone_of(part))
                lanes[part["arm"] or ""].append(mark)
                values.append(value)
        if not values:
            return None
        return Chart(caption.title(), list(lanes.items()), show(max(values)))

    def _part(self, part: PartResult) -> Section:
        node = self.state.nodes[part["name"]]
        facts = {
            "Kind": node.kind,
            "Given": node.text,
            "Needs": ", ".join(node.needs),
            "When": " ".join(node.when),
            "On failure": node.on_fail,
            "Branch": part["branch"],
            "Why": part["reason"],
        }
        rows = [(name, value) for name, value in facts.items() if value]
        blocks: list[Block] = [Table((), rows)]
        failure = self.state.parts[node.name].failure
        if failure and part["status"] == "failed":
            blocks.append(Code(failure))
        for journal in map(Journal, part["runs"]):
            if journal.path.exists():
                blocks.append(report_on([journal], self._detail).document())
            else:
                blocks.append(Paragraph(f"Run {journal.run} is not on this machine."))
        title = f"{label(node.name, part['title'])} ({outcome_of(part)})"
        return Section(title, blocks, tone_of(part), folded=True)
