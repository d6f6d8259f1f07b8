"""The loop: call the model, run the tools it asks for, give it the results, repeat.

It ends when the model stops asking for tools, or when it is made to sum up: at the cap on steps,
or sooner if it only repeats itself. Nothing that a tool does ends it.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from untilgreen.agents.builtin.anthropic_messages import AnthropicMessages
from untilgreen.agents.builtin.conversation import Answer, Conversation, Message, Result, Step, Stop, ToolCall
from untilgreen.agents.builtin.models import locate
from untilgreen.agents.builtin.openai_model import OpenAIModel
from untilgreen.agents.builtin.providers import Turn
from untilgreen.agents.builtin.tools import Confirm, Tool, ToolError, ask_person
from untilgreen.agents.prices import priced
from untilgreen.core import clip

REPEATS_POINTED_OUT = 3
LONGEST_RESULT = 32_000

CUT_OFF = "Your reply was cut off by the token limit. Go on from where it stopped."
CALL_CUT_OFF = "Not run: your reply was cut off by the token limit. Call again, with less in each call."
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
        self.tools: dict[str, Tool] = {}
        for tool in tools:
            if not isinstance(tool, Tool):
                raise TypeError(f"{tool!r} is not a tool. Put @tool(writes=False) or @tool(writes=True) above it.")
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"Two tools are named {tool.name}. Rename one.")
        self._seller: str | None = None
        if model is None or isinstance(model, str):
            endpoint = locate(model, base_url, os.environ)
            model = AnthropicMessages(endpoint) if endpoint.provider == "anthropic" else OpenAIModel(endpoint)
            self._seller = endpoint.seller
        self.model: Model = model
        self.system, self.max_steps, self.confirm, self.watch = system, max_steps, confirm, watch

    def run(self, prompt: str, conversation: Conversation | None = None) -> Answer:
        """Answer one message. Pass the same `conversation` again to go on with it. Raises ModelError."""
        if not prompt.strip():
            raise ValueError("The prompt is empty. Say what the agent should do.")
        conversation = conversation or Conversation()
        conversation.ask(prompt)
        steps: list[Step] = []
        pieces: list[str] = []  # of a reply that the token limit has split
        previous, repeats = None, 0
        while len(steps) < self.max_steps:
            turn = self._think(conversation, steps, may_call=True)
            calls = turn.message.calls
            asked = [(call.name, call.parsed() or call.arguments) for call in calls]
            repeats = repeats + 1 if asked == previous else 1
            previous = asked
            pieces = [] if calls else [*pieces, turn.message.text]
            if not calls and not turn.cut_off:
                return Answer("\n".join(pieces), "finished", steps)
            if not calls:
                conversation.add(Message("user", CUT_OFF))
            elif turn.cut_off:  # half a command may be valid, and do something else
                self._act(conversation, steps[-1], calls, refusal=CALL_CUT_OFF)
            elif repeats > REPEATS_POINTED_OUT:
                self._act(conversation, steps[-1], calls, refusal="Not run: it is the same call once more.")
                return self._sum_up(conversation, steps, "repeating")
            else:
                self._act(conversation, steps[-1], calls, note=REPEATED if repeats == REPEATS_POINTED_OUT else "")
        return self._sum_up(conversation, steps, "step_cap")

    def _sum_up(self, conversation: Conversation, steps: list[Step], stop: Stop) -> Answer:
        conversation.add(Message("user", SUM_UP))
        last = self._think(conversation, steps, may_call=False).message
        self._act(conversation, steps[-1], last.calls, refusal="Not run: tools are off.")  # not every server obeys
        return Answer(last.text, stop, steps)

    def _think(self, conversation: Conversation, steps: list[Step], may_call: bool) -> Turn:
        started = time.time()
        turn = self.model.reply(self.system, conversation.messages, list(self.tools.values()), may_call)
        conversation.add(turn.message)
        steps.append(Step(started, turn.message.text, priced(turn.usage, self.model.name, self._seller), []))
        self.watch(steps[-1])
        return turn

    def _act(
        self, conversation: Conversation, step: Step, calls: Iterable[ToolCall], refusal: str = "", note: str = ""
    ) -> None:
        """Run the calls, or refuse them. Either way each gets a result under its id."""
        for call in calls:
            self.watch(call)
            result = Result(call, refusal, "failed") if refusal else self._use(call)
            result = result._replace(text=clip(result.text or "(no output)", LONGEST_RESULT) + note)
            conversation.add(Message("tool", result.text, answers=call.id, failed=result.status == "failed"))
            step.results.append(result)
            self.watch(result)

    def _use(self, call: ToolCall) -> Result:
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
