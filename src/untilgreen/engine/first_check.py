"""Round 0: take the run's first snapshot and its baseline."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from untilgreen.config import project
from untilgreen.core import Baseline, Entries, NeedsReview, Options, State, Texts, listed
from untilgreen.core.done.contract import CHECK_AND_GUARDS
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.events import Guarded, Snapshot
from untilgreen.engine import inheritance
from untilgreen.engine.inheritance import Inheritance
from untilgreen.engine.methods import test_first
from untilgreen.engine.run import Run
from untilgreen.judge import Checks
from untilgreen.judge.baseline import baseline_of, take_baseline
from untilgreen.judge.case import Judgement
from untilgreen.judge.check import missing_packages
from untilgreen.judge.files.conventions import Globs
from untilgreen.system import Snapshots, is_model_key
from untilgreen.system.git.ignored_backup import Writer
from untilgreen.system.git.snapshot_scope import MOST_BYTES
from untilgreen.system.process import signals

_DECIDING_KEYS = ("until", "while", "allow", "protect", "junit", "review", "known_failures", "fix", "retries")


def is_due(state: State) -> bool:
    """Whether the next check takes the baseline. A resume takes it again, unless that would take in unjudged work."""
    return not (state.has_work or state.baseline.doubted or state.baseline.inherited_from)


def begin(run: Run, checks: Checks) -> Judgement | None:
    """Take the baseline, and give its verdict. There is none if work was inherited: that is still to be judged."""
    earlier = State() if run.state.baseline.originals else inheritance.predecessor(run)
    run.watcher.show("phase", "snapshot")
    run.branch.choose()
    with signals.interruptible():  # the first snapshot of a large tree takes a while
        run.record(Snapshot(checks.files.ignored.first_snapshot()))
        run.authorship.save_ignored_files(Writer.PERSON)
    run.note(*_on_what_is_stored(run.checkout.snapshots))

    if run.context.missed_the_start:
        inherited = inheritance.from_last_commit(run)
    else:
        inherited = inheritance.from_run(earlier, run)
    if not inherited.is_empty:
        _begin_with_unverified_work(run, checks, inherited)
        return None

    baseline, judgement = _from_the_last_green(run, checks, earlier) or take_baseline(checks, run.state.tree)
    _require_a_workable_start(run, judgement)
    run.note(*_on_hidden_keys(run, judgement))
    changed = run.checkout.snapshots.changes(run.state.tree, baseline.originals)
    by_the_person = tuple(path for path in changed if path not in baseline.check_outputs)
    _record(run, baseline, judgement.verdict.tree, edited=by_the_person)
    return judgement


def _require_a_workable_start(run: Run, judgement: Judgement) -> None:
    if tree := run.checkout.worktree:
        missing_packages.require_environment(tree, run.checkout.cwd, run.settings, judgement.evidence.red_output)
    if run.settings.test_first:
        test_first.require_a_start_that_can_turn_red(judgement.evidence)


def _record(run: Run, baseline: Baseline, tree: str, doubted: Entries | None = None, edited: Texts = ()) -> None:
    run.checkout.snapshots.sight.note_the_users()
    run.authorship.save_ignored_files(Writer.FIRST_CHECK)
    guarded = Guarded(
        baseline.originals,
        tree,
        frozen=baseline.frozen,
        rubric=baseline.rubric,
        rubric_commit=baseline.rubric_commit,
        check_outputs=tuple(sorted(baseline.check_outputs)),
        doubted=doubted,
        edited=edited or None,
        reference=baseline.reference,
        start=baseline.start,
        toolchain=baseline.toolchain,
        inherited_from=baseline.inherited_from or None,
    )
    run.record(guarded)


def _from_the_last_green(run: Run, checks: Checks, earlier: State) -> tuple[Baseline, Judgement] | None:
    """Take over the green that this conversation has just had, so that a question costs no run of the check."""
    state = run.state
    last = earlier.verdict
    if not (run.context.interactive and last and last.holds and last.start and last.tree == state.tree):
        return None
    if earlier.conversation != state.conversation or earlier.settings.checks != state.settings.checks:
        return None
    if state.settings.excuses_old_failures:
        return None
    baseline = baseline_of(checks, state.tree, earlier.baseline.check_outputs)
    baseline = replace(baseline, start=last.start, reference=last.tally)
    verdict = Verdict(
        stages=tuple(StageResult(stage, state.tree) for stage in CHECK_AND_GUARDS),
        source_tree=state.tree,
        tree=state.tree,
        green=True,
        tally=last.tally,
        proof="none",
        start=last.start,
    )
    return baseline, Judgement(verdict)


def _begin_with_unverified_work(run: Run, checks: Checks, inherited: Inheritance) -> None:
    files = checks.files
    with run.checkout.overlay(inherited.trusted) as notices:
        baseline, judgement = take_baseline(checks, files.ignored.snapshot())
        trusted_options = _deciding_options(checks)
    _require_a_workable_start(run, judgement)
    baseline = replace(baseline, inherited_from=inherited.source, toolchain=baseline.toolchain | inherited.toolchain)

    # A frozen file is in doubt too, whoever changed it: this run undoes only what its own agent does.
    doubted = [path for path in inherited.trusted if path in inherited.doubted or files.is_frozen(path, baseline)]
    work = sorted(inherited.trusted.keys() - doubted)
    tree = files.ignored.snapshot()
    run.record(Snapshot(tree, changed=tuple(work)))
    _record(run, baseline, tree, files.snapshots.store_files(doubted) or None)
    if work:
        run.note(f"Nothing has verified the earlier changes to {listed(work)}, so they count as the agent's work.")
    run.note(*notices.values())

    options = _deciding_options(checks)
    run.authorship.ask_about_doubts()
    if options != trusted_options and not _is_loop_toml_accepted(run, options):
        # The run's own settings came from that file, so no second check could show what depends on it.
        cause = f"{project.NAME} says what the check is, and an earlier run's agent may have changed it."
        raise NeedsReview(f"{cause} Read that file. If it is right, commit it or pass --allow {project.NAME}.")


def _deciding_options(checks: Checks) -> Options:
    options = checks.files.project().options
    return {key: value for key, value in options.items() if key in _DECIDING_KEYS}


def _is_loop_toml_accepted(run: Run, its_options: Options) -> bool:
    """Whether the person has claimed the file or allows it. What the file allows by itself does not count."""
    baseline = run.state.baseline
    allowed_by_flags = [glob for glob in run.settings.allow if glob not in its_options.get("allow", ())]
    allowed = Globs(tuple(allowed_by_flags), run.checkout.root, run.checkout.cwd)
    accepted = [*baseline.adopted, *(path for path in baseline.doubted if path in allowed)]
    return project.NAME in map(os.path.basename, accepted)


def _on_hidden_keys(run: Run, judgement: Judgement) -> Iterator[str]:
    """Name the model keys that a red check asks for, since no round could give them to it."""
    output = judgement.evidence.red_output
    missed = [name for name in run.checkout.env if is_model_key(name) and name in output]
    if missed and run.settings.hide_keys:
        yield f"The check mentions {listed(missed)}, which is kept from it. If it needs that, pass --no-hide-keys."


def _on_what_is_stored(snapshots: Snapshots) -> Iterator[str]:
    """Name the files that the first snapshot could not store, and warn if it stored a great deal."""
    if snapshots.unstored:
        yield f"Too large or unreadable, so changes are seen but cannot be undone: {listed(sorted(snapshots.unstored))}"
    total = snapshots.stored_bytes.total()
    if total > MOST_BYTES:
        name, size = _main_contributor(snapshots.stored_bytes)
        found = f"{total >> 20:,} MB went into {snapshots.store}, {size >> 20:,} of them from {name}"
        yield f"warning: {found}. If that is no source, add it to .gitignore."


def _main_contributor(sizes_of_files: Counter[str]) -> tuple[str, int]:
    """Find the innermost folder that holds most of the bytes; or else the largest folder or top-level file."""
    sizes = Counter[str]()
    for path, size in sizes_of_files.items():
        folders = [f"{folder}/" for folder in Path(path).parents[:-1]]
        for name in folders or [path]:
            sizes[name] += size
    half = sizes_of_files.total() / 2
    holding_most = [name for name, size in sizes.items() if size > half]
    if not holding_most:
        return sizes.most_common(1)[0]
    innermost = max(holding_most, key=len)
    return innermost, sizes[innermost]
