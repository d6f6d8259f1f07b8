"""Our side of the protocol: answer the agent's requests for permission, and report its updates to the call."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from acp import schema
from acp.connection import StreamEvent

from untilgreen.agents.call import Call, Event
from untilgreen.core import Usage
from untilgreen.system import key_for

_KINDS_THAT_ONLY_READ = ("read", "search", "think")


@dataclass
class Turn:
    """What has come in answer to one prompt."""

    chunks: list[str] = field(default_factory=list)  # of the last message
    has_used_tools: bool = False
    has_usage_update: bool = False
    was_billed: bool = False
    usage: Event | None = None  # from the response

    @property
    def text(self) -> str:
        return "".join(self.chunks)


class Client:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._session: str | None = None  # set at the first prompt: earlier updates only replay an old conversation
        self.turn = Turn()
        self.has_worked = False
        self.has_used_tools = False
        self.has_reported_cost = False
        self._is_in_a_message = False
        self._message_id: str | None = None
        self._tools: dict[str, Event] = {}  # the fields so far of each call that has not ended
        self._failure: Exception | None = None

    def begin_turn(self, session: str) -> None:
        self._session = session
        self.turn = Turn()

    def end_turn(self) -> None:
        self.end_message()
        usage = _tokens_in(self.turn.usage)
        if usage.tokens:
            self.turn.was_billed = True
            self._call.spent(usage)

    def end_message(self) -> None:
        if self._is_in_a_message:
            self._is_in_a_message = False
            self._call.said(self.turn.text)

    def raise_any_failure(self) -> None:
        """The SDK would only log an error of ours, such as a full disk, and go on."""
        failure = self._failure
        self._failure = None
        if failure:
            raise failure

    # What the SDK calls

    def observe(self, event: StreamEvent) -> None:
        """Agents put a turn's tokens in the response, by a draft that the SDK's schema has dropped."""
        result = event.message.get("result")
        if isinstance(result, dict) and isinstance(result.get("usage"), dict):
            self.turn.usage = result["usage"]

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Answer at once. An answer for good is the last choice, because the agent may save it in its settings."""
        kinds = ("allow_once", "allow_always") if self._allows(tool_call) else ("reject_once",)
        for kind in kinds:
            for option in options:
                if option.kind == kind:
                    chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                    return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _allows(self, tool_call: schema.ToolCallUpdate) -> bool:
        if self._call.tools == "read":
            announced = self._tools.get(tool_call.tool_call_id, {})
            return (tool_call.kind or announced.get("kind")) in _KINDS_THAT_ONLY_READ
        return self._call.tools == "all"

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if session_id != self._session:
            return
        try:
            if isinstance(update, schema.AgentMessageChunk):
                self._on_chunk(update)
            elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
                self._on_tool(update)
            elif isinstance(update, schema.UsageUpdate):
                self._on_usage(session_id, update.cost)
        except Exception as error:
            self._failure = error

    def _on_chunk(self, chunk: schema.AgentMessageChunk) -> None:
        if not isinstance(chunk.content, schema.TextContentBlock):
            return
        if chunk.message_id != self._message_id:
            self.end_message()
        if not self._is_in_a_message:
            self.turn.chunks = []
        self.has_worked = True
        self._is_in_a_message = True
        self._message_id = chunk.message_id
        self.turn.chunks.append(chunk.content.text)

    def _on_tool(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        """Each update of a tool's call has only the fields that have changed."""
        call_id = update.tool_call_id
        is_new = call_id not in self._tools
        if is_new:
            self.end_message()
        self.has_worked = True
        self.has_used_tools = True
        self.turn.has_used_tools = True
        tool = self._tools.setdefault(call_id, {})
        changes = update.model_dump(exclude_none=True)
        has_new_input = changes.get("raw_input", tool.get("raw_input")) != tool.get("raw_input")
        tool.update(changes)
        if is_new or has_new_input:
            name = tool.get("name") or tool.get("kind") or "tool"
            self._call.tool_started(call_id, name, tool.get("raw_input") or tool.get("title", ""))
        if update.status in ("completed", "failed"):
            del self._tools[call_id]
            self._call.tool_ended(call_id, _result_of(tool), update.status == "failed")

    def _on_usage(self, session: str, cost: schema.Cost | None) -> None:
        """The cost is the session's total, over earlier processes too, so a file keeps the part already counted."""
        self.turn.has_usage_update = True
        if cost is None or cost.currency.upper() != "USD":
            return
        note = f"acp-cost-{key_for(session)}"
        counted = 0.0
        with suppress(OSError, ValueError):
            counted = float((self._call.request.sessions / note).read_text())
        if cost.amount < counted:  # this agent counts afresh in each process
            counted = 0.0
        if cost.amount > counted:
            self.has_reported_cost = True
            self.turn.was_billed = True
            self._call.spent(Usage(cost=cost.amount - counted))
            self._call.session_note(note, repr(cost.amount))


def _result_of(tool: Event) -> str:
    texts = []
    for item in tool.get("content", []):
        if text := item.get("content", {}).get("text"):
            texts.append(text)
    if texts:
        return "\n".join(texts)
    output = tool.get("raw_output", "")
    return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)


def _tokens_in(usage: Event | None) -> Usage:
    """Agents differ on whether `inputTokens` includes the cache, so the input is taken to be the rest of the total."""
    counts = {name: count for name, count in (usage or {}).items() if isinstance(count, int) and count > 0}
    output = counts.get("outputTokens", 0)
    cache_read = counts.get("cachedReadTokens", 0)
    cache_write = counts.get("cachedWriteTokens", 0)
    rest = counts.get("totalTokens", 0) - output - cache_read - cache_write
    uncached = rest if rest >= 0 else counts.get("inputTokens", 0)
    return Usage(uncached, output, cache_read, cache_write)
