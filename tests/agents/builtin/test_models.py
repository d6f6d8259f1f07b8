"""Choosing a model, the wire formats and their failures."""

import json
import time
from email.utils import formatdate

import pytest

from untilgreen import Agent, Conversation, ModelError, tool
from untilgreen.agents.builtin.models import locate
from untilgreen.agents.faults import from_provider
from untilgreen.core.errors import AgentError, UsageError
from untilgreen.replay.server import ReplayServer

DONE = {"text": "done"}
AT_ONCE = {"retry-after-ms": 1}


@tool(writes=False)
def look(at: int = 0) -> str:
    return "nothing"


def looking(at):
    return {"tool": "look", "args": {"at": at}}


@pytest.mark.parametrize(
    ("name", "url", "env", "error", "words"),
    [
        (None, None, {"OPENAI_API_KEY": "k"}, AgentError, "has no model"),
        ("anthropic/x", None, {"OPENAI_API_KEY": "k"}, AgentError, "ANTHROPIC_API_KEY is not set"),
        ("openai/x", None, {"OPENAI_API_KEY": ""}, AgentError, "OPENAI_API_KEY is not set"),
        ("openai/x", None, {"OPENAI_API_KEY": "made-up\n"}, AgentError, "line break"),
        ("gpt-5", None, {}, UsageError, "openai/NAME"),
        ("google/x", None, {}, UsageError, "openai/NAME"),
        ("openai/", None, {}, UsageError, "openai/NAME"),
        ("openai/x", "localhost:8080", {}, UsageError, "http://"),
        ("openai/x", "http://localhost:port", {}, UsageError, "http://"),
    ],
)
def test_a_model_that_cannot_work_is_refused_with_the_cure(name, url, env, error, words):
    with pytest.raises(error, match=words):
        locate(name, url, env)


def test_the_option_beats_the_variable_and_a_name_may_hold_slashes():
    env = {"LOOP_MODEL": "openai/team/model:7b", "OPENAI_API_KEY": "k"}
    assert (locate(None, None, env).name, locate("openai/other", None, env).name) == ("team/model:7b", "other")


def test_a_server_of_your_own_needs_no_key(clean_env, model):
    with ReplayServer([], aside=[DONE]) as server:
        assert Agent(model, base_url=server.url).run("hello").text == "done"
    assert not {"tools", "tool_choice", "system"} & server.requests[0].body.keys()


def test_cached_tokens_are_counted_once(replayed, model):
    agent, server = replayed([{**DONE, "usage": (11, 22, 33, 44)}], model=model)
    assert agent.run("hello").usage[:4] == (11, 22, 33, 44)
    assert "made-up-key" in str(server.requests[0].headers)


def test_anthropic_requests_mark_a_prefix_that_never_changes(replayed):
    steps = [{"tools": [looking(1), looking(2)]}, looking(3), looking(4), DONE]
    agent, server = replayed(steps, [look], "anthropic/replay", system="Be brief.")
    agent.run("look")
    bodies = [request.body for request in server.requests]
    marked = [[n for n, m in enumerate(b["messages"]) if m["content"][-1].pop("cache_control", None)] for b in bodies]
    assert marked == [[0], [0, 2], [2, 4], [4, 6]]
    for body in bodies:
        assert body["system"] == [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
        assert body["tools"] == bodies[0]["tools"]
        assert body["messages"] == bodies[-1]["messages"][: len(body["messages"])]
    assert [block["type"] for block in bodies[1]["messages"][2]["content"]] == ["tool_result"] * 2


def test_anthropic_gets_its_reasoning_back_and_no_blank_message(replayed, reshape, tmp_path):
    thought = {"type": "thinking", "thinking": "hmm", "signature": "signed"}
    reshape("messages", lambda reply: reply["content"] and reply["content"].insert(0, thought))
    agent, server = replayed([looking(1), {"text": ""}, DONE], [look], "anthropic/replay")
    for prompt in ("look", "again"):
        agent.run(prompt, Conversation(tmp_path / "talk"))
    messages = server.requests[-1].body["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert messages[1]["content"][0] == thought


def test_the_habits_of_compatible_servers(replayed, reshape):
    def loosely(reply):
        del reply["usage"]
        message = reply["choices"][0]["message"]
        message["reasoning_content"], reply["choices"][0]["finish_reason"] = "hmm", "stop"
        for call in message.get("tool_calls", []):
            call["id"], call["function"]["arguments"] = "", {"at": 1}

    reshape("completions", loosely)
    agent, server = replayed([looking(1), DONE], [look])
    answer = agent.run("look")
    _, asked, result = server.requests[1].body["messages"]
    assert asked["reasoning_content"] == "hmm"
    assert result["content"] == "nothing"
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"] != ""
    assert answer.usage.partial
    assert answer.usage.tokens is None


@pytest.mark.parametrize(
    ("model", "endpoint", "change", "reason"),
    [
        (
            "anthropic/replay",
            "messages",
            lambda reply: reply.update(stop_reason="refusal", stop_details={"category": "cyber", "explanation": "No."}),
            "refusal: cyber: No.",
        ),
        ("anthropic/replay", "messages", lambda reply: reply.update(stop_reason="refusal"), "refusal"),
        (
            "openai/replay",
            "completions",
            lambda reply: reply.update(choices=[{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]),
            "PROHIBITED_CONTENT",
        ),
        ("openai/replay", "completions", lambda reply: reply["choices"][0]["message"].update(refusal="No."), "No."),
    ],
)
def test_a_refused_reply_is_a_fault_that_is_billed_and_runs_no_call(replayed, reshape, model, endpoint, change, reason):
    reshape(endpoint, change)
    seen = []
    agent, server = replayed([looking(1), DONE], [look], model, watch=seen.append)
    conversation = Conversation()
    with pytest.raises(ModelError, match=reason) as caught:
        agent.run("look", conversation)
    assert from_provider(str(caught.value), caught.value.status).status == "refused"
    (step,) = seen
    assert step.usage.output == server.usage.output
    assert [message.role for message in conversation.messages] == ["user"]


def test_malformed_arguments_are_not_sent_back(replayed):
    agent, server = replayed([{"tool": "look", "args": '{"at": '}, DONE], [look])
    agent.run("look")
    assert json.loads(server.requests[1].body["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {}


def test_the_sdk_retries_a_passing_fault(replayed, model):
    faults = [{"status": status, "headers": AT_ONCE} for status in (429, 503)]
    answer = replayed([*faults, DONE], model=model)[0].run("hello")
    assert (answer.text, len(answer.steps)) == ("done", 1)


def test_a_refusal_carries_the_provider_s_words(replayed, model):
    agent, server = replayed([{"status": 401, "error": {"message": "Bad\x1b[2J key.", "code": "expired"}}], model=model)
    with pytest.raises(ModelError) as caught:
        agent.run("hello")
    assert (str(caught.value), caught.value.status) == ("401 Bad key. (authentication_error) (expired)", 401)
    assert len(server.requests) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_wait_is_left_to_the_caller(replayed, model, as_date):
    when = time.time() + 7200
    agent, server = replayed(
        [{"status": 429, "headers": {"Retry-After": formatdate(when, usegmt=True) if as_date else 7200}}], model=model
    )
    with pytest.raises(ModelError) as caught:
        agent.run("hello")
    assert caught.value.retry_at == pytest.approx(when, abs=600)
    assert len(server.requests) == 1


def test_a_second_try_does_not_say_the_prompt_twice(replayed):
    agent, server = replayed([{"status": 400}, DONE])
    conversation = Conversation()
    with pytest.raises(ModelError):
        agent.run("hello", conversation)
    agent.run("hello", conversation)
    assert server.requests[1].messages == [("user", "hello")]


@pytest.mark.parametrize("step", [{"drop": True}, {"status": 200}])
def test_no_answer_or_a_strange_one_names_the_server(replayed, model, step):
    agent, server = replayed([step], model=model)
    with pytest.raises(ModelError, match=f"No answer from {server.url}.*base URL"):
        agent.run("hello")


def test_gemini_and_openrouter_get_their_reasoning_back_from_a_saved_conversation(replayed, reshape, tmp_path):
    signature, details = {"google": {"thought_signature": "signed"}}, [{"type": "reasoning.encrypted", "data": "x"}]

    def signed(reply):
        message = reply["choices"][0]["message"]
        message["reasoning_details"] = details
        for call in message.get("tool_calls", [])[:1]:  # Gemini signs only the first of a step
            call["extra_content"] = signature

    reshape("completions", signed)
    agent, server = replayed([{"tools": [looking(1), looking(2)]}, DONE], [look])
    for prompt in ("look", "again"):
        agent.run(prompt, Conversation(tmp_path / "talk"))
    for request in server.requests[1:]:
        asked = request.body["messages"][1]
        assert asked["reasoning_details"] == details
        assert [call.get("extra_content") for call in asked["tool_calls"]] == [signature, None]


def test_thinking_that_only_the_total_counts_is_output(replayed, reshape):
    reshape("completions", lambda reply: reply["usage"].update(total_tokens=1000))
    assert replayed([{**DONE, "usage": (100, 20, 0)}])[0].run("hello").usage[:2] == (100, 900)


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.2}}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": "much"}, None),
    ],
)
@pytest.mark.parametrize(("provider", "endpoint"), [("openai", "completions"), ("anthropic", "messages")])
def test_a_stated_cost_beats_the_price_list(replayed, reshape, provider, endpoint, stated, cost):
    reshape(endpoint, lambda reply: reply["usage"].update(stated))
    usage = replayed([{**DONE, "usage": (1000, 0, 0)}], model=f"{provider}/claude-sonnet-4-6")[0].run("hello").usage
    assert (usage.cost, usage.estimated) == ((cost, False) if cost else (0.003, True))


def test_a_model_on_your_own_server_is_not_billed(replayed):
    assert replayed([DONE], model="openai/deepseek-r1")[0].run("hello").usage.cost is None


@pytest.mark.parametrize(
    ("body", "words", "status"),
    [
        ({"error": {"code": 502, "message": "Down.", "metadata": {"raw": "No GPU."}}}, "502 Down. No GPU.", "limited"),
        ({"error": {"code": 402, "message": "Top up."}}, "402 Top up.", "refused"),
        ({"error": {"code": "server_error", "message": "Oops."}}, "Oops.", "limited"),
        ({"error": "Unexpected endpoint."}, "Unexpected endpoint.*base URL", "failed"),
        ({"choices": [{"finish_reason": "error", "message": {"content": "Half"}}]}, "no reason given", "limited"),
        ({"choices": [{"finish_reason": "error", "error": {"code": 400, "message": "No."}}]}, "400 No.", "failed"),
        ({"choices": []}, "not in the provider's format", "failed"),
    ],
)
def test_an_error_inside_status_200_is_an_error(replayed, reshape, body, words, status):
    reshape("completions", lambda reply: reply.clear() or reply.update(body))
    with pytest.raises(ModelError, match=words) as caught:
        replayed([DONE])[0].run("hello")
    assert from_provider(str(caught.value), caught.value.status).status == status
