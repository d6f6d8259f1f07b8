"""OpenAI's Responses format, and when it is used."""

import shutil
from contextlib import ExitStack

import pytest

from tests.agents.builtin.test_models import DONE, look, looking
from tests.support import ROOT
from untilgreen import Agent, Conversation, ModelError
from untilgreen.agents.builtin.models import locate
from untilgreen.agents.builtin.openai_model import OpenAIModel
from untilgreen.agents.faults import from_provider
from untilgreen.replay.server import ReplayServer

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
NO_TOOLS_HERE = "Function tools are not supported for it in /v1/chat/completions. Please use /v1/responses instead."


@pytest.fixture
def as_openai(clean_env):
    """Makes an agent that takes the scripted model for OpenAI itself."""
    with ExitStack() as servers:

        def start(steps, **options):
            server = servers.enter_context(ReplayServer(steps))
            endpoint = locate("openai/gpt-5.5", None, {"OPENAI_API_KEY": "k"})
            model = OpenAIModel(endpoint._replace(base_url=server.url, stand_in_key="none"))
            return Agent(model, [look], **options), server

        yield start


@pytest.mark.parametrize(
    ("url", "uses_responses"),
    [
        (None, True),
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1/", True),
        ("https://api.openai.com.example/v1", False),
        ("http://localhost:11434/v1", False),
    ],
)
def test_only_openai_itself_gets_responses_unasked(url, uses_responses):
    assert locate("openai/gpt-5.5", url, {"OPENAI_API_KEY": "k"}).uses_responses == uses_responses


def test_tools_are_called_and_the_sealed_reasoning_goes_back(as_openai, reshape, tmp_path):
    def reasoned(reply):
        reply["output"][0]["phase"] = "commentary"
        reply["output"][:0] = [{**THOUGHT, "status": "completed"}, {"type": "reasoning", "id": "rs_only_stored"}]

    reshape("responses", reasoned)
    steps = [{"text": "Looking.", "tools": [looking(1), {"tool": "nope"}], "usage": (11, 22, 33, 44)}, DONE]
    agent, server = as_openai(steps, system="Be brief.", max_steps=1)
    answer = agent.run("look", Conversation(tmp_path / "talk"))
    assert (answer.text, answer.steps[0].usage[:4]) == ("done", (11, 22, 33, 44))
    first, last = (request.body for request in server.requests)
    assert (first["store"], first["instructions"], first["tools"][0]["strict"]) == (False, "Be brief.", False)
    assert (first["tool_choice"], last["tool_choice"]) == ("auto", "none")
    _, thought, said, call, _, result, failure, _ = last["input"]
    assert thought == THOUGHT
    assert said == {"role": "assistant", "content": "Looking.", "phase": "commentary"}
    assert call == {"type": "function_call", "call_id": result["call_id"], "name": "look", "arguments": '{"at": 1}'}
    assert result["output"] == "nothing"
    assert failure["output"].startswith("Error: Unknown tool")


def test_a_reply_cut_off_in_its_reasoning_is_not_sent_back(as_openai, reshape):
    reshape("responses", lambda reply: reply["output"].insert(0, THOUGHT))
    agent, server = as_openai([{"finish": "length"}, DONE])
    assert agent.run("look").text.strip() == "done"
    assert [item.get("role") for item in server.requests[1].body["input"]] == ["user", "user"]


def test_a_filtered_response_is_a_refusal(as_openai):
    agent, server = as_openai([{**looking(1), "finish": "content_filter"}, DONE])
    with pytest.raises(ModelError, match="content_filter"):
        agent.run("look")
    assert len(server.requests) == 1


def test_the_models_own_refusal_is_an_error(as_openai, reshape):
    reshape("responses", lambda reply: reply["output"][0].update(content=[{"type": "refusal", "refusal": "No."}]))
    with pytest.raises(ModelError, match=r"content policy.*No\."):
        as_openai([DONE])[0].run("look")


def test_a_failed_response_is_an_error(as_openai, reshape):
    reshape("responses", lambda reply: reply.update(status="failed", error={"code": "x", "message": "Oops."}))
    with pytest.raises(ModelError, match="Oops") as caught:
        as_openai([DONE])[0].run("look")
    assert from_provider(str(caught.value), caught.value.status).status == "limited"


def test_a_saved_conversation_goes_on_in_either_format(as_openai, replayed, reshape, tmp_path):
    reshape("responses", lambda reply: reply["output"].insert(0, THOUGHT))
    reshape("completions", lambda reply: reply["choices"][0]["message"].update(reasoning_content="hmm"))
    talk = shutil.copy(ROOT / "tests/samples/conversation.jsonl", tmp_path / "talk")
    heard = []
    for agent, server in (as_openai([looking(1), DONE]), replayed([looking(2), DONE], [look]), as_openai([DONE])):
        agent.run("again", Conversation(talk))
        assert server.requests[0].messages[: len(heard)] == heard
        assert "touch done" in server.requests[0].text
        assert ("hmm" if server.requests[0].endpoint == "responses" else "sealed") not in str(server.requests[0].body)
        heard = server.requests[-1].messages


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, NO_TOOLS_HERE),
        (404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        (400, "The chatCompletion operation does not work with the specified model."),
    ],
)
def test_a_proxy_that_turns_chat_down_gets_responses_from_then_on(replayed, status, words):
    agent, server = replayed([{"status": status, "error": words}, looking(1), DONE], [look])
    assert agent.run("look").steps[0].results[0].text == "nothing"
    assert [request.endpoint for request in server.requests] == ["completions", "responses", "responses"]


def test_a_proxy_without_responses_is_named_as_the_cause(replayed):
    agent, _ = replayed([{"status": 400, "error": NO_TOOLS_HERE}, {"status": 404}], [look])
    with pytest.raises(ModelError, match=r"has no Responses API.*Function tools"):
        agent.run("look")
