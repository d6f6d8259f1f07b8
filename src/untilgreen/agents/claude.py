"""Claude Code, through `claude -p --output-format stream-json`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.agents import claude_sandbox, claude_worktrees
from untilgreen.agents.arguments import has_flag
from untilgreen.agents.call import Call, Event
from untilgreen.agents.claude_usage import Bill
from untilgreen.agents.faults import from_provider, from_stderr, overflowed, with_session
from untilgreen.agents.home import Home
from untilgreen.agents.pi import text_of
from untilgreen.core import Reply, Status
from untilgreen.system import Workspace

INSTALL = "npm install -g @anthropic-ai/claude-code"
_COMMAND = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
_MODES = {"--permission-mode", "--dangerously-skip-permissions"}
_PERMISSIONS = {*_MODES, "--tools", "--allowedTools", "--allowed-tools", "--mcp-config", "--agent"}
_RESTRICTED = ["--permission-mode", "dontAsk", "--safe-mode", "--strict-mcp-config"]
_TOOL_FLAGS = {
    # Read is named because the check's full log lies outside the workspace.
    "all": ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read"],
    "read": [*_RESTRICTED, "--tools", "Read,Grep,Glob", "--allowedTools", "Read,Grep,Glob"],
    "none": [*_RESTRICTED, "--tools", "", "--system-prompt", "Answer the message."],
}
_STATUS_BY_ERROR_CLASS: dict[str, Status] = {
    "authentication_failed": "refused",
    "billing_error": "refused",
    "model_not_found": "refused",
    "rate_limit": "limited",
    "server_error": "limited",
    "overloaded": "limited",
}
_KEY_IS_BILLED = "Claude Code bills ANTHROPIC_API_KEY, not your subscription. To use the subscription, unset the key."


def preflight(call: Call) -> None:
    """Check the user's arguments. A cost cap needs no check: Claude Code puts a price on every model."""
    claude_worktrees.reject_worktree_flag(call.settings.agent_args)


def ask(call: Call) -> Reply:
    # Claude Code's default is ten retries over three minutes, even for a bad key. Only the last shows the error.
    env = {"CLAUDE_CODE_MAX_RETRIES": call.request.env.get("CLAUDE_CODE_MAX_RETRIES", "2")}
    events = Events(call)
    root = Workspace.around(call.request.cwd).root
    runs_commands = call.tools == "all"
    call.has_own_sandbox = runs_commands and claude_sandbox.is_on(call, _config_folder(call.request.env), root)
    try:
        ended = call.run(_argv(call), events.feed, env)
    finally:
        events.bill.close(_config_folder(call.request.env), events.session)
    claude_worktrees.require_no_work_left(root, events.subagent_ids)
    return events.reply(ended.code)


def _argv(call: Call) -> list[str]:
    argv = list(_COMMAND)
    if call.session:
        argv += ["--resume", call.session]
    argv += call.workspace_flag()
    users_arguments = call.users_arguments(_PERMISSIONS)
    argv += users_arguments
    if not has_flag(users_arguments, _MODES):
        argv += _TOOL_FLAGS[call.tools]
    if call.tools == "all":
        argv += claude_worktrees.FLAGS
    return argv


def _config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", ""), ".claude"))


def home(env: Mapping[str, str]) -> Home:
    files = ("settings.json", "settings.local.json", ".claude.json", "CLAUDE.md")
    settings = (*files, "local", "plugins/", "hooks/", "commands/", "agents/", "skills/")
    in_a_project = (".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json")
    blanks = {"settings.json": "{}\n"}
    # Not ~/.claude.json: unable to make a lock or a new file beside it, Claude Code would rewrite it unsafely.
    elsewhere = (Path(env.get("HOME", ""), ".local", "state", "claude"),)
    folder = _config_folder(env)
    return Home(folder, settings, blanks, ".credentials.json", in_a_project, elsewhere, uses_the_keychain=True)


def _state_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", ""), ".claude.json")


def _warn_that_the_key_is_billed(call: Call) -> None:
    """Warn a subscriber, once a run. At a terminal Claude Code asks which to bill; with -p it takes the key."""
    marker = call.request.sessions / "key-is-billed"
    if not marker.exists() and _has_subscription(call.request.env):
        call.session_note(marker.name, "")
        call.request.show("private", _KEY_IS_BILLED)


def _has_subscription(env: Mapping[str, str]) -> bool:
    if env.get("CLAUDE_CODE_OAUTH_TOKEN") or (_config_folder(env) / ".credentials.json").exists():
        return True
    with suppress(OSError):  # a Mac has the login in its keychain, and only the account's name in a file
        return b'"oauthAccount"' in _state_file(env).read_bytes()
    return False


class Events:
    """Reads Claude Code's events, reports them to the call, and builds the reply."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.bill = Bill(call)
        self.session: str | None = None
        self.subagent_ids: set[str] = set()
        self._result: Event | None = None
        self._abandoned_retry: Reply | None = None
        self._error_class = ""
        self._limit_resets_at: float | None = None
        self._denied_tools: set[str] = set()
        self._has_running_subagents = False

    def feed(self, event: Event) -> None:
        kind = event.get("type")
        if kind == "system":
            kind = event.get("subtype")
        if kind == "init":  # also when a subagent's report starts another turn
            self._on_init(event)
        elif kind == "stream_event":
            self.bill.streamed(event["event"])
        elif kind in ("assistant", "user"):
            self._on_message(event)
        elif kind == "api_retry":
            self._on_retry(event)
        elif kind == "rate_limit_event":
            limit = event["rate_limit_info"]
            self._limit_resets_at = limit.get("resetsAt") if limit.get("status") == "rejected" else None
        elif kind == "background_tasks_changed":
            self._has_running_subagents = any(task.get("task_type") != "local_bash" for task in event["tasks"])
        elif kind == "result":
            self._on_result(event)

    def _on_init(self, event: Event) -> None:
        self.session = event["session_id"]
        self._result = None
        self._call.unfinished()
        if event.get("apiKeySource") == "ANTHROPIC_API_KEY":
            _warn_that_the_key_is_billed(self._call)

    def _on_result(self, result: Event) -> None:
        self._result = result
        for denial in result.get("permission_denials") or []:
            if not claude_worktrees.is_our_denial(denial):
                self._denied_tools.add(denial["tool_name"])
        if not self._has_running_subagents:
            self._call.finished()
        self.bill.settle(result)

    def _on_message(self, event: Event) -> None:
        message = event["message"]
        if subagent_id := event.get("agent_id"):
            self.subagent_ids.add(subagent_id)
        if event["type"] == "assistant":
            if event.get("parent_tool_use_id"):  # a subagent's message, which was not streamed
                self.bill.add(message)
            else:
                self._error_class = event.get("error", "")
                if not self._error_class:
                    self._call.said(text_of(message))
        if isinstance(message["content"], list):
            for block in message["content"]:
                self._on_block(block)

    def _on_block(self, block: Event) -> None:
        if block["type"] == "tool_use":
            subagents = 1 if block["name"] in ("Agent", "Task") else 0
            self._call.tool_started(block["id"], block["name"], block["input"], subagents)
        elif block["type"] == "tool_result":
            self._call.tool_ended(block["tool_use_id"], text_of(block), bool(block.get("is_error")))

    def _on_retry(self, event: Event) -> None:
        status = event.get("error_status")
        error = f"{status} {event.get('error')}" if status else "connection error"
        fault = from_provider(error, status)
        delay = event["retry_delay_ms"] / 1000
        if self._call.retrying(fault, event["attempt"], delay):
            self._abandoned_retry = fault._replace(retry_at=time.time() + delay)

    def reply(self, code: int | None) -> Reply:
        reply = self._outcome(code)
        if self._denied_tools and self._call.tools == "all":
            tools = ",".join(sorted(self._denied_tools))
            reply = reply._replace(denied=f"Claude Code was denied {tools}. Add: -- --allowedTools {tools}")
        return with_session(reply, self.session)

    def _outcome(self, code: int | None) -> Reply:
        result = self._result
        if result is None:
            return self._abandoned_retry or from_stderr(self._call.errors.text(), code, started=bool(self.session))
        text = result.get("result") or "; ".join(result.get("errors") or [])
        if not result.get("is_error") or result.get("terminal_reason") in ("max_turns", "budget_exhausted"):
            return Reply("ok", text)  # the user's own --max-turns only ends the round
        fault = from_provider(text, result.get("api_error_status"))
        if not overflowed(fault):
            fault = fault._replace(status=_STATUS_BY_ERROR_CLASS.get(self._error_class, fault.status))
        if self._limit_resets_at:
            fault = fault._replace(retry_at=_epoch_seconds(self._limit_resets_at))
        return fault


def _epoch_seconds(moment: float) -> float:
    """Accept a time in milliseconds too, although only seconds have been seen."""
    return moment / 1000 if moment > 1e11 else moment
