"""The commands that hand over a run's files: as a patch, in a folder, or in the workspace."""

import os
import re
import shlex
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from untilgreen.cli import common
from untilgreen.core import Arguments, Entries, FlowState, Option, Round, UsageError, rounds, text
from untilgreen.core.events import Started
from untilgreen.core.options import parser, values
from untilgreen.core.records import are_stored
from untilgreen.engine import recovery, request_stop
from untilgreen.system import Checkout, Identity, Journal, Repository, Snapshots, Workspace, places
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import git
from untilgreen.system.process import signals
from untilgreen.views.terminal import say

_OBEYED_BY_TERMINALS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


@common.command(
    Option("round", values.count, "N", "only what round N changed"),
    parser.switch("stat", "count the changed lines of each file instead"),
)
def diff_command(arguments: Arguments) -> None:
    """loop diff [RUN] [--round N] [--stat]

    Print the work of a run or a flow (by default this workspace's latest) as a patch
    that `git apply` takes. Of a ratchet, that is its best tree.
    """
    journal, number = common.chosen_run(arguments), arguments.values.get("round")
    if journal.is_flow and number:
        raise UsageError(f"Run {journal.run} is made of other runs. Name one: `loop status --json` lists them.")
    patch = _patch_of_a_flow(journal.flow_state()) if journal.is_flow else _patch_of_a_run(journal, number)
    if not patch:
        say("No file was changed.")
    elif arguments.values.get("stat"):
        common.show(
            git(Path("/"), "apply", "--stat", "--whitespace=nowarn", stdin=patch).decode(errors="replace").rstrip()
        )
    elif sys.stdout.isatty():
        lines = patch.decode(errors="backslashreplace").removesuffix("\n")
        common.show(re.sub(_OBEYED_BY_TERMINALS, lambda found: ascii(found[0])[1:-1], lines))
    else:
        with suppress(BrokenPipeError):
            sys.stdout.buffer.write(patch)
            sys.stdout.buffer.flush()


def _patch_of_a_flow(state: FlowState) -> bytes:
    if state.kind == "compare":
        raise UsageError("A comparison keeps no work. Name a trial's run: `loop status --json` lists them.")
    if not state.branch:
        cure = "For a part's work, name its run: `loop status --json` lists them."
        if state.kind == "best-of":
            raise UsageError(f"Run {state.run} has no winner. {cure}")
        raise UsageError(f"Nothing has landed on the branch of run {state.run} yet. {cure}")
    repository = Repository(Path(state.root))
    return git(
        repository.root, "diff-tree", "-r", "-p", "--binary", state.started.base, repository.commit(state.branch)
    )


def _patch_of_a_run(journal: Journal, number: int | None) -> bytes:
    state, snapshots = journal.state(), _snapshots_of(journal)
    before, after, work = state.first_tree, state.ratchet.best_tree or state.tree, state.baseline.touched
    if number:
        row = _round(journal, number)
        before, after, work = row.before, row.tree, frozenset(row.work.changed if row.work else ())
    work -= state.tests_first.unseen
    changes = {path: change for path, change in snapshots.changes(before, after).items() if path in work}
    stored = {path: new for path, (old, new) in changes.items() if are_stored(old, new)}
    _warn_of_unstored(changes.keys() - stored.keys())
    return snapshots.diff(before, snapshots.tree_with(before, stored), binary=True) if stored else b""


def _snapshots_of(journal: Journal) -> Snapshots:
    return Snapshots(Workspace(Path(journal.started.root)))


def _round(journal: Journal, number: int) -> Round:
    rows = {row.number: row for row in rounds(journal.events()) if row.work or not row.number}
    if number not in rows:
        raise UsageError(f"Run {journal.run} has no snapshot of round {number}. It has: {sorted(rows) or 'none'}.")
    return rows[number]


def _warn_of_unstored(paths: Collection[str]) -> None:
    if paths:
        say(f"warning: too large or unreadable for a snapshot, and so left out: {text.listed(sorted(paths))}")


@common.command(
    Option("to", values.words, "DIR", "a folder that is new or empty"),
    parser.switch("in-place", "the workspace itself, after saving its present files"),
    Option("round", values.natural, "N", "the tree after round N (0, the default with --to, is the start)"),
)
def restore_command(arguments: Arguments) -> None:
    """loop restore [RUN] --to DIR [--round N]  |  --in-place --round N

    Bring back the tree as it was before the run, uncommitted work included, or as
    round N left it. --in-place prints the command that takes it back, and leaves
    your index and branch alone.
    """
    journal, given = common.chosen_run(arguments), arguments.values
    if journal.is_flow:
        raise UsageError(f"Run {journal.run} is made of other runs. Name one: `loop status --json` lists them.")
    number, snapshots = given.get("round", 0), _snapshots_of(journal)
    row = _round(journal, number)
    tree = row.tree
    if ("to" in given) == given.get("in_place", False):
        raise UsageError("Say where the files should go: --to DIR, or else --in-place.")
    if hidden := journal.state().tests_first.unseen:
        tree = snapshots.tree_with(tree, dict.fromkeys(hidden))
    which = f"The tree {f'after round {number}' if number else 'from before the run'}"
    if "to" in given:
        folder = _empty_folder(given["to"])
        _warn_of_unstored(snapshots.export(tree, folder))
        common.show(f"{which} is in {folder}")
    elif "round" not in given:
        raise UsageError("Say which tree is to take the place of your files: --round N (0 is the start).")
    else:
        common.show(f"{which} {_put_in_place(journal, tree, row)}")


def _empty_folder(name: str) -> Path:
    folder = Path(os.path.abspath(name))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty, and nothing is overwritten. Name a new folder.")
    with places.trying_to(f"make {folder}", "Name another folder."):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _users_root(journal: Journal) -> Path:
    started = journal.started
    if started.parent:
        return _users_root(Journal(started.parent))
    return Path((isinstance(started, Started) and started.checkout) or started.root)


def _put_in_place(journal: Journal, tree: str, row: Round) -> str:
    """Put the tree in the user's workspace, and say how it went."""
    workspace, name = Workspace(_users_root(journal)), f"restore-{time.time_ns()}"
    if not workspace.root.is_dir():
        raise UsageError(f"The folder of run {journal.run}, {workspace.root}, is gone. Use --to DIR.")
    if claim := workspace.live_claim():
        raise UsageError(f"Run {claim.run} is working in {workspace.root}. End it with `loop stop`, or use --to DIR.")
    if (dead := workspace.recorded_claim()) and Journal(dead.run).path.exists():
        request_stop(Journal(dead.run))  # so that a resume does not take what follows for the crashed round's work
    checkout, patch = Checkout(workspace.root, workspace), journal.folder / f"{name}.patch"
    workspace.claim(name, Identity.of(os.getpid()))
    try:
        overlay.recover(workspace)
        if not (files := _differing(journal, tree, checkout)):
            return f"is in {workspace.root} already."
        checkout.snapshots.note_permissions(files)
        with signals.deferred():
            if journal.started.root == str(workspace.root):  # before the files move, so that no crash can skip it
                recovery.record_restore(journal, tree, row)
            _warn_of_unstored(checkout.restore(files, patch))
    finally:
        workspace.release(name)
    back = shlex.join(["git", "-C", str(workspace.root), "apply", "--whitespace=nowarn", str(patch)])
    return f"is in {workspace.root}. Changed: {text.listed(sorted(files))}\nTo take that back: {back}"


def _differing(journal: Journal, tree: str, checkout: Checkout) -> Entries:
    """Find the tree's versions of the files that are otherwise in the checkout."""
    source, target = _snapshots_of(journal), checkout.snapshots
    if source.root == target.root:
        changes = target.changes(checkout.snapshot(), tree)
        # The guards also watch some files that git ignores, and those are the user's.
        return {path: new for path, (_, new) in changes.items() if path not in target.sight.notes.hidden}
    # A worktree never had the user's uncommitted files, so only those that the run worked on are replaced.
    files, found = source.files(tree), target.store_files(journal.state().baseline.touched)
    wanted = {path: files.get(path) for path in found if found[path] != files.get(path)}
    for entry in filter(None, wanted.values()):
        if are_stored(entry):
            target.store_bytes(entry.mode, git(source.store, "--git-dir=.", "cat-file", "blob", entry.blob))
    return wanted
