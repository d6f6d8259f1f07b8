"""The checking part of a round: the verdict, the opinion and the hold-out, as one event. Round 0 takes the baseline."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from untilgreen.config import project
from untilgreen.core import Baseline, Entries, LoopError, NeedsReview, Options, Tally, listed
from untilgreen.core.events import ChatStarted, Checked, Guarded, Snapshot
from untilgreen.core.run.decision import counts_as_done
from untilgreen.core.run.state import State, fold
from untilgreen.engine.authorship import left_in_doubt
from untilgreen.engine.methods import test_first
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run
from untilgreen.judge import Checker, Evidence, Kind, Verdict
from untilgreen.judge.check.known_failures import start_of
from untilgreen.judge.check.missing_packages import require_installed_packages
from untilgreen.judge.files import conventions
from untilgreen.system import Journal, Snapshots, as_typed
from untilgreen.system.git.commands import git_try
from untilgreen.system.git.snapshot_scope import MOST_BYTES
from untilgreen.system.process import signals

_DECIDING_KEYS = ("until", "while", "allow", "protect", "junit", "review", "known_failures", "fix", "retries")


class Checking:
    def __init__(self, run: Run) -> None:
        self._run, self._state, self._verifier = run, run.state, run.verifier()
        self._files, self._snapshots = self._verifier.files, run.checkout.snapshots

    def record(self) -> str:
        """Check and record. Returns what a failed hold-out showed, which stays off the disk while the run can go on."""
        began, run = time.monotonic(), self._run
        verdict = self._verdict()
        checked, failure = self._with_opinion(self._as_event(verdict)), ""
        is_done = counts_as_done(self._state, checked) and not self._awaits_review(checked)
        if is_done and self._state.hidden_tests and self._state.hidden_passed is None:
            checked = replace(checked, hidden=test_first.run_hidden(run, self._verifier, verdict.evidence))
        awaits_a_person = self._state.hidden_tests and False in (checked.hidden, self._state.hidden_passed)
        if is_done and not awaits_a_person and (holdout := run.holdout()):
            run.watcher.show("phase", "hold-out")
            if failure := run_holdout(self._verifier.checker, holdout):
                run.watcher.show("private", failure)
            checked = replace(checked, holdout=not failure)
        run.record(replace(checked, seconds=round(time.monotonic() - began, 3)))
        return failure

    def _verdict(self) -> Verdict:
        """Judge the tree; and again, if a person claims the edits that stand against it."""
        state, authorship = self._state, self._run.authorship
        if not (state.work or state.baseline.doubted) and (first := self._take_baseline()):
            return first
        if not state.settings.checks:
            return Verdict(state.tree, Evidence())
        verdict = self._verifier.verify(state.tree, state.baseline)
        if frozen := verdict.finding(Kind.FROZEN):
            is_claimed = authorship.claims_frozen(frozen.files)
        else:
            is_claimed = verdict.finding(Kind.EDITED) is not None and authorship.claims_watched(verdict.edited)
        return self._verifier.verify(verdict.tree, state.baseline) if is_claimed else verdict

    def _as_event(self, verdict: Verdict) -> Checked:
        """Act on a verdict, and put it in the journal's terms."""
        state, baseline, evidence, tree = self._state, self._state.baseline, verdict.evidence, verdict.tree
        self._run.note(*verdict.notices)
        if verdict.finding(Kind.FROZEN):
            tree = self._run.authorship.undo(self._files.frozen_changes(baseline, state.tree, tree, by_check=True))
        edited, shown = verdict.finding(Kind.EDITED), verdict.deciding_evidence
        unproven = verdict.finding(Kind.UNPROVEN)
        self._save_for_readers(verdict)
        return Checked(
            state.round,
            tree,
            green=evidence.green and not verdict.finding(Kind.RED),
            failure=verdict.failure,
            signature=shown.signature,
            timed_out=shown.timed_out,
            tally=evidence.tally,
            dodged=verdict.dodged,
            unproven=unproven.text if unproven else "",
            hung=evidence.hung_when_done,
            edited=verdict.edited or (edited.files if edited else ()),
            needs_edited_tests=bool(edited),
            needed=edited.files if edited else (),
            dependent=edited.tests if edited else (),
            tests=verdict.tests,
            as_a_start=self._as_a_start(verdict),
            proof=verdict.proof,
            suspect=verdict.suspect,
            suspected=bool(verdict.finding(Kind.SUSPECT)),
            drift={found.files[0]: found.text for found in verdict.findings if found.kind is Kind.DRIFTED},
            doubted=tuple(sorted(baseline.doubted.keys() & verdict.edited)),
            net_change=evidence.green and self._did_work(tree),
            reference=not evidence.green and _is_better_reference(baseline, evidence.tally),
        )

    def _as_a_start(self, verdict: Verdict) -> str:
        """Keep a green's results where the conversation's next run may begin from them."""
        if not (self._run.context.interactive and verdict.holds) or self._state.settings.excuses_old_failures:
            return ""
        if not verdict.evidence.commands:  # it was taken over itself
            return self._state.baseline.start
        return start_of(verdict.evidence, self._state.settings).stored(self._snapshots)

    def _save_for_readers(self, verdict: Verdict) -> None:
        run, red, edited = self._run, verdict.finding(Kind.RED), verdict.finding(Kind.EDITED)
        preface = f"The check is green here, but {red.text}.\n" if red else ""
        run.save(run.folder() / "feedback.txt", preface + verdict.deciding_evidence.feedback)
        if edited and (inside := [path for path in edited.files[:500] if not path.startswith("/")]):
            diff = self._snapshots.diff(self._state.baseline.originals, verdict.tree, inside)
            run.save(run.folder() / "watched.diff", diff.decode(errors="replace"))

    def _did_work(self, tree: str) -> bool:
        """Whether the agent changed a file. One that only runs the check rewrites its log, and that is no work."""
        changed = [path for path in self._run.files_changed(tree) if not self._is_the_writers(path, tree)]
        if not changed or not self._state.baseline.check_outputs.issuperset(changed):
            return bool(changed)
        return bool(git_try(self._snapshots.root, "ls-files", "--", *changed[:500]))  # a formatter's outputs are source

    def _is_the_writers(self, path: str, tree: str) -> bool:
        baseline = self._state.baseline
        return path in baseline.acceptance and path not in self._snapshots.changes(baseline.originals, tree)

    def _awaits_review(self, checked: Checked) -> bool:
        return self._state.settings.review and self._state.work is not None and not checked.opinion

    def _with_opinion(self, checked: Checked) -> Checked:
        state = self._state
        is_wanted = state.settings.judge or (self._awaits_review(checked) and counts_as_done(state, checked))
        if not (state.work and is_wanted):
            return checked
        opinion = Opinions(self._run).of_the_round(state.work, checked)
        return replace(checked, opinion=opinion.yes, objection=opinion.objection, unreadable=opinion.unreadable)

    # Round 0. What the run before left in doubt must not become part of the baseline.

    def _take_baseline(self) -> Verdict | None:
        """Take the baseline. Returns the verdict on it, unless edits are in doubt: then that is still to be found."""
        run, state = self._run, self._state
        earlier = State() if state.baseline.originals else _predecessor(run)
        run.watcher.show("phase", "snapshot")
        with signals.interruptible():  # the first one of a large tree takes a while
            run.record(Snapshot(self._files.hidden.first_snapshot()))
        run.note(*_on_what_is_stored(self._snapshots))
        if trusted := left_in_doubt(earlier, run.workspace):
            self._begin_in_doubt(trusted)
            return None
        baseline, verdict = self._known_green(earlier) or self._verifier.baseline(state.tree)
        if run.checkout.worktree:
            require_installed_packages(run.checkout.worktree, verdict.evidence)
        if state.settings.test_first:
            test_first.require_a_start_that_can_turn_red(verdict.evidence)
        self._record_baseline(baseline, verdict.tree, None)
        return verdict

    def _known_green(self, earlier: State) -> tuple[Baseline, Verdict] | None:
        """Take over the green that this conversation has just had, so that a question costs no check."""
        state, known = self._state, earlier.verdict
        is_alike = (earlier.conversation, earlier.settings.checks) == (state.conversation, state.settings.checks)
        is_reusable = self._run.context.interactive and is_alike and not state.settings.excuses_old_failures
        if not (is_reusable and known and known.holds and known.as_a_start and known.tree == state.tree):
            return None
        baseline = self._verifier.baseline_of(state.tree, earlier.baseline.check_outputs)
        baseline = replace(baseline, start=known.as_a_start)
        return baseline, Verdict(baseline.originals, Evidence(tally=known.tally))

    def _record_baseline(self, baseline: Baseline, tree: str, doubted: Entries | None) -> None:
        self._snapshots.sight.note_the_users()
        pinned, outputs = (baseline.frozen, baseline.rubric, baseline.rubric_commit), sorted(baseline.check_outputs)
        guarded = Guarded(baseline.originals, tree, *pinned, tuple(outputs), doubted, baseline.reference)
        self._run.record(replace(guarded, start=baseline.start, toolchain=baseline.toolchain))

    def _begin_in_doubt(self, trusted: Entries) -> None:
        with self._run.checkout.overlay(trusted) as notices:
            baseline, _ = self._verifier.baseline(self._files.hidden.snapshot())
            trusted_options = self._deciding_options()
        self._record_baseline(baseline, self._files.hidden.snapshot(), self._snapshots.store_files(trusted))
        self._run.note(*notices.values())
        is_unsettled = self._deciding_options() != trusted_options
        self._run.authorship.ask_about_doubts()
        if is_unsettled and project.NAME not in map(os.path.basename, self._state.baseline.adopted):
            # The run's own settings came from that file, so no second check could show what depends on it.
            cause = f"{project.NAME} says what the check is, and an earlier run's agent may have changed it."
            raise NeedsReview(f"{cause} Read that file, then start again.")

    def _deciding_options(self) -> Options:
        return {key: value for key, value in self._files.project().options.items() if key in _DECIDING_KEYS}


def _on_what_is_stored(snapshots: Snapshots) -> Iterator[str]:
    """Tell of the files that the first snapshot could not store, and warn if it stored much."""
    if snapshots.unstored:
        yield f"Too large or unreadable, so changes are seen but cannot be undone: {listed(sorted(snapshots.unstored))}"
    if (total := snapshots.stored_bytes.total()) > MOST_BYTES:
        sizes = Counter[str]()
        for path, size in snapshots.stored_bytes.items():
            sizes.update({f"{folder}/": size for folder in Path(path).parents[:-1]} or {path: size})
        # Of those that hold most of it, the innermost; or else the largest.
        largest = max(sizes, key=lambda name: (sizes[name] > total / 2 and len(name), sizes[name]))
        found = f"{total >> 20:,} MB went into {snapshots.store}, {sizes[largest] >> 20:,} of them from {largest}"
        yield f"warning: {found}. If that is no source, add it to .gitignore."


def run_holdout(checker: Checker, command: str) -> str:
    """Run the hold-out, with no log. Returns what it showed if it failed."""
    ran = checker._replace(role="holdout").run(command)
    return "" if ran.passed else f"Hold-out `{command}`: {ran.status}\n{ran.digest.text(20_000)}".rstrip()


def _is_better_reference(baseline: Baseline, found: Tally) -> bool:
    """Whether this is the first complete run of the original tests, which could not load at the start."""
    has_reference = baseline.reference.runners and baseline.reference.complete
    if has_reference or not (found.runners and found.complete and found.failed):
        return False
    return not baseline.doubted and not any(map(conventions.kind, baseline.touched))


def _predecessor(run: Run) -> State:
    """Find the last run that took a baseline here. One that cannot be read must not hold up a new one."""
    for journal in map(Journal, reversed(run.workspace.runs())):
        with suppress(OSError, LoopError):
            if journal.started.root == run.state.root and not journal.is_flow:
                history = [as_typed(event) for event in journal.events()]
                # The turns after a run's end are left out: those are how a person has the agent change the check.
                ended = fold(history).stopped_at or math.inf
                chats = (at for at, e in enumerate(history) if isinstance(e, ChatStarted) and e.time > ended)
                state = fold(history[: next(chats, None)])
                if state.baseline.originals:
                    return state
    return State()
