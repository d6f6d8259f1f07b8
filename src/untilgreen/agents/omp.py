"""omp (oh-my-pi). Its events are pi's, but its subagents' usage is only in their session files."""

import time
from collections.abc import Mapping
from pathlib import Path

from untilgreen.agents import pi
from untilgreen.agents.arguments import has_flag
from untilgreen.agents.call import Call, Event
from untilgreen.agents.home import Home
from untilgreen.agents.prices import priced
from untilgreen.agents.transcripts import Reader
from untilgreen.core import Reply, Usage

INSTALL = "npm install -g @oh-my-pi/pi-coding-agent, with Bun"
# With background jobs on, `omp -p` exits while subagents and long commands are still at work.
_OVERLAY = """\
async: {enabled: false}
bash: {autoBackground: {enabled: false}}
eval: {autoBackground: {enabled: false}}
"""
_POLL_INTERVAL_SECONDS = 0.25
_APPROVALS = {"--approval-mode", "--auto-approve", "--yolo"}
# --tools does not remove the tools of extensions and MCP servers. So they need an approval, which nobody can give.
_RESTRICTED = ["--approval-mode", "always-ask", "--no-lsp", "--no-skills"]
_TOOL_FLAGS = {
    "all": [],
    "read": [*_RESTRICTED, "--tools", "read,grep,glob"],
    "none": [*_RESTRICTED, "--no-tools", "--no-rules", "--system-prompt", "Answer the message."],
}


def home(env: Mapping[str, str]) -> Home:
    files = ("config.yml", "models.yml", "mcp.json", ".env", "AGENTS.md", "SYSTEM.md")
    names = (*files, "extensions/", "hooks/", "tools/", "commands/", "skills/")
    settings = (*(f"agent/{name}" for name in names), "plugins/", ".env")
    blanks = {"agent/config.yml": "{}\n", "agent/mcp.json": '{"mcpServers": {}}\n'}
    in_a_project = tuple(f".omp/{name}" for name in names)
    folder = Path(env.get("HOME", ""), env.get("PI_CONFIG_DIR") or ".omp")
    elsewhere = [Path(env[name], "omp") for name in ("XDG_DATA_HOME", "XDG_STATE_HOME") if env.get(name)]
    if moved := env.get("PI_CODING_AGENT_DIR"):
        elsewhere.append(Path(moved))
    return Home(folder, settings, blanks, "agent/agent.db", in_a_project, tuple(elsewhere))


def preflight(call: Call) -> None:
    pi.preflight(call, "omp")


def ask(call: Call) -> Reply:
    argv = _argv(call)
    session = pi.session_file(call)
    session_usage = SessionUsage(session)
    next_poll = 0.0

    def poll_subagents() -> None:
        nonlocal next_poll
        if time.monotonic() >= next_poll:
            call.spent(session_usage.subagents())
            next_poll = time.monotonic() + _POLL_INTERVAL_SECONDS

    call.poll = poll_subagents
    try:
        return pi.converse(call, argv, session, Events(call))
    finally:
        call.spent(session_usage.subagents())


def _argv(call: Call) -> list[str]:
    longest_delay = 1 + int(call.settings.retry_delay * 1000)
    overlay = call.session_note("omp-overlay.yml", f"{_OVERLAY}retry: {{maxDelayMs: {longest_delay}}}\n")
    args = call.users_arguments({*_APPROVALS, "--tools", "--plan-yolo"})
    args += _TOOL_FLAGS[call.tools]
    if not has_flag(args, _APPROVALS):
        args += ["--approval-mode", "yolo"]  # omp's default, and its only mode that runs commands unattended
    if not has_flag(args, {"--trusted-extension"}):  # that flag forbids any other extension
        args += ["-e", str(Path(__file__).with_name("omp_retries.js"))]
    return ["omp", "--no-title", "--allow-home", *args, "--config", str(overlay)]


class Events(pi.Events):
    _denied = ""

    def feed(self, event: Event) -> None:
        super().feed(event)
        kind = event.get("type")
        if kind == "agent_end" and event.get("isTerminal") is not False:
            self._call.finished()
        elif kind == "auto_compaction_start":
            self._call.unfinished()
        elif kind == "auto_compaction_end" and event.get("result"):
            self._call.spent(Usage(partial=True))  # omp records nowhere what its own summaries cost
        elif kind == "tool_execution_end" and event.get("isError") and self._call.tools == "all":
            self._note_denial(event["toolName"], pi.text_of(event.get("result")))

    def _note_denial(self, tool: str, error: str) -> None:
        if error.startswith(f'Tool "{tool}" requires approval'):
            self._denied = f"omp was denied {tool}, which needs approval. Add: -- --approval-mode yolo"
        elif error.startswith(f'Tool "{tool}" is blocked by user policy'):
            self._denied = f"omp was denied {tool}. Lift tools.approval.{tool} with: -- --config OVERLAY.yml"

    def reply(self, code: int | None) -> Reply:
        return super().reply(code)._replace(denied=self._denied)


class SessionUsage:
    """What a session's subagents spend, at any depth. Their files lie in a folder named like the session's file."""

    def __init__(self, session_file: str | Path) -> None:
        self._folder = Path(session_file).with_suffix("")
        self._reader = Reader(b'"usage"')
        self._reader.skip(self._folder.rglob("*.jsonl"))

    def subagents(self) -> Usage:
        """Return what subagents have spent since the last call, or since this object was created."""
        total = Usage()
        for entry in self._reader.new(*self._folder.rglob("*.jsonl")):
            record = entry.get("message", {}) if entry.get("type") == "message" else entry
            if record.get("role") == "assistant" or entry.get("type") == "model_usage":
                usage = pi.usage_of(record.get("usage"))
                total = total.plus(priced(usage, record.get("model"), record.get("provider")))
        return total
