"""The model calls beside the work: summary, judge, reviewer and wrap-up. Each has a fresh context, and each counts."""

from contextlib import closing

from untilgreen import agents
from untilgreen.agents.call import Tools
from untilgreen.core import messages, text
from untilgreen.core.decision import spent_budget, time_left
from untilgreen.core.errors import AgentError, UsageError
from untilgreen.core.reply import Reply, closing_line
from untilgreen.engine.run import Run
from untilgreen.verify import project, rubric

LONGEST_CONVERSATION = 60_000
LONGEST_DIFF = 120_000
LONGEST_ANSWER = 4000
UNREADABLE = "No verdict could be read"


def _ask(run: Run, purpose: str, message: str, tools: Tools = "none") -> Reply:
    run.watcher.show("phase", purpose)
    try:
        with closing(run.call(purpose, message, tools=tools)) as call:
            reply = agents.load(run.settings).ask(call)
    except AgentError as error:
        return Reply("failed", error=str(error))
    # An answer that is already paid for is used, even if it took the last of the budget.
    return reply if call.cut == "budget" and reply.text else call.verdict(reply)


def _conversation(run: Run, rounds: int, result_chars: int) -> str:
    """The latest rounds as they were recorded, which reads the same for every agent and every host."""
    last = run.state.work.round if run.state.work else 0
    parts = []
    for number in range(max(1, last - rounds + 1), last + 1):
        folder = run.journal.round_folder(number) / "agent"
        if (folder / "message.md").exists():
            message = (folder / "message.md").read_text(encoding="utf-8")
            for given_apart in (messages.task(run.state), messages.rules(run.state)):
                message = message.replace(given_apart, "")
            parts.append(f"[user] {text.clip(message.strip(), 12_000)}")
        for step in run.journal.steps(number):
            if step["kind"] == "text":
                parts.append(f"[agent] {step['text']}")
            elif step["kind"] == "tool":
                arguments, result = text.clip(step["arguments"], result_chars), text.clip(step["result"], result_chars)
                parts.append(f"[tool {step['name']}] {arguments}\n[result] {result}")
    return text.clip("\n".join(parts), LONGEST_CONVERSATION)


def summary(run: Run) -> str:
    """Of the last round, whose message holds the summary of those before. Empty if it fails."""
    reply = _ask(run, "summary", messages.summary_request(_conversation(run, 1, 1500)))
    if reply.status == "ok" and reply.text.strip():
        return text.clip(reply.text.strip(), LONGEST_ANSWER)
    run.note(f"The summary failed ({reply.error or reply.status}), so this round starts as a reset.")
    return ""


def _verdict(run: Run, purpose: str, message: str, tools: Tools, yes: str, no: str) -> tuple[bool | None, str]:
    """Asked twice if the first answer cannot be read. None if there is nothing left to pay with."""
    reply = None
    for _ in range(2):
        if spent_budget(run.state) or time_left(run.state) <= 0:
            break
        reply = _ask(run, purpose, message, tools)
        if reply.status == "refused":  # more rounds would only pay for the same refusal
            raise AgentError(f"The {purpose} call was refused: {reply.error.rstrip('.')}. Check --judge-model.")
        said = (closing_line(reply.text, messages.VERDICT) or "").rstrip(".").upper() if reply.status == "ok" else ""
        if said in (yes, no):
            reasons = text.plain(reply.text.rpartition(messages.VERDICT)[0].strip(" \n*_`>")) or "No reason given."
            return said == yes, "" if said == yes else text.clip(reasons, LONGEST_ANSWER)
        if reply.status != "ok":
            break
    if reply is None:
        return None, ""
    return False, f"{UNREADABLE} ({reply.error or text.one_line(reply.text) or reply.status})."


def judge(run: Run) -> tuple[bool | None, str]:
    if run.state.work and run.state.work.unfinished:
        return None, ""
    return _verdict(run, "judge", messages.judge_request(run.state, _conversation(run, 5, 4000)), "none", "YES", "NO")


def review(run: Run, tree: str) -> tuple[bool | None, str]:
    """The reviewer sees the task, the rubric and the diff: never what the worker said."""
    work, last = run.state.work, run.state.verdict
    unchanged = work and not work.changed and not run.state.resumed
    if unchanged and last and last.opinion is False and not last.objection.startswith(UNREADABLE):
        return False, last.objection  # asked often enough, a model approves anything
    try:
        asked = "\n".join([run.settings.task, *run.settings.checks])
        tickets = rubric.describe(project.load(run.workspace.root, run.cwd), asked)
    except UsageError:
        tickets = ""
    criteria = "\n".join([*(f"- `{command}`" for command in run.settings.checks), tickets]).strip()
    diff = run.snapshots.diff(run.state.originals, tree).decode(errors="replace")
    return review_of(run, criteria, diff)


def review_of(run: Run, criteria: str, diff: str) -> tuple[bool | None, str]:
    message = messages.review_request(run.state, criteria, text.clip(diff, LONGEST_DIFF))
    return _verdict(run, "review", message, "read", "APPROVE", "REJECT")


def wrap_up(run: Run) -> str:
    if cap := spent_budget(run.state):
        return f"(not asked, because of {cap})"
    message = messages.wrap_up_request(run.state, _conversation(run, 3, 1500), run.last_report())
    reply = _ask(run, "wrap-up", message)
    return text.clip(reply.text.strip(), LONGEST_ANSWER) or f"(no answer: {reply.error or reply.status})"
