"""Do one part on a worker's machine, in a process and a state folder of its own.

Its orders and its news are files in that folder, so that the forks of a trial's graph can use them too.
"""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from msgspec.structs import replace

from untilgreen.core import Budget, FlowState, Interrupted, Settings, Texts, Usage
from untilgreen.core.events import Event
from untilgreen.core.flow.events import FlowStarted, PartSpent
from untilgreen.core.records import UsageJson
from untilgreen.engine import Watcher
from untilgreen.flows import local
from untilgreen.flows.cluster import bundle
from untilgreen.flows.cluster.bundle import Parcel
from untilgreen.flows.flow import Display
from untilgreen.flows.part_spec import PartSpec
from untilgreen.judge.check import missing_packages
from untilgreen.system import Journal, Repository, branch_name, mask_text, places
from untilgreen.system.git.commands import git
from untilgreen.system.git.git_dir import Setting
from untilgreen.system.secrets import unmask

# The contents of the part's folder
ORDERS = "orders.json"  # the flow's latest Orders
NEWS = "news.jsonl"  # events for the flow's journal
LINES = "lines.txt"  # progress lines for the user's terminal
RESULT = "result"  # the Parcel that goes back
STATE = "state"  # the part's own state folder

SILENCE_SECONDS = 60  # with no orders for that long, the flow is taken for dead


class Assignment(msgspec.Struct, frozen=True):
    spec: str  # a PartSpec as JSON, with the sender's secrets masked
    parcel: Parcel
    verbose: bool
    identity: list[Setting]  # who the user commits as
    inventory: missing_packages.Inventory  # only the names of the user's packages, to tell what the worker lacks


class Orders(TypedDict):
    """What the flow tells a part, whenever that changes, and every few seconds."""

    stop: bool
    caps: dict[str, float | None]
    seconds: float
    usage: UsageJson  # what the flow has spent, except in this attempt
    remarks: dict[str, str]  # by file name


def do(assignment: Assignment, folder: Path, display: Display, worker: int) -> None:
    """Run the part, and leave its branches and runs as a parcel. `worker` is the pid of our parent."""
    spec, repository = _settle_in(assignment, folder)
    link = _Link(spec, folder, display, worker)
    link.record(local.run_part(spec, link))
    branches = bundle.refs_in(repository, f"refs/heads/{branch_name(spec.flow)}*")
    runs = [path.parent.name for path in (places.state_dir() / "runs").glob("*/journal.jsonl")]
    parcel = bundle.pack_the_result(repository, branches, runs, spec.base)
    places.write_whole(folder / RESULT, msgspec.msgpack.encode(parcel))
    if link.is_orphaned and not has_worktrees(folder):  # the worker's task is gone, and cannot remove the folder
        places.remove_tree(folder)


def has_worktrees(folder: Path) -> bool:
    """Tell whether the part's folder still has a worktree, which may hold work that is on no branch."""
    return any((folder / STATE / "worktrees").glob("[!.]*"))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _settle_in(assignment: Assignment, folder: Path) -> tuple[PartSpec, Repository]:
    """Make a clone and the attempt's earlier run from the parcel. A masked key becomes this machine's own."""
    spec = msgspec.convert(_each_text(json.loads(assignment.spec), unmask), PartSpec, strict=False)
    sent = assignment.parcel
    root = folder / "clone" / (Path(spec.root).name or "root")
    repository = bundle.new_repository(root, spec.base, sent.shallow)
    bundle.take_commits(sent, repository)
    bundle.set_refs(repository, sent.refs)
    git(root, "checkout", "-q", "--detach", spec.base)  # the clone stands in for the user's checkout
    for key, value in assignment.identity:
        git(root, "config", "--", key, value)
    (root / missing_packages.SENDERS_INVENTORY).write_text(json.dumps(assignment.inventory))
    bundle.take_runs(sent, spec.before.attempt)
    places.private_folder("logs", spec.flow, Journal(spec.flow).outputs.name)
    return _localised(spec, root, sent.folders), repository


def _localised(spec: PartSpec, root: Path, senders_folders: tuple[str, ...]) -> PartSpec:
    """Point the spec's paths at the clone in `root`."""

    def here(path: str) -> str:
        if not Path(path).is_relative_to(spec.root):
            return path
        return str(root / Path(path).relative_to(spec.root))

    senders = []
    if spec.settings.sandbox:  # the sender may be this very machine, and its state folder has the hidden tests
        senders = [os.path.realpath(path) for path in senders_folders if os.path.isdir(path)]

    def hiding(settings: Settings) -> Settings:
        return settings.updated({"hide": (*settings.hide, *map(here, settings.hide), *senders)})

    moved = replace(spec, root=str(root), users_root=str(root), cwd=here(spec.cwd))
    return replace(moved, settings=hiding(spec.settings), judged_by=hiding(spec.judged_by))


class _Link:
    def __init__(self, spec: PartSpec, folder: Path, display: Display, worker: int) -> None:
        self._spec = spec
        self._folder = folder
        self._display = display
        self.part = spec.node.name
        self._worker = worker
        self.record: Callable[[Event], None] = self._record
        self.budget: Callable[[], Budget] = self._budget

    @property
    def is_orphaned(self) -> bool:
        return os.getppid() != self._worker

    def _orders(self) -> tuple[Orders, float]:
        """Read the latest orders, and their age."""
        path = self._folder / ORDERS
        orders = json.loads(path.read_bytes())
        age = max(0, time.time() - path.stat().st_mtime)
        return orders, age

    def _record(self, event: Event) -> None:
        with open(self._folder / NEWS, "ab", buffering=0) as news:
            news.write(mask_text(json.dumps(msgspec.to_builtins(event))).encode() + b"\n")

    def _budget(self) -> Budget:
        orders, age = self._orders()
        usage = Usage(**orders["usage"])
        complete_lines = (self._folder / NEWS).read_bytes().split(b"\n")[:-1]
        for record in map(json.loads, complete_lines):
            if record["type"] == PartSpent.__struct_config__.tag:
                usage = usage.plus(Usage(**record["usage"]))
        return Budget(Settings().updated(orders["caps"]), orders["seconds"] + age, usage)

    def green_criteria(self) -> Texts:
        return ()  # only tickets have them

    def heed_stop(self) -> None:
        orders, age = self._orders()
        if orders["stop"] or age > SILENCE_SECONDS or self.is_orphaned:
            raise Interrupted(reason="The flow was stopped.")
        for name, remark in orders["remarks"].items():
            path = places.private_folder("runs", self._spec.before.attempt, "remarks") / name
            if not path.exists():
                places.write_whole(path, remark.encode())

    def watcher(self) -> Watcher:
        return self._display.of_run(self.part)

    def run_graph(self, started: FlowStarted) -> FlowState:
        return local.run_inside(self, started, self._display, self._spec.unseen_holdout, self._spec.users_root)
