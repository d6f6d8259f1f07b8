"""The model calls beside the work: summary, opinion, review and wrap-up. Each has a fresh context, and each counts."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from untilgreen import agents
from untilgreen.agents.call import Tools
from untilgreen.core import AgentError, text
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import Reply, Suspect, closing_line
from untilgreen.core.run import messages
from untilgreen.engine.run import Run
from untilgreen.judge.case import Case
from untilgreen.judge.files import rubric
from untilgreen.system import mask_text

LONGEST_CONVERSATION = 60_000
LONGEST_MESSAGE = 12_000
LONGEST_DIFF = 120_000
LONGEST_ANSWER = 4000


class _Question(NamedTuple):
    purpose: str
    tools: Tools
    yes: str
    no: str
    kind_of_a_no: Kind


_REVIEW = _Question("review", "read", "APPROVE", "REJECT", Kind.REJECTED)
_SECOND_OPINION = _Question("judge", "none", "YES", "NO", Kind.NOT_ACCEPTED)


def _findings_in(reply: Reply, question: _Question) -> list[Finding]:
    last_line = closing_line(reply.text, messages.VERDICT) if reply.status == "ok" else None
    answer = (last_line or "").rstrip(".").upper()
    if answer == question.yes:
        return []
    if answer == question.no:
        before_the_answer = reply.text.rpartition(messages.VERDICT)[0]
        reasons = text.plain(before_the_answer.strip(" \n*_`>")) or "No reason given."
        return [Finding(question.kind_of_a_no, text.clip(reasons, LONGEST_ANSWER))]
    instead = reply.error or text.one_line(reply.text) or reply.status
    return [Finding(Kind.NO_OPINION, f"No verdict could be read ({instead}).")]


class Opinions:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._state = run.state

    def _call(self, purpose: str, message: str, tools: Tools = "none") -> Reply:
        self._run.watcher.show("phase", purpose)
        try:
            with closing(self._run.calls.prepare(purpose, message, tools=tools)) as call:
                reply = agents.load(self._state.acting).ask(call)
        except AgentError as error:
            return Reply("failed", error=str(error))
        # An answer that is already paid for is used, even if it took the last of the budget.
        return reply if call.cut == "budget" and reply.text else call.overruling(reply)

    def _conversation(self, rounds: int, result_chars: int) -> str:
        """Retell the latest rounds as they were recorded, which reads the same for every agent and every host."""
        last = self._state.work.round if self._state.work else 0
        first = max(self._state.remembers_from, last - rounds + 1)
        parts: list[str] = []
        for number in range(first, last + 1):
            parts += self._retold(number, result_chars)
        return text.clip("\n".join(parts), LONGEST_CONVERSATION)

    def _retold(self, number: int, result_chars: int) -> Iterator[str]:
        saved = self._run.journal.round_folder(number) / "agent" / "message.md"
        if saved.exists():
            message = saved.read_text(encoding="utf-8")
            for given_separately in (messages.task(self._state), messages.rules(self._state)):
                message = message.replace(given_separately, "")
            yield f"[user] {text.clip(message.strip(), LONGEST_MESSAGE)}"
        for step in self._run.journal.steps([number]):
            if step["kind"] == "text":
                yield f"[agent] {step['text']}"
            elif step["kind"] == "tool":
                arguments = text.clip(step["arguments"], result_chars)
                result = text.clip(step["result"], result_chars)
                yield f"[tool {step['name']}] {arguments}\n[result] {result}"

    def summary(self) -> str:
        """Summarise the last round, whose message holds the summary of the rounds before. Empty if the call fails."""
        reply = self._call("summary", messages.summary_request(self._conversation(1, 1500)))
        if reply.status == "ok" and reply.text.strip():
            return text.clip(reply.text.strip(), LONGEST_ANSWER)
        self._run.note(f"The summary failed ({reply.error or reply.status}), so this round starts as a reset.")
        return ""

    def wrap_up(self) -> str:
        if caps := self._run.calls.budget().overspent():
            return f"(not asked, because of {caps[0].words})"
        conversation = self._conversation(3, 1500)
        reply = self._call("wrap-up", messages.wrap_up_request(self._state, conversation, self._run.logs.feedback()))
        return text.clip(reply.text.strip(), LONGEST_ANSWER) or f"(no answer: {reply.error or reply.status})"

    def _ask(self, question: _Question, message: str) -> list[Finding] | None:
        """Ask for a yes or a no, and once more if the answer cannot be read. None if there is no budget to ask."""
        findings = None
        for _ in range(2):
            if self._run.calls.budget().reached():
                break
            reply = self._call(question.purpose, message, question.tools)
            if reply.status == "refused":  # more rounds would only pay for the same refusal
                error = reply.error.rstrip(".")
                raise AgentError(f"The {question.purpose} call was refused: {error}. Check --judge-model.")
            findings = _findings_in(reply, question)
            is_unreadable = reply.status == "ok" and findings and findings[0].kind is Kind.NO_OPINION
            if not is_unreadable:
                break
        return findings

    def opinion_stage(self, case: Case) -> list[Finding] | None:
        """The stage of --judge: the agent's own word, or a second model's reading of its conversation."""
        work = self._state.work
        if work is None or work.unfinished:
            return None
        if self._run.settings.judge == "self":
            claims_done = work.claims_done and work.blocked is None and work.status in ("ok", "budget")
            return [] if claims_done else [Finding(Kind.NOT_CLAIMED)]
        return self._ask(_SECOND_OPINION, messages.judge_request(self._state, self._conversation(5, 4000)))

    def review_stage(self, case: Case) -> list[Finding] | None:
        """The stage of --review."""
        if objection := self._standing_objection(case):
            return [objection]
        settings = self._run.settings
        tickets = rubric.describe(case.checks.files.project(), "\n".join([settings.task, *settings.checks]))
        commands = [f"- `{command}`" for command in settings.checks]
        criteria = "\n".join([*commands, tickets]).strip()
        diff = self._run.checkout.snapshots.diff(case.baseline.originals, case.tree)
        return self.review(criteria, diff.decode(errors="replace"), case.verdict.suspect)

    def _standing_objection(self, case: Case) -> Finding | None:
        """An objection stands until a file changes. Asked often enough, a model approves anything."""
        last = self._state.verdict
        objection = last.finding(Kind.REJECTED) if last else None
        if not (last and objection):
            return None
        if any(remark.time > last.time for remark in self._state.remarks):  # the task is another now
            return None
        changed = self._run.checkout.snapshots.changes(last.tree, case.tree)
        return objection if case.baseline.check_outputs.issuperset(changed) else None

    def review(self, criteria: str, diff: str, suspect: Sequence[Suspect] = ()) -> list[Finding] | None:
        """Ask a reviewer, who sees the task, the criteria and the diff, and never what the worker said."""
        shown_diff = text.clip(mask_text(diff), LONGEST_DIFF)
        message = messages.review_request(self._state, criteria, shown_diff, suspect)
        return self._ask(_REVIEW, message)
