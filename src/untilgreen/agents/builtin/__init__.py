"""The adapter for `--agent builtin`. The agent itself runs in `child`, and only that process loads the SDKs."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from untilgreen.agents.builtin.conversation import Conversation
from untilgreen.agents.builtin.models import Endpoint, locate
from untilgreen.agents.call import Call, Event, Tools
from untilgreen.agents.faults import from_provider, from_stderr, overflowed
from untilgreen.agents.prices import listed_provider, priced, require_price
from untilgreen.core import AgentError, Reply, Usage, UsageError
from untilgreen.system import Channel, Workspace
from untilgreen.system.process import children

INSTALL = "it comes with untilgreen"
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__}.child import main; main(sys.argv[1])"


class Job(NamedTuple):
    """What the child process is told, as JSON in its first argument."""

    model: str | None
    base_url: str | None
    max_steps: int
    tools: Tools
    root: str
    session: str
    confirm: bool
    terminal: str | None


def preflight(call: Call) -> None:
    settings = call.settings
    try:
        endpoint = locate(settings.model, settings.base_url, call.request.env)
    except AgentError as error:
        others = "Without --agent, pi, omp, claude, codex or opencode is used instead if one is installed."
        own = "To use a program of your own as the agent, give --agent-cmd CMD."
        raise AgentError(f"{error}\n{others}\n{own}") from None
    if settings.agent_args:
        raise UsageError("The built-in agent takes no arguments after --. Use --model, --base-url or --max-steps.")
    if settings.max_cost and not _may_state_cost(endpoint):
        require_price("The built-in agent", endpoint.name, endpoint.seller)


def _may_state_cost(endpoint: Endpoint) -> bool:
    """Tell whether the server is OpenRouter or may be a proxy for it. If no cost comes, the budget stops the run."""
    if provider := listed_provider(endpoint.seller):
        return provider == "openrouter"
    return "/" in endpoint.name and bool(priced(Usage(1000, 1000), endpoint.name, "openrouter").cost)


def ask(call: Call) -> Reply:
    cwd = call.request.cwd.resolve()
    root = Workspace.around(cwd).root
    job = _new_job(call, root)
    argv = [sys.executable, "-I", "-c", _START, json.dumps(job), *_import_path(cwd, root)]
    channel = Channel()
    channel.send({"type": "message", "text": call.message})
    events = _Events(call, job, channel)
    ended = call.run(argv, events.feed, channel=channel)
    reply = events.reply or from_stderr(call.errors.text(), ended.code)
    session = job.session if os.path.exists(job.session) else None
    return reply._replace(session=session, denied=events.denied)


def _new_job(call: Call, root: Path) -> Job:
    settings = call.settings
    new_session = call.request.sessions / f"{os.urandom(4).hex()}.jsonl"
    return Job(
        model=settings.model,
        base_url=settings.base_url,
        max_steps=settings.max_steps,
        tools=call.tools,
        root=str(root),
        session=call.session or str(new_session),
        confirm=settings.confirm,
        terminal=children.keyboard(),
    )


def _import_path(cwd: Path, root: Path) -> list[str]:
    """List our own import path, without the folders where the agent's files could shadow our modules."""
    paths = [path for path in sys.path if path and Path(path).resolve() not in (cwd, root)]
    package_parent = Path(__file__).parents[3]
    return [*paths, str(package_parent)]


class _Events:
    def __init__(self, call: Call, job: Job, channel: Channel) -> None:
        self._call = call
        self._job = job
        self._channel = channel
        self.reply: Reply | None = None
        self.denied = ""

    def feed(self, event: Event) -> None:
        call = self._call
        kind = event["type"]
        if kind == "text":
            call.said(event["text"])
        elif kind == "usage":
            call.spent(Usage(**event["usage"]))
            if not call.cut:  # the child waits for this after each request, so it cannot outrun a budget
                self._channel.send({"type": "go_on"})
        elif kind == "call":
            call.tool_started(event["id"], event["name"], event["arguments"])
        elif kind == "result":
            self._on_result(event)
        elif kind == "answer":
            self.reply = Reply("ok", event["text"])
        elif kind == "unusable":
            self.reply = Reply("refused", error=event["message"])
        elif kind == "error":
            self._on_error(event)
        if self.reply:
            call.finished()

    def _on_result(self, event: Event) -> None:
        self._call.tool_ended(event["id"], event["text"], event["status"] == "failed")
        if event["status"] == "declined":
            why = "was declined" if self._job.terminal else "could not be confirmed without a terminal"
            self.denied = f"A call of {event['name']} {why}. Without --confirm it would run."

    def _on_error(self, event: Event) -> None:
        fault = from_provider(event["message"], event["status"])
        self.reply = fault._replace(retry_at=event["retry_at"])
        was_rejected = event["status"] in (400, 413, 500) and fault.status == "failed"
        if was_rejected or overflowed(fault):
            # Most often the conversation has outgrown the context, and every later round would be rejected too.
            Conversation(Path(self._job.session)).restart()
