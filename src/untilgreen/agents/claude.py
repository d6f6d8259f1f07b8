"""Claude Code, through `claude -p --output-format stream-json`."""

import math
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path

from untilgreen.agents import claude_worktrees
from untilgreen.agents.call import Call, Event, has_flag
from untilgreen.agents.faults import from_provider, from_stderr, overflowed, with_session
from untilgreen.agents.home import Home
from untilgreen.agents.pi import text_of
from untilgreen.agents.prices import priced, priced_together
from untilgreen.agents.transcripts import Reader
from untilgreen.core import Reply, Status, Usage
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
_FAULTS: dict[str, Status] = {
    **dict.fromkeys(("authentication_failed", "billing_error", "model_not_found"), "refused"),
    **dict.fromkeys(("rate_limit", "server_error", "overloaded"), "limited"),
}
_KEY_IS_BILLED = "Claude Code bills ANTHROPIC_API_KEY, not your subscription. To use the subscription, unset the key."
_SUBAGENTS = "subagents/**/*.jsonl"  # their transcripts, which Claude Code keeps beside the conversation's
_API_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_RESULT_FIGURES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "costUSD")


def preflight(call: Call) -> None:
    """Check the user's arguments. A cost cap needs no check: Claude Code puts a price on every model."""
    claude_worktrees.reject_worktree_flag(call.settings.agent_args)


def ask(call: Call) -> Reply:
    args = call.users_arguments(_PERMISSIONS)
    own = [] if has_flag(args, _MODES) else _TOOL_FLAGS[call.tools]
    if call.tools == "all":
        own = [*own, *claude_worktrees.FLAGS]
    resume = ["--resume", call.session] if call.session else []
    # Its default is ten retries over three minutes, even of a bad key, and only the last gives the provider's words.
    env = {"CLAUDE_CODE_MAX_RETRIES": call.request.env.get("CLAUDE_CODE_MAX_RETRIES", "2")}
    events = Events(call)
    try:
        ended = call.run([*_COMMAND, *resume, *call.workspace_flag(), *args, *own], events.feed, env)
    finally:
        events.bill.close(events.session)
    claude_worktrees.require_no_work_left(Workspace.around(call.request.cwd).root, events.subagent_ids)
    return events.reply(ended.code)


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", ""), ".claude"))


def home(env: Mapping[str, str]) -> Home:
    files = ("settings.json", "settings.local.json", ".claude.json", "CLAUDE.md")
    settings = (*files, "local", "plugins/", "hooks/", "commands/", "agents/", "skills/")
    in_a_project = (".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json")
    return Home(_home(env), settings, {"settings.json": "{}\n"}, ".credentials.json", in_a_project)


def _say_that_the_key_is_billed(call: Call) -> None:
    """Tell a subscriber, once a run. At a terminal Claude Code asks which to use; with -p the key wins unasked."""
    said = call.request.sessions / "key-is-billed"
    if not said.exists() and _has_subscription(call.request.env):
        call.session_note(said.name, "")
        call.request.show("private", _KEY_IS_BILLED)


def _has_subscription(env: Mapping[str, str]) -> bool:
    if env.get("CLAUDE_CODE_OAUTH_TOKEN") or (_home(env) / ".credentials.json").exists():
        return True
    with suppress(OSError):  # a Mac has the login in its keychain, and only the account's name in a file
        state = Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", ""), ".claude.json")
        return b'"oauthAccount"' in state.read_bytes()
    return False


class Events:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.bill = Bill(call)
        self.session: str | None = None
        self.subagent_ids: set[str] = set()
        self._result: Event | None = None
        self._fault: Reply | None = None
        self._error_class = ""
        self._resets_at: float | None = None
        self._denied: set[str] = set()
        self._delegating = False

    def feed(self, event: Event) -> None:
        kind = event.get("subtype") if event.get("type") == "system" else event.get("type")
        if kind == "init":  # also when a subagent's report starts another turn
            self.session, self._result = event["session_id"], None
            self._call.unfinished()
            if event.get("apiKeySource") == "ANTHROPIC_API_KEY":
                _say_that_the_key_is_billed(self._call)
        elif kind == "stream_event":
            self.bill.streamed(event["event"])
        elif kind in ("assistant", "user"):
            self._message(event)
        elif kind == "api_retry":
            self._retry(event)
        elif kind == "rate_limit_event":
            limit = event["rate_limit_info"]
            self._resets_at = limit.get("resetsAt") if limit.get("status") == "rejected" else None
        elif kind == "background_tasks_changed":
            self._delegating = any(task.get("task_type") != "local_bash" for task in event["tasks"])
        elif kind == "result":
            self._end_turn(event)

    def _end_turn(self, result: Event) -> None:
        self._result = result
        for denial in result.get("permission_denials") or []:
            if not claude_worktrees.is_our_denial(denial):
                self._denied.add(denial["tool_name"])
        if not self._delegating:
            self._call.finished()
        self.bill.settle(result)

    def _message(self, event: Event) -> None:
        call, message = self._call, event["message"]
        if subagent_id := event.get("agent_id"):
            self.subagent_ids.add(subagent_id)
        if event["type"] == "assistant" and event.get("parent_tool_use_id"):
            self.bill.add(message)
        elif event["type"] == "assistant":
            self._error_class = event.get("error", "")
            call.said("" if self._error_class else text_of(message))
        blocks = message["content"] if isinstance(message["content"], list) else []
        for block in blocks:
            if block["type"] == "tool_use":
                call.tool_started(block["id"], block["name"], block["input"], int(block["name"] in ("Agent", "Task")))
            elif block["type"] == "tool_result":
                call.tool_ended(block["tool_use_id"], text_of(block), bool(block.get("is_error")))

    def _retry(self, event: Event) -> None:
        status, delay = event.get("error_status"), event["retry_delay_ms"] / 1000
        fault = from_provider(f"{status} {event.get('error')}" if status else "connection error", status)
        if self._call.retrying(fault, event["attempt"], delay):
            self._fault = fault._replace(retry_at=time.time() + delay)

    def reply(self, code: int | None) -> Reply:
        denied = ""
        if self._denied and self._call.tools == "all":
            tools = ",".join(sorted(self._denied))
            denied = f"Claude Code was denied {tools}. Add: -- --allowedTools {tools}"
        return with_session(self._outcome(code)._replace(denied=denied), self.session)

    def _outcome(self, code: int | None) -> Reply:
        result = self._result
        if result is None:
            return self._fault or from_stderr(self._call.errors.text(), code, started=bool(self.session))
        text = result.get("result") or "; ".join(result.get("errors") or [])
        if not result.get("is_error") or result.get("terminal_reason") in ("max_turns", "budget_exhausted"):
            return Reply("ok", text)  # the user's own --max-turns only ends the round
        fault = from_provider(text, result.get("api_error_status"))
        if not overflowed(fault):
            fault = fault._replace(status=_FAULTS.get(self._error_class, fault.status))
        if self._resets_at:  # seen in seconds; milliseconds are accepted too
            return fault._replace(retry_at=self._resets_at / (1000 if self._resets_at > 1e11 else 1))
        return fault


class Ledger:
    """Tokens by message. A message is reported several times, and its output count grows until it ends."""

    def __init__(self) -> None:
        self._counts: dict[str, list[int]] = {}
        self.hour_writes = 0  # of all the cache's writes so far; a subscription's last an hour, and cost more

    def gain(self, message: Event) -> Usage:
        usage, before = message["usage"], self._counts.get(message["id"], [0, 0, 0, 0, 0])
        stated = [*map(usage.get, _API_COUNTS), (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")]
        now = self._counts[message["id"]] = [max(old, new or 0) for old, new in zip(before, stated, strict=True)]
        self.hour_writes += now[4] - before[4]
        return Usage(now[0] - before[0], now[1] - before[1], now[2] - before[2], now[3] - before[3])


class Bill:
    """Counts and prices requests as they come, since Claude Code states its bill only at the end of a turn."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._started = time.time()
        self._ledger = Ledger()
        self._answering: Event | None = None
        self._reported = self._held = Usage()  # since the last statement
        self._settled = False

    def streamed(self, event: Event) -> None:
        if event["type"] == "message_start":
            self._answering, self._settled = event["message"], False
        elif event["type"] == "message_delta" and self._answering:
            counts = {name: count for name, count in event["usage"].items() if count}
            self.add({**self._answering, "usage": {**self._answering["usage"], **counts}})
            self._answering = None

    def add(self, message: Event) -> None:
        earlier, self._settled = self._ledger.hour_writes, False
        gained = self._ledger.gain(message)
        usage = priced(gained, message.get("model"), hour_writes=self._ledger.hour_writes - earlier)
        if usage.unpriced and not self._call.settings.max_tokens:
            self._held = self._held.plus(usage)  # so that the tokens arrive with their cost
        else:
            self._reported = self._reported.plus(usage)
            self._call.spent(usage)

    def settle(self, result: Event) -> None:
        """Report what the statement has on top: subagents' output, compaction, and any difference in price."""
        if (models := result.get("model_usage_since_last_result")) is None:
            return
        stated = [sum(model.get(name) or 0 for model in models.values()) for name in _RESULT_FIGURES]
        rest = [round(total - (known or 0), 10) for total, known in zip(stated, self._reported[:5], strict=True)]
        guessed = any(model.get("costBasis") == "unknown" for model in models.values())
        self._call.spent(Usage._make([*rest, guessed, False]))
        self._reported, self._held, self._answering, self._settled = Usage(), Usage(), None, True

    def close(self, session: str | None) -> None:
        """Bill a call that was cut short and got no statement. Its subagents' output is read from their transcripts."""
        if self._settled or not session:
            return
        files = _home(self._call.request.env).glob(f"projects/*/{session}/{_SUBAGENTS}")
        for message in _answers(Reader(b'"usage"').within((self._started, math.inf), files)):
            self.add(message)
        if self._answering:
            self.add(self._answering)
        self._call.spent(self._held._replace(partial=bool(self._answering)))


def _answers(entries: Iterable[Event]) -> list[Event]:
    return [entry["message"] for entry in entries if entry.get("type") == "assistant"]


def transcript_usage(path: str | Path, offset: int) -> tuple[Usage, int, str | None]:
    """What was spent since a transcript was `offset` bytes long, subagents included; its new length; the model."""
    path, reader, ledger = Path(path), Reader(b'"usage"'), Ledger()
    own = _answers(reader.since(path, offset))
    if offset and own:  # the earlier reading may have ended between two lines of one message
        earlier = Reader(own[0]["id"].encode())
        for entry in earlier.since(path, max(0, offset - 2**18)):
            if earlier.offsets[path] > offset:
                break
            if entry.get("type") == "assistant":
                ledger.gain(entry["message"])
    subagents = path.with_suffix("").glob(_SUBAGENTS)
    delegated = _answers(reader.within(reader.period(path, offset), subagents))
    counted = ledger.hour_writes
    total = reduce(Usage.plus, map(ledger.gain, own + delegated), Usage())
    models = [message.get("model") for message in delegated + own if message.get("model") != "<synthetic>"]
    model = models[-1] if models else None
    return priced_together(total, model, hour_writes=ledger.hour_writes - counted), reader.offsets[path], model
