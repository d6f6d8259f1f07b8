"""Talk to a model through its provider's SDK. Only the SDK in use is imported."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import groupby
from typing import Any, NamedTuple

from untilgreen.agents.builtin.conversation import Message, ToolCall
from untilgreen.agents.builtin.models import Endpoint
from untilgreen.agents.builtin.tools import Tool
from untilgreen.core import AgentError, Usage, one_line

MAX_OUTPUT_TOKENS = 16_000  # Anthropic's API requires a figure, and its SDK refuses much more without streaming
LONGEST_SDK_WAIT_SECONDS = 30
_CACHE = {"cache_control": {"type": "ephemeral"}}
# What reading a reply raises when the server answered 200 with something else, such as a web page.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


class Turn(NamedTuple):
    message: Message
    usage: Usage
    cut_off: bool = False  # by the token limit


class ModelError(AgentError):
    """A request failed, after the SDK's own retries."""

    def __init__(self, message: str, status: int | None = None, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_at = status, retry_at


class AnthropicMessages:
    """Anthropic's Messages format, with prompt caching."""

    def __init__(self, endpoint: Endpoint) -> None:
        from anthropic import Anthropic, AnthropicError, DefaultHttpxClient

        self.name, self._failures = endpoint.name, (AnthropicError, *_MISSHAPEN)
        http = DefaultHttpxClient(event_hooks={"response": [_skip_long_waits]})
        try:
            self._client = Anthropic(api_key=endpoint.stand_in_key, base_url=endpoint.base_url, http_client=http)
        except AnthropicError as error:  # a profile that cannot be read; its message names the cure
            raise AgentError(str(error)) from error

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        request: dict[str, Any] = {"model": self.name, "max_tokens": MAX_OUTPUT_TOKENS}
        request["messages"] = _anthropic_messages(messages)
        if system:  # this mark covers the tools too, and serves every conversation that starts afresh
            request["system"] = [{"type": "text", "text": system, **_CACHE}]
        if tools:
            request["tools"] = [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in tools]
            request["tool_choice"] = {"type": "auto" if may_call else "none"}
        try:
            return _anthropic_turn(self._client.messages.create(**request).to_dict(mode="json", warnings=False))
        except self._failures as error:
            raise _model_error(error, self._client.base_url) from error


def _anthropic_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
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


def _anthropic_turn(reply: dict[str, Any]) -> Turn:
    blocks, counts = reply["content"], reply.get("usage")
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [ToolCall(b["id"], b["name"], json.dumps(b["input"])) for b in blocks if b["type"] == "tool_use"]
    reasoned = any("thinking" in block["type"] for block in blocks)
    message = Message("assistant", text, tuple(calls), native={"anthropic": blocks} if reasoned else None)
    keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage = Usage(*(counts.get(key) for key in keys)) if counts else Usage(partial=True)
    return Turn(message, usage, reply.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"))


class OpenAIChat:
    """OpenAI's Chat Completions format, which DeepSeek, Ollama and llama.cpp speak too."""

    def __init__(self, endpoint: Endpoint) -> None:
        from openai import DefaultHttpxClient, OpenAI, OpenAIError

        self.name, self._failures = endpoint.name, (OpenAIError, *_MISSHAPEN)
        http = DefaultHttpxClient(event_hooks={"response": [_skip_long_waits]})
        self._client = OpenAI(api_key=endpoint.stand_in_key, base_url=endpoint.base_url, http_client=http)

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        opening = [{"role": "system", "content": system}] if system else []
        request: dict[str, Any] = {"model": self.name, "messages": [*opening, *map(_openai_message, messages)]}
        if tools:
            functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in tools]
            request["tools"] = [{"type": "function", "function": function} for function in functions]
            request["tool_choice"] = "auto" if may_call else "none"
        try:
            return _openai_turn(self._client.chat.completions.create(**request).to_dict(mode="json", warnings=False))
        except self._failures as error:
            raise _model_error(error, self._client.base_url) from error


def _openai_message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.text, **(message.native or {}).get("openai", {})}
    if message.role == "tool":  # the format has no flag for a failure
        wire.update(tool_call_id=message.answers, content=f"Error: {message.text}" if message.failed else message.text)
    for call in message.calls:
        # Some servers parse earlier calls again, and would reject the whole conversation for a malformed one.
        function = {"name": call.name, "arguments": call.arguments if call.parsed() else "{}"}
        wire.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
    return wire


def _openai_turn(reply: dict[str, Any]) -> Turn:
    choice = reply["choices"][0]
    said = choice["message"]
    # DeepSeek refuses to go on after a tool call unless it gets its reasoning back.
    native = {"openai": {key: said[key] for key in ("reasoning_content",) if said.get(key) is not None}}
    calls = tuple(map(_openai_call, said.get("tool_calls") or ()))
    message = Message("assistant", (said.get("content") or said.get("refusal") or "").strip(), calls, native=native)
    return Turn(message, _openai_usage(reply.get("usage")), choice.get("finish_reason") == "length")


def _openai_call(call: dict[str, Any]) -> ToolCall:
    """Read a tool call. Local servers may leave out the id, or send the arguments as an object."""
    arguments = call["function"].get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(call.get("id") or f"call_{os.urandom(6).hex()}", call["function"].get("name") or "unnamed", text)


def _openai_usage(counts: dict[str, Any] | None) -> Usage:
    if not counts or counts.get("prompt_tokens") is None:
        return Usage(partial=True)
    details = counts.get("prompt_tokens_details") or {}
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Usage(counts["prompt_tokens"] - (read or 0) - (written or 0), counts.get("completion_tokens"), read, written)


def _model_error(error: Any, server: Any) -> ModelError:
    """Put an SDK's exception in our terms. The two SDKs shape theirs alike."""
    if status := getattr(error, "status_code", None):
        detail = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
        if isinstance(detail, dict) and "message" in detail:
            kinds = sorted({f"({detail[key]})" for key in ("type", "code") if isinstance(detail.get(key), str)})
            detail = " ".join([str(detail["message"]), *kinds])
        return ModelError(one_line(f"{status} {detail or error}", 400), status, _retry_at(error.response))
    address = server.copy_with(userinfo=b"", query=None)
    cause = "its reply is not in the provider's format" if isinstance(error, _MISSHAPEN) else error.__cause__ or error
    return ModelError(f"No answer from {address}: {one_line(str(cause))}. Check the server and the base URL.")


def _skip_long_waits(response: Any) -> None:
    """An HTTP hook that leaves a long wait to the caller: an SDK may sleep through any Retry-After, unseen."""
    if (_retry_at(response) or 0) > time.time() + LONGEST_SDK_WAIT_SECONDS:
        response.headers["x-should-retry"] = "false"


def _retry_at(response: Any) -> float | None:
    value = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return time.time() + float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp()
    return None
