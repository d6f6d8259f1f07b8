"""Call an adapter as the engine does, but without a run."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from untilgreen.agents import adapter
from untilgreen.agents.call import Call, Request
from untilgreen.core.options.settings import Settings
from untilgreen.core.records import Reply, Usage
from untilgreen.system import unconfined
from untilgreen.system.checkout import Checkout
from untilgreen.system.process.supervisor import Supervisor

PROGRAMS = ["pi", "omp", "claude", "codex", "opencode"]
DONE = {"text": "All done."}
FIX = {"shell": "touch done"}
HANG = {"text": "never sent", "delay": 600}


class Meter:
    def __init__(self, max_tokens):
        self.usage, self.shown, self._max_tokens = Usage(), [], max_tokens

    def spend(self, usage):
        self.usage = self.usage.plus(usage)
        return not self._max_tokens or (self.usage.tokens or 0) < self._max_tokens

    def show(self, kind, text):
        self.shown.append(text)


class Asked(NamedTuple):
    reply: Reply
    usage: Usage
    tools: list[dict]
    shown: list[str]


def new_call(project, message="", session=None, tools="all", cwd=".", until=None, **settings):
    """`until` is a condition on which the call runs out of time."""
    sessions, records = project.base / "sessions", project.base / "calls" / os.urandom(4).hex()
    sessions.mkdir(exist_ok=True)
    request = Request(
        message, Settings(**settings), project.root / cwd, project.env, sessions, records, 120, session, tools
    )
    meter = Meter(settings.get("max_tokens"))

    def pulse():
        if until and until():
            call.cut = "timeout"
            call.abandon()

    request = request._replace(spend=meter.spend, show=meter.show)
    call = Call(request, Checkout(request.cwd, supervisor=Supervisor(pulse=pulse), policy_for=unconfined))
    return call, meter


def provider_error(agent, step):
    """opencode, and omp over ACP, keep their retries to themselves. This header makes those retries quick."""
    retries_by_itself = agent == "opencode" or agent.startswith("acp:")
    return {**step, "headers": {"retry-after-ms": 1}} if retries_by_itself else step


def _adapter_and_settings(agent):
    return (adapter("acp"), {"agent": agent}) if agent.startswith("acp:") else (adapter(agent), {})


def ask(project, agent, message="Do the task.", **options):
    module, naming = _adapter_and_settings(agent)
    call, meter = new_call(project, message, **naming, **options)
    try:
        reply = call.overruling(module.ask(call))
    finally:
        call.close()
    return Asked(reply, meter.usage, tool_steps(call.request.records), meter.shown)


def preflight(project, agent, **settings):
    module, naming = _adapter_and_settings(agent)
    call, _ = new_call(project, **naming, **settings)
    try:
        module.preflight(call)
    finally:
        call.close()


def tool_steps(folder: Path):
    steps = [
        json.loads(line) for path in sorted(folder.rglob("steps.jsonl")) for line in path.read_bytes().splitlines()
    ]
    return [step for step in steps if step["kind"] == "tool"]


def counts(usage):
    """The four token figures of a Usage or of a result's `usage`."""
    usage = Usage(**usage) if isinstance(usage, dict) else usage
    return [count or 0 for count in usage[:4]]


def waiting(server, lane="steps", requests=2):
    """A condition: that many requests have arrived in the lane."""
    return lambda: sum(request.lane == lane for request in server.requests) >= requests
