"""One round in a process of its own: JSON lines come on stdin, and events go to stdout."""

import json
import sys
from functools import partial
from pathlib import Path

from untilgreen.agents.builtin import Job
from untilgreen.agents.builtin.agent import Agent
from untilgreen.agents.builtin.coding import coding_tools
from untilgreen.agents.builtin.conversation import Conversation, Result, Step, ToolCall
from untilgreen.agents.builtin.providers import ModelError
from untilgreen.agents.builtin.tools import Confirm, Tool, ask_on
from untilgreen.agents.call import Event
from untilgreen.core import AgentError

SYSTEM = {
    "all": "You are a coding agent working in {cwd}, with nobody to answer questions. Read before you change anything, "
    "starting with AGENTS.md if there is one. Make the smallest change that does the task, and run the project's "
    "check. End with a short, true account of what you did and what still fails.",
    "read": "You are looking at the project in {cwd}. You can read its files and list its folders, but change nothing.",
    "none": "Answer the message.",
}


def main(job_json: str) -> None:
    job = Job(*json.loads(job_json))
    try:
        agent = _new_agent(job)
        prompt = _receive()["text"]
        answer = agent.run(prompt, Conversation(Path(job.session)))
        _emit("answer", text=answer.text)
    except ModelError as error:
        _emit("error", message=str(error), status=error.status, retry_at=error.retry_at)
    except AgentError as error:
        _emit("unusable", message=str(error))
    except OSError as error:
        sys.exit(f"The built-in agent stopped: {error}")


def _new_agent(job: Job) -> Agent:
    system = SYSTEM[job.tools].format(cwd=Path.cwd())
    return Agent(
        job.model,
        _allowed_tools(job),
        system=system,
        base_url=job.base_url,
        max_steps=job.max_steps,
        confirm=_confirmation(job),
        watch=_report,
    )


def _allowed_tools(job: Job) -> list[Tool]:
    if job.tools == "none":
        return []
    tools = coding_tools(job.root, Path.cwd(), keep_processes=True)  # the loop ends those processes after the round
    if job.tools == "read":
        return [tool for tool in tools if not tool.writes]
    return tools


def _confirmation(job: Job) -> Confirm:
    if job.confirm:
        return partial(ask_on, job.terminal)
    return lambda name, arguments: True


def _report(event: Step | ToolCall | Result) -> None:
    if isinstance(event, ToolCall):
        _emit("call", id=event.id, name=event.name, arguments=event.parsed() or event.arguments)
    elif isinstance(event, Result):
        _emit("result", id=event.call.id, name=event.call.name, text=event.text, status=event.status)
    else:
        _emit("text", text=event.text)
        _emit("usage", usage=event.usage.to_json())
        _receive()  # the permission to go on


def _receive() -> Event:
    line = sys.stdin.buffer.readline()
    if not line:
        sys.exit("The runner has gone.")
    return dict(json.loads(line))


def _emit(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)
