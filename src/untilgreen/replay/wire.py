"""The three wire formats: OpenAI chat completions, Anthropic Messages and OpenAI Responses."""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]
Encoded = tuple[Json, list[Json]]  # the whole response, and the same as a stream of events


class Answer(NamedTuple):
    model: str
    text: str
    calls: list[tuple[str, Any]]  # tool and arguments; a string is sent as it is
    usage: tuple[int, ...]  # input, output, cache read, cache write
    finish: str | None  # "length" is translated for each format; anything else is sent as it is


# Requests


def tools_in(body: Json) -> list[str]:
    tools = list(body.get("tools") or [])
    for item in body.get("input") or []:  # Codex offers tools there too
        if isinstance(item, dict):
            tools += item.get("tools") or []
    return [tool.get("function", tool).get("name") or tool["type"] for tool in tools]


def messages_in(body: Json) -> list[tuple[str, str]]:
    """List the whole conversation as (role, text). A tool call becomes the assistant's text `name arguments`."""
    messages = list(_parts("system", body.get("system") or body.get("instructions")))
    items: Any = body.get("messages") or body.get("input") or []
    if isinstance(items, str):
        return [*messages, ("user", items)]
    for item in items:
        messages += _messages_of(item)
    return messages


def _messages_of(item: Json) -> list[tuple[str, str]]:
    """Read one item of a conversation. An item may hold both tool results and the user's text."""
    role = item.get("role", "assistant").replace("developer", "system")
    blocks = item.get("content") if "role" in item else [item]
    calls = [call["function"] for call in item.get("tool_calls") or []]
    texts_by_role: dict[str, list[str]] = {}
    for speaker, text in [*_parts(role, blocks), *_parts(role, calls)]:
        texts_by_role.setdefault(speaker, []).append(text)
    return [(speaker, "\n".join(texts)) for speaker, texts in texts_by_role.items()]


def _parts(role: str, content: str | list[Json] | None) -> Iterator[tuple[str, str]]:
    if isinstance(content, str):
        content = [{"text": content}]
    for block in content or []:
        if block.get("type", "").endswith(("tool_result", "call_output")):
            result = block.get("content") or block.get("output")
            yield "tool", "\n".join(text for _, text in _parts(role, result))
        elif "name" in block:
            arguments = block.get("arguments", block.get("input"))
            yield role, f"{block['name']} {_raw(arguments)}"
        elif block.get("text"):
            yield role, block["text"]


# Responses


def chat_completion(answer: Answer) -> Encoded:
    message: Json = {"role": "assistant", "content": answer.text or None}
    if answer.calls:
        message["tool_calls"] = [_chat_call(index, *call) for index, call in enumerate(answer.calls)]
    finish = answer.finish or ("tool_calls" if answer.calls else "stop")
    usage = _openai_usage(answer, "prompt", "completion")
    common = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": answer.model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = {**common, "object": "chat.completion", "choices": [choice], "usage": usage}

    content_chunk = {**common, "choices": [{"index": 0, "delta": message, "finish_reason": None}]}
    finish_chunk = {**common, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    usage_chunk = {**common, "choices": [], "usage": usage}
    return whole, [content_chunk, finish_chunk, usage_chunk]


def _chat_call(index: int, name: str, arguments: Any) -> Json:
    function = {"name": name, "arguments": _raw(arguments)}
    return {"index": index, "id": _id("call"), "type": "function", "function": function}


def _openai_usage(answer: Answer, input_word: str, output_word: str) -> Json:
    """Write the usage in either of OpenAI's formats, which differ in their words for input and output."""
    uncached, output, cache_read, cache_write = answer.usage
    details = {"cached_tokens": cache_read, "cache_write_tokens": cache_write}
    return {
        f"{input_word}_tokens": uncached + cache_read + cache_write,
        f"{input_word}_tokens_details": details,
        f"{output_word}_tokens": output,
        "total_tokens": sum(answer.usage),
    }


def anthropic_message(answer: Answer) -> Encoded:
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage = dict(zip(names, answer.usage, strict=True))
    blocks: list[Json] = []
    if answer.text:
        blocks.append({"type": "text", "text": answer.text})
    for name, arguments in answer.calls:
        blocks.append({"type": "tool_use", "id": _id("toolu"), "name": name, "input": arguments})
    stop = {"stop_reason": _anthropic_stop_reason(answer), "stop_sequence": None}
    common = {"id": _id("msg"), "type": "message", "role": "assistant", "model": answer.model}
    whole = {**common, "content": blocks, **stop, "usage": usage}

    opening: Json = {**common, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        events += _anthropic_block_events(index, block)
    events.append({"type": "message_delta", "delta": stop, "usage": usage})
    events.append({"type": "message_stop"})
    return whole, events


def _anthropic_stop_reason(answer: Answer) -> str:
    if answer.finish == "length":
        return "max_tokens"
    return answer.finish or ("tool_use" if answer.calls else "end_turn")


def _anthropic_block_events(index: int, block: Json) -> Iterator[Json]:
    if block["type"] == "text":
        empty_block = {**block, "text": ""}
        delta = {"type": "text_delta", "text": block["text"]}
    else:
        empty_block = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": _raw(block["input"])}
    yield {"type": "content_block_start", "index": index, "content_block": empty_block}
    yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def openai_response(answer: Answer) -> Encoded:
    items: list[Json] = []
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": content})
    items += [_response_call(tool, arguments) for tool, arguments in answer.calls]
    usage = _openai_usage(answer, "input", "output")
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    status = "incomplete" if answer.finish else "completed"
    common = {"id": _id("resp"), "object": "response", "model": answer.model}
    whole: Json = {**common, "status": status, "output": items, "usage": usage}
    if answer.finish:
        reason = "max_output_tokens" if answer.finish == "length" else answer.finish
        whole["incomplete_details"] = {"reason": reason}

    opening = {**common, "status": "in_progress", "output": []}
    events: list[Json] = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{status}", "response": whole})
    return whole, events


def _response_call(tool: str, arguments: Any) -> Json:
    namespace, _, name = tool.rpartition(".")
    call = {"id": _id("fc"), "call_id": _id("call"), "name": name}
    if namespace:
        call["namespace"] = namespace
    if isinstance(arguments, str):
        return {**call, "type": "custom_tool_call", "input": arguments}
    return {**call, "type": "function_call", "arguments": _raw(arguments)}


ENCODERS = {"completions": chat_completion, "messages": anthropic_message, "responses": openai_response}


def event_stream(events: list[Json]) -> str:
    if "type" in events[0]:
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def error(status: int, detail: str | Json) -> Json:
    """Make an error body that clients of all three formats read. A dict gives further fields, such as `code`."""
    kinds = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
    kind = kinds.get(status, "invalid_request_error" if status < 500 else "api_error")
    fields = {"message": detail} if isinstance(detail, str) else detail
    return {"type": "error", "error": {"type": kind, **fields}}


def _raw(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(10).hex()}"
