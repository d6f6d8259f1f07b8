"""Codex, through `codex exec --json`. Usage by request, the model and error codes are only in its rollout files."""

import json
import math
import re
import time
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

from untilgreen.agents import codex_config
from untilgreen.agents.arguments import has_flag, values_of
from untilgreen.agents.call import Call, Event
from untilgreen.agents.codex_rollouts import Rollouts, usage_of
from untilgreen.agents.faults import from_provider, from_stderr, with_session
from untilgreen.agents.home import Home
from untilgreen.agents.prices import require_price
from untilgreen.core import Reply, Status, Usage, one_line

INSTALL = "npm install -g @openai/codex"
_COMMAND = ["codex", "exec", "--json", "--skip-git-repo-check"]
_NO_SANDBOX = {"--dangerously-bypass-approvals-and-sandbox", "--yolo"}
_SANDBOXES = {"-s", "--sandbox", "--approve-for-me", *_NO_SANDBOX}
_READ_ONLY = ["features.apps=false", "features.plugins=false", "features.hooks=false", "agents.enabled=false"]
# No setting removes the apply_patch tool, but the read-only sandbox refuses its writes.
_NO_TOOLS = [
    "features.shell_tool=false",
    "features.view_image=false",
    "features.goals=false",
    'web_search="disabled"',
    "features.sleep_tool=false",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "include_environment_context=false",
    "include_permissions_instructions=false",
]
_STATUS_BY_ERROR_CODE: dict[str, Status] = {
    "model_not_found": "refused",
    "unauthorized": "refused",
    "server_overloaded": "limited",
}
_TOOL_ITEMS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search")
_TOOL_INPUTS = ("command", "changes", "arguments", "prompt", "query")
# No event reports a refusal by the sandbox. The refusal shows only in a tool's output.
_DENIAL = (
    r"(?m)^((patch rejected|bwrap): .*|approval request failed|.*: (Read-only file system|Operation not permitted))$"
)


def preflight(call: Call) -> None:
    if not call.settings.max_cost:
        return
    if model := codex_config.model(call):
        require_price("Codex", model, codex_config.seller(call))


def ask(call: Call) -> Reply:
    events = Events(call)
    if call.session and not events.rollouts.root:
        return Reply("failed", error=f"Codex no longer has the conversation {call.session}")
    call.poll = events.read_rollouts
    call.unprinted_errors = events.denials
    call.has_own_sandbox = _keeps_its_sandbox(call.users_arguments(_SANDBOXES))
    try:
        ended = call.run(_argv(call), events.feed)
    finally:
        events.close()
    return events.reply(ended.code)


def _argv(call: Call) -> list[str]:
    # No event reports a retry in Codex's HTTP layer, so those are turned off. Built-in providers do not allow that.
    no_retries = [f"model_providers.{name}.request_max_retries=0" for name in codex_config.custom_providers(call)]
    users_arguments = call.users_arguments(_SANDBOXES)
    argv = [*_COMMAND, *_config_flags(no_retries), *users_arguments, *_permission_flags(call, users_arguments)]
    if call.session:
        argv += ["resume", call.session]
    return [*argv, "-"]


def _keeps_its_sandbox(args: list[str]) -> bool:
    return not has_flag(args, _NO_SANDBOX) and "danger-full-access" not in values_of(args, "-s", "--sandbox")


def _permission_flags(call: Call, users_arguments: list[str]) -> list[str]:
    settings = ['approval_policy="never"']
    if call.tools == "all":
        if has_flag(users_arguments, _SANDBOXES):
            return []
        if call.settings.sandbox is None and Path("/tmp") in Path(call.request.env.get("HOME", "")).parents:
            settings.append("sandbox_workspace_write.exclude_slash_tmp=true")  # which leaves it $TMPDIR
        return ["-s", "workspace-write", *call.workspace_flag(), *_config_flags(settings)]
    settings += _READ_ONLY
    # MCP servers, and commands that a rule allows, run outside the sandbox.
    for server in codex_config.read(call).get("mcp_servers", ()):
        settings.append(f"mcp_servers.{server}.enabled=false")
    if call.tools == "none":
        instructions = call.session_note("codex-instructions.md", "Answer the message. Use no tool.")
        quoted_path = json.dumps(str(instructions), ensure_ascii=False)
        settings += [*_NO_TOOLS, f"model_instructions_file={quoted_path}"]
    return ["-s", "read-only", "--ignore-rules", *_config_flags(settings)]


def _config_flags(settings: Iterable[str]) -> list[str]:
    flags = []
    for setting in settings:
        flags += ["-c", setting]
    return flags


def home(env: Mapping[str, str]) -> Home:
    folder = codex_config.home_folder(env)
    profiles = (path.name for path in folder.glob("*.config.toml"))
    settings = ("config.toml", *profiles, "hooks.json", ".env", "AGENTS.md", "packages", "rules/", "prompts/")
    blanks = {"config.toml": "", "hooks.json": '{"hooks": {}}\n'}
    return Home(folder, settings, blanks, "auth.json", (".codex/config.toml", ".codex/hooks.json", ".codex/rules"))


class Events:
    """Reads Codex's events and rollouts, reports them to the call, and builds the reply."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._seller = codex_config.seller(call)
        self.rollouts = Rollouts(codex_config.home_folder(call.request.env), call.session)
        self._reply: Reply | None = None
        self._last_text = ""
        self._denials: deque[str] = deque(maxlen=20)
        self._error_code = ""
        self._limit_resets_at: float | None = None
        self._thread_usage: Event | None = None  # over all the thread's turns
        self._started = False
        self._has_usage_records = False

    def feed(self, event: Event) -> None:
        self.read_rollouts()
        kind = event.get("type")
        if kind == "thread.started":
            self._started = True
            self.rollouts.thread = event["thread_id"]
        elif kind == "item.started":
            self._on_item_started(event["item"])
        elif kind == "item.completed":
            self._on_item_completed(event["item"])
        elif kind == "error" and event["message"].startswith("Reconnecting"):
            self._on_retry(event["message"])
        elif kind == "turn.completed":
            self._reply = Reply("ok", self._last_text)
            self._thread_usage = event.get("usage")
            self._call.finished()
        elif kind == "turn.failed":
            self._reply = from_provider(event["error"]["message"])
            self._call.finished()

    def _on_item_started(self, item: Event) -> None:
        if item["type"] in _TOOL_ITEMS:
            name = item.get("tool") or item["type"]
            arguments = {key: item[key] for key in _TOOL_INPUTS if key in item}
            subagents = 1 if name == "spawn_agent" else 0
            self._call.tool_started(item["id"], name, arguments, subagents)

    def _on_item_completed(self, item: Event) -> None:
        if item["type"] == "agent_message":
            self._last_text = item["text"]
            self._call.said(self._last_text)
        elif item["type"] in _TOOL_ITEMS:
            result = item.get("aggregated_output") or item.get("error") or item.get("result") or ""
            failed = item.get("status") in ("failed", "declined")
            self._call.tool_ended(item["id"], str(result), failed)

    def _on_retry(self, message: str) -> None:
        """Report a retry. Codex states no delay: it obeys any Retry-After, and waits for a network for ever."""
        progress, _, cause = message.removeprefix("Reconnecting... ").partition(" (")
        fault = from_provider(cause.removesuffix(")") or message)
        number = re.match(r"\d+", progress)
        attempt = int(number[0]) if number and "status 401" in cause else 1
        # Codex may retry a broken stream: after five retries it falls back from WebSockets to HTTPS.
        may_wait_long = not number or re.search(r"status:? (429|503)|high demand|rate limit", cause, re.I)
        delay = math.inf if may_wait_long else 0
        if self._call.retrying(fault, attempt, delay):
            self._reply = fault

    def read_rollouts(self, search_now: bool = False) -> None:
        for entry in self.rollouts.new_entries(search_now):
            payload = entry["payload"]
            kind = payload.get("type", entry["type"])
            if kind == "token_usage_record":
                self._has_usage_records = True
                self._call.spent(usage_of(payload["usage"]), payload.get("model"), self._seller)
            elif kind == "token_count":
                self._limit_resets_at = _reset_time_in_limits(payload.get("rate_limits") or {})
            elif kind == "task_complete":
                error = payload.get("error") or {}
                self._error_code = str(error.get("codex_error_info"))
            elif kind.endswith("_call_output") and (denial := _denial_in(payload.get("output"))):
                self._denials.append(denial)

    def denials(self) -> str:
        self.read_rollouts(search_now=True)
        return "".join(f"\n{denial}" for denial in self._denials)

    def close(self) -> None:
        self.read_rollouts(search_now=True)
        if self._thread_usage and not self._has_usage_records:  # no rollout, as with --ephemeral
            usage = Usage(partial=True) if self._call.session else usage_of(self._thread_usage)
            self._call.spent(usage, codex_config.model(self._call), self._seller)

    def reply(self, code: int | None) -> Reply:
        errors = re.sub(r"(?m)^(WARNING: proceeding|Reading prompt).*", "", self._call.errors.text())
        reply = self._reply or from_stderr(errors, code, self._started)
        if reply.status != "ok":
            reply = reply._replace(status=_STATUS_BY_ERROR_CODE.get(self._error_code, reply.status))
        if reply.status == "limited":
            retry_at = self._limit_resets_at or _reset_time_in_error(reply.error) or reply.retry_at
            reply = reply._replace(retry_at=retry_at)
        if self._denials and self._call.tools == "all":
            cure = "-- -s workspace-write, or -- -s danger-full-access to lift the sandbox"
            reply = reply._replace(denied=f"Codex's sandbox refused it ({one_line(self._denials[-1])}). Add: {cure}")
        return with_session(reply, self.rollouts.thread if self.rollouts.root else None)


def _denial_in(tool_output: object) -> str:
    """Find a refusal by the sandbox at the end of a tool's output, which may be JSON inside JSON."""
    end = json.dumps(tool_output)[-2000:]
    lines = re.sub(r'\\+n|\\*"', "\n", end)  # break at quotes and at escaped newlines
    found = re.search(_DENIAL, lines)
    return found[1] if found else ""


def _reset_time_in_limits(limits: Event) -> float | None:
    """Tell when the last of the used-up limits resets."""
    resets: list[float] = []
    for name in ("primary", "secondary"):
        window = limits.get(name) or {}
        if window.get("used_percent", 0) >= 100:
            resets.append(window.get("resets_at") or 0)
    return max(resets, default=None)


def _reset_time_in_error(error: str) -> float | None:
    """Read `try again at 6:03 AM` or `try again at Dec 27th, 2026 11:42 AM`, in local time."""
    found = re.search(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", error)
    if not found:
        return None
    month_and_day, year, clock = found.groups()
    date = f"{month_and_day}, {year}" if year else time.strftime("%b %d, %Y")
    stated = time.mktime(time.strptime(f"{date} {clock}", "%b %d, %Y %I:%M %p"))
    return stated + 60  # Codex drops the seconds
