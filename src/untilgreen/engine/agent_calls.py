"""A run's calls of its agent: what each call is given, what it spends, and what its reply says about the round."""

import time
from contextlib import closing, suppress
from functools import partial

from untilgreen.agents import hosts
from untilgreen.agents.call import Call, Request, Tools
from untilgreen.core import Budget, Phase, Reply, State, Texts, Usage, text
from untilgreen.core.events import Spent, TranscriptRead, Worked
from untilgreen.core.options import values
from untilgreen.core.records import closing_line
from untilgreen.core.run import messages, tester_message
from untilgreen.engine.context import Context
from untilgreen.engine.job import Job
from untilgreen.engine.run_logs import RunLogs
from untilgreen.judge.files import rubric
from untilgreen.system import Checkout, mask_text, places

WRAP_UP_SECONDS = 120
_LAST_WORDS = 500  # characters


def variables_of(state: State, checkout: Checkout) -> dict[str, str]:
    """Give the environment variables that tell the agent and the check about the run."""
    variables = {"LOOP_RUN_ID": state.run, "LOOP_ROUND": str(state.round), "LOOP_BIN": places.launcher()}
    if state.baseline.originals:
        variables |= rubric.pin(state.baseline.rubric_commit, checkout.root)
    writes_tests = state.is_writing_tests or state.phase is Phase.TESTING
    variables["LOOP_PHASE"] = "test" if writes_tests else "work"
    return variables


class AgentCalls:
    def __init__(self, job: Job[State], checkout: Checkout, context: Context, logs: RunLogs) -> None:
        self._job = job
        self._state = job.state
        self._checkout = checkout
        self._context = context
        self._logs = logs

    def budget(self) -> Budget:
        return self._state.budget(time.time(), self._context.shared_budget())

    def prepare(self, purpose: str, message: str, session: str | None = None, tools: Tools = "all") -> Call:
        """Prepare a call. `purpose` names its folder, and is `agent` for the round's own work."""
        budget = self.budget()
        settings = self._state.acting.updated(budget.spending_caps())
        if purpose in ("judge", "review", "tester") and settings.judge_model:
            settings = settings.updated({"model": settings.judge_model})
        records = self._logs.folder() / purpose
        if message:
            self._logs.save(records / "message.md", message)
        seconds_left = WRAP_UP_SECONDS if purpose == "wrap-up" else budget.seconds_left
        timeout = min(settings.round_timeout, seconds_left)
        env = {**self._checkout.env, **variables_of(self._state, self._checkout)}
        sessions = self._job.journal.sessions
        request = Request(message, settings, self._checkout.cwd, env, sessions, records, timeout, session, tools)
        request = request._replace(spend=partial(self._spend, purpose), show=self._context.watcher.show)
        return Call(request, self._checkout)

    def _spend(self, purpose: str, usage: Usage) -> bool:
        """Record the usage, and say whether the call may go on."""
        self._job.record(Spent(usage.to_json(), self._state.round, purpose))
        return not self.budget().overspent()

    def count_transcript(self, said: str = "") -> None:
        """Count what a Stop hook's host has spent since its transcript was last read."""
        with closing(self.prepare("agent", "")) as call:
            call.said(said)
            found = hosts.usage_since(self._state.transcript, self._state.settings.model)
            if found:
                usage, offset = found
                call.spent(usage)
                self._job.record(TranscriptRead(offset))


def work_of(state: State, reply: Reply, tree: str, changed: Texts) -> Worked:
    """Describe the agent's part of the open round."""
    said = reply.text if reply.status in ("ok", "budget") else ""
    blocked = _why_it_gives_up(said)
    next_delay = None
    with suppress(ValueError):
        next_delay = values.duration(closing_line(said, messages.NEXT))
    return Worked(
        state.round,
        tree,
        reply.status,
        error="" if reply.status == "ok" else text.one_line(reply.error, 500),
        denied=text.one_line(reply.denied, 500),
        session=reply.session,
        retry_at=reply.retry_at,
        blocked=blocked and text.one_line(blocked, 500),
        claims_done=closing_line(said, messages.DONE) is not None,
        next_delay=next_delay,
        changed=changed,
        uncounted=reply.is_uncounted,
        last_words=_last_words(reply, said.strip(), changed),
    )


def _why_it_gives_up(said: str) -> str | None:
    """A worker that calls a test wrong gives up too, since only a person can settle that."""
    blocked = closing_line(said, messages.BLOCKED)
    if blocked is not None:
        return blocked
    for line in said.splitlines():
        if claim := tester_message.claim_on(line, messages.WRONG_TEST):
            return f"{claim.test}: {claim.text}"
    return closing_line(said, messages.WRONG_TEST)


def _last_words(reply: Reply, said: str, changed: Texts) -> str:
    if not said and not changed and reply.status == "ok":
        said = reply.error  # an --agent-cmd may have explained itself on stderr
    return text.one_line(mask_text(said).strip()[-_LAST_WORDS:], _LAST_WORDS)
