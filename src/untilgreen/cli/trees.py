"""The commands that hand over a run's files: as a patch, in a folder, or in the workspace."""

import os
import re
import shlex
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from untilgreen.cli import common, naming
from untilgreen.core import Arguments, Entries, Entry, FlowState, Option, Round, UsageError, rounds, text
from untilgreen.core.options import parser, values
from untilgreen.core.records import are_stored
from untilgreen.core.run.safekeeping import IgnoredSaved
from untilgreen.engine import only_copies, recovery, request_stop
from untilgreen.engine.cleaning import users_root
from untilgreen.system import EMPTY_TREE, Checkout, Identity, Journal, Repository, Workspace, places
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import git
from untilgreen.system.process import signals
from untilgreen.views.patches import on_unstored, patch_of_a_run, round_of, snapshots_of
from untilgreen.views.report_blocks import spelt_out
from untilgreen.views.terminal import say

_OBEYED_BY_TERMINALS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


@common.command(
    Option("round", values.count, "N", "only what round N changed"),
    parser.switch("stat", "count the changed lines of each file instead"),
)
def diff_command(arguments: Arguments) -> None:
    """loop diff [RUN] [ITEM] [--round N] [--stat]

    Print the work of a run or a flow (by default this workspace's latest) as a patch
    that `git apply` takes. Of a ratchet, that is its best tree. With an ITEM of a
    backlog or a part of another flow, print only the work of that item.
    """
    journal = naming.run_of(arguments.words)
    number = arguments.values.get("round")
    if number:
        _refuse_a_flow(journal)
    patch = _patch_of_a_flow(journal.flow_state()) if journal.is_flow else _patch_of_a_run(journal, number)
    if not patch:
        say("No file was changed.")
    elif arguments.values.get("stat"):
        counts = git(Path("/"), "apply", "--stat", "--whitespace=nowarn", stdin=patch)
        common.show(counts.decode(errors="replace").rstrip())
    elif sys.stdout.isatty():
        lines = patch.decode(errors="backslashreplace").removesuffix("\n")
        common.show(re.sub(_OBEYED_BY_TERMINALS, spelt_out, lines))
    else:
        with suppress(BrokenPipeError):
            sys.stdout.buffer.write(patch)
            sys.stdout.buffer.flush()


def _refuse_a_flow(journal: Journal) -> None:
    if journal.is_flow:
        raise UsageError(f"Run {journal.run} is made of other runs. Name one: `loop status --json` lists them.")


def _patch_of_a_flow(state: FlowState) -> bytes:
    if state.kind == "compare":
        raise UsageError("A comparison keeps no work. Name a trial's run: `loop status --json` lists them.")
    if not state.branch:
        cure = f"For a part's work, add its name, as `loop status` shows it: loop diff {state.run} NAME"
        if state.kind == "best-of":
            raise UsageError(f"Run {state.run} has no winner. {cure}")
        raise UsageError(f"Nothing has landed on the branch of run {state.run} yet. {cure}")
    repository = Repository(Path(state.root))
    tip = repository.commit(state.branch)
    return git(repository.root, "diff-tree", "-r", "-p", "--binary", state.started.base, tip)


def _patch_of_a_run(journal: Journal, number: int | None) -> bytes:
    patch = patch_of_a_run(journal, number)
    for warning in patch.warnings:
        say(warning)
    return patch.content


def _warn_of_unstored(paths: Collection[str]) -> None:
    if paths:
        say(on_unstored(paths))


@common.command(
    Option("to", values.words, "DIR", "a folder that is new or empty"),
    parser.switch("in-place", "the workspace itself, after saving its present files"),
    Option("round", values.natural, "N", "the tree after round N (0, the default with --to, is the start)"),
)
def restore_command(arguments: Arguments) -> None:
    """loop restore [RUN] --to DIR [--round N]  |  --in-place --round N

    Bring back the tree as it was before the run, with your uncommitted work and your
    ignored files, or as round N left it. --in-place prints the command that takes it
    back, and leaves your index and branch alone.
    """
    journal = common.chosen_run(arguments)
    _refuse_a_flow(journal)
    given = arguments.values
    number = given.get("round", 0)
    row = round_of(journal, number)
    in_place = given.get("in_place", False)
    if in_place == ("to" in given):
        raise UsageError("Say where the files should go: --to DIR, or else --in-place.")
    if in_place and "round" not in given:
        raise UsageError("Say which tree is to take the place of your files: --round N (0 is the start).")

    tree = row.tree
    if hidden := journal.state().tests_first.unseen:
        tree = snapshots_of(journal).tree_with(tree, dict.fromkeys(hidden))
    how_it_went = _put_in_place(journal, tree, row) if in_place else _put_in_a_folder(journal, tree, row, given["to"])
    which = f"after round {number}" if number else "from before the run"
    common.show(f"The tree {which} {how_it_went}")


def _ignored_files(journal: Journal, row: Round) -> Entries:
    """Find the copies of the user's ignored files as they were before the next round."""
    tree = EMPTY_TREE
    for event in journal.events():
        if isinstance(event, IgnoredSaved) and event.round <= row.number:
            tree = event.tree
    files = snapshots_of(journal).files(tree)
    for loss in reversed(journal.state().safekeeping.losses):  # the closing lines promise exactly these versions
        if loss.round == row.number and loss.version:
            files[loss.path] = loss.version
    return files


def _put_in_a_folder(journal: Journal, tree: str, row: Round, name: str) -> str:
    folder = _private_empty_folder(name)
    snapshots = snapshots_of(journal)
    if ignored := _ignored_files(journal, row):
        tree = snapshots.tree_with(tree, ignored | snapshots.files(tree))
    _warn_of_unstored(snapshots.export(tree, folder))
    return f"is in {folder}"


def _private_empty_folder(name: str) -> Path:
    """Make a folder that only the user may enter, since the workspace or a folder in it may have been private."""
    folder = Path(os.path.abspath(name))
    is_an_empty_folder = folder.is_dir() and not any(folder.iterdir())
    if folder.exists() and not is_an_empty_folder:
        raise UsageError(f"{folder} is not empty, and nothing is overwritten. Name a new folder.")
    with places.trying_to(f"make {folder}", "Name another folder."):
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder


def _put_in_place(journal: Journal, tree: str, row: Round) -> str:
    """Put the tree in the user's workspace, and say how it went."""
    workspace = Workspace(users_root(journal))
    _require_a_free_workspace(journal, workspace)
    name = f"restore-{time.time_ns()}"
    patch = journal.folder / f"{name}.patch"
    command = shlex.join(["git", "-C", str(workspace.root), "apply", "--whitespace=nowarn", str(patch)])
    way_back = f"To take that back: {command}"
    checkout = Checkout(workspace.root, workspace)
    workspace.claim(name, Identity.of(os.getpid()))
    try:
        for notice in overlay.recover(workspace):
            say(notice)
        files = _differing(journal, tree, checkout)
        lost = _lost_ignored_files(journal, row, checkout)
        checkout.snapshots.note_permissions(files.keys() - lost.keys())  # a round may have widened those
        files |= lost
        if not files:
            return f"is in {workspace.root} already."
        only_copies.note_replaced(patch, _users_own_versions(journal, checkout, files))
        with signals.deferred():
            if journal.started.root == str(workspace.root):  # before the files move, so that no crash can skip it
                recovery.record_restore(journal, tree, row)
            _replace(checkout, files, patch, way_back)
    finally:
        workspace.release(name)
    return f"is in {workspace.root}. Changed: {text.listed(sorted(files))}\n{way_back}"


def _require_a_free_workspace(journal: Journal, workspace: Workspace) -> None:
    if not workspace.root.is_dir():
        raise UsageError(f"The folder of run {journal.run}, {workspace.root}, is gone. Use --to DIR.")
    if claim := workspace.live_claim():
        raise UsageError(f"Run {claim.run} is working in {workspace.root}. End it with `loop stop`, or use --to DIR.")
    dead = workspace.recorded_claim()
    if dead and Journal(dead.run).path.exists():
        request_stop(Journal(dead.run))  # so that a resume does not take what follows for the crashed round's work


def _replace(checkout: Checkout, files: Entries, patch: Path, way_back: str) -> None:
    restorable = checkout.save_as_patch(files, patch)
    notice = f"A `loop restore --in-place` was cut short, and has now been finished.\n{way_back}"
    with overlay.finished_after_a_crash(checkout.snapshots, restorable, notice):
        overlay.put_all(checkout.snapshots, restorable)
    _warn_of_unstored(files.keys() - restorable.keys())


def _differing(journal: Journal, tree: str, checkout: Checkout) -> Entries:
    """Find the tree's version of each file that is different in the checkout."""
    source = snapshots_of(journal)
    target = checkout.snapshots
    if source.root == target.root:
        changes = target.changes(checkout.snapshot(), tree)
        ignored = target.sight.notes.hidden  # the guards watch these files, but they are the user's
        return {path: new for path, (_, new) in changes.items() if path not in ignored}

    # A worktree never had the user's uncommitted files, so only the files that the run worked on are replaced.
    in_the_tree = source.files(tree)
    differing = {}
    for path, present in target.store_files(journal.state().baseline.touched).items():
        wanted = in_the_tree.get(path)
        if wanted == present:
            continue
        differing[path] = wanted
        if wanted and are_stored(wanted):
            target.store_bytes(wanted.mode, source.read(wanted))
    return differing


def _lost_ignored_files(journal: Journal, row: Round, checkout: Checkout) -> Entries:
    """Find the ignored files to bring back. The user's other ignored files are not the run's business."""
    saved = _ignored_files(journal, row)
    lost = [loss.path for loss in journal.state().safekeeping.losses if loss.path in saved]
    present = overlay.current(checkout.snapshots, lost)
    return {path: saved[path] for path in lost if saved[path] != present[path]}


def _users_own_versions(journal: Journal, checkout: Checkout, paths: Collection[str]) -> Entries:
    """Find the present versions that the run never had, so that only the patch will hold them."""
    state = journal.state()
    known: set[Entry | None] = set()
    for tree in {state.tree, *(row.tree for row in rounds(journal.events()))}:
        known.update(snapshots_of(journal).files(tree).values())
    edited = state.persons_files
    own: Entries = {}
    for path, entry in overlay.current(checkout.snapshots, paths).items():
        if entry and are_stored(entry) and (entry not in known or path in edited):
            own[path] = entry
    return own
