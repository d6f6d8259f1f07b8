"""Whose edit is it? One rule, which never asks a clock or a transcript.

The journal says who has had the workspace since the last snapshot, and every edit found is theirs.

    The agent, in a round   A change to a frozen file is saved and undone.
    The person              No agent was running, so their edits become the baseline.
    Unknown                 A runner died, or an agent worked with no round open. Nothing is undone, and nothing
                            becomes the baseline: a green must hold with the originals.

A person who is there is asked first, and may claim any edit.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, LoopError, State, Texts, listed
from untilgreen.core.events import Author, Guarded, Snapshot, Undone
from untilgreen.core.records import Toolchain
from untilgreen.engine.job import Job
from untilgreen.judge import FrozenChanges, GuardedFiles, watched_edits
from untilgreen.judge.files import conventions
from untilgreen.judge.files.rubric import TAG_NAME
from untilgreen.judge.guards import toolchain
from untilgreen.judge.stages import drafts
from untilgreen.system import Checkout, Workspace


class Authorship:
    def __init__(self, job: Job[State], checkout: Checkout, ask: Callable[[str], Author]) -> None:
        self._job, self._state, self._checkout, self._ask = job, job.state, checkout, ask
        self._asked_about: set[str] = set()

    @property
    def _files(self) -> GuardedFiles:
        return GuardedFiles(self._checkout, self._state.settings)

    # The workspace changes hands

    def lose_sight(self) -> None:
        """Record that an agent or a person may have made any edit since the last snapshot."""
        if self._state.tree and self._state.author is not Author.UNKNOWN:
            self._job.record(Snapshot(self._state.tree, next_author=Author.UNKNOWN))

    def hand_to(self, author: Author) -> None:
        """Settle the edits since the last snapshot, and record whose the next ones are."""
        state = self._state
        if not state.baseline.originals or state.author is author is Author.AGENT:
            return
        files, changed = self._files, Texts()
        if state.author is Author.AGENT:  # its rounds are settled, but for ignored files, which must stay its own
            hidden = files.snapshots.store_files(files.hidden.search())
            tree = files.snapshots.tree_with(state.tree, hidden) if hidden else state.tree
        elif state.author is Author.PERSON:
            tree = self._adopt_all()
            self._adopt_the_toolchain()
        else:
            tree, changed = self._doubt_all()
        self._job.record(Snapshot(tree, changed, author, self._toolchain() if author is Author.PERSON else None))

    def _toolchain(self) -> Toolchain:
        return toolchain.fingerprint(self._checkout, self._state.settings, self._state.baseline.toolchain)

    def after_cut_check(self) -> None:
        """Settle what an unfinished check left. It ran the agent's code, but what it wrote is nobody's work."""
        if self._state.baseline.originals and self._state.author is Author.AGENT:
            self._job.record(Snapshot(self._doubt_all()[0], next_author=Author.PERSON, toolchain=self._toolchain()))

    def after_round(self, may_ask: bool) -> tuple[str, Texts]:
        """Settle a round's edits. Returns the tree that it left, and the files that are its work."""
        state = self._state
        if state.author is Author.UNKNOWN:
            return self._doubt_all()
        tree = self._checkout.snapshot()
        changes = self._files.frozen_changes(state.baseline, state.tree, tree)
        if changes.names and not (may_ask and self.claims_frozen(changes.names)):
            tree = self.undo(changes)
        if state.stage == "test":
            tree = self._undo_the_product(tree)
        return tree, self._checkout.snapshots.work(state.tree, tree)

    # The agent's edits

    def undo(self, changes: FrozenChanges, of_the_product: bool = False) -> str:
        """Save these changes and take them back. Returns the tree without them."""
        patch = self._job.journal.round_folder(self._state.round) / "undone.patch"
        patch.parent.mkdir(exist_ok=True)
        left = self._files.undo(changes, patch)
        self._job.record(Undone(self._state.round, tuple(changes.names), str(patch), tuple(left), of_the_product))
        return self._checkout.snapshot()

    def _undo_the_product(self, tree: str) -> str:
        """Take back what the writer of the tests has done to other files."""
        files, state = self._files, self._state
        changes = files.snapshots.changes(state.tree, tree)
        own = set(files.snapshots.work(state.tree, tree)) & changes.keys() - state.baseline.check_outputs
        allowed = {path: drafts.without_product_edits(path, *changes[path], files) for path in own}
        wanted = {path: entry for path, entry in allowed.items() if entry != changes[path][1]}
        return self.undo(FrozenChanges(wanted, {}), of_the_product=True) if wanted else tree

    # The person's edits

    def claims_frozen(self, names: Collection[str]) -> bool:
        return self._ask_about(names, "is saved as a patch and undone", once=False) is Author.PERSON

    def claims_watched(self, names: Collection[str]) -> bool:
        return self._ask_about(names, "must leave the check green with the originals in place") is Author.PERSON

    def _ask_about(self, names: Collection[str], otherwise: str, once: bool = True) -> Author:
        """Ask whose these edits are, and adopt them if they are the person's."""
        if not names or (once and self._asked_about.issuperset(names)):
            return Author.UNKNOWN
        self._asked_about.update(names)
        author = self._ask(f"{listed(sorted(names))} changed. Whose edit is it? The agent's {otherwise}.")
        if author is Author.PERSON:
            edits = self._checkout.snapshots.store_files(n for n in names if not n.startswith(("/", TAG_NAME)))
            doubted = {name: found for name, found in self._state.baseline.doubted.items() if name not in names}
            self._adopt(edits, set(names), doubted)
        return author

    def _adopt_all(self) -> str:
        state, files, baseline = self._state, self._files, self._state.baseline
        files.snapshots.sight.unhide()  # what the person has stopped ignoring is no work of the agent's
        files.snapshots.sight.note_the_users(since=state.handed_over_at)
        tree = files.hidden.snapshot()
        edits = {path: new for path, (_, new) in files.snapshots.changes(state.tree, tree).items()}
        guarded = {path for path in edits if conventions.kind(path) or path in files.protected}
        guarded.update(files.frozen_changes(baseline, tree, tree).names)
        if edits or guarded or files.rubric_to_pin()[0] != baseline.rubric:
            # An edit does not vouch for what someone else had done to that file.
            shared = guarded.intersection(watched_edits(files, baseline, [state.tree]).changed)
            doubted = self._as_found(shared, tree)
            own = {path: new for path, new in edits.items() if path not in doubted}
            self._adopt(own, guarded - shared, doubted, everything=edits)
        return tree

    def _adopt_the_toolchain(self) -> None:
        baseline, handed_over = self._state.baseline, self._state.toolchain_handed_over
        if handed_over and handed_over != (now := self._toolchain()):
            tools = toolchain.with_the_persons_changes(baseline.toolchain, handed_over, now)
            self._job.record(Guarded(baseline.originals, toolchain=tools))

    def _adopt(self, edits: Entries, guarded: set[str], doubted: Entries, everything: Iterable[str] = ()) -> None:
        files, old = self._files, self._state.baseline
        files.snapshots.note_permissions(edits)
        unchanged = {path: entry for path, entry in old.frozen.items() if path not in guarded}
        tag_in_doubt = any(name.startswith(TAG_NAME) for name in doubted)
        tags, commit = (old.rubric, old.rubric_commit) if tag_in_doubt else files.rubric_to_pin()
        moved = Guarded(
            files.snapshots.tree_with(old.originals, edits),
            frozen=files.to_freeze(old.check_outputs, old.acceptance) | unchanged,
            rubric=tags,
            rubric_commit=commit,
            doubted=None if doubted == old.doubted else doubted,
            adopted=tuple(sorted(guarded)),
            edited=tuple(sorted({*edits, *everything})),
            best=files.snapshots.tree_with(best, edits) if (best := self._state.ratchet.best_tree) else None,
        )
        self._job.record(moved)

    # Edits of unknown origin

    def _doubt_all(self) -> tuple[str, Texts]:
        """Put the guarded edits in doubt. Returns the tree, and the other edits, which count as the agent's work."""
        state, files, baseline = self._state, self._files, self._state.baseline
        changed = files.snapshots.work(state.tree, self._checkout.snapshot())
        tree = files.hidden.snapshot()
        doubted = self._as_found(_guarded_edits(files, baseline, state.tree, tree), tree)
        if doubted != baseline.doubted:
            self._job.record(Guarded(baseline.originals, doubted=doubted))
        work = (path for path in changed if not (files.is_frozen(path, baseline) or path in baseline.check_outputs))
        return tree, tuple(work)

    def _as_found(self, names: Iterable[str], tree: str) -> Entries:
        """Add these to the edits in doubt, and drop those that have been changed back."""
        files, baseline = self._files, self._state.baseline
        names = {*names, *baseline.doubted}
        tags: Entries = {name: None for name in names if name.startswith(TAG_NAME)}
        return files.snapshots.store_files(_trusted_versions(files, baseline, names, tree)) | tags

    def ask_about_doubts(self) -> None:
        """Let a person who is there say whose the edits in doubt are."""
        state, files = self._state, self._files
        names = [name for name in state.baseline.doubted if name not in files.allowed]
        if self._ask_about(names, "is saved and undone, if the file is frozen") is not Author.AGENT:
            return
        self._job.record(Guarded(state.baseline.originals, doubted={}))
        changes = files.frozen_changes(state.baseline, state.baseline.originals, state.tree)
        changes = changes._replace(files={path: entry for path, entry in changes.files.items() if path in names})
        if changes.names:
            self._job.record(Snapshot(self.undo(changes)))


def left_in_doubt(earlier: State, workspace: Workspace) -> Entries:
    """Find the trusted versions of the guarded files that an earlier run's agent may have changed unseen."""
    baseline, died = earlier.baseline, earlier.author is Author.AGENT and not earlier.is_idle
    lost_sight = baseline.originals and (died or earlier.author is Author.UNKNOWN)
    was_told = earlier.stop and earlier.stop.outcome == "needs_review"
    if was_told or not (lost_sight or baseline.doubted):
        return {}
    with suppress(OSError, LoopError):  # its snapshots may be gone
        files = GuardedFiles(Checkout(Path(earlier.cwd), workspace), earlier.settings)
        tree = files.hidden.snapshot()
        unchanged = files.snapshots.store_files(baseline.doubted).items() & baseline.doubted.items()
        names = [name for name, _ in unchanged if files.is_frozen(name, baseline)]
        names += _guarded_edits(files, baseline, earlier.tree, tree) if lost_sight else []
        return _trusted_versions(files, baseline, names, tree)
    return {}


def _guarded_edits(files: GuardedFiles, baseline: Baseline, before: str, after: str) -> list[str]:
    """Name the frozen and the watched files that changed between the last snapshot and the present one."""
    watched = watched_edits(files, replace(baseline, originals=before, doubted={}), [after])
    return [*files.frozen_changes(baseline, before, after).names, *watched.changed]


def _trusted_versions(files: GuardedFiles, baseline: Baseline, names: Collection[str], tree: str) -> Entries:
    """Find the baseline's version of each of these files that differs from it now."""
    changes = files.snapshots.changes(baseline.originals, tree)
    found = files.snapshots.store_files(name for name in names if name in baseline.frozen)
    trusted = {name: changes[name][0] for name in names if name in changes and name not in found}
    return trusted | {name: baseline.frozen[name] for name in found if found[name] != baseline.frozen[name]}
