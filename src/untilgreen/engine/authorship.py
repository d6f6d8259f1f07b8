"""Who made an edit? There is one rule, and it never asks a clock or a transcript.

The journal says who has had the workspace since the last snapshot, and every edit that is found is theirs.

    The agent, in a round   A change to a frozen file is saved and undone.
    The person              No agent was running, so their edits become the baseline.
    Unknown                 The run crashed, or an agent worked with no round open. Nothing is undone, and nothing
                            becomes the baseline: the edits are "in doubt", and a green must hold with the originals.

A person who is there is asked first, and may claim any edit that the watcher did not see the agent make.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, Phase, State, Texts, listed
from untilgreen.core.events import Author, Guarded, Snapshot, Undone
from untilgreen.core.records import Toolchain
from untilgreen.engine import ignored_copies
from untilgreen.engine.context import Watcher
from untilgreen.engine.job import Job
from untilgreen.engine.own_branch import OwnBranch
from untilgreen.judge import FrozenChanges, GuardedFiles, watched_edits
from untilgreen.judge.files import conventions
from untilgreen.judge.files.rubric import TAG_NAME
from untilgreen.judge.guards import toolchain
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.stages import drafts, new_tests
from untilgreen.system import Checkout
from untilgreen.system.git.ignored_backup import Writer


class Authorship:
    def __init__(self, job: Job[State], checkout: Checkout, watcher: Watcher) -> None:
        self._job = job
        self._state = job.state
        self._checkout = checkout
        self._watcher = watcher
        self._branch = OwnBranch(job)
        self._asked_about: set[str] = set()

    @property
    def _files(self) -> GuardedFiles:
        return GuardedFiles(self._checkout, self._state.settings)

    # The workspace changes hands

    def lose_track(self) -> None:
        """Record that an agent or a person may have made any edit since the last snapshot."""
        if self._state.tree and self._state.author is not Author.UNKNOWN:
            self._job.record(Snapshot(self._state.tree, next_author=Author.UNKNOWN))

    def hand_to(self, author: Author) -> None:
        """Settle the edits since the last snapshot, and record who makes the next edits."""
        previous = self._state.author
        stays_with_the_agent = previous is Author.AGENT and author is Author.AGENT
        if stays_with_the_agent or not self._state.baseline.originals or self._branch.is_left():
            return
        changed: Texts = ()
        if previous is Author.AGENT:
            tree = self._with_the_agents_ignored_files()
            self.save_ignored_files(Writer.AGENT if self._state.phase is Phase.IDLE else Writer.CHECK)
        elif previous is Author.PERSON:
            self._branch.choose()
            tree = self._adopt_all()
            self._adopt_the_toolchain()
            self.save_ignored_files(Writer.PERSON)
        else:
            tree, changed = self._doubt_all()
        tools = self._toolchain() if author is Author.PERSON else None
        self._job.record(Snapshot(tree, changed, author, tools))

    def hand_to_the_agent(self) -> None:
        """Settle the edits that were made while no round was open, before the next round."""
        self.hand_to(Author.AGENT)
        self.ask_about_doubts()

    def before_round(self) -> None:
        """Note what has changed since the verdict, so that it does not pass for the round's work."""
        state = self._state
        if state.author is not Author.AGENT:
            return
        snapshots = self._checkout.snapshots
        tree = self._checkout.snapshot()
        if tree != state.tree:
            if state.ratchet.best_tree:
                edits = {path: new for path, (_, new) in snapshots.changes(state.tree, tree).items()}
                best_tree = snapshots.tree_with(state.ratchet.best_tree, edits)
                self._job.record(Guarded(state.baseline.originals, best=best_tree))
            self.doubt(guarded_edits(self._files, state.baseline, state.tree, tree), tree)
            self._job.record(Snapshot(tree))
        # A frozen file may also have been saved before the last snapshot, as while the start was measured.
        frozen = self._files.frozen_changes(state.baseline, tree, tree)
        if edited := set(frozen.names).difference(state.undone.left if state.undone else ()):
            self.doubt(edited, tree)
        self._branch.note_the_head(in_a_round=False)
        self.save_ignored_files(Writer.CHECK)

    def save_ignored_files(self, writer: Writer) -> None:
        ignored_copies.update(self._job, self._checkout.snapshots, writer)

    def _with_the_agents_ignored_files(self) -> str:
        """Add the guarded files that git ignores to the last snapshot, or they would later pass for the person's."""
        return self._files.ignored.added_to(self._state.tree)

    def _toolchain(self) -> Toolchain:
        return toolchain.fingerprint(self._checkout, self._state.settings, self._state.baseline.toolchain)

    def after_cut_check(self) -> None:
        """Settle what an unfinished check left. It ran the agent's code, but what it wrote is nobody's work."""
        if self._state.baseline.originals and self._state.author is Author.AGENT:
            tree, _ = self._doubt_all()
            self._job.record(Snapshot(tree, next_author=Author.PERSON, toolchain=self._toolchain()))

    def after_round(self, may_ask: bool) -> tuple[str, Texts]:
        """Settle a round's edits. Returns the tree that the round left, and the files that are its work."""
        state = self._state
        self._job.journal.record_secrets()  # the round may have written a `.env` file
        if state.author is Author.UNKNOWN:
            return self._doubt_all()
        tree = self._checkout.snapshot()
        changes = self._files.frozen_changes(state.baseline, state.tree, tree)
        if may_ask and self.claims_frozen(changes.names):
            changes = self._files.frozen_changes(state.baseline, state.tree, tree)  # the agent's own are left
        if changes.names:
            tree = self.undo(changes)
        if state.is_writing_tests:
            tree = self._undo_the_product(tree)
        self.after_a_call()
        return tree, self._checkout.snapshots.work(state.tree, tree)

    def after_a_call(self) -> None:
        """Note what an agent has done that no snapshot shows: its commits, and its changes to ignored files."""
        self._branch.note_the_head(in_a_round=True)
        self.save_ignored_files(Writer.AGENT)

    # The agent's edits

    def undo(self, changes: FrozenChanges, of_the_product: bool = False) -> str:
        """Save these changes as a patch and undo them. Returns the tree without them."""
        round_number = self._state.round
        patch = self._job.journal.round_folder(round_number) / "undone.patch"
        patch.parent.mkdir(exist_ok=True)
        left = self._files.undo(changes, patch)
        self._job.record(Undone(round_number, tuple(changes.names), str(patch), tuple(left), of_the_product))
        return self._checkout.snapshot()

    def _undo_the_product(self, tree: str) -> str:
        """Undo what the writer of the tests has done to anything but tests."""
        files = self._files
        work = set(files.snapshots.work(self._state.tree, tree)) - self._state.baseline.check_outputs
        wanted: Entries = {}
        for path, (old, new) in files.snapshots.changes(self._state.tree, tree).items():
            if path in work:
                allowed = drafts.without_product_edits(path, old, new, files)
                if allowed != new:
                    wanted[path] = allowed
        return self.undo(FrozenChanges(wanted, {}), of_the_product=True) if wanted else tree

    # The person's edits

    def claims_frozen(self, names: Collection[str]) -> bool:
        return self._ask_about(names, "is saved as a patch and undone", once=False) is Author.PERSON

    def claims_watched(self, names: Collection[str]) -> bool:
        return self._ask_about(names, "must leave the check green with the originals in place") is Author.PERSON

    def _ask_about(self, names: Collection[str], otherwise: str, once: bool = True) -> Author:
        """Ask who made these edits, and adopt them if the person did. Skip those that the agent was seen to make.

        `otherwise` ends the question: it says what happens to an edit of the agent's.
        """
        names = [name for name in names if not self._is_the_agents(name)]
        if not names or (once and self._asked_about.issuperset(names)):
            return Author.UNKNOWN
        self._asked_about.update(names)
        question = f"{listed(sorted(names))} changed. Whose edit is it? The agent's {otherwise}."
        author = self._watcher.whose_edit(question)
        if author is Author.PERSON:
            in_the_workspace = [name for name in names if not name.startswith(("/", TAG_NAME))]
            edits = self._checkout.snapshots.store_files(in_the_workspace)
            doubted = {name: found for name, found in self._state.baseline.doubted.items() if name not in names}
            self._adopt(edits, set(names), doubted)
        return author

    def _is_the_agents(self, name: str) -> bool:
        return self._watcher.saw_the_agent_edit(self._checkout.workspace.root / name)

    def _adopt_all(self) -> str:
        """Make every edit since the last snapshot the person's. Returns the present tree."""
        state = self._state
        baseline = state.baseline
        files = self._files
        self._job.journal.record_secrets()
        files.snapshots.sight.unhide()  # a file that the person has stopped ignoring is not the agent's work
        files.snapshots.sight.note_the_users(since=state.handed_over_at)
        tree = files.ignored.snapshot()
        changes = files.snapshots.changes(state.tree, tree)
        edits = {path: new for path, (_, new) in changes.items()}
        guarded = {path for path in edits if conventions.kind(path) or path in files.protected}
        guarded.update(files.frozen_changes(baseline, tree, tree).names)
        tags, _ = files.rubric_to_pin()
        if not (edits or guarded or tags != baseline.rubric):
            return tree
        # The person's edit to a file does not vouch for what the agent had done to that file before.
        by_the_agent = watched_edits(files, baseline, [state.tree])
        guarded.update(by_the_agent.of_the_check.intersection(edits))
        also_the_agents = guarded.intersection(by_the_agent.changed)
        doubted = self._doubts_with(also_the_agents, tree)
        own = {path: new for path, new in edits.items() if path not in doubted}
        self._adopt(own, guarded - also_the_agents, doubted, all_edited=edits)
        return tree

    def _adopt_the_toolchain(self) -> None:
        baseline = self._state.baseline
        handed_over = self._state.toolchain_handed_over
        if not handed_over:
            return
        now = self._toolchain()
        if now != handed_over:
            tools = toolchain.with_the_persons_changes(baseline.toolchain, handed_over, now)
            self._job.record(Guarded(baseline.originals, toolchain=tools))

    def _adopt(self, edits: Entries, guarded: set[str], doubted: Entries, all_edited: Iterable[str] = ()) -> None:
        """Move the baseline to these versions. `guarded` names the guarded files and tags that the person changed."""
        files = self._files
        baseline = self._state.baseline
        files.snapshots.note_permissions(edits)
        still_frozen = {path: entry for path, entry in baseline.frozen.items() if path not in guarded}
        tags, rubric_commit = baseline.rubric, baseline.rubric_commit
        if not any(name.startswith(TAG_NAME) for name in doubted):
            tags, rubric_commit = files.rubric_to_pin()
        best_tree = self._state.ratchet.best_tree
        moved = Guarded(
            files.snapshots.tree_with(baseline.originals, edits),
            frozen=files.to_freeze(baseline.check_outputs, baseline.written_tests) | still_frozen,
            rubric=tags,
            rubric_commit=rubric_commit,
            doubted=None if doubted == baseline.doubted else doubted,
            adopted=tuple(sorted(guarded)),
            edited=tuple(sorted({*edits, *all_edited})),
            best=files.snapshots.tree_with(best_tree, edits) if best_tree else None,
        )
        self._job.record(moved)

    # Edits of unknown origin

    def _doubt_all(self) -> tuple[str, Texts]:
        """Put the guarded edits in doubt. Returns the tree, and the other edits, which count as the agent's work."""
        state = self._state
        baseline = state.baseline
        files = self._files
        changed = files.snapshots.work(state.tree, self._checkout.snapshot())
        tree = files.ignored.snapshot()
        work = [path for path in changed if not (files.is_frozen(path, baseline) or path in baseline.check_outputs)]
        # The writer of the tests may not change the product, so such an edit never counts as the run's work.
        not_the_writers = [path for path in work if state.is_writing_tests and not _may_hold_tests(path, files)]
        self.doubt([*guarded_edits(files, baseline, state.tree, tree), *not_the_writers], tree)
        self.save_ignored_files(Writer.CHECK)
        return tree, tuple(path for path in work if path not in not_the_writers)

    def doubt(self, names: Iterable[str], tree: str) -> None:
        """Put the edits to these guarded files in doubt. `tree` is the present snapshot."""
        baseline = self._state.baseline
        doubted = self._doubts_with(names, tree)
        if doubted != baseline.doubted:
            self._job.record(Guarded(baseline.originals, doubted=doubted))

    def _doubts_with(self, names: Iterable[str], tree: str) -> Entries:
        """Add these to the edits in doubt, and drop the edits that have been changed back."""
        files = self._files
        baseline = self._state.baseline
        names = {*names, *baseline.doubted}
        tags: Entries = {name: None for name in names if name.startswith(TAG_NAME)}
        still_changed = trusted_versions(files, baseline, names, tree)
        return files.snapshots.store_files(still_changed) | tags

    def ask_about_doubts(self) -> None:
        """Let a person who is there say who made the edits that are in doubt."""
        state = self._state
        files = self._files
        names = [name for name in state.baseline.doubted if name not in files.allowed]
        if self._ask_about(names, "is saved and undone, if the file is frozen") is not Author.AGENT:
            names = [name for name in names if self._is_the_agents(name)]
        if not names:
            return
        settled = {name for name in state.baseline.doubted if name in names or name in files.allowed}
        still_doubted = {name: entry for name, entry in state.baseline.doubted.items() if name not in settled}
        self._job.record(Guarded(state.baseline.originals, doubted=still_doubted))
        changes = files.frozen_changes(state.baseline, state.baseline.originals, state.tree)
        asked_about = {path: entry for path, entry in changes.files.items() if path in names}
        changes = changes._replace(files=asked_about)
        if changes.names:
            self._job.record(Snapshot(self.undo(changes)))


def _may_hold_tests(path: str, files: GuardedFiles) -> bool:
    return new_tests.is_a_test(path, files) or path in files.allowed or inline_tests.may_have(path)


def guarded_edits(files: GuardedFiles, baseline: Baseline, before: str, after: str) -> list[str]:
    """Name the frozen and the watched files that changed between the last snapshot and the present one."""
    watched = watched_edits(files, replace(baseline, originals=before, doubted={}), [after])
    frozen = files.frozen_changes(baseline, before, after)
    return [*frozen.names, *watched.changed]


def trusted_versions(files: GuardedFiles, baseline: Baseline, names: Collection[str], tree: str) -> Entries:
    """Find the baseline's version of each of these files that differs from it now."""
    changes = files.snapshots.changes(baseline.originals, tree)
    # A frozen file may lie outside the snapshots, so it is compared by its content.
    frozen_now = files.snapshots.store_files(name for name in names if name in baseline.frozen)
    trusted: Entries = {}
    for name in names:
        if name in frozen_now:
            if frozen_now[name] != baseline.frozen[name]:
                trusted[name] = baseline.frozen[name]
        elif name in changes:
            trusted[name] = changes[name][0]
    return trusted
