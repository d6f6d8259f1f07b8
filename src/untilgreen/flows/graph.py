"""`loop graph`: read a graph's file into nodes, and do each kind of node. Tickets end with its final check too."""

import re
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from untilgreen.config import project
from untilgreen.core import Option, Options, Stop, UsageError, did_you_mean, one_line, text
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import FINAL_CHECK, FlowPublished, Node
from untilgreen.core.options import parser, values
from untilgreen.core.options.parser import FILE_OPTIONS
from untilgreen.engine import Plan, opinions, run
from untilgreen.engine.config import DEFAULT_JOBS
from untilgreen.engine.methods import ratchet
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.planning import NO_METHOD, Blueprint, Planner
from untilgreen.judge import Checker
from untilgreen.judge.check.checker import REPORT_BYTES
from untilgreen.system import CappedLog, Journal, as_typed, mask_text, read_toml
from untilgreen.system.git.commands import git

MOST_NODES = 1000
DEFAULT_ATTEMPTS = 3
_WITHOUT_TEXT = {"review": "The work does what its tasks ask.", "approve": "Go on?"}


def _condition(value: object) -> tuple[str, str]:
    if not (found := re.fullmatch(r"(\S+?)[\s.:]+(pass|fail)(?:ed|es|s)?", str(value).strip(), re.I)):
        raise ValueError('a node and how it ended, such as "lint failed" or "lint passed"')
    return found[1], f"{found[2].lower()}ed"


def _text_or_flag(value: object) -> str | bool:
    return value if isinstance(value, bool) else values.words(value)


_NODE_KEYS = (
    *FILE_OPTIONS,
    *(Option("run", values.words), Option("review", _text_or_flag), Option("approve", _text_or_flag)),
    *(Option("needs", values.several), Option("when", _condition), Option("on-fail", values.words)),
    Option("attempts", values.count),
)


def require_names(names: Iterable[str], where: str) -> None:
    """Refuse names that cannot be parts of file and branch names, on disks that may ignore case."""
    seen = set()
    for name in names:
        if not re.fullmatch(r"\w+([.-]\w+)*", name) or len(name.encode()) > 80 or name.split(".")[-1] == "lock":
            raise UsageError(f"{where} {one_line(name, 60)}: not a name. Use up to 80 letters, digits and hyphens.")
        if name.lower() in seen:
            raise UsageError(f"{where} {name}: another has that name, or the same but for its capitals. Rename one.")
        seen.add(name.lower())


def load(path: Path, cwd: Path, *flags: Mapping[str, Any]) -> Blueprint:
    top = parser.from_table(read_toml(path), str(path), (*FILE_OPTIONS, Option("node", parser.tables)))
    tables = top.pop("node", {})
    if not tables:
        raise UsageError(f'{path} has no node. Add one: [node.NAME], then prompt = "..." or run = "...".')
    if len(tables) > MOST_NODES:
        raise UsageError(f"{path} has {len(tables):,} nodes, and the most is {MOST_NODES:,}. Split it.")
    require_names(tables, f"{path}, node")
    planner = Planner(cwd, path, project.anchored(top, path), *flags)
    nodes = schedule.in_order([_node(name, tables, path, planner) for name in tables], f"{path}, node")
    for node in nodes:
        if node.on_fail and node.name not in schedule.with_descendants(nodes, node.on_fail):
            cure = f"Add {node.on_fail} to its needs, or name one of those."
            raise UsageError(f"{path}, node {node.name}: on_fail must lead back to a node that it needs. {cure}")
    nodes.append(Node(FINAL_CHECK, "final", tuple(node.name for node in nodes)))
    jobs = next((layer["jobs"] for layer in reversed(planner.layers) if "jobs" in layer), DEFAULT_JOBS)
    return Blueprint("graph", planner.plan, nodes, jobs, planner.agents)


def _node(name: str, tables: Mapping[str, Any], path: Path, planner: Planner) -> Node:
    where = f"{path}, node {name}"
    own = project.anchored(parser.from_table(tables[name], where, _NODE_KEYS), path)
    kind, when, on_fail = _kind(own, where), own.pop("when", ()), own.pop("on_fail", None)
    needs = tuple(dict.fromkeys((*own.pop("needs", ()), *when[:1])))
    for label, others in (("when", when[:1]), ("needs", needs), ("on_fail", [on_fail] if on_fail else [])):
        _require_nodes(others, tables, f"{where}: {label}")
    if kind != "prompt" and (check := {"until", "while"} & set(own)):
        raise UsageError(f"{where}: only a prompt has {check.pop()}. Drop it, or make it the `run` of another node.")
    if kind != "prompt" and (method := sorted(key for key in NO_METHOD if own.get(key))):
        raise UsageError(f"{where}: only a prompt has {method[0].replace('_', '-')}. Drop it.")
    attempts = _attempts(own, kind, on_fail, where)
    said = "" if kind == "prompt" else own.pop(kind)
    settings = planner.part(own if kind == "prompt" else own | NO_METHOD, where, has_agent=kind in ("prompt", "review"))
    return Node(name, kind, needs, _WITHOUT_TEXT[kind] if said is True else said, when, on_fail, attempts, settings)


def _kind(own: Options, where: str) -> str:
    kinds = [kind for kind in ("run", *_WITHOUT_TEXT) if own.get(kind)]
    if own.get("prompt") or own.get("prompt_file"):  # beside which `review = true` is the option of a loop
        kinds = ["prompt", *(kind for kind in kinds if (kind, own[kind]) != ("review", True))]
    if len(kinds) != 1:
        found = f"it has {' and '.join(kinds)}" if kinds else "it does nothing"
        raise UsageError(f"{where}: {found}. Give it exactly one of prompt, run, review and approve.")
    return kinds[0]


def _require_nodes(names: Iterable[str], tables: Mapping[str, Any], where: str) -> None:
    for name in (name for name in names if name not in tables):
        cure = ' Write several as a list: ["a", "b"].' if "," in name else did_you_mean(name, tables)
        raise UsageError(f"{where} names {one_line(name, 60)}, which is no node.{cure}")


def _attempts(own: Options, kind: str, on_fail: str | None, where: str) -> int:
    if kind == "approve" and on_fail:
        raise UsageError(f"{where}: an approval waits and never fails, so on_fail would do nothing. Drop it.")
    # A loop's `max` is its rounds. The other kinds have none, so theirs is the cap of the back edge.
    attempts = own.pop("attempts", None) or (own.pop("max", None) if kind != "prompt" else None)
    if attempts and not on_fail:
        raise UsageError(f'{where}: its max or attempts caps a back edge, and it has none. Add on_fail = "NODE".')
    return attempts or (DEFAULT_ATTEMPTS if on_fail else 1)


def prompt(attempt: Attempt) -> Stop:
    spec = attempt.spec
    state = attempt.loop(spec.base, spec.heads, spec.settings)
    if said := [step["text"] for step in Journal(state.run).steps([state.round]) if step["kind"] == "text"]:
        attempt.write_output(said[-1])
    attempt.found.failure = state.verdict.failure if state.verdict else ""
    if spec.before.carried and state.ending.outcome == "stuck" and state.verdict and state.verdict.holds:
        return Stop("verified", "The agent changed nothing, and the node's own check is still green.", "check")
    return state.ending


def script(attempt: Attempt) -> Stop:
    spec, node, branch = attempt.spec, attempt.node, attempt.own_branch
    with attempt.worktree(spec.base, spec.heads) as tree:
        checkout = attempt.set_up(tree)
        attempt.output.unlink(missing_ok=True)
        with closing(CappedLog(attempt.output)) as log:
            ran = attempt.checker(checkout, spec.settings).run(node.text, log)
        if ran.passed and (changed := tree.differing()):
            with tree.saving(branch):
                tree.publish(tree.commit(changed, f"Run node {node.name}\n\n{node.text}\nRun: {spec.flow}\n"), branch)
            attempt.found.branch, attempt.found.heads = branch, (branch,)
            attempt.found.files_changed = tuple(sorted(changed))
    shown = f"`{text.one_line(mask_text(node.text), 80)}`"
    if ran.passed:
        return Stop("verified", f"{shown} is green.", "check")
    attempt.found.failure = f"{shown} is red ({ran.status}). Its output:\n{ran.digest.text(REPORT_BYTES)}"
    return Stop("capped", f"{shown} is red ({ran.status}). {text.one_line(ran.digest.headline())}".strip(), "check")


def review(attempt: Attempt) -> Stop:
    """Have the work so far reviewed. The reviewer's own edits are dropped."""
    spec = attempt.spec
    with attempt.worktree(spec.base, spec.heads) as tree:
        diff = git(tree.root, "diff-tree", "-r", "-p", spec.base, tree.start).decode(errors="replace")
        checkout = attempt.set_up(tree)
        reviewing = run.start(Plan(spec.settings, checkout.cwd), attempt.context(tree, checkout))
        with reviewing.stopping_on_failure():
            opinion = opinions.Opinions(reviewing).review(spec.node.text, diff)
            attempt.write_output(opinion.objection)
            attempt.found.failure = opinion.objection
            reviewing.stop(_as_stop(opinion))
    attempt.found.halts = reviewing.state.ending.outcome == "agent_error"
    return reviewing.state.ending


def _as_stop(opinion: opinions.Opinion) -> Stop:
    if opinion.yes is None:
        return Stop("capped", "A cap was reached before the review.")
    if opinion.unreadable:  # which is nothing to send the work back for
        return Stop("agent_error", opinion.objection)
    if opinion.yes:
        return Stop("accepted", "The reviewer approves.", "judge")
    return Stop("capped", f"The reviewer objects: {text.one_line(opinion.objection, 600)}", "judge")


def final(attempt: Attempt) -> Stop:
    """Merge all the work, and judge it against the commit that the flow started from."""
    spec, branch = attempt.spec, attempt.flows_branch
    # The user may have committed on the result before a resume.
    with attempt.worktree(attempt.repository.find(branch) or spec.base, spec.heads) as tree:
        merged = tree.start
        tree.publish(merged, branch)
    attempt.link.record(FlowPublished(branch))
    settings = spec.judged_by.updated({"check": "before" if merged == spec.base else "after"})
    judged = attempt.judge(attempt.repository, spec.base, merged, settings, "the merged result")
    attempt.found.branch, attempt.found.files_changed = branch, judged.files_changed
    attempt.found.proof = judged.proof
    lost = _lost_gain(attempt, merged) if judged.stop.outcome == "verified" and spec.ratchets else ""
    return Stop("capped", f"The check is green on the merged result, but {lost}.", "check") if lost else judged.stop


def _lost_gain(attempt: Attempt, merged: str) -> str:
    """Say which part's improved number the merged result no longer has, if any."""
    with attempt.worktree(merged, suffix="-measuring") as tree:
        checkout = attempt.set_up(tree, attempt.settings.check_timeout)
        for name, its_run in attempt.spec.ratchets.items():
            state = Journal(its_run).state()
            settings = as_typed(Journal(its_run).started).settings.updated({"target": state.settings.target})
            if why := ratchet.lost_since(state.ratchet, Checker(checkout, settings)):
                return f"the number of {name} {why}"
    return ""
