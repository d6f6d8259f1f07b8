"""The loop, over HTTP against the scripted model. Tests that take `model` run in both wire formats."""

import json

import pytest

from untilgreen import Agent, Conversation, ToolError, tool

DONE = {"text": "done"}


@tool(writes=False)
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@tool(writes=False)
def broken(how: str) -> str:
    raise ToolError("Try later.") if how == "politely" else KeyError(how)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def note(notes):
    @tool(writes=True)
    def note(text: str, urgent: bool = False) -> None:
        notes.append(text)

    return note


def adding(a):
    return {"tool": "add", "args": {"a": a}}


def exchanges(request):
    """(result, failed) for each call in a request. Fails unless every call has its result, as providers require."""
    asked, results = [], {}
    for message in request.body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        asked += [call["id"] for call in message.get("tool_calls", [])]
        asked += [block["id"] for block in blocks if block["type"] == "tool_use"]
        results |= {b["tool_use_id"]: (b["content"], b["is_error"]) for b in blocks if b["type"] == "tool_result"}
        if message["role"] == "tool":
            text = message["content"]
            results[message["tool_call_id"]] = (text.removeprefix("Error: "), text.startswith("Error: "))
    assert asked == list(results)
    return list(results.values())


def tools_are_off(request):
    return request.body["tool_choice"] in ("none", {"type": "none"})


def test_every_call_of_a_turn_is_answered_under_its_id(replayed, model):
    agent, server = replayed([{"tools": [adding(1), adding(10)]}, adding(20), DONE], [add], model)
    answer = agent.run("count")
    assert (answer.text, answer.stop, len(answer.steps)) == ("done", "finished", 3)
    assert exchanges(server.requests[-1]) == [("2", False), ("11", False), ("21", False)]
    assert answer.usage[:4] == server.usage[:4]


def test_at_the_cap_one_last_request_has_tools_off(replayed, model):
    agent, server = replayed([*map(adding, range(8)), {"text": "found 8, missing 9", **adding(9)}], [add], model)
    answer = agent.run("count")
    assert (answer.text, answer.stop) == ("found 8, missing 9", "step_cap")
    assert [tools_are_off(request) for request in server.requests] == [False] * 8 + [True]
    assert "what is still missing" in server.requests[-1].messages[-1][1]
    assert answer.steps[-1].results[0].text == "Not run: tools are off."


@pytest.mark.parametrize("cap", [0, -1, None, float("inf"), True])
def test_the_cap_cannot_be_turned_off(cap):
    with pytest.raises(ValueError, match="cannot be turned off"):
        Agent("openai/replay", max_steps=cap)


def test_failures_go_back_to_the_model(replayed, model):
    calls = {
        "KeyError: 'badly'": ("broken", {"how": "badly"}),
        "Try later.": ("broken", {"how": "politely"}),
        "Unknown tool subtract. The tools are: add, broken.": ("subtract", {}),
        "a: Field required": ("add", {}),
        "a: Input should be a valid integer": ("add", {"a": "many"}),
        "c: Extra inputs are not permitted": ("add", {"a": 1, "c": 2}),
        "Invalid arguments for add. arguments: ": ("add", '{"a": 1'),
        "Input should be an object": ("add", [1]),
    }
    turn = {"tools": [{"tool": name, "args": args} for name, args in calls.values()]}
    agent, server = replayed([turn, DONE], [add, broken], model)
    assert agent.run("try").stop == "finished"
    for expected, (text, failed) in zip(calls, exchanges(server.requests[-1]), strict=True):
        assert failed
        assert expected in text


def test_a_reply_that_was_cut_off_is_not_a_finish(replayed, model):
    agent, server = replayed([{"text": "first half", "finish": "length"}, {"text": "second half"}], [add], model)
    assert agent.run("talk").text == "first half\nsecond half"
    assert "cut off" in server.requests[1].messages[-1][1]


def test_a_call_that_was_cut_off_is_not_run(replayed, model, note, notes):
    cut = {"tool": "note", "args": {"text": "hal"}, "finish": "length"}
    agent, server = replayed([cut, DONE], [note], model, confirm=lambda *_: True)
    agent.run("write")
    [(text, failed)] = exchanges(server.requests[1])
    assert failed
    assert "cut off" in text
    assert not notes


def test_replies_that_are_always_cut_off_meet_the_cap(replayed):
    agent, server = replayed([{"text": "and", "finish": "length"}], [add], max_steps=2)
    assert (agent.run("talk").stop, len(server.requests)) == ("step_cap", 3)


def test_repetition_is_pointed_out_and_then_ends_the_turn(replayed, model):
    same = [{"tool": "add", "args": {"a": 1, "b": 2}}, {"tool": "add", "args": {"b": 2, "a": 1}}]
    agent, server = replayed([*same, *same, {"text": "I am stuck"}], [add], model)
    answer = agent.run("count")
    assert (answer.stop, answer.text) == ("repeating", "I am stuck")
    first, second, third, fourth = (text for text, _ in exchanges(server.requests[-1]))
    assert first == second == "3"
    assert "three times running" in third
    assert fourth.startswith("Not run")
    assert tools_are_off(server.requests[-1])


def test_the_same_call_beside_different_work_is_no_repetition(replayed):
    agent, server = replayed([*({"tools": [adding(n), adding(0)]} for n in range(1, 6)), DONE], [add])
    assert agent.run("count").stop == "finished"
    assert "three times" not in server.requests[-1].text


def test_a_refusal_is_an_ordinary_result(replayed, model, note, notes):
    asked = []

    def confirm(name, arguments):
        asked.append((name, arguments))
        return arguments["text"] == "yes"

    writes = [{"tool": "note", "args": args} for args in ({"text": "no"}, {"text": "yes"}, {})]
    agent, server = replayed([{"tools": [*writes, adding(1)]}, DONE], [note, add], model, confirm=confirm)
    agent.run("write")
    assert asked == [("note", {"text": "no", "urgent": False}), ("note", {"text": "yes", "urgent": False})]
    text, failed = exchanges(server.requests[1])[0]
    assert notes == ["yes"]
    assert "did not allow" in text
    assert not failed


def test_writing_tools_ask_by_default_and_nobody_means_no(replayed, note, notes):
    agent, _ = replayed([{"tool": "note", "args": {"text": "x"}}, DONE], [note])
    assert agent.run("write").steps[0].results[0].status == "declined"
    assert not notes


def test_a_conversation_stopped_in_mid_step_goes_on_from_its_file(replayed, model, tmp_path):
    @tool(writes=False)
    def stop() -> None:
        raise KeyboardInterrupt

    agent, server = replayed([{"tools": [adding(1), {"tool": "stop"}, adding(2)]}, DONE], [add, stop], model)
    with pytest.raises(KeyboardInterrupt):
        agent.run("the task", Conversation(tmp_path / "talk"))
    agent.run("the feedback", Conversation(tmp_path / "talk"))
    results = exchanges(server.requests[1])
    assert results[0] == ("2", False)
    assert [text.split(":")[0] for text, _ in results[1:]] == ["Interrupted"] * 2
    assert [text for role, text in server.requests[1].messages if role == "user"] == ["the task", "the feedback"]


def test_results_are_bounded_and_can_always_be_sent(replayed, model):
    @tool(writes=False)
    def flood() -> str:
        return "start \udcff" + "x" * 10**6 + " end"

    agent, server = replayed([{"text": "odd \ud83d", "tool": "flood"}, DONE], [flood], model)
    agent.run("go")
    [(text, _)] = exchanges(server.requests[1])
    assert text.startswith("start ?")
    assert text.endswith(" end")
    assert len(text) < 33_000


def test_the_trace_shows_each_step_s_share_and_obeys_no_escape(replayed):
    steps = [{"tool": "\x1b[2Jadd", "usage": (1000, 0, 0)}, {**DONE, "usage": (3000, 0, 0)}]
    answer = replayed(steps, [add], "anthropic/claude-sonnet-4-6")[0].run("count")
    rows = [line.split()[:4] for line in answer.trace().splitlines() if not line.startswith(" ")]
    assert rows[1:] == [
        ["1", "1,000", "~$0.0030", "25%"],
        ["2", "3,000", "~$0.0090", "75%"],
        ["total", "4,000", "~$0.0120"],
    ]
    assert "\x1b" not in answer.trace()


def test_a_model_with_no_price_has_no_cost(replayed):
    answer = replayed([DONE])[0].run("hello")
    assert answer.usage.cost is None
    assert answer.usage.tokens == 1050


def test_the_schema_comes_from_the_signature(replayed, model):
    agent, server = replayed([DONE], [add], model)
    agent.run("hello")
    [offered] = server.requests[0].body["tools"]
    assert "Add two numbers." in json.dumps(offered)
    assert (offered.get("input_schema") or offered["function"]["parameters"]) == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 1}},
        "required": ["a"],
        "additionalProperties": False,
    }


def test_parameters_may_have_any_name_and_results_any_type(replayed):
    @tool(writes=False)
    def echo(json: list[int], schema: str, title: str, _hidden: bool) -> dict:
        return {"got": [json, schema, title, _hidden]}

    args = {"json": [1], "schema": "ñ", "title": "t", "_hidden": True}
    answer = replayed([{"tool": "echo", "args": args}, DONE], [echo])[0].run("go")
    assert answer.steps[0].results[0].text == '{"got":[[1],"ñ","t",true]}'
    assert list(echo.schema["properties"]) == list(args)


def test_what_cannot_be_a_tool_is_refused_with_the_cure():
    def untyped(a): ...
    def starred(*a: int): ...
    async def waiting(a: int): ...

    for function, cure in ((untyped, "with a type"), (starred, "ordinary parameter"), (waiting, "plain def")):
        with pytest.raises(TypeError, match=cure):
            tool(writes=False)(function)
    with pytest.raises(TypeError, match="@tool"):
        Agent("openai/replay", [untyped])
    with pytest.raises(ValueError, match="Two tools are named add"):
        Agent("openai/replay", [add, tool(writes=True)(add.function)])
