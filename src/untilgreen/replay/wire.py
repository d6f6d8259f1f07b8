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
    holders = [body, *(item for item in body.get("input") or [] if isinstance(item, dict))]  # Codex uses both
    tools = [tool for holder in holders for tool in holder.get("tools") or []]
    return [tool.get("function", tool).get("name") or tool["type"] for tool in tools]


def messages_in(body: Json) -> list[tuple[str, str]]:
    """(role, text) for the whole conversation. A tool call reads `name arguments`, as the assistant's."""
    found = list(_parts("system", body.get("system") or body.get("instructions")))
    items: Any = body.get("messages") or body.get("input") or []
    if isinstance(items, str):
        return [*found, ("user", items)]
    for item in items:
        role = item.get("role", "assistant").replace("developer", "system")
        blocks = item.get("content") if "role" in item else [item]
        calls = [call["function"] for call in item.get("tool_calls") or []]
        merged: dict[str, list[str]] = {}
        for speaker, text in [*_parts(role, blocks), *_parts(role, calls)]:
            merged.setdefault(speaker, []).append(text)
        found += [(speaker, "\n".join(texts)) for speaker, texts in merged.items()]
    return found


def _parts(role: str, content: str | list[Json] | None) -> Iterator[tuple[str, str]]:
    if isinstance(content, str):
        content = [{"text": content}]
    for block in content or []:
        if block.get("type", "").endswith(("tool_result", "call_output")):
            yield "tool", "\n".join(text for _, text in _parts(role, block.get("content") or block.get("output")))
        elif "name" in block:
            yield role, f"{block['name']} {_raw(block.get('arguments', block.get('input')))}"
        elif block.get("text"):
            yield role, block["text"]


# Responses


def chat_completion(answer: Answer) -> Encoded:
    fresh, output, read, written = answer.usage
    calls = [
        {"index": at, "id": _id("call"), "type": "function", "function": {"name": name, "arguments": _raw(arguments)}}
        for at, (name, arguments) in enumerate(answer.calls)
    ]
    message = {"role": "assistant", "content": answer.text or None, **({"tool_calls": calls} if calls else {})}
    finish = answer.finish or ("tool_calls" if calls else "stop")
    usage = {
        "prompt_tokens": fresh + read + written,
        "completion_tokens": output,
        "total_tokens": sum(answer.usage),
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
    head = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": answer.model}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**head, "choices": [], "usage": usage},
    ]


def anthropic_message(answer: Answer) -> Encoded:
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage = dict(zip(names, answer.usage, strict=True))
    blocks: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
    blocks += [{"type": "tool_use", "id": _id("toolu"), "name": name, "input": args} for name, args in answer.calls]
    finish = "max_tokens" if answer.finish == "length" else answer.finish
    stop = {"stop_reason": finish or ("tool_use" if answer.calls else "end_turn"), "stop_sequence": None}
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": answer.model}
    opening: Json = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": _raw(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**head, "content": blocks, **stop, "usage": usage}, events


def openai_response(answer: Answer) -> Encoded:
    fresh, output, read, written = answer.usage
    content = [{"type": "output_text", "text": answer.text, "annotations": []}]
    message = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    items: list[Json] = [message] if answer.text else []
    for tool, arguments in answer.calls:
        namespace, _, name = tool.rpartition(".")
        call = {"id": _id("fc"), "call_id": _id("call"), "name": name}
        if namespace:
            call["namespace"] = namespace
        if isinstance(arguments, str):
            items.append({**call, "type": "custom_tool_call", "input": arguments})
        else:
            items.append({**call, "type": "function_call", "arguments": _raw(arguments)})
    usage = {
        "input_tokens": fresh + read + written,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(answer.usage),
    }
    head = {"id": _id("resp"), "object": "response", "model": answer.model}
    whole: Json = {**head, "status": "incomplete" if answer.finish else "completed", "output": items, "usage": usage}
    if answer.finish:
        whole["incomplete_details"] = {"reason": "max_output_tokens" if answer.finish == "length" else answer.finish}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        *({"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)),
        {"type": f"response.{whole['status']}", "response": whole},
    ]


ENCODERS = {"completions": chat_completion, "messages": anthropic_message, "responses": openai_response}


def event_stream(events: list[Json]) -> str:
    if "type" in events[0]:
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def error(status: int, detail: str | Json) -> Json:
    """An error body that clients of all three formats read. A dict gives further fields, such as `code`."""
    kinds = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
    kind = kinds.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, **({"message": detail} if isinstance(detail, str) else detail)}}


def _raw(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(10).hex()}"
