"""OpenAI's Chat Completions format, which DeepSeek, Ollama and llama.cpp speak too."""

import json
import os
from collections.abc import Sequence
from typing import Any

import openai

from untilgreen.agents.builtin.conversation import Message, ToolCall
from untilgreen.agents.builtin.failures import MISSHAPEN, model_error, skip_long_waits
from untilgreen.agents.builtin.models import Endpoint, Turn
from untilgreen.agents.builtin.tools import Tool
from untilgreen.core.usage import Usage


class OpenAIChat:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name = endpoint.name
        http = openai.DefaultHttpxClient(event_hooks={"response": [skip_long_waits]})
        self._client = openai.OpenAI(api_key=endpoint.stand_in_key, base_url=endpoint.base_url, http_client=http)

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        opening = [{"role": "system", "content": system}] if system else []
        request: dict[str, Any] = {"model": self.name, "messages": [*opening, *map(_wire, messages)]}
        if tools:
            functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in tools]
            request["tools"] = [{"type": "function", "function": function} for function in functions]
            request["tool_choice"] = "auto" if may_call else "none"
        try:
            return _turn(self._client.chat.completions.create(**request).to_dict(mode="json", warnings=False))
        except (openai.OpenAIError, *MISSHAPEN) as error:
            raise model_error(error, self._client.base_url) from error


def _wire(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.text, **(message.native or {}).get("openai", {})}
    if message.role == "tool":  # the format has no flag for a failure
        wire.update(tool_call_id=message.answers, content=f"Error: {message.text}" if message.failed else message.text)
    for call in message.calls:
        # Some servers parse earlier calls again, and would reject the whole conversation for a malformed one.
        function = {"name": call.name, "arguments": call.arguments if call.parsed() else "{}"}
        wire.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
    return wire


def _turn(reply: dict[str, Any]) -> Turn:
    choice = reply["choices"][0]
    said = choice["message"]
    # DeepSeek refuses to go on after a tool call unless it gets its reasoning back.
    native = {"openai": {key: said[key] for key in ("reasoning_content",) if said.get(key) is not None}}
    calls = tuple(map(_call, said.get("tool_calls") or ()))
    message = Message("assistant", (said.get("content") or said.get("refusal") or "").strip(), calls, native=native)
    return Turn(message, _usage(reply.get("usage")), choice.get("finish_reason") == "length")


def _call(call: dict[str, Any]) -> ToolCall:
    """Read a tool call. Local servers may leave out the id, or send the arguments as an object."""
    arguments = call["function"].get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(call.get("id") or f"call_{os.urandom(6).hex()}", call["function"].get("name") or "unnamed", text)


def _usage(counts: dict[str, Any] | None) -> Usage:
    if not counts or counts.get("prompt_tokens") is None:
        return Usage(partial=True)
    details = counts.get("prompt_tokens_details") or {}
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Usage(counts["prompt_tokens"] - (read or 0) - (written or 0), counts.get("completion_tokens"), read, written)
