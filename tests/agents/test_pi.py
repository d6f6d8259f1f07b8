from contextlib import closing

import pytest

from tests.agents.direct import DONE, ask, counts, new_call
from tests.agents.test_prices import listed
from untilgreen.agents import omp, pi

EXTENSION = """
const usage = (input) => ({ input, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: input + 1,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 1 } });
export default function (pi) {
  pi.registerTool({ name: "subagent", label: "s", description: "s", parameters: { type: "object", properties: {} },
    async execute() {
      pi.appendUsage({ kind: "subagent", provider: "replay", model: "replay", usage: usage(5) });
      return { content: [{ type: "text", text: "ok" }], details: {}, usage: usage(70) };
    } });
}
"""


def test_its_own_compaction_is_counted(project):
    server = project.model("pi", [DONE, DONE | {"usage": (195_000, 50, 0)}])
    first = ask(project, "pi", "word " * 30_000)
    second = ask(project, "pi", "word " * 30_000, session=first.reply.session)
    assert server.requests[-1].lane == "aside"
    assert second.reply.text == "All done."
    assert counts(first.usage.plus(second.usage)) == counts(server.usage)


def test_what_an_extensions_subagents_report_is_counted(project):
    project.model("pi", [{"tool": "subagent", "args": {"tasks": [{}, {}]}}, DONE])
    asked = ask(project, "pi", agent_args=("-e", str(project.write("../subagent.js", EXTENSION))))
    assert counts(asked.usage) == [1275, 102, 800, 0]
    assert [step["subagents"] for step in asked.tools] == [2]


def answered(error=None):
    message = {"role": "assistant", "stopReason": "error" if error else "toolUse", "errorMessage": error}
    return {"type": "message_end", "message": message}


ODD, RETRY = answered("Gremlins."), {"type": "auto_retry_start", "attempt": 1, "delayMs": 1}


@pytest.mark.parametrize("adapter", [pi, omp])
@pytest.mark.parametrize(
    ("stream", "status"),
    [
        ([ODD], "failed"),
        ([ODD, RETRY], "limited"),
        ([ODD, RETRY, ODD], "limited"),
        ([ODD, {"type": "auto_retry_end", "success": False}], "limited"),
        ([ODD, RETRY, answered(), ODD], "failed"),
        ([ODD, RETRY, answered("400 unknown field `timeout`")], "failed"),
        ([ODD, RETRY, answered("401 Who are you?")], "refused"),
    ],
)
def test_an_error_that_it_retried_itself_is_waited_out(empty_project, adapter, stream, status):
    with closing(new_call(empty_project)[0]) as call:
        events = adapter.Events(call)
        for event in stream:
            events.feed(event)
        assert events.reply(0).status == status


@pytest.mark.parametrize(("provider", "billed"), [("openrouter", True), ("my-desktop", False)])
def test_tokens_with_no_cost_get_the_price_of_its_provider(empty_project, provider, billed):
    message = {"role": "assistant", "provider": provider, "model": "deepseek/deepseek-r1", "usage": {"input": 1000}}
    call, meter = new_call(empty_project)
    with closing(call):
        pi.Events(call).feed({"type": "message_end", "message": message})
    assert meter.usage.cost == (listed(message["model"], provider) if billed else None)
