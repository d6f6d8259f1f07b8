"""OpenAI's Responses format, the only one in which its current models call tools. The server stores nothing."""

from collections.abc import Sequence
from typing import Any

from untilgreen.agents.builtin.conversation import Message, ToolCall
from untilgreen.agents.builtin.openai_chat import encode_function, usage_of
from untilgreen.agents.builtin.providers import Turn, raise_reported
from untilgreen.agents.builtin.tools import Tool

Item = dict[str, Any]


def send(
    client: Any, model: str, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool
) -> Turn:
    items = [item for message in messages for item in _encode_message(message)]
    request: dict[str, Any] = {"model": model, "input": items, "store": False}
    if system:
        request["instructions"] = system
    if tools:
        # Strict, the default here, would make every optional argument required.
        request["tools"] = [{"type": "function", "strict": False, **encode_function(tool)} for tool in tools]
        request["tool_choice"] = "auto" if may_call else "none"
    response = client.responses.create(**request)
    return _decode_turn(response.to_dict(mode="json", warnings=False))


def _encode_message(message: Message) -> list[Item]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.answers, "output": message.flagged_text}]
    native = message.native or {}
    if native.get("openai_responses"):
        return list(native["openai_responses"])
    items: list[Item] = []
    if message.text:
        items.append({"role": message.role, "content": message.text})
    items += [_encode_call(call) for call in message.calls]
    return items


def _encode_call(call: ToolCall) -> Item:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.valid_arguments()}


def _decode_turn(reply: dict[str, Any]) -> Turn:
    raise_reported(reply.get("error"), generating=reply.get("status") == "failed")
    output = reply["output"]
    text = "\n".join(_text_of(item) for item in output if item["type"] == "message")
    calls = tuple(_decode_call(item) for item in output if item["type"] == "function_call")
    message = Message("assistant", text.strip(), calls, native={"openai_responses": _items_to_send_back(output)})
    incomplete = reply.get("incomplete_details") or {}
    reason = incomplete.get("reason")
    refusal = reason if reason == "content_filter" else _refusal_in(output)
    usage = usage_of(reply.get("usage"), "input", "output")
    return Turn(message, usage, cut_off=reason == "max_output_tokens", refusal=refusal)


def _refusal_in(output: list[Item]) -> str:
    messages = [item for item in output if item["type"] == "message"]
    return "".join(part.get("refusal") or "" for message in messages for part in message["content"])


def _text_of(item: Item) -> str:
    return "".join(part.get("text") or "" for part in item["content"])


def _decode_call(item: Item) -> ToolCall:
    return ToolCall(item["call_id"], item["name"], item.get("arguments") or "")


def _items_to_send_back(output: list[Item]) -> list[Item]:
    """Turn output into input for later requests. Messages and calls lose their ids: the server would look them up."""
    items: list[Item] = []
    for item in output:
        if item["type"] == "message":
            message = {"role": "assistant", "content": _text_of(item)}
            if item.get("phase"):
                message["phase"] = item["phase"]
            items.append(message)
        elif item["type"] == "function_call":
            items.append(_encode_call(_decode_call(item)))
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            items.append({key: value for key, value in item.items() if key != "status"})
    while items and items[-1].get("type") == "reasoning":  # the server rejects reasoning that nothing follows
        items.pop()
    return items
