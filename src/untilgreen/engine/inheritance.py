"""What a new run inherits: an agent's work that is in the workspace, and that nothing has verified.

A finding stands until it is mended or accepted. So if an earlier run's agent has weakened a test, running the command
again must not make that test the baseline. The new baseline is taken with such files as they were, and the work is
then judged as if this run's agent had done it.

The person accepts a file by committing it, by editing it, by claiming it when asked, or with --allow.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Entries, Entry, LoopError, NeedsReview, Phase, State
from untilgreen.core.done.findings import Kind
from untilgreen.core.events import Author, ChatStarted
from untilgreen.core.records import EXECUTABLE, REGULAR, Toolchain
from untilgreen.core.run.state import fold
from untilgreen.engine.authorship import guarded_edits, trusted_versions
from untilgreen.engine.run import Run
from untilgreen.judge import GuardedFiles, watched_edits
from untilgreen.judge.files import conventions
from untilgreen.judge.guards import toolchain
from untilgreen.system import Checkout, Journal, Repository, Workspace, as_typed, is_repository
from untilgreen.system.git.commands import differing_from

_TURNS = "turns"  # in the workspace's folder: the runs that have written to the workspace, in order


class Inheritance(NamedTuple):
    source: str = ""  # the earlier run, or the commit, that the trusted versions come from
    trusted: Entries = {}  # the version of each file to take the baseline with
    doubted: Collection[str] = ()  # the files among those that the person may have edited
    toolchain: Toolchain = {}  # the trusted toolchain, if the earlier run found that it had changed

    @property
    def is_empty(self) -> bool:
        return not (self.trusted or self.toolchain)


def note_turn(workspace: Workspace, run: str) -> None:
    """Note that this run is the latest to write to the workspace. After a resume or a restore, it is an old run."""
    with open(workspace.folder / _TURNS, "a") as file:
        print(run, file=file)


def _turns(workspace: Workspace) -> list[str]:
    path = workspace.folder / _TURNS
    noted = path.read_text().split() if path.exists() else []
    return [*workspace.runs(), *noted]


def latest_turn(workspace: Workspace) -> str:
    turns = _turns(workspace)
    return turns[-1] if turns else ""


def predecessor(run: Run) -> State:
    """Find the latest other run that took a baseline here."""
    return latest_run(run.workspace, other_than=run.state.run)


def latest_run(workspace: Workspace, other_than: str = "") -> State:
    """Find the latest run that took a baseline here. A run that cannot be read must not hold up a new one."""
    for name in reversed(_turns(workspace)):
        with suppress(OSError, LoopError):
            journal = Journal(name)
            if name != other_than and journal.started.root == str(workspace.root) and not journal.is_flow:
                state = _state_at_its_end(journal)
                if state.baseline.originals:
                    return state
    return State()


def _state_at_its_end(journal: Journal) -> State:
    """Leave out the turns after the run's end. Those are how a person has the agent change the check."""
    history = [as_typed(event) for event in journal.events()]
    state = fold(history)
    if not state.stopped_at or state.was_restored:  # a restore has brought the agent's work back since
        return state
    for position, event in enumerate(history):
        if isinstance(event, ChatStarted) and event.time > state.stopped_at:
            return fold(history[:position])
    return state


def from_run(earlier: State, run: Run) -> Inheritance:
    work = unverified_work(earlier, run.workspace)
    unseen = _edits_nobody_saw(earlier, run.workspace)
    doubted = unseen.keys() | (work.keys() & earlier.baseline.doubted.keys())
    return Inheritance(earlier.run, work | unseen, doubted, _trusted_toolchain(earlier, run))


def _files_of(earlier: State, workspace: Workspace) -> GuardedFiles:
    return GuardedFiles(Checkout(Path(earlier.cwd), workspace), earlier.settings)


def unverified_work(earlier: State, workspace: Workspace) -> Entries:
    """Find the trusted version of each file that the earlier run left unverified, and that is still as it was left."""
    has_ended_well = earlier.ending.exit_code == 0 and not earlier.was_restored
    if has_ended_well or not earlier.baseline.originals:
        return {}
    with suppress(OSError, LoopError):  # its snapshots may be gone
        files = _files_of(earlier, workspace)
        trusted: Entries = {}
        if _doubts_the_product(earlier):
            changes = files.snapshots.changes(earlier.baseline.originals, earlier.tree)
            trusted = {path: old for path, (old, _) in changes.items() if path in earlier.baseline.touched}
        trusted |= watched_edits(files, earlier.baseline, [earlier.tree]).changed
        left: Entries = {}
        if trusted:
            left = files.snapshots.files(earlier.tree) | earlier.baseline.doubted
        as_left = {path: left.get(path) for path in trusted}
        return {path: trusted[path] for path in _not_accepted(as_left, earlier, files)}
    return {}


def _doubts_the_product(earlier: State) -> bool:
    """Whether the product's code may be fooling the check, or has yet to pass a review."""
    verdict = earlier.standing_verdict
    if earlier.tampering_rounds or earlier.was_restored or earlier.settings.review:
        return True
    if verdict is None or earlier.phase not in (Phase.CHECKED, Phase.IDLE):  # its last round was never judged
        return True
    return bool(verdict.finding(Kind.UNPROVEN, Kind.SUSPECT)) or any(line.alarming for line in verdict.suspect)


def _not_accepted(as_left: Entries, earlier: State, files: GuardedFiles) -> set[str]:
    """List the files that the person has neither edited nor committed since the earlier run left them so."""
    now = files.snapshots.store_files(as_left)
    unedited = {path for path in as_left if now[path] == as_left[path]}
    root = files.checkout.root
    if not (unedited and earlier.stop and is_repository(root) and Repository(root).find("HEAD")):
        return unedited
    committed = unedited.difference(differing_from(root, "HEAD", unedited))
    if committed and earlier.head_at_stop:  # what the agent committed itself does not count
        committed.intersection_update(differing_from(root, earlier.head_at_stop, committed))
    return unedited - committed


def _edits_nobody_saw(earlier: State, workspace: Workspace) -> Entries:
    """Find the trusted versions of the guarded files that may have been changed by the agent, or by the person."""
    baseline = earlier.baseline
    has_crashed = earlier.author is Author.AGENT and not earlier.is_idle
    lost_track = bool(baseline.originals) and (has_crashed or earlier.author is Author.UNKNOWN)
    if not (lost_track or baseline.doubted):
        return {}
    with suppress(OSError, LoopError):
        files = _files_of(earlier, workspace)
        tree = files.ignored.snapshot()
        still_in_doubt = _not_accepted(baseline.doubted, earlier, files)
        names = [name for name in still_in_doubt if files.is_frozen(name, baseline)]
        if lost_track:
            names += guarded_edits(files, baseline, earlier.tree, tree)
        return trusted_versions(files, baseline, names, tree)
    return {}


def _trusted_toolchain(earlier: State, run: Run) -> Toolchain:
    has_drifted = earlier.verdict and earlier.verdict.finding(Kind.DRIFTED)
    if not has_drifted:
        return {}
    trusted = earlier.baseline.toolchain
    now = toolchain.fingerprint(run.checkout, earlier.settings, trusted)
    return toolchain.with_the_persons_changes(trusted, earlier.toolchain_handed_over or now, now)


def from_last_commit(run: Run) -> Inheritance:
    """Trust only what is committed, because the agent has worked before the run began."""
    root = run.workspace.root
    head = run.head() if is_repository(root) else ""
    if not head:
        cause = "The agent worked before any baseline was taken, and there is no commit to compare its work with."
        raise NeedsReview(f"{cause} Read what it changed. The next prompt will be checked as usual.")
    trusted = dict(_committed_versions(run, Repository(root), head))
    doubted = [path for path in trusted if conventions.kind(path)]
    return Inheritance(head, trusted, doubted)


def _committed_versions(run: Run, repository: Repository, commit: str) -> Iterator[tuple[str, Entry | None]]:
    """Give the commit's version of each changed file. A new file stays, unless it may configure the tests."""
    snapshots = run.checkout.snapshots
    for path, present in snapshots.store_files(repository.dirty_files()).items():
        content = repository.read(commit, path)
        if content is not None:
            mode = EXECUTABLE if present and present.mode == EXECUTABLE else REGULAR
            yield path, snapshots.store_bytes(mode, content)
        elif conventions.kind(path) == "configuration":
            yield path, None
