"""The agent of pi or omp at work on one round, followed through the events that the extension relays."""

import time

from untilgreen.agents import omp, pi
from untilgreen.agents.call import Call
from untilgreen.core import Interrupted, Reply
from untilgreen.engine import Run


class Turn:
    def __init__(self, run: Run, message: str, session_file: str | None) -> None:
        is_omp = run.state.entry == "omp"
        self.call: Call = run.calls.prepare("agent", message)
        self.events = omp.Events(self.call) if is_omp else pi.Events(self.call)
        self.ends_as: Reply | Interrupted | None = None  # set when we ask the host to abort
        self._subagents = omp.SessionUsage(session_file) if is_omp and session_file else None
        self._deadline = time.monotonic() + self.call.request.timeout

    def is_over_its_limits(self) -> bool:
        if self._subagents:
            self.call.spent(self._subagents.subagents())
        if time.monotonic() > self._deadline:
            self.call.cut = self.call.cut or "timeout"
        last_message = self.events.last_message or {}
        if self.call.cut == "budget" and last_message.get("stopReason") == "stop":
            return False  # the agent has given its final answer, so there is nothing left to abort
        return bool(self.call.cut or self.call.enough())

    def reply(self) -> Reply:
        return self.call.overruling(self.events.reply(None))

    def close(self) -> None:
        if self._subagents:
            self.call.spent(self._subagents.subagents())
        self.call.close()
