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
    opening = [{"role": "system", "content": system}] if system else []
    request: dict[str, Any] = {"model": model, "messages": [*opening, *map(_message, messages)]}
    if tools:
        functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in tools]
        request["tools"] = [{"type": "function", "function": function} for function in functions]
        request["tool_choice"] = "auto" if may_call else "none"
    return _turn(client.chat.completions.create(**request).to_dict(mode="json", warnings=False))


def _message(message: Message) -> dict[str, Any]:
    native = message.native or {}
    wire: dict[str, Any] = {"role": message.role, "content": message.flagged_text, **native.get("openai", {})}
    if message.role == "tool":
        wire["tool_call_id"] = message.answers
    for at, call in enumerate(message.calls):
        function = {"name": call.name, "arguments": call.valid_arguments()}
        reasoning = native["openai_calls"][at] if "openai_calls" in native else {}
        wire.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function, **reasoning})
    return wire


def _turn(reply: dict[str, Any]) -> Turn:
    raise_reported(reply.get("error"), generating=bool(reply.get("error") and reply.get("choices")))
    choice = reply["choices"][0]
    raise_reported(choice.get("error"), generating=choice.get("finish_reason") == "error")
    said = choice["message"]
    calls = said.get("tool_calls") or ()
    native = {"openai": _reasoning(said), "openai_calls": list(map(_reasoning, calls))}
    text = (said.get("content") or said.get("refusal") or "").strip()
    message = Message("assistant", text, tuple(map(_call, calls)), native=native)
    return Turn(message, usage_of(reply.get("usage"), "prompt", "completion"), choice.get("finish_reason") == "length")


def _reasoning(part: dict[str, Any]) -> dict[str, Any]:
    return {key: part[key] for key in _REASONING if part.get(key) is not None}


def _call(call: dict[str, Any]) -> ToolCall:
    """Read a tool call. Local servers may leave out the id, or send the arguments as an object."""
    arguments = call["function"].get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(call.get("id") or f"call_{os.urandom(6).hex()}", call["function"].get("name") or "unnamed", text)


def usage_of(counts: dict[str, Any] | None, sent: str, received: str) -> Usage:
    """Read the usage in either of OpenAI's formats. They differ in their words for what was sent and received."""
    if not counts or counts.get(f"{sent}_tokens") is None:
        return Usage(partial=True)
    prompt, output = counts[f"{sent}_tokens"], counts.get(f"{received}_tokens")
    if counts.get("total_tokens"):  # Gemini bills its thinking as output, but counts it only here
        output = max(output or 0, counts["total_tokens"] - prompt)
    details = counts.get(f"{sent}_tokens_details") or {}
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Usage(prompt - (read or 0) - (written or 0), output, read, written, stated_cost(counts))
