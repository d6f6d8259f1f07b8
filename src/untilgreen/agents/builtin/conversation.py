"""The record of a run: the messages, in a form that suits any provider, and what each step cost."""

import json
from functools import reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple

from untilgreen.core import AgentError, Usage
from untilgreen.core.text import cost, one_line, tokens
from untilgreen.system import mask
from untilgreen.system.places import write_whole

Stop = Literal["finished", "step_cap", "repeating"]
_INTERRUPTED = "Interrupted: this call may not have run to its end."
_ACTION_INDENT = 33  # the last column of Answer.trace
_ACTION_WIDTH = 86


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON

    def parsed(self) -> dict[str, Any] | None:
        """Return the arguments if they are a JSON object, or else None."""
        try:
            value = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None

    def valid_arguments(self) -> str:
        """Give the arguments to send back. Some servers reject a conversation that holds malformed arguments."""
        return self.arguments if self.parsed() else "{}"


class Message(NamedTuple):
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    answers: str = ""  # the id of the call whose result this is
    failed: bool = False
    native: dict[str, Any] | None = None  # by provider: what it wants back unchanged, such as signed reasoning

    @property
    def flagged_text(self) -> str:
        """The text, for a format that has no flag for a tool's failure."""
        return f"Error: {self.text}" if self.failed else self.text


class Conversation:
    """The messages so far. A `path` is read at the start and replaced at each message, so a kill leaves it whole."""

    def __init__(self, path: Path | None = None) -> None:
        self.messages: list[Message] = []
        self._path = path
        if path and path.exists():
            try:
                self.messages = [_from_json(line) for line in path.read_bytes().splitlines()]
            except (ValueError, TypeError):
                raise AgentError(f"{path} is not a saved conversation. Delete it to start afresh.") from None

    def add(self, message: Message) -> None:
        # Encode and decode the message: one lone surrogate would make every later request impossible to send.
        self.messages.append(_from_json(_to_json(message)))
        self._save()

    def restart(self) -> None:
        """Forget everything but the first message."""
        del self.messages[1:]
        self._save()

    def _save(self) -> None:
        if self._path:
            write_whole(self._path, mask(b"\n".join(map(_to_json, self.messages))))

    def ask(self, prompt: str) -> None:
        """Add the user's message. Providers reject a call with no result, so interrupted calls get a result."""
        unanswered: dict[str, ToolCall] = {}
        for message in self.messages:
            unanswered.update({call.id: call for call in message.calls})
            unanswered.pop(message.answers, None)
        for call_id in unanswered:
            self.add(Message("tool", _INTERRUPTED, answers=call_id, failed=True))
        is_retry = self.messages[-1:] == [Message("user", prompt)]  # after a failed request
        if not is_retry:
            self.add(Message("user", prompt))


def _to_json(message: Message) -> bytes:
    return json.dumps(message._asdict(), ensure_ascii=False).encode(errors="replace")


def _from_json(line: bytes) -> Message:
    message = Message(**json.loads(line))
    return message._replace(calls=tuple(map(ToolCall._make, message.calls)))


class Result(NamedTuple):
    call: ToolCall
    text: str
    status: Literal["ok", "failed", "declined"] = "ok"


class Step(NamedTuple):
    time: float  # when the request went out, in epoch seconds
    text: str
    usage: Usage
    results: list[Result]  # filled in as the calls run


class Answer(NamedTuple):
    text: str
    stop: Stop
    steps: list[Step]

    @property
    def usage(self) -> Usage:
        return reduce(Usage.plus, (step.usage for step in self.steps), Usage())

    def trace(self) -> str:
        """A table of the steps, safe to print. Shares are of the cost, or of the tokens where there is no price."""
        total = self.usage
        lines = [_trace_row("step", "tokens", "cost", "share", "action")]
        for number, step in enumerate(self.steps, 1):
            share = _share(step.usage, total)
            lines.append(_trace_row(str(number), tokens(step.usage), cost(step.usage), share, _actions(step)))
        lines.append(f"total {tokens(total):>8} {cost(total):>9}")
        return "\n".join(lines)


def _trace_row(step: str, token_count: str, price: str, share: str, action: str) -> str:
    figures = f"{step:<5} {token_count:>8} {price:>9} {share:>6}"
    return f"{figures}  {action}"


def _share(usage: Usage, total: Usage) -> str:
    part = usage.cost if total.cost else usage.tokens
    whole = total.cost or total.tokens
    return f"{part / whole:.0%}" if part and whole else "-"


def _actions(step: Step) -> str:
    """Describe the step's calls and their results, one on each line of the table's last column."""
    lines = []
    for call, text, status in step.results:
        lines.append(one_line(f"{call.name} {call.arguments}", _ACTION_WIDTH))
        lines.append(one_line(f"-> {status}: {text}", _ACTION_WIDTH))
    next_line = "\n" + " " * _ACTION_INDENT
    return next_line.join(lines or ["reply"])
