"""Read a graph's file into nodes, or say what is wrong with it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from untilgreen.core import options, schedule, values
from untilgreen.core.errors import UsageError
from untilgreen.core.flow import FINAL_CHECK, Node
from untilgreen.core.options import FILE_OPTIONS
from untilgreen.core.text import did_you_mean, one_line
from untilgreen.flows.planning import JOBS, Blueprint, Planner, key
from untilgreen.system.textfiles import read_toml
from untilgreen.verify.project import anchored

MOST_NODES = 1000
DEFAULT_JOBS = 4
DEFAULT_ATTEMPTS = 3
_WITHOUT_TEXT = {"review": "The work does what its tasks ask.", "approve": "Go on?"}


def _condition(value: object) -> tuple[str, str]:
    found = (
        re.fullmatch(r"(\S+?)[\s.:]+(pass|fail)(?:ed|es|s)?", value.strip(), re.I) if isinstance(value, str) else None
    )
    if not found:
        raise ValueError('a node and how it ended, such as "lint failed" or "lint passed"')
    return found[1], f"{found[2].lower()}ed"


def _text_or_flag(value: object) -> str | bool:
    return value if isinstance(value, bool) else values.words(value)


_NODE_KEYS = (
    *FILE_OPTIONS,
    *(key("run", values.words), key("review", _text_or_flag), key("approve", _text_or_flag)),
    *(key("needs", values.several), key("when", _condition), key("on-fail", values.words)),
    key("attempts", values.count),
)


def require_names(names: Mapping[str, object], where: str) -> None:
    """They become parts of file and branch names, on disks that may ignore case."""
    seen = set()
    for name in names:
        if not re.fullmatch(r"\w+([.-]\w+)*", name) or len(name.encode()) > 80 or name.split(".")[-1] == "lock":
            raise UsageError(f"{where} {one_line(name, 60)}: not a name. Use up to 80 letters, digits and hyphens.")
        if name.lower() in seen:
            raise UsageError(f"{where} {name}: another has that name, but for its capitals. Rename one.")
        seen.add(name.lower())


def load(path: Path, cwd: Path, *flags: Mapping[str, Any]) -> Blueprint:
    top = options.from_table(read_toml(path), str(path), (*FILE_OPTIONS, JOBS, key("node", options.tables)))
    tables = top.pop("node", {})
    if not tables:
        raise UsageError(f'{path} has no node. Add one: [node.NAME], then prompt = "..." or run = "...".')
    if len(tables) > MOST_NODES:
        raise UsageError(f"{path} has {len(tables):,} nodes, and the most is {MOST_NODES:,}. Split it.")
    require_names(tables, f"{path}, node")
    planner = Planner(cwd, path, anchored(top, path), *flags)
    nodes = schedule.in_order([_node(name, tables, path, planner) for name in tables], f"{path}, node")
    for node in nodes:
        if node.on_fail and node.name not in schedule.with_descendants(nodes, node.on_fail):
            cure = f"Add {node.on_fail} to its needs, or name one of those."
            raise UsageError(f"{path}, node {node.name}: on_fail must lead back to a node that it needs. {cure}")
    nodes.append(Node(FINAL_CHECK, "final", [node.name for node in nodes]))
    jobs = next((layer["jobs"] for layer in reversed(planner.layers) if "jobs" in layer), DEFAULT_JOBS)
    return Blueprint("graph", planner.plan, nodes, jobs, planner.agents)


def _node(name: str, tables: Mapping[str, Any], path: Path, planner: Planner) -> Node:
    where = f"{path}, node {name}"
    own = anchored(options.from_table(tables[name], where, _NODE_KEYS), path)
    has = {"prompt": own.get("prompt") or own.get("prompt_file"), **{k: own.get(k) for k in ("run", *_WITHOUT_TEXT)}}
    if has["prompt"] and has["review"] is True:  # the option of a loop
        del has["review"]
    kinds = [kind for kind, value in has.items() if value]
    if len(kinds) != 1:
        found = f"it has {' and '.join(kinds)}" if kinds else "it does nothing"
        raise UsageError(f"{where}: {found}. Give it exactly one of prompt, run, review and approve.")
    kind, when, on_fail = kinds[0], own.pop("when", ()), own.pop("on_fail", None)
    needs = tuple(dict.fromkeys((*own.pop("needs", ()), *when[:1])))
    for label, other in (*(("when", n) for n in when[:1]), *(("needs", n) for n in needs), ("on_fail", on_fail)):
        if other is not None and other not in tables:
            cure = did_you_mean(other, tables) if "," not in other else ' Write several as a list: ["a", "b"].'
            raise UsageError(f"{where}: {label} names {one_line(other, 60)}, which is no node.{cure}")
    if kind != "prompt" and (check := {"until", "while"} & set(own)):
        raise UsageError(f"{where}: only a prompt has {check.pop()}. Drop it, or make it the `run` of another node.")
    if kind == "approve" and on_fail:
        raise UsageError(f"{where}: an approval waits and never fails, so on_fail would do nothing. Drop it.")
    # A loop's `max` is its rounds. The other kinds have none, so theirs is the cap of the back edge.
    attempts = own.pop("attempts", None) or (own.pop("max", None) if kind != "prompt" else None)
    if attempts and not on_fail:
        raise UsageError(f'{where}: its max or attempts caps a back edge, and it has none. Add on_fail = "NODE".')
    said = "" if kind == "prompt" else own.pop(kind)
    settings = planner.part(own, where, has_agent=kind in ("prompt", "review"))
    attempts = attempts or (DEFAULT_ATTEMPTS if on_fail else 1)
    return Node(name, kind, needs, _WITHOUT_TEXT[kind] if said is True else said, when, on_fail, attempts, settings)
