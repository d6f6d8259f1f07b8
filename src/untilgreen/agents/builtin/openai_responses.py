"""OpenAI's Responses format, the only one in which its current models call tools. The server stores nothing."""

from collections.abc import Sequence
from typing import Any

from untilgreen.agents.builtin.conversation import Message, ToolCall
from untilgreen.agents.builtin.openai_chat import usage_of
from untilgreen.agents.builtin.providers import Turn, raise_reported
from untilgreen.agents.builtin.tools import Tool

Item = dict[str, Any]


def send(
    client: Any, model: str, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool
) -> Turn:
    items = [item for message in messages for item in _items(message)]
    request: dict[str, Any] = {"model": model, "input": items, "store": False}
    if system:
        request["instructions"] = system
    if tools:
        functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in tools]
        # Strict, the default here, would make every optional argument required.
        request["tools"] = [{"type": "function", "strict": False, **function} for function in functions]
        request["tool_choice"] = "auto" if may_call else "none"
    return _turn(client.responses.create(**request).to_dict(mode="json", warnings=False))


def _items(message: Message) -> list[Item]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.answers, "output": message.flagged_text}]
    said = [{"role": message.role, "content": message.text}] if message.text else []
    return (message.native or {}).get("openai_responses") or [*said, *map(_call_item, message.calls)]


def _call_item(call: ToolCall) -> Item:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.valid_arguments()}


def _turn(reply: dict[str, Any]) -> Turn:
    raise_reported(reply.get("error"), generating=reply.get("status") == "failed")
    texts, calls = [], []
    back: list[Item] = []  # without ids of messages and calls, which the server would look for in its store
    for item in reply["output"]:
        if item["type"] == "message":
            texts.append("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
            phase = {"phase": item["phase"]} if item.get("phase") else {}
            back.append({"role": "assistant", "content": texts[-1], **phase})
        elif item["type"] == "function_call":
            calls.append(ToolCall(item["call_id"], item["name"], item.get("arguments") or ""))
            back.append(_call_item(calls[-1]))
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            back.append({key: value for key, value in item.items() if key != "status"})
    while back and back[-1].get("type") == "reasoning":  # reasoning that led to nothing is rejected
        back.pop()
    message = Message("assistant", "\n".join(texts).strip(), tuple(calls), native={"openai_responses": back})
    cut_off = (reply.get("incomplete_details") or {}).get("reason") == "max_output_tokens"
    return Turn(message, usage_of(reply.get("usage"), "input", "output"), cut_off)
