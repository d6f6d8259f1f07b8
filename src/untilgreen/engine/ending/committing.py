"""--commit: one commit with all of the verified work and nothing of the user's, which passes the check by itself."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen.core import LoopError, State, Texts, text
from untilgreen.core.done.ending import NO_PROOF
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED
from untilgreen.core.events import Started, Stopped
from untilgreen.core.ratchet.rules import gain_in_words
from untilgreen.engine import ignored_copies
from untilgreen.engine.ending import commit_files
from untilgreen.engine.ending.commit_check import CommitCheck, NotCommitted
from untilgreen.engine.ending.git_commit import make_commit
from untilgreen.engine.run import Run
from untilgreen.system import Repository, as_typed, mask_text
from untilgreen.system.git import branches
from untilgreen.system.git.commands import git, names, stored_in
from untilgreen.system.git.snapshot_scope import as_spelled
from untilgreen.system.git.worktrees import TOOLS_OWN, in_nested_repositories

_BY_HAND = "Commit it by hand."
_COMMIT_WHAT_IS_NEEDED = "Commit the files that it needs (`git add -f` takes ignored ones), or commit it all by hand."


def commit_message(state: State, outcome: str, title: str = "") -> str:
    first_line = state.settings.task.strip().partition("\n")[0]
    masked = mask_text(title or first_line.lstrip("# "))  # before the cut, which could leave half a secret
    subject = text.one_line(masked, 72)
    paragraphs = [subject]
    if state.changed_tests:
        paragraphs.append(f"Changed expectations: {text.listed(state.changed_tests, 20)}")
    whole_line = text.one_line(masked, 1000)
    if whole_line != subject:
        paragraphs.append(textwrap.fill(f"Task: {whole_line}", 72))
    if accepted_files := for_findings(state.accepted).files:
        paragraphs.append(f"Accepted after review: {text.listed(accepted_files, 20)}")
    if outcome == VERIFIED:
        paragraphs.append(_what_was_shown(state))
    elif outcome == ACCEPTED and state.settings.checks:
        who = "the user" if state.accepted else "the tester"
        paragraphs.append(f"Accepted by {who}, with no proof.\n\nChecked with: {'; '.join(state.settings.checks)}")
    else:
        paragraphs.append(f"Unverified: {outcome}")
    return "\n\n".join(paragraphs) + f"\nRun: {state.run}\n"


def _what_was_shown(state: State) -> str:
    checks = "; ".join(state.settings.checks)
    verdict = state.standing_verdict
    tests = verdict.tests if verdict else None
    if tests and tests.still_failing:
        checks += f"\nStill failing: {text.listed(tests.still_failing)}"
    if state.proof == "none":
        return f"{NO_PROOF}\n\nChecked with: {checks}"
    if state.proof == "metric":
        return f"{gain_in_words(state.ratchet, state.settings)}.\n\nVerified by: {checks}"
    return f"Verified by: {checks}"


def commit(run: Run, outcome: str) -> tuple[str | None, str]:
    """Commit the agent's work, or raise NotCommitted. Returns the commit, if one was needed, and a note about it."""
    root = run.workspace.root
    parent = commit_files.head_or_empty_tree(root)
    work = run.files_changed(run.state.tree)
    dirty = set(Repository(root).dirty_files())
    users_files = _users_files(run, work)

    uncommitted = _uncommitted(run, work, parent, dirty)
    _require_nothing_of_the_users(run, uncommitted, users_files)
    _require_the_same_spelling(root, work, parent)
    _require_that_git_sees(root, uncommitted, dirty)

    check = CommitCheck(run, _dirty_at_start(run))
    files = _files_to_commit(run, work, users_files, dirty)
    unexplained = _changed_outside_the_rounds(run).difference(files, users_files)
    if unexplained:
        regenerated = check.regenerated(unexplained, check.replacements(parent, plus=set(files)))
        files = sorted({*files, *regenerated})
        users_files |= unexplained - regenerated
    if not files:
        if not work:  # the work may consist of ignored files alone
            check.require_green(dict.fromkeys(check.new_ignored_files), _COMMIT_WHAT_IS_NEEDED)
        return None, "There was nothing left to commit."

    # Checked before it is made, because a post-commit hook may publish the commit.
    check.require_green(check.replacements(parent, plus=set(files)), _COMMIT_WHAT_IS_NEEDED)
    tree_before_hooks = run.checkout.snapshot()
    message = mask_text(commit_message(run.state, outcome))
    made = make_commit(run, files, message, check, users_files)
    sentences = [f"Committed {made[:10]}{_if_on_a_new_branch(run)}."]
    with suppress(LoopError, OSError):  # the commit stands, whatever fails now
        sentences += _remarks(run, check, users_files, tree_before_hooks)
    return made, " ".join(sentences)


def _if_on_a_new_branch(run: Run) -> str:
    start = run.state.safekeeping.start
    branch = branches.current(run.workspace.root)
    if not start or branch == start.branch:
        return ""
    return f" on branch {branch}, which was made during the run" if branch else " on a detached HEAD"


def _remarks(run: Run, check: CommitCheck, users_files: set[str], tree_before_hooks: str) -> Iterator[str]:
    """Tell how the commit differs from the tree that the run verified."""
    snapshots = run.checkout.snapshots
    left_out = users_files.intersection(Repository(run.workspace.root).dirty_files())
    if left_out:
        yield f"Left out your own changes: {text.listed(sorted(left_out))}."
    if check.left_in_place:
        yield f"Not in the commit, but too large or too many to check without: {text.listed(check.left_in_place)}."
    if run.state.work:
        ignored = snapshots.sight.users_written(TOOLS_OWN, run.state.work.time)
        if ignored:
            yield f"Also changed, but ignored by git: {text.listed(ignored)}."
        written_later = snapshots.changes(run.state.work.tree, run.state.tree).keys() & run.state.baseline.touched
        written_later -= run.state.baseline.check_outputs | run.state.persons_files
        written_later -= set(run.state.tester.tests.files)
        if written_later and not run.settings.measure:
            yield f"The commit has what was written to {text.listed(sorted(written_later))} after the agent's round."
    rewritten = snapshots.changes(tree_before_hooks, run.checkout.snapshot())
    if rewritten:
        yield f"Your git hooks changed {text.listed(list(rewritten))}."


# Which files are whose


def _dirty_at_start(run: Run) -> set[str]:
    started = run.journal.started
    assert isinstance(started, Started)
    return set(started.dirty)


def _users_files(run: Run, work: Texts) -> set[str]:
    """List the files that the user has changed, before the run or during it."""
    baseline = run.state.baseline
    # Once a commit has failed, the user or a hook mends the work so that it can be committed. It is still the work.
    edited = run.state.persons_files.difference(work) | _edited_before_the_first_attempt(run)
    edited |= baseline.doubted.keys() - baseline.touched
    edited -= set(baseline.written_tests)  # a new test that the user has mended is still the work
    return edited | _dirty_at_start(run)


def _edited_before_the_first_attempt(run: Run) -> set[str]:
    """List the files that the user edited during the run, until it first tried to commit."""
    state = State()
    for event in map(as_typed, run.journal.events()):
        state.apply(event)
        if isinstance(event, Stopped) and "commit" in state.extras:
            break
    return state.persons_files


def _uncommitted(run: Run, work: Texts, parent: str, dirty: set[str]) -> list[str]:
    """List the part of the work that neither the agent nor the user has committed yet."""
    present = run.checkout.snapshots.files(run.checkout.snapshot())
    differing = commit_files.differences(run.workspace.root, parent, set(present))
    return [path for path in work if path in differing or path in dirty]


def _files_to_commit(run: Run, work: Texts, users_files: set[str], dirty: set[str]) -> list[str]:
    wanted = set(work)
    if run.settings.measure:  # the agent may have committed a round that was taken back
        wanted |= run.state.baseline.touched - users_files
    return sorted(wanted & dirty)


def _changed_outside_the_rounds(run: Run) -> set[str]:
    """List the tracked files that the check may have brought up to date with the work, such as a lock file."""
    state = run.state
    modified = names(git(run.workspace.root, "ls-files", "-zm"))
    changed = run.checkout.snapshots.changes(state.first_tree, state.tree)
    return set(changed).intersection(modified) - state.baseline.check_outputs


# Work that no commit of ours can hold


def _require_nothing_of_the_users(run: Run, uncommitted: list[str], users_files: set[str]) -> None:
    shared = [path for path in uncommitted if path in users_files]
    if shared:
        detail = f"you and the agent both changed {text.listed(shared)}."
        raise NotCommitted("it shares a file with your own changes", detail, _BY_HAND)
    sight = run.checkout.snapshots.sight
    once_ignored = [path for path in uncommitted if sight.may_be_the_users(path)]
    if once_ignored:
        detail = f"git ignored {text.listed(once_ignored)} before the run, so it may hold something of yours."
        raise NotCommitted("it includes a file that was ignored", detail, _BY_HAND)
    copies = ignored_copies.still_copies(run.state, run.checkout.snapshots, uncommitted)
    if copies:
        detail = f"{text.listed(copies)} has the content of a file that git ignores, which may be secret."
        raise NotCommitted("it includes a copy of an ignored file", detail, _BY_HAND)


def _require_the_same_spelling(root: Path, work: Texts, parent: str) -> None:
    """On a disk that ignores case, `git commit --only` would keep the old name of a renamed file."""
    committed = stored_in(root, parent).keys() & work
    old_names = committed - as_spelled(root, committed)
    if old_names:
        detail = f"git would miss that {text.listed(sorted(old_names))} changed only in case."
        raise NotCommitted("git would miss a part of it", detail, _BY_HAND)


def _require_that_git_sees(root: Path, uncommitted: list[str], dirty: set[str]) -> None:
    nested = in_nested_repositories(root, uncommitted)
    if nested:
        detail = f"a nested repository holds {text.listed(nested)}."
        raise NotCommitted("a part of it is in another repository", detail, "Commit it by hand, there and here.")
    overlooked = [path for path in uncommitted if path not in dirty]
    if overlooked:
        detail = f"git ignores or overlooks {text.listed(overlooked)}."
        raise NotCommitted("git would miss a part of it", detail, _BY_HAND)
