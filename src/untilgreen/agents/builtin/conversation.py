"""What was said, in a form that belongs to neither provider."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from untilgreen.core.errors import AgentError
from untilgreen.system.places import write_whole
from untilgreen.system.secrets import mask


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON

    def parsed(self) -> dict[str, Any] | None:
        """The arguments if they are a JSON object, or else None."""
        try:
            value = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


class Message(NamedTuple):
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    answers: str = ""  # the id of the call whose result this is
    failed: bool = False
    native: dict[str, Any] | None = None  # by provider: what it wants back unchanged, such as signed reasoning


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
        # By way of UTF-8: one lone surrogate would make every later request impossible to send.
        self.messages.append(_from_json(_to_json(message)))
        self._save()

    def restart(self) -> None:
        """Forget all but the first message."""
        del self.messages[1:]
        self._save()

    def _save(self) -> None:
        if self._path:
            write_whole(self._path, mask(b"\n".join(map(_to_json, self.messages))))

    def ask(self, prompt: str) -> None:
        """Add the user's message. Providers reject a call with no result, so any that a kill left open gets one."""
        unanswered: dict[str, ToolCall] = {}
        for message in self.messages:
            unanswered.update({call.id: call for call in message.calls})
            unanswered.pop(message.answers, None)
        for call_id in unanswered:
            self.add(Message("tool", "Interrupted: this call may not have run to its end.", (), call_id, failed=True))
        if self.messages[-1:] != [Message("user", prompt)]:  # a second try after a failed request
            self.add(Message("user", prompt))


def _to_json(message: Message) -> bytes:
    return json.dumps(message._asdict(), ensure_ascii=False).encode(errors="replace")


def _from_json(line: bytes) -> Message:
    message = Message(**json.loads(line))
    return message._replace(calls=tuple(map(ToolCall._make, message.calls)))
