"""--commit: one commit that holds all of the verified work and nothing of the user's, or else none, and the reason."""

import os
from collections.abc import Iterator

from untilgreen.core import Interrupted, State, Texts, text
from untilgreen.core.events import Started
from untilgreen.core.run.decision import NO_PROOF, gain_in_words
from untilgreen.engine.run import Run
from untilgreen.system import Command, Repository, Tail, mask_text
from untilgreen.system.git.commands import differing_from, git, git_text, git_try, joined, names, undirected
from untilgreen.system.git.snapshot_scope import as_spelled
from untilgreen.system.git.worktrees import MOST_TO_SET_ASIDE, TOOLS_OWN, in_nested_repositories

_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")


def commit_message(state: State, outcome: str, title: str = "") -> str:
    subject = text.one_line(title or state.settings.task.strip().partition("\n")[0].lstrip("# "), 72)
    verdict = _what_was_shown(state) if outcome == "verified" else f"Unverified: {outcome}"
    return f"{subject}\n\n{verdict}\nRun: {state.run}\n"


def _what_was_shown(state: State) -> str:
    checks, tests = "; ".join(state.settings.checks), state.verdict and state.verdict.tests
    failing = f"\nStill failing: {text.listed(tests.still_failing)}" if tests and tests.still_failing else ""
    if state.proof == "none":
        return f"{NO_PROOF}\n\nChecked with: {checks}{failing}"
    gain = f"{gain_in_words(state)}.\n\n" if state.proof == "metric" else ""
    return f"{gain}Verified by: {checks}{failing}"


def commit(run: Run) -> tuple[str | None, str]:
    """Commit the agent's work. Returns the commit, if one was made, and a sentence about it."""
    state, root, started = run.state, run.workspace.root, run.journal.started
    assert isinstance(started, Started)
    changed, dirty = run.files_changed(state.tree), Repository(root).dirty_files()
    users = {*started.dirty, *state.persons_files, *(state.baseline.doubted.keys() - state.baseline.touched)}
    # A new test that the person has mended is still the work.
    users -= set(state.baseline.acceptance) - set(started.dirty)
    if obstacle := _shared_with_the_user(run, changed, users) or _out_of_reach(run, changed, dirty):
        return None, f"Nothing was committed: {obstacle}. Commit by hand."
    taken_back = state.baseline.touched if state.settings.measure else ()  # the agent may have committed those
    if not (files := sorted({*changed, *_regenerated(run).union(taken_back) - users}.intersection(dirty))):
        return None, "There was nothing left to commit."
    files = [path for path in files if (root / path).is_symlink() or not (root / path).is_dir()]  # git replaces those
    if problem := _commit_only(run, files, mask_text(commit_message(state, "verified"))):
        return None, f"Nothing was committed: {problem}"
    made = git_text(root, "rev-parse", "HEAD")
    return made, " ".join([f"Committed {made[:10]}.", *_what_it_lacks(run, sorted(users.intersection(dirty)))])


def _what_it_lacks(run: Run, users_changes: list[str]) -> Iterator[str]:
    """Tell how the commit that was made differs from the tree that was checked."""
    state, snapshots = run.state, run.checkout.snapshots
    if users_changes:
        yield f"Left out your own changes: {text.listed(users_changes)}."
    if state.work and (ignored := snapshots.sight.users_written(TOOLS_OWN, state.work.time)):
        yield f"Also changed, but ignored by git: {text.listed(ignored)}."
    if rewritten := list(snapshots.changes(state.tree, run.checkout.snapshot())):
        yield f"Your git hooks changed {text.listed(rewritten)} after the check."


def _shared_with_the_user(run: Run, changed: Texts, users: set[str]) -> str:
    if both := [path for path in changed if path in users]:
        return f"you and the agent both changed {text.listed(both)}"
    bared = [path for path in changed if run.checkout.snapshots.sight.may_be_the_users(path)]
    return f"git ignored {text.listed(bared)} before the run, so it may hold something of yours" if bared else ""


def _out_of_reach(run: Run, changed: Texts, dirty: list[str]) -> str:
    """Say what part of the work a commit would lack."""
    root = run.workspace.root
    if inside := in_nested_repositories(root, changed):
        return f"a nested repository holds {text.listed(inside)}"
    if renamed := sorted(set(changed) - as_spelled(root, changed)):
        return f"git would miss that {text.listed(renamed)} changed only in case"
    if overlooked := differing_from(root, "HEAD", set(changed).difference(dirty)):
        return f"git ignores or overlooks {text.listed(overlooked)}"
    ignored = run.checkout.snapshots.sight.newly_ignored(TOOLS_OWN)
    if 0 < len(ignored) <= MOST_TO_SET_ASIDE:
        with run.checkout.overlay(dict.fromkeys(ignored)):
            if not run.verifier().check(run.state.baseline, "branch").green:
                return f"the check needs new files that git ignores ({text.listed(ignored)})"
    return ""


def _regenerated(run: Run) -> set[str]:
    """List the tracked files that the check brought up to date with the work, such as a lock file."""
    state, modified = run.state, names(git(run.workspace.root, "ls-files", "-zm"))
    changed = run.checkout.snapshots.changes(state.first_tree, state.tree)
    return set(changed).intersection(modified) - state.baseline.check_outputs


def _commit_only(run: Run, files: list[str], message: str) -> str:
    """Commit these files, and return what went wrong. What the user had staged stays staged."""
    root = run.workspace.root
    if new := sorted(set(files).intersection(names(git(root, "ls-files", "-zo", "--exclude-standard")))):
        git(root, "add", "--intent-to-add", *_FROM_STDIN, stdin=joined(new))
    if problem := _run_git_commit(run, files, message):
        if new:
            git_try(root, "update-index", "--force-remove", "--", *new)
        return problem
    # A hook that formats and adds again has added to the commit's own index, which leaves the user's behind.
    committed = git(root, "diff-tree", "-r", "-z", "--root", "--name-only", "--no-commit-id", "HEAD")
    git(root, "reset", "-q", *_FROM_STDIN, stdin=committed + joined(files))
    return ""


def _run_git_commit(run: Run, files: list[str], message: str) -> str:
    """The user's hooks run, so it has a timeout, and an environment with none of our settings."""
    argv, output = ["git", "commit", "--only", "-m", message, *_FROM_STDIN], Tail(400)
    paths = joined(f":(top,literal){path}" for path in files)
    command = Command(argv, run.settings.check_timeout, undirected(os.environ), paths, role="check")
    try:
        ended = run.checkout.spawn(command, output.write)
    except Interrupted as interruption:
        return interruption.reason
    return "" if ended.code == 0 else f"git commit failed: {text.one_line(output.text(), 400) or 'timed out'}"
