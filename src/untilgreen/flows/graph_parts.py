"""Do each kind of node of a graph. Tickets end with the same final check."""

from contextlib import closing
from functools import partial

from untilgreen.core import Stop, text
from untilgreen.core.done.contract import Contract, Stage
from untilgreen.core.done.ending import ending
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.flow.events import FlowPublished
from untilgreen.engine import Plan
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.starting import start
from untilgreen.flows import final_check
from untilgreen.flows.attempt import Attempt
from untilgreen.judge import Checker, Evidence
from untilgreen.judge.case import Case
from untilgreen.judge.check.checker import REPORT_BYTES
from untilgreen.judge.stages.metric import why_the_gain_is_lost
from untilgreen.system import CappedLog, Journal, Worktree, as_typed, mask_text
from untilgreen.system.git.commands import git


def prompt(attempt: Attempt) -> Stop:
    spec = attempt.spec
    state = attempt.loop(spec.base, spec.heads, spec.settings)
    steps = Journal(state.run).steps([state.round])
    said = [step["text"] for step in steps if step["kind"] == "text"]
    if said:
        attempt.write_output(said[-1])
    attempt.found.failure = state.verdict.failure if state.verdict else ""
    return state.ending


def script(attempt: Attempt) -> Stop:
    spec = attempt.spec
    command = attempt.node.text
    with attempt.worktree(spec.base, spec.heads) as tree:
        checkout = attempt.set_up(tree)
        attempt.output.unlink(missing_ok=True)
        with closing(CappedLog(attempt.output)) as log:
            ran = attempt.checker(checkout, spec.settings).run(command, log)
        if ran.passed:
            _keep_what_the_script_wrote(attempt, tree)
    stop = final_check.of_plain_commands(Evidence((ran,)))
    shown = f"`{text.one_line(mask_text(command), 80)}`"
    if ran.passed:
        return stop._replace(reason=f"{shown} is green.")
    red = f"{shown} is red ({ran.status})."
    attempt.found.failure = f"{red} Its output:\n{ran.digest.text(REPORT_BYTES)}"
    return stop._replace(reason=f"{red} {text.one_line(ran.digest.headline())}".strip())


def _keep_what_the_script_wrote(attempt: Attempt, tree: Worktree) -> None:
    changed = tree.differing()
    if not changed:
        return
    branch = attempt.own_branch
    message = f"Run node {attempt.node.name}\n\n{attempt.node.text}\nRun: {attempt.spec.flow}\n"
    with tree.saving(branch):
        tree.publish(tree.commit(changed, message), branch)
    attempt.found.branch = branch
    attempt.found.heads = (branch,)
    attempt.found.files_changed = tuple(sorted(changed))


def review(attempt: Attempt) -> Stop:
    """Have the work so far reviewed. The reviewer's own edits are dropped."""
    spec = attempt.spec
    with attempt.worktree(spec.base, spec.heads) as tree:
        diff = git(tree.root, "diff-tree", "-r", "-p", spec.base, tree.start).decode(errors="replace")
        checkout = attempt.set_up(tree)
        run = start(Plan(spec.settings, checkout.cwd), attempt.context(tree, checkout))
        with run.stopping_on_failure():
            findings = Opinions(run).review(spec.node.text, diff)
            stages = () if findings is None else (StageResult(Stage.REVIEW, tree.start, tuple(findings)),)
            verdict = Verdict(stages=stages, source_tree=tree.start)
            attempt.write_output(verdict.objection)
            attempt.found.failure = verdict.objection
            stop = ending(verdict, Contract((Stage.REVIEW,)))
            run.stop(stop._replace(reason=text.one_line(stop.reason, 600)))
    attempt.found.halts = run.state.ending.outcome == "agent_error"
    return run.state.ending


def final(attempt: Attempt) -> Stop:
    """Merge all the work, and judge it against the commit that the flow started from."""
    spec = attempt.spec
    branch = attempt.flows_branch
    # The user may have committed on the result before a resume.
    with attempt.worktree(attempt.repository.find(branch) or spec.base, spec.heads) as tree:
        merged = tree.start
        tree.publish(merged, branch)
    attempt.link.record(FlowPublished(branch))
    settings = spec.judged_by.updated({"check": "before" if merged == spec.base else "after"})
    metric = partial(_keeps_every_gain, spec.ratchets) if spec.ratchets else None
    judged = final_check.of_a_commit(
        attempt, attempt.repository, spec.base, merged, settings, "the merged result", spec.exemptions, metric
    )
    attempt.found.branch = branch
    attempt.found.files_changed = judged.files_changed
    attempt.found.proof = judged.verdict.proof or "none"
    return judged.stop


def _keeps_every_gain(ratchets: dict[str, str], case: Case) -> list[Finding]:
    """The metric stage of a merged result: it must still have each number that a part was verified for."""
    for name, run in ratchets.items():
        journal = Journal(run)
        state = journal.state()
        settings = as_typed(journal.started).settings.updated({"target": state.settings.target})
        why = why_the_gain_is_lost(state.ratchet, Checker(case.checks.checkout, settings))
        if why:
            return [Finding(Kind.NO_GAIN, f"the number of {name} {why}")]
    return []
