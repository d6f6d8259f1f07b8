"""The model calls beside the work: summary, judge, reviewer and wrap-up. Each has a fresh context, and each counts."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from untilgreen import agents
from untilgreen.agents.call import Tools
from untilgreen.core import AgentError, text
from untilgreen.core.events import Checked, Worked
from untilgreen.core.records import Reply, Suspect, closing_line
from untilgreen.core.run import messages
from untilgreen.engine.run import Run
from untilgreen.judge.files import rubric

LONGEST_CONVERSATION = 60_000
LONGEST_DIFF = 120_000
LONGEST_ANSWER = 4000


class Opinion(NamedTuple):
    yes: bool | None = None  # None if it was not asked for
    objection: str = ""
    unreadable: bool = False


def _read(reply: Reply, yes: str, no: str) -> Opinion:
    said = (closing_line(reply.text, messages.VERDICT) or "").rstrip(".").upper() if reply.status == "ok" else ""
    if said == yes:
        return Opinion(True)
    if said == no:
        reasons = text.plain(reply.text.rpartition(messages.VERDICT)[0].strip(" \n*_`>")) or "No reason given."
        return Opinion(False, text.clip(reasons, LONGEST_ANSWER))
    answer = reply.error or text.one_line(reply.text) or reply.status
    return Opinion(False, f"No verdict could be read ({answer}).", unreadable=True)


class Opinions:
    def __init__(self, run: Run) -> None:
        self._run, self._state = run, run.state

    def _ask(self, purpose: str, message: str, tools: Tools = "none") -> Reply:
        self._run.watcher.show("phase", purpose)
        try:
            with closing(self._run.call(purpose, message, tools=tools)) as call:
                reply = agents.load(self._state.acting).ask(call)
        except AgentError as error:
            return Reply("failed", error=str(error))
        # An answer that is already paid for is used, even if it took the last of the budget.
        return reply if call.cut == "budget" and reply.text else call.overruling(reply)

    def _conversation(self, rounds: int, result_chars: int) -> str:
        """Retell the latest rounds as they were recorded, which reads the same for every agent and every host."""
        last = self._state.work.round if self._state.work else 0
        parts = []
        for number in range(max(self._state.remembers_from, last - rounds + 1), last + 1):
            folder = self._run.journal.round_folder(number) / "agent"
            if (folder / "message.md").exists():
                message = (folder / "message.md").read_text(encoding="utf-8")
                for given_apart in (messages.task(self._state), messages.rules(self._state)):
                    message = message.replace(given_apart, "")
                parts.append(f"[user] {text.clip(message.strip(), 12_000)}")
            for step in self._run.journal.steps([number]):
                if step["kind"] == "text":
                    parts.append(f"[agent] {step['text']}")
                elif step["kind"] == "tool":
                    arguments, result = (text.clip(step[key], result_chars) for key in ("arguments", "result"))
                    parts.append(f"[tool {step['name']}] {arguments}\n[result] {result}")
        return text.clip("\n".join(parts), LONGEST_CONVERSATION)

    def summary(self) -> str:
        """Summarise the last round, whose message holds the summary of those before. Empty if it fails."""
        reply = self._ask("summary", messages.summary_request(self._conversation(1, 1500)))
        if reply.status == "ok" and reply.text.strip():
            return text.clip(reply.text.strip(), LONGEST_ANSWER)
        self._run.note(f"The summary failed ({reply.error or reply.status}), so this round starts as a reset.")
        return ""

    def _opinion(self, purpose: str, message: str, tools: Tools, yes: str, no: str) -> Opinion:
        """Ask for a yes or a no, and once more if the answer cannot be read, while the budget lasts."""
        opinion = Opinion()
        for _ in range(2):
            if self._run.budget().reached():
                break
            reply = self._ask(purpose, message, tools)
            if reply.status == "refused":  # more rounds would only pay for the same refusal
                raise AgentError(f"The {purpose} call was refused: {reply.error.rstrip('.')}. Check --judge-model.")
            opinion = _read(reply, yes, no)
            if not opinion.unreadable or reply.status != "ok":
                break
        return opinion

    def of_the_round(self, work: Worked, checked: Checked) -> Opinion:
        """Get the opinion that the run's settings ask for: the agent's own, the judge's or the reviewer's."""
        if self._run.settings.judge == "self":
            return Opinion(work.claims_done and work.blocked is None and work.status in ("ok", "budget"))
        if not self._run.settings.judge:
            return self._review_the_round(work, checked)
        request = messages.judge_request(self._state, self._conversation(5, 4000))
        return Opinion() if work.unfinished else self._opinion("judge", request, "none", "YES", "NO")

    def _review_the_round(self, work: Worked, checked: Checked) -> Opinion:
        settings, last = self._run.settings, self._state.verdict
        if last and last.opinion is False and not (last.unreadable or work.changed or self._state.just_resumed):
            return Opinion(False, last.objection)  # asked often enough, a model approves anything
        tickets = rubric.describe(self._run.verifier().files.project(), "\n".join([settings.task, *settings.checks]))
        criteria = "\n".join([*(f"- `{command}`" for command in settings.checks), tickets]).strip()
        diff = self._run.checkout.snapshots.diff(self._state.baseline.originals, checked.tree)
        return self.review(criteria, diff.decode(errors="replace"), checked.suspect)

    def review(self, criteria: str, diff: str, suspect: Sequence[Suspect] = ()) -> Opinion:
        """Ask a reviewer, who sees the task, the criteria and the diff: never what the worker said."""
        message = messages.review_request(self._state, criteria, text.clip(diff, LONGEST_DIFF), suspect)
        return self._opinion("review", message, "read", "APPROVE", "REJECT")

    def wrap_up(self) -> str:
        if caps := self._run.budget().overspent():
            return f"(not asked, because of {caps[0].words})"
        message = messages.wrap_up_request(self._state, self._conversation(3, 1500), self._run.last_report())
        reply = self._ask("wrap-up", message)
        return text.clip(reply.text.strip(), LONGEST_ANSWER) or f"(no answer: {reply.error or reply.status})"
