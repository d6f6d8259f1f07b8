"""Read opencode's events and its log, report them to the call, and build the reply."""

import math
import re
import time
from contextlib import suppress

from untilgreen.agents.call import Call, Event
from untilgreen.agents.faults import from_provider, from_stderr, with_session
from untilgreen.agents.opencode_subagents import Subagents
from untilgreen.core import Reply, Usage, one_line, plain
from untilgreen.system import Lines

# opencode's own pauses between retries are shorter. A longer pause obeys a Retry-After, which may be hours.
LONGEST_RETRY_SECONDS = 45.0
_POLL_INTERVAL_SECONDS = 0.25
_LOG_FIELD = re.compile(r'([\w.]+)=(?:"((?:[^"\\]|\\.)*)"|(\S*))')
_DENIAL = "The user has specified a rule which prevents you"
_USAGE_HELP = "opencode run [message..]"


class Events:
    def __init__(self, call: Call, subagents: Subagents) -> None:
        self.log = Lines(self._on_log_line)
        self._call = call
        self._subagents = subagents
        self._session = call.session
        self._next_poll = 0.0
        self._has_started = False
        self._has_delegated = False
        self._is_answering = False
        self._finished_steps = 0
        self._steps_at_last_overflow = -math.inf
        self._model: str | None = None
        self._provider: str | None = None
        self._texts: list[str] = []  # of the latest step
        self._fault: Reply | None = None
        self._logged_error = ""
        self._give_up_at = math.inf  # on a retry that has not begun by then
        self._denied = ""

    # The events, on stdout

    def feed(self, event: Event) -> None:
        self._has_started = True
        self._session = event.get("sessionID") or self._session
        kind = event.get("type")
        part = event.get("part") or {}
        if kind == "step_start":
            self._is_answering = True
            self._texts = []
        elif kind == "text" and not part.get("synthetic"):
            self._texts.append(part["text"])
            self._call.said(part["text"])
        elif kind == "tool_use":
            self._on_tool(part)
        elif kind == "step_finish":
            self._on_step_finish(part)
        elif kind == "error":
            self._on_error(event["error"])

    def _on_tool(self, part: Event) -> None:
        """A tool's call is reported only when it has ended."""
        state = part["state"]
        has_failed = state["status"] == "error"
        result = state.get("error", "") if has_failed else state.get("output", "")
        subagents = 1 if part["tool"] == "task" and not has_failed else 0
        started = state["time"]["start"] / 1000
        self._call.tool_started(part["callID"], part["tool"], state.get("input"), subagents, at=started)
        self._call.tool_ended(part["callID"], result, has_failed)
        if subagents:
            self._has_delegated = True
        if has_failed and result.startswith(_DENIAL) and self._call.tools == "all":
            self._denied = f'opencode was denied {part["tool"]}. Lift the "deny" under "permission" in opencode.json'

    def _on_step_finish(self, part: Event) -> None:
        self._is_answering = False
        self._finished_steps += 1
        self._fault = None
        tokens = part["tokens"]
        output = tokens["output"] + tokens["reasoning"]
        usage = Usage(tokens["input"], output, tokens["cache"]["read"], tokens["cache"]["write"], part["cost"])
        self._call.spent(usage, self._model, self._provider)

    def _on_error(self, error: Event) -> None:
        data = error.get("data") or {}
        message = data.get("message") or error.get("name", "")
        if error.get("name") == "ContextOverflowError":
            self._on_overflow(message)
        elif error.get("name") == "ProviderAuthError":
            self._fault = Reply("refused", error=one_line(message, 400))
        elif "ref" in data:  # the message only refers to the log
            self._fault = self._fault or Reply("failed")
        else:
            self._fault = _provider_fault(message, data)

    def _on_overflow(self, message: str) -> None:
        """opencode now sums the conversation up and tries again. It would do so for ever, paying for each summary."""
        self._fault = Reply("failed", error=one_line(f"the context window is full: {message}", 400))
        has_only_summed_up = self._finished_steps - self._steps_at_last_overflow <= 1
        if has_only_summed_up:
            self._call.abandon()
        self._steps_at_last_overflow = self._finished_steps

    # The log, on stderr

    def _on_log_line(self, line: bytes) -> None:
        if not line.startswith(b"timestamp="):
            self._call.errors.write(line + b"\n")
            return
        pairs = _LOG_FIELD.findall(line.decode(errors="replace"))
        fields = {name: quoted or bare for name, quoted, bare in pairs}
        message = fields.get("message")
        if message == "stream":
            self._on_request(fields)
        elif message == "stream error":
            self._logged_error = fields.get("error.error", "")
            self._give_up_at = time.monotonic() + LONGEST_RETRY_SECONDS
            self._call.request.show("tool", f"retrying: {one_line(self._logged_error)}")
        elif fields.get("level") == "ERROR" and "error" in fields:  # a failure that is not retried
            self._logged_error = fields["error"]
            self._give_up_at = math.inf
        elif message == "disposing instance":
            self._call.finished()

    def _on_request(self, fields: dict[str, str]) -> None:
        self._has_started = True
        self._give_up_at = math.inf
        self._call.unfinished()
        self._session = self._session or fields.get("session.id")
        if fields.get("session.id") == self._session:
            self._model = fields.get("modelID")
            self._provider = fields.get("providerID")

    # Between events, and at the end

    def poll(self) -> None:
        now = time.monotonic()
        if now >= self._give_up_at:
            self._fault = from_provider(self._logged_error, retried=True)
            self._call.abandon()
        if now >= self._next_poll:
            self._next_poll = now + _POLL_INTERVAL_SECONDS
            self._count_subagents()

    def _count_subagents(self) -> None:
        if self._session:
            self._call.spent(self._subagents.new_usage(self._session))

    def close(self) -> None:
        self.log.close()
        self._count_subagents()
        # A request's usage is reported only when its tools have ended.
        if self._is_answering or self._has_missed_subagents():
            self._call.spent(Usage(partial=True))

    def _has_missed_subagents(self) -> bool:
        return self._has_delegated and not self._subagents.were_found

    def reply(self, code: int | None) -> Reply:
        errors = plain(self._call.errors.text())
        if not self._has_started and "Session not found" in errors:
            return Reply("failed", error=f"opencode no longer has the conversation {self._call.session}")
        reply = self._outcome(code, errors)
        is_uncounted = self._has_missed_subagents()
        reply = reply._replace(denied=self._denied, is_uncounted=is_uncounted)
        return with_session(reply, self._session)

    def _outcome(self, code: int | None, errors: str) -> Reply:
        """The exit status is 1 also after an error that opencode has overcome, so the last event decides."""
        if self._fault:
            return self._fault if self._fault.error else from_provider(self._logged_error or errors)
        was_killed = code is not None and code not in (0, 1)
        if self._finished_steps and not (self._is_answering or was_killed):
            return Reply("ok", "\n".join(self._texts))
        if errors.startswith(_USAGE_HELP) or "--format" in errors:  # it prints its help, and does not name the flag
            arguments = " ".join(self._call.users_arguments())
            return Reply("refused", error=f"opencode does not take these arguments, or is too old: {arguments}")
        return from_stderr(errors, code, self._has_started)


def _provider_fault(message: str, data: Event) -> Reply:
    """The body of the response has the provider's code, such as insufficient_quota, which the message leaves out."""
    details = f"{message} {data.get('responseBody') or ''}"
    fault = from_provider(details, data.get("statusCode"), bool(data.get("isRetryable")))
    headers = data.get("responseHeaders") or {}
    if fault.status == "limited":
        with suppress(KeyError, ValueError):
            fault = fault._replace(retry_at=time.time() + float(headers["retry-after"]))
    return fault
