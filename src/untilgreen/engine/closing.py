"""The end of a run that reached a decision: wrap-up, commit, the record, and the notification."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Interrupted, LoopError, Result, State, Stop, text
from untilgreen.core.events import Extras, Started
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run
from untilgreen.system import Checkout, Command, Repository, Tail, is_repository, mask_text, shell
from untilgreen.system.git import environment, git, git_text, git_try, joined, names

ON_STOP_SECONDS = 60


def conclude(run: Run, ending: Stop, failed_holdout: str) -> None:
    """Do what was asked for the end, and stop. Nothing here changes the verdict."""
    extras: Extras = {}
    if run.settings.wrap_up and ending.outcome in ("capped", "stuck") and run.state.work:
        with suppress(Interrupted):
            extras["wrap_up"] = Opinions(run).wrap_up()
    if run.settings.commit and ending.outcome == "verified" and not run.settings.worktree:
        extras["commit"], extras["commit_note"] = commit(run)
    run.stop(ending, extras)
    if failed_holdout:
        run.save(run.journal.folder / "holdout.log", failed_holdout)


def notify(command: str | None, result: Result, cwd: Path, env: Mapping[str, str] = os.environ) -> str:
    """Run --on-stop with the result object on stdin. Returns what went wrong, if anything did."""
    if not command:
        return ""
    output, checkout = Tail(300), Checkout(cwd if cwd.is_dir() else Path.cwd())  # a worktree is gone by now
    try:
        told = Command(shell(command), ON_STOP_SECONDS, env, json.dumps(result).encode() + b"\n")
        ended = checkout.spawn(told, output.write)
    except (Interrupted, LoopError, OSError) as error:
        return f"--on-stop did not finish: {error}"
    how = "timed out" if ended.timed_out else f"exited with {ended.code}"
    return "" if ended.code == 0 else f"--on-stop {how}: {text.one_line(output.text())}"


def commit_message(state: State, outcome: str, title: str = "") -> str:
    subject = text.one_line(title or state.settings.task.strip().partition("\n")[0].lstrip("# "), 72)
    verdict = f"Verified by: {'; '.join(state.settings.checks)}" if outcome == "verified" else f"Unverified: {outcome}"
    return f"{subject}\n\n{verdict}\nRun: {state.run}\n"


def commit(run: Run) -> tuple[str | None, str]:
    """Commit the agent's work. Returns the commit, if one was made, and a sentence about it."""
    state, root, started = run.state, run.workspace.root, run.journal.started
    assert isinstance(started, Started)
    changed, dirty = run.files_changed(state.tree), Repository(root).dirty_files()
    users = {*started.dirty, *state.persons_files, *(state.baseline.doubted.keys() - state.baseline.touched)}
    if obstacle := _obstacle(root, changed, dirty, users):
        return None, f"Nothing was committed: {obstacle}. Commit by hand."
    if not (files := sorted({*changed, *_regenerated(run) - users}.intersection(dirty))):
        return None, "There was nothing left to commit."
    files = [path for path in files if (root / path).is_symlink() or not (root / path).is_dir()]  # git replaces those
    new = sorted(set(files).intersection(names(git(root, "ls-files", "-zo", "--exclude-standard"))))
    if problem := _commit_only(run, files, new, mask_text(commit_message(state, "verified"))):
        return None, f"Nothing was committed: {problem}"
    made, left_out = git_text(root, "rev-parse", "HEAD"), text.listed(sorted(users.intersection(dirty)))
    return made, f"Committed {made[:10]}." + (f" Left out your own changes: {left_out}." if left_out else "")


def _obstacle(root: Path, changed: tuple[str, ...], dirty: list[str], users: set[str]) -> str:
    if both := sorted(users.intersection(changed)):
        return f"you and the agent both changed {text.listed(both)}"
    repositories = [Path(path) for path in dirty if is_repository(root / path)]
    inside = [path for path in changed if any(map(Path(path).is_relative_to, repositories))]
    return f"a nested repository holds {text.listed(inside)}" if inside else ""


def _regenerated(run: Run) -> set[str]:
    """List the tracked files that the check brought up to date with the work, such as a lock file."""
    state, modified = run.state, names(git(run.workspace.root, "ls-files", "-zm"))
    changed = run.checkout.snapshots.changes(state.first_tree, state.tree)
    return set(changed).intersection(modified) - state.baseline.check_outputs


def _commit_only(run: Run, files: list[str], new: list[str], message: str) -> str:
    """Commit under a timeout, because the user's hooks run. What the user had staged stays staged."""
    root, from_stdin = run.workspace.root, ("--pathspec-from-file=-", "--pathspec-file-nul")
    if new:
        git(root, "add", "--intent-to-add", *from_stdin, stdin=joined(new))
    argv, output = ["git", "commit", "--only", "-m", message, *from_stdin], Tail(400)
    command = Command(argv, run.settings.check_timeout, environment(), joined(files))
    try:
        ended = run.checkout.spawn(command, output.write)
        problem = "" if ended.code == 0 else f"git commit failed: {text.one_line(output.text(), 400) or 'timed out'}"
    except Interrupted as interruption:
        problem = interruption.reason
    if problem and new:
        git_try(root, "update-index", "--force-remove", "--", *new)
    return problem
