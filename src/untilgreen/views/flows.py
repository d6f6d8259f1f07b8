"""A flow's result as tables and lines of text, and its graph as Mermaid."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from untilgreen.core import Usage, text
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED
from untilgreen.core.flow import events
from untilgreen.core.flow.comparison import Json
from untilgreen.core.flow.events import FINAL_CHECK
from untilgreen.core.flow.result import FlowResult, PartResult, left_out_lines
from untilgreen.views.closing import summary
from untilgreen.views.details import MOST_NAMES
from untilgreen.views.document import Table, Tone

FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "seconds": ("time", text.duration),
    "tokens": ("tokens", lambda count: f"{count:,.0f}"),
    "cost": ("cost", text.dollars),
    "cache_share": ("cache share", lambda share: f"{share:.0%}"),
    "files": ("files touched", lambda count: f"{round(count, 1):g}"),
    "commits": ("commits", lambda count: f"{round(count, 1):g}"),
    "subagent_calls": ("subagent calls", lambda count: f"{round(count, 1):g}"),
}
_WIDEST_LABEL = 60
_NEEDS_EXPLAINING = ("failed", "waiting", "lost")
_MERMAID_SHAPES = {"run": '[["{}"]]', "review": '{{{{"{}"}}}}', "approve": '[/"{}"/]', "final": '(["{}"])'}


def tables(result: FlowResult) -> dict[str, Table]:
    """Tabulate the parts, by title; for a comparison, the trials and then the arms side by side."""
    if "comparison" in result:
        label = result["comparison"]["label"]
        title = f"Arms ({label})" if label else "Arms"
        return {"Trials": _trials(result), title: _arms(result)}
    if result["kind"] == "best-of":
        return {"Tries": _tries(result)}
    if result["kind"] == "tasks":
        return {"Tickets": _tickets(result)}
    rows = [(*_name_and_outcome(part), *_spent(part), *_work(part)) for part in result["parts"]]
    columns = ("node", "outcome", "rounds", "time", "tokens", "cost", "proof", "branch")
    return {"Nodes": Table(columns, rows, _tones(result))}


def label(name: str, title: str | None) -> str:
    """Show a part by its name and its words. A title may begin with the name already."""
    if not title:
        return name
    return title if re.match(rf"\W*{re.escape(name)}\b", title) else f"{name}: {title}"


def _label_of(part: PartResult) -> str:
    return label(part["name"], part["title"])


def _tickets(result: FlowResult) -> Table:
    rows = []
    for part in result["parts"]:
        proof, _ = _work(part)
        rows.append((text.one_line(_label_of(part), _WIDEST_LABEL), outcome_of(part), proof, *_spent(part)))
    noun = "item" if "backlog" in result else "ticket"
    return Table((noun, "outcome", "proof", "rounds", "time", "tokens", "cost"), rows, _tones(result))


def _tones(result: FlowResult) -> list[Tone]:
    return [tone_of(part) for part in result["parts"]]


def _name_and_outcome(part: PartResult) -> tuple[str, str]:
    return part["name"], outcome_of(part)


def _spent(what: PartResult | FlowResult) -> tuple[str, ...]:
    usage = Usage(**what["usage"])
    rounds = str(what["rounds"] or "")
    return rounds, text.duration(what["seconds"]), text.tokens(usage), text.cost(usage)


def _work(part: PartResult) -> tuple[str, str]:
    return (part["proof"] or "").replace("_", " "), part["branch"] or ""


def _tries(result: FlowResult) -> Table:
    has_numbers = any(part["metric"] for part in result["parts"])
    columns = ["try", "outcome", "rounds", "time", "tokens", "cost"]
    if has_numbers:
        columns.append("number")
    columns += ["lines", "proof", "branch"]
    rows = []
    for part in result["parts"]:
        name = part["name"]
        if name == result["winner"]:
            name += " (winner)"
        row = [name, outcome_of(part), *_spent(part)]
        if has_numbers:
            row.append(text.figure(part["metric"]["best"]) if part["metric"] else "")
        row.append("" if part["lines"] is None else str(part["lines"]))
        rows.append([*row, *_work(part)])
    total = ["in all", "", *_spent(result)]
    total += [""] * (len(columns) - len(total))
    return Table(columns, [*rows, total], [*_tones(result), ""])


def standing(status: str, outcome: str | None) -> str:
    return str(outcome) if status in ("passed", "failed") else status.replace("_", " ")


def outcome_of(part: PartResult) -> str:
    return "invalid" if measured(part).get("invalid") else standing(part["status"], part["outcome"])


def measured(part: PartResult) -> Mapping[str, Any]:
    """Return a trial's figures by name. Other kinds of part have no figures."""
    return part["figures"] or {}


def _trials(result: FlowResult) -> Table:
    colours = {True: "green", False: "red", None: "-"}
    rows = []
    for part in result["parts"]:
        trial = measured(part)
        row = [*_name_and_outcome(part)]
        row += [colours[trial.get(key)] for key in ("check", "holdout")]
        row.append("yes" if trial.get("tampered") else "-")
        for key, (_, show) in FIGURES.items():
            value = trial.get(key)
            row.append("-" if value is None else show(value))
        rows.append(row)
    headings = ("time", "tokens", "cost", "cache", "files", "commits", "subagent calls")
    columns = ("trial", "outcome", "check", "hold-out", "tampering", *headings)
    return Table(columns, rows, _tones(result))


def _arms(result: FlowResult) -> Table:
    arms = result["comparison"]["arms"]
    counted = {"passed": "verified", "check": "check green", "holdout": "hold-out green", "tampered": "tampering"}
    if all(measured(part).get("holdout") is None for part in result["parts"]):
        del counted["holdout"]
    cells = {}  # by the heading of their row
    for key, heading in counted.items():
        cells[heading] = [f"{arm[key]}/{arm['valid']}" for arm in arms]
    cells["invalid, left out"] = [str(arm["invalid"]) for arm in arms]
    for key, (heading, _) in FIGURES.items():
        cells[heading] = [_spread(arm, key) for arm in arms]
    prices = [arm["cost_per_success"] for arm in arms]
    cells["cost per verified success"] = [text.dollars(price) if price else "-" for price in prices]
    rows = [(heading, *row) for heading, row in cells.items()]
    names = [arm["name"] for arm in arms]
    return Table(("mean (range)", *names), rows)


def _spread(arm: Json, key: str) -> str:
    found = arm[key]
    _, show = FIGURES[key]
    if not found:
        return "-"
    about = "~" if arm["estimated"] and key == "cost" else ""
    at_least = "+" if arm["partial"] and key in ("tokens", "cost") else ""
    mean = about + show(found["mean"]) + at_least
    least = show(found["min"])
    most = show(found["max"])
    return mean if least == most else f"{mean} ({least} to {most})"


def findings(result: FlowResult) -> list[str]:
    """Say why parts did not pass; and for a comparison, give the ratios and the five questions."""
    lines = []
    for part in result["parts"]:
        if part["kind"] != "ticket" and not part["figures"] and part["status"] in _NEEDS_EXPLAINING:
            lines.append(f"{part['name']}: {part['reason']}")
    for part in result["parts"]:
        if why := measured(part).get("invalid"):
            lines.append(f"{part['name']} is invalid: {why}")
    if "comparison" in result:
        return lines + _compared(result["comparison"])
    return lines + _tickets_left(result)


def _tickets_left(result: FlowResult) -> list[str]:
    tickets = [part for part in result["parts"] if part["kind"] == "ticket"]
    left = [part for part in tickets if part["status"] != "passed"]
    if not left:
        return []
    lines = [f"Left to do, {len(left)} of {len(tickets)}:"]
    for part in left:
        lines.append(f"  {_label_of(part)} ({outcome_of(part)})")
        if part["reason"] and part["status"] != "pending":
            lines.append(f"    {part['reason']}")
        if part["branch"]:
            lines.append(f"    Its work is on branch {part['branch']}.")
    return lines


def _compared(comparison: Json) -> list[str]:
    lines = [f"These figures are {comparison['label']}."] if comparison["label"] else []
    for other in comparison["against"]:
        lines.append(f"{other['arm']} against {comparison['baseline']}:")
        lines += [_difference(key, found) for key, found in other["differences"].items()]
        if other["splits"]:
            lines += rating(other["questions"])
    return lines


def _difference(key: str, found: Json) -> str:
    name = "pass rate" if key == "passed" else FIGURES[key][0]
    if not found["difference"]:
        return f"  {name}: the same"
    if key == "passed":
        size = f"{found['difference'] * 100:+.0f} points"
    elif found["ratio"] is None:
        size = "no ratio"
    else:
        size = f"{found['ratio']:.2f} times"
    doubt = "could be noise at this sample size" if found["noise"] else "more than noise"
    return f"  {name}: {size} ({doubt})"


def rating(questions: Sequence[Json]) -> list[str]:
    words = {True: "yes", False: "no", None: "unknown"}
    lines = []
    for number, question in enumerate(questions, 1):
        answer = words[question["answer"]]
        lines.append(f"  {number}. {question['question']} {answer}: {question['why']}")
    score = sum(bool(question["answer"]) for question in questions)
    advice = ": a single loop is probably the better tool" if score < 3 else ""
    return [*lines, f"  {score} of 5{advice}."]


def closing(result: FlowResult, in_full: bool = True, pull_request: str = "") -> list[str]:
    """Write the closing lines. `pull_request` is the file that holds the description of the flow's branch."""
    details = []
    if changed := result.get("changed_tests"):
        details.append(f"Changed expectations: {text.listed(changed, MOST_NAMES)}")
    if tests := result.get("acceptance"):
        details.append(f"Tests written first: {text.listed(tests, 10)}")
    details += _on_what_is_done(result)
    details += left_out_lines(result.get("backlog", ""), result.get("left_out", ()))
    if result["branch"] and (in_full or result["branch"] not in result["next"]):
        details.append(f"The work is on branch {result['branch']}.")
    if pull_request:
        details.append(f"The text for its pull request is in {pull_request}")
    return [*summary(result, details, "", in_full), *map(text.plain, result["next"].splitlines())]


def _on_what_is_done(result: FlowResult) -> Iterator[str]:
    """Tell the parts that a script has shown to be done from those that rest on an opinion."""
    working = [part for part in result["parts"] if part["kind"] in ("prompt", "ticket") and part["runs"]]
    done = [part for part in working if part["status"] == "passed"]
    if verified := [part["name"] for part in done if part["outcome"] == VERIFIED]:
        yield f"Verified: {text.listed(verified, MOST_NAMES)}"
    if accepted := [_label_of(part) for part in done if part["outcome"] == ACCEPTED]:
        yield f"Accepted, with no proof: {text.listed(accepted, MOST_NAMES)}"


def report(result: FlowResult, in_full: bool = True, pull_request: str = "") -> list[str]:
    """Write the text report. A comparison's report ends with its findings, any other with its outcome."""
    if "comparison" in result:
        lines = [*closing(result), "", *_table_lines(result), *findings(result)]
    else:
        not_yet_said = [line for line in findings(result) if line not in result["reason"]]
        table = _table_lines(result if in_full else _without_passed_checks(result))
        lines = [*table, *not_yet_said, *closing(result, in_full, pull_request)]
    return [text.plain(line) for line in lines]


def _without_passed_checks(result: FlowResult) -> FlowResult:
    shortened = result.copy()
    shortened["parts"] = [part for part in result["parts"] if not _is_a_passed_check(part)]
    return shortened


def _is_a_passed_check(part: PartResult) -> bool:
    return part["kind"] in ("survey", "final") and part["status"] == "passed"


def _table_lines(result: FlowResult) -> list[str]:
    lines = []
    for table in tables(result).values():
        lines += [*text.aligned([table.columns, *table.rows]), ""]
    return lines


def drawn_needs(nodes: Collection[events.Node]) -> list[tuple[events.Node, list[str]]]:
    """Pair each node with the nodes that an edge is drawn from.

    The final check needs every node, but gets edges only from the nodes that no other node needs.
    """
    needed_by_others: set[str] = set()
    for node in nodes:
        if node.name != FINAL_CHECK:
            needed_by_others.update(node.needs)
    pairs = []
    for node in nodes:
        sources = list(node.after if node.kind == "winner" else node.needs)
        if node.name == FINAL_CHECK:
            sources = [name for name in sources if name not in needed_by_others]
        pairs.append((node, sources))
    return pairs


def mermaid(nodes: Sequence[events.Node]) -> str:
    """Draw the graph. Names appear only in quoted labels, so a name such as `end` is not read as a keyword."""
    ids = {node.name: f"n{number}" for number, node in enumerate(nodes)}
    lines = ["flowchart TD"]
    for node in nodes:
        shape = _MERMAID_SHAPES.get(node.kind, '["{}"]')
        label = "".join(map(_mermaid_character, node.name))
        lines.append(f"  {ids[node.name]}{shape.format(label)}")
    for node, sources in drawn_needs(nodes):
        node_id = ids[node.name]
        for name in sources:
            condition = f"|{node.when[1]}|" if name in node.when[:1] else ""
            lines.append(f"  {ids[name]} -->{condition} {node_id}")
        if node.on_fail:
            lines.append(f"  {node_id} -.->|on fail, {node.attempts} attempts| {ids[node.on_fail]}")
    return "\n".join(lines)


def _mermaid_character(char: str) -> str:
    return char if char.isalnum() or char in " .-_" else f"#{ord(char)};"


def tone_of(part: PartResult) -> Tone:
    trial = measured(part)
    if trial.get("invalid") or part["status"] in ("waiting", "lost"):
        return "warn"
    if part["status"] not in ("passed", "failed"):
        return ""
    return "good" if trial.get("passed", part["status"] == "passed") else "bad"
