"""The end of a run that reached a decision: wrap-up, commit, the record, and the notification."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Interrupted, LoopError, Result, Settings, Stop, text
from untilgreen.core.done.outcome import DONE
from untilgreen.core.events import Extras
from untilgreen.engine.ending import committing
from untilgreen.engine.ending.commit_check import NotCommitted
from untilgreen.engine.job import as_stop
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run
from untilgreen.system import Checkout, Command, Tail, shell
from untilgreen.system.secret_values import without_model_keys

ON_STOP_SECONDS = 60


def conclude(run: Run, ending: Stop, failed_holdout: str) -> None:
    """Do what was asked for the end, and stop. A commit that cannot be made changes the outcome.

    The run does not stop if the user has added to the task during the commit.
    """
    settings = run.settings
    extras: Extras = {}
    if settings.wrap_up and ending.outcome in ("capped", "stuck") and run.state.work:
        with suppress(Interrupted):
            extras["wrap_up"] = Opinions(run).wrap_up()
    if settings.commit and ending.outcome in DONE and not settings.worktree:
        ending, extras = _commit(run, ending)
        run.read_inbox()  # a commit's hooks and its check take time, in which the user may have added to the task
        if ending.outcome in DONE and run.state.untold_remarks:
            run.note(extras["commit_note"])
            return
    run.stop(ending, extras)
    if failed_holdout:
        run.logs.save(run.journal.folder / "holdout.log", failed_holdout)


def _commit(run: Run, done: Stop) -> tuple[Stop, Extras]:
    """Commit the work. Without a commit the run ends in a way that can be resumed, and does not exit 0."""
    try:
        commit, note = committing.commit(run, done.outcome)
    except NotCommitted as refusal:
        return _blocked(refusal)
    except (LoopError, OSError) as error:
        return _blocked(NotCommitted("an error stopped the commit", str(error), "Mend that, or commit by hand."))
    except Interrupted as interruption:
        reason = f"{interruption.reason} The work passed the check, but is not committed."
        return as_stop(interruption)._replace(reason=reason), _no_commit("the run was interrupted.")
    return done, {"commit": commit, "commit_note": note}


def _blocked(refusal: NotCommitted) -> tuple[Stop, Extras]:
    reason = f"The work passed the check, but is not committed: {refusal.cause}. {refusal.cure}"
    return Stop("blocked", reason), _no_commit(refusal.detail)


def _no_commit(detail: str) -> Extras:
    return {"commit": None, "commit_note": f"Nothing was committed: {detail}"}


def notify(settings: Settings, result: Result, cwd: Path, env: Mapping[str, str] = os.environ) -> str:
    """Run --on-stop with the result object on stdin. Returns what went wrong, if anything did."""
    command = settings.on_stop
    if not command:
        return ""
    if settings.hide_keys:  # the command may come from the project's loop.toml
        env = without_model_keys(env)
    stdin = json.dumps(result).encode() + b"\n"
    output = Tail(300)
    try:
        checkout = Checkout(cwd if cwd.is_dir() else Path.cwd())  # a worktree is gone by now
        ended = checkout.spawn(Command(shell(command), ON_STOP_SECONDS, env, stdin), output.write)
    except (Interrupted, LoopError, OSError) as error:
        return f"--on-stop did not finish: {error}"
    if ended.code == 0:
        return ""
    how = "timed out" if ended.timed_out else f"exited with {ended.code}"
    return f"--on-stop {how}: {text.one_line(output.text())}"
