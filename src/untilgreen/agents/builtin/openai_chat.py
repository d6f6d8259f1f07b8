"""OpenAI's Chat Completions format, which OpenRouter, Gemini, DeepSeek, Ollama and llama.cpp speak too."""

import json
import os
from collections.abc import Sequence
from typing import Any

from untilgreen.agents.builtin.conversation import Message, ToolCall
from untilgreen.agents.builtin.providers import Turn, raise_reported, stated_cost
from untilgreen.agents.builtin.tools import Tool
from untilgreen.core import Usage

# DeepSeek, OpenRouter and Gemini each refuse to go on after a tool call unless they get their reasoning back.
_REASONING = ("reasoning_content", "reasoning_details", "extra_content")


def send(
    client: Any, model: str, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool
) -> Turn:
    encoded = [_encode_message(message) for message in messages]
    if system:
        encoded.insert(0, {"role": "system", "content": system})
    request: dict[str, Any] = {"model": model, "messages": encoded}
    if tools:
        request["tools"] = [{"type": "function", "function": encode_function(tool)} for tool in tools]
        request["tool_choice"] = "auto" if may_call else "none"
    response = client.chat.completions.create(**request)
    return _decode_turn(response.to_dict(mode="json", warnings=False))


def encode_function(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def _encode_message(message: Message) -> dict[str, Any]:
    native = message.native or {}
    encoded: dict[str, Any] = {"role": message.role, "content": message.flagged_text}
    encoded.update(native.get("openai", {}))
    if message.role == "tool":
        encoded["tool_call_id"] = message.answers
    calls = []
    for index, call in enumerate(message.calls):
        function = {"name": call.name, "arguments": call.valid_arguments()}
        reasoning = native["openai_calls"][index] if "openai_calls" in native else {}
        calls.append({"id": call.id, "type": "function", "function": function, **reasoning})
    if calls:
        encoded["tool_calls"] = calls
    return encoded


def _decode_turn(reply: dict[str, Any]) -> Turn:
    if reply.get("error"):
        raise_reported(reply["error"], generating=bool(reply.get("choices")))
    choice = reply["choices"][0]
    finish_reason = choice.get("finish_reason") or ""
    raise_reported(choice.get("error"), generating=finish_reason == "error")
    usage = usage_of(reply.get("usage"), "prompt", "completion")
    if finish_reason.startswith("content_filter"):  # Gemini adds its own reason, and may send no message
        return Turn(Message("assistant", ""), usage, refusal=finish_reason)
    message = choice["message"]
    refusal = message.get("refusal") or ""
    return Turn(_decode_message(message), usage, cut_off=finish_reason == "length", refusal=refusal)


def _decode_message(message: dict[str, Any]) -> Message:
    text = message.get("content") or ""
    raw_calls = message.get("tool_calls") or ()
    calls = tuple(_decode_call(call) for call in raw_calls)
    native = {"openai": _reasoning(message), "openai_calls": [_reasoning(call) for call in raw_calls]}
    return Message("assistant", text.strip(), calls, native=native)


def _reasoning(part: dict[str, Any]) -> dict[str, Any]:
    return {key: part[key] for key in _REASONING if part.get(key) is not None}


def _decode_call(call: dict[str, Any]) -> ToolCall:
    """Read a tool call. Local servers may leave out the id, or send the arguments as an object."""
    call_id = call.get("id") or f"call_{os.urandom(6).hex()}"
    name = call["function"].get("name") or "unnamed"
    arguments = call["function"].get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    return ToolCall(call_id, name, arguments)


def usage_of(counts: dict[str, Any] | None, input_word: str, output_word: str) -> Usage:
    """Read the usage in either of OpenAI's formats, which differ in their words for input and output."""
    if not counts or counts.get(f"{input_word}_tokens") is None:
        return Usage(partial=True)
    all_input = counts[f"{input_word}_tokens"]
    output = counts.get(f"{output_word}_tokens")
    if counts.get("total_tokens"):  # Gemini bills its thinking as output, but counts it only in the total
        output = max(output or 0, counts["total_tokens"] - all_input)
    details = counts.get(f"{input_word}_tokens_details") or {}
    cache_read = details.get("cached_tokens")
    cache_write = details.get("cache_write_tokens")
    uncached = all_input - (cache_read or 0) - (cache_write or 0)
    return Usage(uncached, output, cache_read, cache_write, stated_cost(counts))
