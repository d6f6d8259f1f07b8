"""`loop graph`: read a graph's file into nodes. graph_parts.py does each kind of node."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from untilgreen.config import project
from untilgreen.core import Option, Options, UsageError, did_you_mean, one_line
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import FINAL_CHECK, Node
from untilgreen.core.options import parser, values
from untilgreen.core.options.parser import FILE_OPTIONS
from untilgreen.engine.config import DEFAULT_JOBS
from untilgreen.flows.planning import NO_METHOD, Blueprint, Planner
from untilgreen.system import read_toml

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
    Option("run", values.words),
    Option("review", _text_or_flag),
    Option("approve", _text_or_flag),
    Option("needs", values.several),
    Option("when", _condition),
    Option("on-fail", values.words),
    Option("attempts", values.count),
)


def is_a_name(name: str) -> bool:
    """Whether it can be a part of file and branch names."""
    is_well_formed = bool(re.fullmatch(r"\w+([.-]\w+)*", name))
    is_refused_by_git = name.split(".")[-1] == "lock"
    return is_well_formed and len(name.encode()) <= 80 and not is_refused_by_git


def require_names(names: Iterable[str], where: str) -> None:
    """Refuse names that cannot be parts of file and branch names, on disks that may ignore case."""
    seen = set()
    for name in names:
        if not is_a_name(name):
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
    kind = _kind(own, where)
    when = own.pop("when", ())
    on_fail = own.pop("on_fail", None)
    tested_node = when[:1]  # empty if there is no condition
    needs = tuple(dict.fromkeys((*own.pop("needs", ()), *tested_node)))
    _require_nodes(tested_node, tables, f"{where}: when")
    _require_nodes(needs, tables, f"{where}: needs")
    if on_fail:
        _require_nodes([on_fail], tables, f"{where}: on_fail")
    if kind != "prompt" and (check := {"until", "while"} & set(own)):
        raise UsageError(f"{where}: only a prompt has {check.pop()}. Drop it, or make it the `run` of another node.")
    if kind != "prompt" and (method := sorted(key for key in NO_METHOD if own.get(key))):
        raise UsageError(f"{where}: only a prompt has {method[0].replace('_', '-')}. Drop it.")
    attempts = _attempts(own, kind, on_fail, where)
    if kind == "prompt":
        text = ""
        settings = planner.part(own, where)
    else:
        text_or_flag = own.pop(kind)
        text = _WITHOUT_TEXT[kind] if text_or_flag is True else text_or_flag
        settings = planner.part(own | NO_METHOD, where, has_agent=kind == "review")
    return Node(name, kind, needs, text, when, on_fail, attempts, settings)


def _kind(own: Options, where: str) -> str:
    kinds = [kind for kind in ("run", *_WITHOUT_TEXT) if own.get(kind)]
    if own.get("prompt") or own.get("prompt_file"):
        if own.get("review") is True:  # beside a prompt, that is the loop's option --review
            kinds.remove("review")
        kinds.insert(0, "prompt")
    if len(kinds) != 1:
        found = f"it has {' and '.join(kinds)}" if kinds else "it does nothing"
        raise UsageError(f"{where}: {found}. Give it exactly one of prompt, run, review and approve.")
    return kinds[0]


def _require_nodes(names: Iterable[str], tables: Mapping[str, Any], where: str) -> None:
    for name in names:
        if name not in tables:
            cure = ' Write several as a list: ["a", "b"].' if "," in name else did_you_mean(name, tables)
            raise UsageError(f"{where} names {one_line(name, 60)}, which is no node.{cure}")


def _attempts(own: Options, kind: str, on_fail: str | None, where: str) -> int:
    if kind == "approve" and on_fail:
        raise UsageError(f"{where}: an approval waits and never fails, so on_fail would do nothing. Drop it.")
    attempts = own.pop("attempts", None)
    if not attempts and kind != "prompt":  # only a prompt has rounds, so on the other kinds `max` caps the back edge
        attempts = own.pop("max", None)
    if attempts and not on_fail:
        raise UsageError(f'{where}: its max or attempts caps a back edge, and it has none. Add on_fail = "NODE".')
    return attempts or (DEFAULT_ATTEMPTS if on_fail else 1)
