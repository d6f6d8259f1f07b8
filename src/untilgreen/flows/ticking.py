"""The backlog's file on the flow's branch. Only the loop ticks it, in the commit that holds an item's work."""

import re

from untilgreen.core import State, Stop
from untilgreen.core.done import findings
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.outcome import DONE
from untilgreen.engine.ending.committing import commit_message
from untilgreen.flows import backlog
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.planning import BACKLOG_COPY
from untilgreen.system import Worktree
from untilgreen.system.git import merges
from untilgreen.system.git.commands import git_text, git_try


class _Landed:
    """The backlog as the flow's branch has it, with the ticket's own items."""

    def __init__(self, attempt: Attempt, path: str) -> None:
        landed = attempt.repository.read(attempt.flows_branch, path)
        self.data = (attempt.flows_files.folder / BACKLOG_COPY).read_bytes() if landed is None else landed
        contents = backlog.read(self.data, path)
        keys = (attempt.node.box, *attempt.node.joined_boxes)
        self.items = [contents.items[key] for key in keys if key in contents.items]
        self.lacks_an_item = len(self.items) < len(keys)
        self.has_other_open_items = bool(contents.open_items.keys() - keys)
        self.is_about_the_file = backlog.is_about_the_file(self.items, path)


def _fork(attempt: Attempt) -> str:
    """Find the commit that the ticket's own branch started from."""
    last_green = attempt.repository.find(attempt.flows_branch) or attempt.spec.base
    return git_text(attempt.repository.root, "merge-base", attempt.own_branch, last_green)


def vet_the_agents_edit(attempt: Attempt, state: State) -> Stop | None:
    """Take back what the agent did to the backlog's file. If that would undo the item itself, say why it stays open."""
    if not attempt.spec.backlog:
        return None
    path = attempt.spec.backlog.path
    fork = _fork(attempt)
    original = attempt.repository.read(fork, path)
    edited = attempt.repository.read(attempt.own_branch, path)
    if edited == original:
        return None

    landed = _Landed(attempt, path)
    is_moved = edited is None and merges.new_path(attempt.repository.root, fork, attempt.own_branch, path)
    is_the_work = is_moved or (landed.is_about_the_file and _without_ticks(edited) != _without_ticks(original))
    is_done = state.ending.outcome in DONE
    if is_the_work:
        return _why_the_edit_cannot_land(attempt, landed, path, is_gone=edited is None) if is_done else None
    _take_back(attempt, path, original)
    if is_done and state.files_changed == (path,) and state.proof != "metric":
        nothing_done = findings.reason([Finding(Kind.NO_CHANGE)])
        return Stop("stuck", f"{nothing_done} Its edit to {path} does not count.", "check")
    return None


def _without_ticks(data: bytes | None) -> bytes:
    return re.sub(rb"\[.?\]|true|false", b"", data or b"")


def _why_the_edit_cannot_land(attempt: Attempt, landed: _Landed, path: str, is_gone: bool) -> Stop | None:
    if not (is_gone and landed.is_about_the_file):
        cause = f"The work changes {path}, in which only the loop may write."
        return Stop("blocked", f"{cause} If the work is right, merge {attempt.own_branch} yourself.")
    if landed.has_other_open_items:
        return Stop("blocked", f"The work takes {path} away, so it can land only when every other item is done.")
    return None


def _take_back(attempt: Attempt, path: str, original: bytes | None) -> None:
    own = attempt.own_branch
    with attempt.worktree(attempt.repository.commit(own), suffix="-backlog") as tree:
        tree.publish(tree.commit_with(path, original, tree.start, f"Take back the agent's edit to {path}\n"), own)
    attempt.note(f"The agent's edit to {path} is left out: the loop ticks.")


def has_landed(attempt: Attempt) -> bool:
    """Whether the item has landed already, just before a kill."""
    if not (attempt.spec.backlog and attempt.is_resumed):
        return False
    path = attempt.spec.backlog.path
    landing = f"--grep=Run: {attempt.spec.before.attempt}$"
    if not git_try(attempt.repository.root, "rev-list", landing, f"{attempt.spec.base}..{attempt.flows_branch}"):
        return False
    is_gone = attempt.repository.read(attempt.flows_branch, path) is None
    return is_gone or not any(item.ticks for item in _Landed(attempt, path).items)


def commit(attempt: Attempt, tree: Worktree, parent: str, state: State) -> str:
    """Make the item's one commit: all of its work, and its tick."""
    assert attempt.spec.backlog
    path = attempt.spec.backlog.path
    landed = _Landed(attempt, path)
    if landed.lacks_an_item:
        attempt.note(f"warning: {path} no longer has this item, so none is ticked")
    content = backlog.ticked(landed.data, path, landed.items)
    message = commit_message(state, state.ending.outcome, attempt.node.text)
    is_taken_away = attempt.repository.read(parent, path) is not None and not (tree.root / path).exists()
    if not is_taken_away:
        return tree.commit_with(path, content, parent, message)
    new_path = merges.new_path(attempt.repository.root, _fork(attempt), attempt.own_branch, path)
    return tree.commit_with(new_path or path, content if new_path else None, parent, message)
