"""The agent's loop: call the model, run the tools it asks for, give it the results, repeat.

The loop ends when the model stops asking for tools, or when the model is made to sum up: at the cap on steps,
or sooner if it only repeats itself. Nothing that a tool does ends the loop.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from untilgreen.agents.builtin.anthropic_messages import AnthropicMessages
from untilgreen.agents.builtin.conversation import Answer, Conversation, Message, Result, Step, Stop, ToolCall
from untilgreen.agents.builtin.models import locate
from untilgreen.agents.builtin.openai_model import OpenAIModel
from untilgreen.agents.builtin.providers import ModelError, Turn
from untilgreen.agents.builtin.tools import Confirm, Tool, ToolError, ask_person
from untilgreen.agents.prices import priced
from untilgreen.core import clip, one_line

REPEATS_POINTED_OUT = 3
LONGEST_RESULT = 32_000

CUT_OFF = "Your reply was cut off by the token limit. Go on from where it stopped."
CALL_CUT_OFF = "Not run: your reply was cut off by the token limit. Call again, with less in each call."
REPEAT_REFUSED = "Not run: it is the same call once more."
REPEATED = "\n\n[You have made this same call three times running. Do something else: one more ends your turn.]"
DECLINED = "Not run: the user did not allow this call. Do not try it again or work around it; say what is left undone."
SUM_UP = "Your turn is over and tools are off. Say what you found or did, and what is still missing."


class Model(Protocol):
    name: str

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn: ...


class Agent:
    def __init__(
        self,
        model: str | Model | None = None,
        tools: Iterable[Tool] = (),
        *,
        system: str = "",
        base_url: str | None = None,
        max_steps: int = 8,
        confirm: Confirm = ask_person,
        watch: Callable[[Step | ToolCall | Result], object] = lambda event: None,
    ) -> None:
        """`confirm` decides on each call of a writing tool. `watch` sees each step, call and result as it comes."""
        if type(max_steps) is not int or max_steps < 1:
            raise ValueError(f"max_steps is {max_steps!r}. The cap cannot be turned off: give a whole number from 1.")
        self.tools = _by_name(tools)
        self._seller: str | None = None
        if model is None or isinstance(model, str):
            endpoint = locate(model, base_url, os.environ)
            model = AnthropicMessages(endpoint) if endpoint.provider == "anthropic" else OpenAIModel(endpoint)
            self._seller = endpoint.seller
        self.model: Model = model
        self.system = system
        self.max_steps = max_steps
        self.confirm = confirm
        self.watch = watch

    def run(self, prompt: str, conversation: Conversation | None = None) -> Answer:
        """Answer one message. Pass the same `conversation` again to continue it. Raises ModelError."""
        if not prompt.strip():
            raise ValueError("The prompt is empty. Say what the agent should do.")
        conversation = conversation or Conversation()
        conversation.ask(prompt)
        steps: list[Step] = []
        pieces: list[str] = []  # of a reply that the token limit has split
        repeats = _RepeatCounter()
        while len(steps) < self.max_steps:
            turn = self._ask_model(conversation, steps, may_call=True)
            calls = turn.message.calls
            times_in_a_row = repeats.count(calls)
            if not calls:
                pieces.append(turn.message.text)
                if not turn.cut_off:
                    return Answer("\n".join(pieces), "finished", steps)
                conversation.add(Message("user", CUT_OFF))
                continue
            pieces.clear()
            if turn.cut_off:  # half a command may be valid, and do something else
                self._answer_calls(conversation, steps[-1], calls, refusal=CALL_CUT_OFF)
            elif times_in_a_row > REPEATS_POINTED_OUT:
                self._answer_calls(conversation, steps[-1], calls, refusal=REPEAT_REFUSED)
                return self._sum_up(conversation, steps, "repeating")
            else:
                note = REPEATED if times_in_a_row == REPEATS_POINTED_OUT else ""
                self._answer_calls(conversation, steps[-1], calls, note=note)
        return self._sum_up(conversation, steps, "step_cap")

    def _sum_up(self, conversation: Conversation, steps: list[Step], stop: Stop) -> Answer:
        conversation.add(Message("user", SUM_UP))
        summary = self._ask_model(conversation, steps, may_call=False).message
        # Not every server obeys the ban on calls.
        self._answer_calls(conversation, steps[-1], summary.calls, refusal="Not run: tools are off.")
        return Answer(summary.text, stop, steps)

    def _ask_model(self, conversation: Conversation, steps: list[Step], may_call: bool) -> Turn:
        """Make one request, and add the answer to the conversation and to the steps."""
        started = time.time()
        turn = self.model.reply(self.system, conversation.messages, list(self.tools.values()), may_call)
        if not turn.refusal:
            conversation.add(turn.message)
        usage = priced(turn.usage, self.model.name, self._seller)
        step = Step(started, turn.message.text, usage, results=[])
        steps.append(step)
        self.watch(step)  # a refused reply is billed too
        if turn.refusal:
            raise ModelError(one_line(f"The provider's content policy stopped the reply: {turn.refusal}", 400))
        return turn

    def _answer_calls(
        self, conversation: Conversation, step: Step, calls: Iterable[ToolCall], refusal: str = "", note: str = ""
    ) -> None:
        """Run the calls, or refuse them. Either way each call gets a result under its id."""
        for call in calls:
            self.watch(call)
            result = Result(call, refusal, "failed") if refusal else self._run_tool(call)
            result = result._replace(text=clip(result.text or "(no output)", LONGEST_RESULT) + note)
            conversation.add(Message("tool", result.text, answers=call.id, failed=result.status == "failed"))
            step.results.append(result)
            self.watch(result)

    def _run_tool(self, call: ToolCall) -> Result:
        try:
            if call.name not in self.tools:
                raise ToolError(f"Unknown tool {call.name}. The tools are: {', '.join(self.tools) or 'none'}.")
            tool = self.tools[call.name]
            arguments = tool.validate(call)
            if tool.writes and not self.confirm(tool.name, arguments):
                return Result(call, DECLINED, "declined")
            return Result(call, tool.run(arguments))
        except ToolError as error:
            return Result(call, str(error), "failed")
        except Exception as error:
            return Result(call, f"{type(error).__name__}: {error}", "failed")


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    found: dict[str, Tool] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise TypeError(f"{tool!r} is not a tool. Put @tool(writes=False) or @tool(writes=True) above it.")
        if tool.name in found and found[tool.name] is not tool:
            raise ValueError(f"Two tools are named {tool.name}. Rename one.")
        found[tool.name] = tool
    return found


class _RepeatCounter:
    def __init__(self) -> None:
        self._previous: object = None
        self._times = 0

    def count(self, calls: Sequence[ToolCall]) -> int:
        """Note a turn's calls, and return how many turns in a row have made these same calls."""
        current = [(call.name, call.parsed() or call.arguments) for call in calls]
        if current != self._previous:
            self._previous = current
            self._times = 0
        self._times += 1
        return self._times
