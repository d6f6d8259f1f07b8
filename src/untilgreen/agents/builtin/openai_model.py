"""A model behind OpenAI's SDK, in whichever of its two formats the server wants."""

import re
from collections.abc import Sequence

from untilgreen.agents.builtin import openai_chat, openai_responses
from untilgreen.agents.builtin.conversation import Message
from untilgreen.agents.builtin.models import Endpoint
from untilgreen.agents.builtin.providers import MISSHAPEN, ModelError, Turn, model_error, skip_long_waits
from untilgreen.agents.builtin.tools import Tool

# How OpenAI, and then Azure, turn down Chat Completions for a model that needs Responses.
_WANTS_RESPONSES = re.compile(
    r"/responses|responses (api|endpoint)|not a chat model|operation (is unsupported|does not work)", re.I
)


class OpenAIModel:
    def __init__(self, endpoint: Endpoint) -> None:
        from openai import DefaultHttpxClient, OpenAI, OpenAIError

        self.name = endpoint.name
        self._failures = (OpenAIError, *MISSHAPEN)
        self._uses_responses = endpoint.uses_responses
        http = DefaultHttpxClient(event_hooks={"response": [skip_long_waits]})
        self._client = OpenAI(api_key=endpoint.stand_in_key, base_url=endpoint.base_url, http_client=http)

    def reply(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        try:
            return self._send(system, messages, tools, may_call)
        except ModelError as error:
            wants_responses = error.status in (400, 404) and _WANTS_RESPONSES.search(str(error))
            if self._uses_responses or not wants_responses:
                raise
            advice = str(error)
        self._uses_responses = True  # a proxy's address does not tell who is behind it, but this answer does
        try:
            return self._send(system, messages, tools, may_call)
        except ModelError as error:
            if error.status not in (404, 405):
                raise
            raise ModelError(f"The server has no Responses API, which this model needs: {advice}", 404) from error

    def _send(self, system: str, messages: Sequence[Message], tools: Sequence[Tool], may_call: bool) -> Turn:
        send = openai_responses.send if self._uses_responses else openai_chat.send
        try:
            return send(self._client, self.name, system, messages, tools, may_call)
        except self._failures as error:
            raise model_error(error, self._client.base_url) from error
