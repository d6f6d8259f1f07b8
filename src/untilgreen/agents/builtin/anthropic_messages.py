"""Anthropic's Messages format, with prompt caching."""

import json
from collections.abc import Sequence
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
_TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")

Json = dict[str, Any]


class AnthropicMessages:
    def __init__(self, endpoint: Endpoint) -> None:
        from anthropic import Anthropic, AnthropicError, DefaultHttpxClient

        self.name = endpoint.name
        self._failures = (AnthropicError, *MISSHAPEN)
        http = DefaultHttpxClient(event_hooks={"response": [skip_long_waits]})
        try:
            self._client = Anthropic(api_key=endpoint.stand_in_key, base_url=endpoint.base_url, http_client=http)
        except AnthropicError as error:  # a profile that cannot be read; its message names the cure
            raise AgentError(str(error)) from error

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        request: Json = {"model": self.name, "max_tokens": MAX_OUTPUT_TOKENS, "messages": _encode_messages(messages)}
        if system:  # this cache mark covers the tools too, and serves every conversation that starts afresh
            request["system"] = [{"type": "text", "text": system, **_CACHE}]
        if tools:
            request["tools"] = [_encode_tool(tool) for tool in tools]
            request["tool_choice"] = {"type": "auto" if may_call else "none"}
        try:
            response = self._client.messages.create(**request)
            return _decode_turn(response.to_dict(mode="json", warnings=False))
        except self._failures as error:
            raise model_error(error, self._client.base_url) from error


def _encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}


def _encode_messages(messages: Sequence[Message]) -> list[Json]:
    """Put the messages in the API's form: roles alternate, and all the results of one turn share one user message."""
    encoded: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        for block in _encode_blocks(message):
            if not encoded or encoded[-1]["role"] != role:
                encoded.append({"role": role, "content": []})
            encoded[-1]["content"].append(block)
    # The mark on the last user message writes the cache. The mark on the user message before reads what the previous
    # request wrote, however many blocks lie between.
    user_messages_newest_first = encoded[::-2]
    for user_message in user_messages_newest_first[:2]:
        blocks = user_message["content"]
        blocks[-1] = blocks[-1] | _CACHE
    return encoded


def _encode_blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.answers, "content": message.text}
        return [{**result, "is_error": message.failed}]
    native = message.native or {}
    blocks = native.get("anthropic")
    if not blocks:
        blocks = [{"type": "text", "text": message.text}]
        blocks += [_encode_call(call) for call in message.calls]
    return [block for block in blocks if not _is_blank_text(block)]  # the API rejects blank text


def _encode_call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed() or {}}


def _is_blank_text(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def _decode_turn(reply: Json) -> Turn:
    raise_reported(reply.get("error"))
    blocks = reply["content"]
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    calls = tuple(_decode_call(block) for block in blocks if block["type"] == "tool_use")
    has_thinking = any("thinking" in block["type"] for block in blocks)
    message = Message("assistant", text, calls, native={"anthropic": blocks} if has_thinking else None)
    cut_off = reply.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")
    return Turn(message, _decode_usage(reply.get("usage")), cut_off, _refusal_in(reply))


def _refusal_in(reply: Json) -> str:
    if reply.get("stop_reason") != "refusal":
        return ""
    details = reply.get("stop_details") or {}
    parts = ("refusal", details.get("category"), details.get("explanation"))
    return ": ".join(filter(None, parts))


def _decode_call(block: Json) -> ToolCall:
    return ToolCall(block["id"], block["name"], json.dumps(block["input"]))


def _decode_usage(counts: Json | None) -> Usage:
    if not counts:
        return Usage(partial=True)
    uncached, output, cache_read, cache_write = (counts.get(name) for name in _TOKEN_COUNTS)
    return Usage(uncached, output, cache_read, cache_write, stated_cost(counts))
