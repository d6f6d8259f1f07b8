"""The requests of one call, in order: greet the agent, open a session, choose the model, and send the message."""

from collections.abc import Iterator

import acp
from acp import schema
from acp.client import ClientSideConnection
from pydantic import ValidationError

from untilgreen.agents.acp import errors
from untilgreen.agents.acp.client import Client
from untilgreen.agents.call import Call
from untilgreen.core import Reply, one_line, text

_Opened = schema.NewSessionResponse | schema.ResumeSessionResponse | schema.LoadSessionResponse
_LIMITS = {
    "all": "",
    "read": "\n\nYou may read and search files. Change nothing, and run no command.",
    "none": "\n\nAnswer from this message alone, and use no tool.",
}
GO_ON = "If an error interrupted you just now, go on with the work. If not, give your last answer again."


class Dialogue:
    def __init__(self, call: Call, client: Client) -> None:
        self._call = call
        self._client = client
        self._can_resume = False
        self._can_load = False
        self.was_greeted = False
        self.session_to_continue = call.session

    async def greet(self, agent: ClientSideConnection) -> Reply:
        try:
            greeting = await agent.initialize(acp.PROTOCOL_VERSION)
        except acp.RequestError as error:
            return Reply("refused", error=errors.words_of(error))
        except ValidationError:
            return Reply("refused", error="its answer to `initialize` has the wrong form")
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            versions = f"version {greeting.protocol_version} of the protocol, and not {acp.PROTOCOL_VERSION}"
            return Reply("refused", error=f"it speaks {versions}")
        capabilities = greeting.agent_capabilities or schema.AgentCapabilities()
        of_sessions = capabilities.session_capabilities or schema.SessionCapabilities()
        self._can_resume = of_sessions.resume is not None
        self._can_load = bool(capabilities.load_session)
        self.was_greeted = True
        return Reply("ok")

    async def hold(self, agent: ClientSideConnection) -> Reply:
        greeting = await self.greet(agent)
        if greeting.status != "ok":
            return greeting
        try:
            return await self._work(agent)
        except acp.RequestError as error:
            return errors.from_request(error)
        except ValidationError as error:
            return Reply("failed", error=one_line(f"its answer does not follow the protocol: {error}", 400))

    async def _work(self, agent: ClientSideConnection) -> Reply:
        session, opened = await self._open(agent)
        if problem := await self._choose_model(agent, session, opened):
            return Reply("refused", error=problem)
        if self._can_resume or self._can_load:  # without either, every round starts afresh
            self.session_to_continue = session
        reply = await self._prompt(agent, session, self._call.message + _LIMITS[self._call.tools])
        if reply.status == "ok" and errors.may_end_in_an_error(self._client.turn):
            # If the provider is really failing, this turn has only the error, which settles the doubt.
            reply = await self._prompt(agent, session, GO_ON)
        return reply

    async def _open(self, agent: ClientSideConnection) -> tuple[str, _Opened]:
        cwd = str(self._call.request.cwd)
        session = self._call.session
        if not session:
            created = await agent.new_session(cwd=cwd, mcp_servers=[])
            return created.session_id, created
        try:
            if self._can_resume:
                return session, await agent.resume_session(session_id=session, cwd=cwd, mcp_servers=[])
            return session, await agent.load_session(session_id=session, cwd=cwd, mcp_servers=[])
        except acp.RequestError as error:
            if errors.from_request(error).status == "failed":  # agents have no common error for a lost session
                self.session_to_continue = None
            raise

    async def _choose_model(self, agent: ClientSideConnection, session: str, opened: _Opened) -> str:
        """Select the model of --model. Returns what prevents that, if anything does."""
        wanted = self._call.settings.model
        if not wanted:
            return ""
        offered = []
        for selector, choice in _model_choices(opened):
            if wanted in (choice.value, choice.name):
                await agent.set_config_option(config_id=selector, session_id=session, value=choice.value)
                return ""
            offered.append(choice.value)
        if offered:
            return f"it has no model {wanted}. Its models are {text.listed(offered)}"
        return "it offers no choice of models over ACP. Drop --model, and put the agent's own flag in the command"

    async def _prompt(self, agent: ClientSideConnection, session: str, message: str) -> Reply:
        self._client.begin_turn(session)
        block = schema.TextContentBlock(type="text", text=message)
        response = await agent.prompt(session_id=session, prompt=[block])
        self._client.end_turn()
        return errors.from_turn(self._client.turn, response.stop_reason)


def _model_choices(opened: _Opened) -> Iterator[tuple[str, schema.SessionConfigSelectOption]]:
    """Yield each model on offer, with the id of the setting that selects it."""
    for selector in opened.config_options or []:
        if isinstance(selector, schema.SessionConfigOptionSelect) and selector.category == "model":
            for entry in selector.options:
                choices = entry.options if isinstance(entry, schema.SessionConfigSelectGroup) else [entry]
                for choice in choices:
                    yield selector.id, choice
