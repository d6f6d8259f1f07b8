"""The end of a run that reached a decision: wrap-up, commit, the record, and the notification."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Interrupted, LoopError, Result, Stop, text
from untilgreen.core.events import Extras
from untilgreen.engine.ending import committing
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run
from untilgreen.system import Checkout, Command, Tail, shell
from untilgreen.system.git.commands import GitError

ON_STOP_SECONDS = 60


def conclude(run: Run, ending: Stop, failed_holdout: str) -> None:
    """Do what was asked for the end, and stop. Nothing here changes the verdict."""
    extras: Extras = {}
    if run.settings.wrap_up and ending.outcome in ("capped", "stuck") and run.state.work:
        with suppress(Interrupted):
            extras["wrap_up"] = Opinions(run).wrap_up()
    if run.settings.commit and ending.outcome == "verified" and not run.settings.worktree:
        try:
            extras["commit"], extras["commit_note"] = committing.commit(run)
        except (GitError, Interrupted) as error:
            extras["commit"], extras["commit_note"] = None, f"The commit was cut short; see `git status`. {error}"
    run.stop(ending, extras)
    if failed_holdout:
        run.save(run.journal.folder / "holdout.log", failed_holdout)


def notify(command: str | None, result: Result, cwd: Path, env: Mapping[str, str] = os.environ) -> str:
    """Run --on-stop with the result object on stdin. Returns what went wrong, if anything did."""
    if not command:
        return ""
    output = Tail(300)
    try:
        checkout = Checkout(cwd if cwd.is_dir() else Path.cwd())  # a worktree is gone by now
        told = Command(shell(command), ON_STOP_SECONDS, env, json.dumps(result).encode() + b"\n")
        ended = checkout.spawn(told, output.write)
    except (Interrupted, LoopError, OSError) as error:
        return f"--on-stop did not finish: {error}"
    how = "timed out" if ended.timed_out else f"exited with {ended.code}"
    return "" if ended.code == 0 else f"--on-stop {how}: {text.one_line(output.text())}"
