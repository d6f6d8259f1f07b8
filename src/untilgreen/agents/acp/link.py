"""Run the SDK's asynchronous connection inside the supervisor's loop, which owns the agent's process.

The SDK gets no pipes and no thread. Its event loop runs for a moment whenever a message arrives, and on every tick.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import closing
from typing import Any, cast

import acp
from acp.client import ClientSideConnection

from untilgreen.agents.acp.client import Client
from untilgreen.agents.call import Call, Event
from untilgreen.core import Reply
from untilgreen.system import Channel

Script = Callable[[ClientSideConnection], Coroutine[Any, Any, Reply]]
_PASSES = 12  # enough for a message to go through the SDK's tasks; whatever is left runs at the next tick

# The SDK logs a traceback for each message that it does not understand. stream.log has the message itself.
logging.getLogger("acp").addHandler(logging.NullHandler())


class _Transport:
    def __init__(self) -> None:
        self.channel = Channel()
        self.received: asyncio.Queue[Event | None] = asyncio.Queue()  # None means that the process has ended

    async def send(self, message: Event) -> None:
        self.channel.send(message)

    async def receive(self) -> Event | None:
        return await self.received.get()

    async def close(self) -> None:
        self.channel.close()


def converse(
    call: Call, argv: Sequence[str], client: Client, script: Script, env: Mapping[str, str] | None = None
) -> tuple[Reply | None, int | None]:
    """Start the agent and play the script. Returns its reply, or None if the agent ended first, and the exit status."""
    transport = _Transport()
    with closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(_play(script, client, transport))

        def advance() -> None:
            loop.run_until_complete(_let_tasks_run())
            client.raise_any_failure()

        def on_tick() -> None:
            advance()
            if task.done():  # not at each message: an agent that ran out of time may answer while it is being ended
                call.finished()

        def on_message(message: Event) -> None:
            transport.received.put_nowait(message)
            advance()

        call.poll = on_tick
        try:
            ended = call.run(argv, on_message, env, transport.channel)
        finally:
            transport.received.put_nowait(None)
            reply = loop.run_until_complete(task)
    client.raise_any_failure()
    return reply, ended.code


async def _play(script: Script, client: Client, transport: _Transport) -> Reply | None:
    # The SDK answers "method not found" for the files, terminals and forms that our client does not offer.
    connection = acp.connect_to_agent(cast(acp.Client, client), transport, observers=[client.observe])
    try:
        return await script(connection)
    except ConnectionError:
        return None
    finally:
        await connection.close()


async def _let_tasks_run() -> None:
    for _ in range(_PASSES):
        await asyncio.sleep(0)
