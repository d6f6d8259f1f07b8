"""What each kind of node in a graph does, and the final check, which tickets end with too."""

from contextlib import closing

from untilgreen.core import schedule, text
from untilgreen.core.records import Stop
from untilgreen.engine import lifecycle, opinions
from untilgreen.engine.config import Plan
from untilgreen.flows.attempt import Attempt, Meter, judgement, stop_of
from untilgreen.flows.tasks import green_criteria
from untilgreen.system.git import git
from untilgreen.system.journal import Journal
from untilgreen.system.secrets import unmask
from untilgreen.system.streams import CappedLog
from untilgreen.verify.check import REPORT_BYTES


def attempt_prompt(attempt: Attempt) -> Stop:
    flow, node, part = attempt.flow, attempt.node, attempt.part
    sent_back = [f"# Why this is back with you\n{part.carried}"] if part.carried else []
    settings = attempt.settings._replace(
        prompt="\n\n".join([attempt.settings.task, *flow.outputs_for(node), *sent_back]),
        # After a back edge to an earlier node, its own work may still be good.
        check="after" if part.carried else "before" if part.repeated else attempt.settings.check,
    )
    state = attempt.loop(flow.base, schedule.inputs(flow.state, node), settings)
    if said := [step["text"] for step in Journal(state.run).steps(state.round) if step["kind"] == "text"]:
        flow.write_output(node.name, said[-1])
    attempt.found["failure"] = state.verdict.failure if state.verdict else ""
    if part.carried and stop_of(state).outcome == "stuck" and state.verdict and state.verdict.holds:
        return Stop("verified", "The agent changed nothing, and the node's own check is still green.", "check")
    return stop_of(state)


def attempt_run(attempt: Attempt) -> Stop:
    flow, node, settings = attempt.flow, attempt.node, attempt.settings
    attempt.found["heads"] = heads = schedule.inputs(flow.state, node)
    with attempt.worktree(flow.base, heads) as tree:
        inside = attempt.set_up(tree)
        (flow.outputs / node.name).unlink(missing_ok=True)
        with closing(CappedLog(flow.outputs / node.name)) as log:
            result = attempt.checker(tree, inside, settings).run(unmask(node.text), log)
        if result.passed and (changed := tree.differing()):
            branch = flow.branch(node.name)
            with tree.saving(branch):
                message = f"Run node {node.name}\n\n{node.text}\nRun: {flow.state.run}\n"
                tree.publish(tree.commit(changed, message), branch)
            attempt.found.update(branch=branch, heads=[branch], files_changed=sorted(changed))
    said = f"`{text.one_line(node.text, 80)}` is {'green' if result.passed else f'red ({result.status})'}."
    if result.passed:
        return Stop("verified", said, "check")
    attempt.found["failure"] = f"{said} Its output:\n{result.digest.text(REPORT_BYTES)}"
    return Stop("capped", f"{said} {text.one_line(result.digest.headline())}".strip(), "check")


def attempt_review(attempt: Attempt) -> Stop:
    """The reviewer sees the earlier nodes' tasks and the diff, never what their agents said. Its edits are dropped."""
    flow, node, meter = attempt.flow, attempt.node, Meter(attempt)
    attempt.found["heads"] = heads = schedule.inputs(flow.state, node)
    tasks = [flow.settings(n).task for n in schedule.ancestors(flow.state.nodes, node.name) if n.kind == "prompt"]
    settings = attempt.settings._replace(prompt="\n\n".join(tasks) or node.text, until=(), while_=())
    with attempt.worktree(flow.base, heads) as tree:
        diff = git(tree.root, "diff-tree", "-r", "-p", flow.base, tree.start).decode(errors="replace")
        run = lifecycle.start(Plan(settings, attempt.set_up(tree)), meter, run_id=tree.name, parent=flow.state.run)
        with lifecycle.stopping_on_failure(run):
            meter.follow(run)
            approved, objection = opinions.review_of(run, node.text, diff)
            flow.write_output(node.name, objection)
            attempt.found["failure"] = objection
            lifecycle.stop(run, _opinion(approved, objection))
    attempt.found["halts"] = stop_of(run.state).outcome == "agent_error"
    return stop_of(run.state)


def _opinion(approved: bool | None, objection: str) -> Stop:
    if approved is None:
        return Stop("capped", "A cap was reached before the review.")
    if objection.startswith(opinions.UNREADABLE):  # which is nothing to send the work back for
        return Stop("agent_error", objection)
    if approved:
        return Stop("accepted", "The reviewer approves.", "judge")
    return Stop("capped", f"The reviewer objects: {text.one_line(objection, 600)}", "judge")


def attempt_final(attempt: Attempt) -> Stop:
    """The one point of integration. The guards compare with the commit that the flow started from."""
    flow, state, settings = attempt.flow, attempt.flow.state, attempt.flow.settings()
    heads, holdout = [] if state.kind == "tasks" else schedule.inputs(state, attempt.node), flow.holdout
    if state.kind == "tasks":
        whole = all(state.parts[name].status == "passed" for name in attempt.node.needs)
        settings, holdout = (settings, holdout) if whole else (settings._replace(until=green_criteria(flow)), None)
    # The user may have committed on the result before a resume.
    with attempt.worktree(flow.repository.find(flow.branch()) or flow.base, heads) as tree:
        merged = tree.start
        tree.publish(merged, flow.branch())
    flow.record("published", branch=flow.branch())
    settings = settings._replace(check="before" if merged == flow.base else "after")
    judged = attempt.judge(flow.repository, flow.base, merged, settings, holdout)
    attempt.found.update(branch=flow.branch(), files_changed=judged.closing.get("files_changed", ()))
    return judgement(judged, "the merged result")
