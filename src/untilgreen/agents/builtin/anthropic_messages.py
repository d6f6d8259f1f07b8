"""Anthropic's Messages format, with prompt caching."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from untilgreen.agents.builtin.conversation import Message, ToolCall
from untilgreen.agents.builtin.models import Endpoint
from untilgreen.agents.builtin.providers import (
    MISSHAPEN,
    Turn,
    model_error,
    raise_reported,
    skip_long_waits,
    stated_cost,
)
from untilgreen.agents.builtin.tools import Tool
from untilgreen.core import AgentError, Usage

MAX_OUTPUT_TOKENS = 16_000  # Anthropic's API requires a figure, and its SDK refuses much more without streaming
_CACHE = {"cache_control": {"type": "ephemeral"}}


class AnthropicMessages:
    def __init__(self, endpoint: Endpoint) -> None:
        from anthropic import Anthropic, AnthropicError, DefaultHttpxClient

        self.name, self._failures = endpoint.name, (AnthropicError, *MISSHAPEN)
        http = DefaultHttpxClient(event_hooks={"response": [skip_long_waits]})
        try:
            self._client = Anthropic(api_key=endpoint.stand_in_key, base_url=endpoint.base_url, http_client=http)
        except AnthropicError as error:  # a profile that cannot be read; its message names the cure
            raise AgentError(str(error)) from error

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        request: dict[str, Any] = {"model": self.name, "max_tokens": MAX_OUTPUT_TOKENS}
        request["messages"] = _messages(messages)
        if system:  # this mark covers the tools too, and serves every conversation that starts afresh
            request["system"] = [{"type": "text", "text": system, **_CACHE}]
        if tools:
            request["tools"] = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools]
            request["tool_choice"] = {"type": "auto" if may_call else "none"}
        try:
            return _turn(self._client.messages.create(**request).to_dict(mode="json", warnings=False))
        except self._failures as error:
            raise model_error(error, self._client.base_url) from error


def _messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The messages in the API's form: roles alternate, and all the results of one turn travel in one user message."""
    blocks = [("assistant" if m.role == "assistant" else "user", block) for m in messages for block in _blocks(m)]
    wire: list[dict[str, Any]] = [
        {"role": role, "content": [block for _, block in run]} for role, run in groupby(blocks, lambda pair: pair[0])
    ]
    # The newest mark writes the cache. The one before it reads the last request's, however many blocks lie between.
    for message in wire[::-2][:2]:
        message["content"][-1] = {**message["content"][-1], **_CACHE}
    return wire


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.answers, "content": message.text}
        return [{**result, "is_error": message.failed}]
    blocks = (message.native or {}).get("anthropic") or [
        {"type": "text", "text": message.text},
        *({"type": "tool_use", "id": c.id, "name": c.name, "input": c.parsed() or {}} for c in message.calls),
    ]
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]  # blank text is rejected


def _turn(reply: dict[str, Any]) -> Turn:
    raise_reported(reply.get("error"))
    blocks, counts = reply["content"], reply.get("usage")
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [ToolCall(b["id"], b["name"], json.dumps(b["input"])) for b in blocks if b["type"] == "tool_use"]
    reasoned = any("thinking" in block["type"] for block in blocks)
    message = Message("assistant", text, tuple(calls), native={"anthropic": blocks} if reasoned else None)
    keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage = Usage(*map(counts.get, keys))._replace(cost=stated_cost(counts)) if counts else Usage(partial=True)
    return Turn(message, usage, reply.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"))
