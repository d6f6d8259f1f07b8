"""pi, through `pi -p --mode json`. Its exit status says nothing in that mode: the last assistant message does."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from untilgreen.agents.call import Call, Event, json_lines
from untilgreen.agents.faults import from_provider, from_stderr, with_session
from untilgreen.agents.home import Home
from untilgreen.agents.prices import require_price
from untilgreen.core import Reply, Usage

INSTALL = "npm install -g @earendil-works/pi-coding-agent, with Node 22"
_PERMISSIONS = {"--tools", "-t"}
_TOOL_FLAGS = {
    "all": [],
    "read": ["--tools", "read,grep,find,ls", "--no-mcp", "--no-skills"],
    "none": ["--no-tools", "--no-mcp", "--no-context-files", "--no-skills", "--system-prompt", "Answer the message."],
}


def home(env: Mapping[str, str]) -> Home:
    default_folder = Path(env.get("HOME", ""), ".pi", "agent")
    folder = Path(os.path.expanduser(env.get("PI_CODING_AGENT_DIR") or default_folder))
    files = ("settings.json", "models.json", "mcp.json", "trust.json", "AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md")
    settings = (*files, "extensions/", "skills/", "prompts/", "npm/", "git/", "bin/")
    blanks = {"settings.json": "{}\n", "models.json": '{"providers": {}}\n', "mcp.json": '{"mcpServers": {}}\n'}
    return Home(folder, settings, blanks, "auth.json", (".pi/settings.json", ".pi/mcp.json", ".pi/extensions"))


def preflight(call: Call, program: str = "pi") -> None:
    """Under a cost cap, ask pi or omp which model it will use, and whether it knows that model's prices."""
    if not call.settings.max_cost:
        return
    model = _selected_model(call, program)
    if not model:
        return
    prices = model.get("cost") or {}
    if not any(prices.values()):
        require_price(program, model["id"], model.get("provider"))


def _selected_model(call: Call, program: str) -> Event | None:
    events: list[Event] = []
    command = call.command([program, "--mode", "rpc", "--no-session", *call.users_arguments()])
    call.run_raw(command._replace(stdin=b'{"type":"get_state"}\n'), json_lines(events.append).write)
    for event in events:
        if event.get("command") == "get_state":
            state = event.get("data") or {}
            return state.get("model")
    return None


def ask(call: Call) -> Reply:
    argv = ["pi", *call.users_arguments(_PERMISSIONS), *_TOOL_FLAGS[call.tools]]
    return converse(call, argv, session_file(call), Events(call))


def session_file(call: Call) -> str:
    return call.session or str(call.request.sessions / f"{os.urandom(4).hex()}.jsonl")


def converse(call: Call, argv: Sequence[str], session: str, events: "Events") -> Reply:
    """Run pi or omp in JSON mode on this session file."""
    program, *args = argv
    ended = call.run([program, "-p", "--mode", "json", "--session", session, *args], events.feed)
    return with_session(events.reply(ended.code), session if os.path.exists(session) else None)


class Events:
    """Reads pi's events, whether they come from its JSON mode, from loop.sh or from the extension."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._started = False
        self._answering = False
        self._retried = False  # since the last answer that was no error
        self.last_message: Event | None = None

    def feed(self, event: Event) -> None:
        call = self._call
        kind = event.get("type")
        if kind == "agent_start":
            self._started = True
            call.unfinished()
        elif kind == "message_start":
            self._answering = event["message"].get("role") == "assistant"
        elif kind == "message_end":
            self._on_message(event["message"])
        elif kind == "tool_execution_start":
            call.tool_started(event["toolCallId"], event["toolName"], event.get("args"), self._count_subagents(event))
        elif kind == "tool_execution_end":
            call.tool_ended(event["toolCallId"], text_of(event.get("result")), bool(event.get("isError")))
        elif kind == "compaction_end":
            self._count_usage(event.get("result") or {})
        elif kind == "entry_appended" and event["entry"].get("type") == "usage":
            self._count_usage(event["entry"])
        elif kind == "auto_retry_start":
            self._on_retry(event)
        elif kind == "auto_retry_end":  # comes with no start if omp finds the delay too long
            self._retried = not event.get("success")
        elif kind == "agent_settled":
            call.finished()

    def _on_message(self, message: Event) -> None:
        if message.get("role") == "assistant":
            self.last_message = message
            self._answering = False
            self._retried = self._retried and message.get("stopReason") == "error"
            self._call.said(text_of(message))
        self._count_usage(message)  # a tool's result has usage if the tool called a model

    def _on_retry(self, event: Event) -> None:
        failed_message = self.last_message or {}
        delay_ms = event["delayMs"]
        if delay_ms and failed_message.get("errorStatus"):
            # In omp, one attempt can be a minute of retries with no event.
            delay_ms += failed_message.get("duration") or 0
        self._retried = True
        fault = from_provider(event.get("errorMessage") or "")
        self._call.retrying(fault, event["attempt"], delay_ms / 1000)

    def _count_usage(self, record: Event) -> None:
        usage = usage_of(record.get("usage"))
        if not record.get("model"):  # then assume the model of the last message
            record = self.last_message or {}
        self._call.spent(usage, record.get("model"), record.get("provider"))

    def _count_subagents(self, event: Event) -> int:
        """Count the subagents that a tool call starts, in omp or pi's example extension. pi itself has no such tool."""
        args = event.get("args")
        if event["toolName"] not in ("task", "subagent") or not isinstance(args, dict):
            return 0
        tasks = args.get("tasks") or args.get("chain")
        return len(tasks) if isinstance(tasks, list) else 1

    def reply(self, code: int | None) -> Reply:
        if self._answering:  # ended in mid-answer: the provider bills what was never reported
            self._answering = False
            self._call.spent(Usage(partial=True))
        message = self.last_message
        if message is None:
            return from_stderr(self._call.errors.text(), code, self._started)
        if message.get("stopReason") == "error":
            return from_provider(message.get("errorMessage") or "", message.get("errorStatus"), self._retried)
        if code or message.get("stopReason") == "aborted":
            return from_stderr(self._call.errors.text(), code)
        return Reply("ok", text_of(message))


def text_of(message: Mapping[str, Any] | None) -> str:
    content = (message or {}).get("content") or []
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block.get("type") == "text")


def usage_of(usage: Mapping[str, Any] | None) -> Usage:
    if not usage:
        return Usage()
    costs = usage.get("cost") or {}
    cost = costs.get("total")
    return Usage(usage.get("input"), usage.get("output"), usage.get("cacheRead"), usage.get("cacheWrite"), cost)
