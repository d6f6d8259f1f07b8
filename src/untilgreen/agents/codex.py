"""Codex, through `codex exec --json`. Usage by request, the model and error codes are only in its rollout files."""

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import tomli

from untilgreen.agents.call import Call, Event, has_flag, values_of
from untilgreen.agents.faults import from_provider, from_stderr, with_session
from untilgreen.agents.home import Home
from untilgreen.agents.prices import priced_together, require_price
from untilgreen.agents.transcripts import Reader
from untilgreen.core import Reply, Status, Usage, one_line

INSTALL = "npm install -g @openai/codex"
_COMMAND = ["codex", "exec", "--json", "--skip-git-repo-check"]
_SANDBOXES = {"-s", "--sandbox", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo"}
_READ_ONLY = ["features.apps=false", "features.plugins=false", "features.hooks=false", "agents.enabled=false"]
# No switch takes away apply_patch. The sandbox refuses it.
_NO_TOOLS = [
    *("features.shell_tool=false", "features.view_image=false", "features.goals=false", 'web_search="disabled"'),
    *("features.sleep_tool=false", "project_doc_max_bytes=0", "skills.include_instructions=false"),
    *("include_environment_context=false", "include_permissions_instructions=false"),
]
_FAULTS: dict[str, Status] = {"model_not_found": "refused", "unauthorized": "refused", "server_overloaded": "limited"}
_TOOL_INPUTS = ("command", "changes", "arguments", "prompt", "query")
_USAGE = b'"token_usage_record"'
# The sandbox's refusals come as no event, only as a tool's output.
_DENIAL = (
    r"(?m)^((patch rejected|bwrap): .*|approval request failed|.*: (Read-only file system|Operation not permitted))$"
)


def preflight(call: Call) -> None:
    if call.settings.max_cost and (model := _model(call)):
        require_price("Codex", model, _seller(call))


def ask(call: Call) -> Reply:
    args = call.users_arguments(_SANDBOXES)
    resume = ["resume", call.session] if call.session else []
    events = Events(call)
    if call.session and not events.rollouts.root:
        return Reply("failed", error=f"Codex no longer has the conversation {call.session}")
    call.poll = events.read_rollouts
    # Retries in its HTTP layer come with no event. Built-in providers accept no such setting.
    retries = _settings(f"model_providers.{name}.request_max_retries=0" for name in _own_providers(call))
    try:
        ended = call.run([*_COMMAND, *retries, *args, *_permissions(call, args), *resume, "-"], events.feed)
    finally:
        events.close()
    return events.reply(ended.code)


def _permissions(call: Call, args: list[str]) -> list[str]:
    settings = ['approval_policy="never"']
    if call.tools == "all":
        if has_flag(args, _SANDBOXES):
            return []
        return ["-s", "workspace-write", *call.workspace_flag(), *_settings(settings)]
    # MCP servers, and commands that a rule allows, run outside the sandbox.
    settings += [*_READ_ONLY, *(f"mcp_servers.{name}.enabled=false" for name in _config(call).get("mcp_servers", ()))]
    if call.tools == "none":
        instructions = call.session_note("codex-instructions.md", "Answer the message. Use no tool.")
        settings += [*_NO_TOOLS, f"model_instructions_file={json.dumps(str(instructions), ensure_ascii=False)}"]
    return ["-s", "read-only", "--ignore-rules", *_settings(settings)]


def _settings(settings: Iterable[str]) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


def _own_providers(call: Call) -> list[str]:
    providers = _config(call).get("model_providers", {})
    return [name for name, provider in providers.items() if "base_url" in provider and re.fullmatch(r"[\w-]+", name)]


def home(env: Mapping[str, str]) -> Home:
    folder = Path(env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))
    profiles = (path.name for path in folder.glob("*.config.toml"))
    settings = ("config.toml", *profiles, "hooks.json", ".env", "AGENTS.md", "packages", "rules/", "prompts/")
    blanks = {"config.toml": "", "hooks.json": '{"hooks": {}}\n'}
    return Home(folder, settings, blanks, "auth.json", (".codex/config.toml", ".codex/hooks.json", ".codex/rules"))


def _home(call: Call) -> Path:
    return home(call.request.env).folder


def _config(call: Call) -> dict[str, Any]:
    """Read the user's configuration, with the file of `--profile` laid over it."""
    args = call.settings.agent_args
    names = ["config.toml", *(f"{profile}.config.toml" for profile in values_of(args, "-p", "--profile")[-1:])]
    config: dict[str, Any] = {}
    for name in [] if "--ignore-user-config" in args else names:
        with suppress(OSError, ValueError):
            config = _layered(config, tomli.loads((_home(call) / name).read_text()))
    return config


def _layered(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return {**below, **{key: _layered(below.get(key), value) for key, value in above.items()}}
    return above


def _setting(call: Call, key: str) -> str | None:
    """Find a text of the configuration, where `-c KEY=VALUE` beats the files."""
    pairs = (given.partition("=") for given in values_of(call.settings.agent_args, "-c", "--config"))
    values = [value.strip(" \"'") for name, _, value in pairs if name.strip() == key]
    return values[-1] if values else _config(call).get(key)


def _seller(call: Call) -> str:
    if "--oss" in call.settings.agent_args:
        return "ollama"  # or LM Studio: either way on this machine
    name = _setting(call, "model_provider") or "openai"
    return str(_config(call).get("model_providers", {}).get(name, {}).get("base_url") or name)


def _model(call: Call) -> str | None:
    """The model that Codex will use: from the arguments, from its configuration, or the first in its catalogue."""
    named = values_of(call.users_arguments(), "-m", "--model")
    if model := named[-1] if named else _setting(call, "model"):
        return str(model)
    catalogue: list[Event] = []
    call.run(["codex", "debug", "models"], lambda event: catalogue.extend(event.get("models", ())))
    return min(catalogue, key=lambda model: model.get("priority", math.inf))["slug"] if catalogue else None


class Events:
    def __init__(self, call: Call) -> None:
        self._call, self._seller = call, _seller(call)
        self.rollouts = Rollouts(_home(call), call.session)
        self._reply: Reply | None = None
        self._text = self._denied = self._error_code = ""
        self._resets_at: float | None = None
        self._total: Event | None = None  # the thread's, over all its turns
        self._started = self._counted = False

    def feed(self, event: Event) -> None:
        self.read_rollouts()
        kind = event.get("type")
        if kind == "thread.started":
            self._started, self.rollouts.thread = True, event["thread_id"]
        elif kind in ("item.started", "item.completed"):
            self._item(event["item"], kind == "item.completed")
        elif kind == "error" and event["message"].startswith("Reconnecting"):
            self._retry(event["message"])
        elif kind == "turn.completed":
            self._reply, self._total = Reply("ok", self._text), event.get("usage")
            self._call.finished()
        elif kind == "turn.failed":
            self._reply = from_provider(event["error"]["message"])
            self._call.finished()

    def _item(self, item: Event, completed: bool) -> None:
        if item["type"] == "agent_message" and completed:
            self._text = item["text"]
            self._call.said(self._text)
        elif item["type"] in ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search"):
            name = item.get("tool") or item["type"]
            if completed:
                result = item.get("aggregated_output") or item.get("error") or item.get("result") or ""
                self._call.tool_ended(item["id"], str(result), item.get("status") in ("failed", "declined"))
            else:
                given = {key: item[key] for key in _TOOL_INPUTS if key in item}
                self._call.tool_started(item["id"], name, given, int(name == "spawn_agent"))

    def _retry(self, message: str) -> None:
        """Report a retry. Codex does not say its delay: it obeys any Retry-After, and waits for a network for ever."""
        attempt, _, cause = message.removeprefix("Reconnecting... ").partition(" (")
        fault = from_provider(cause.removesuffix(")") or message)
        # Broken streams are left to it: after five retries it falls back from WebSockets to HTTPS.
        counted = re.match(r"\d+", attempt)
        endless = not counted or re.search(r"status:? (429|503)|high demand|rate limit", cause, re.I)
        number = int(counted[0]) if counted and "status 401" in cause else 1
        if self._call.retrying(fault, number, math.inf if endless else 0):
            self._reply = fault

    def read_rollouts(self, thorough: bool = False) -> None:
        for entry in self.rollouts.new(thorough):
            payload = entry["payload"]
            kind = payload.get("type", entry["type"])
            if kind == "token_usage_record":
                self._counted = True
                self._call.spent(_usage_of(payload["usage"]), payload.get("model"), self._seller)
            elif kind == "token_count":
                self._resets_at = _reset_time(payload.get("rate_limits") or {})
            elif kind == "task_complete":
                self._error_code = str((payload.get("error") or {}).get("codex_error_info"))
            elif kind.endswith("_call_output"):
                lines = re.sub(r'\\+n|\\*"', "\n", json.dumps(payload.get("output"))[-2000:])  # it may be JSON in JSON
                if found := re.search(_DENIAL, lines):
                    self._denied = one_line(found[1])

    def close(self) -> None:
        self.read_rollouts(thorough=True)
        if self._total and not self._counted:  # no rollout, as with --ephemeral
            usage = Usage(partial=True) if self._call.session else _usage_of(self._total)
            self._call.spent(usage, _model(self._call), self._seller)

    def reply(self, code: int | None) -> Reply:
        errors = re.sub(r"(?m)^(WARNING: proceeding|Reading prompt).*", "", self._call.errors.text())
        reply = self._reply or from_stderr(errors, code, self._started)
        if reply.status != "ok":
            reply = reply._replace(status=_FAULTS.get(self._error_code, reply.status))
        if reply.status == "limited":
            reply = reply._replace(retry_at=self._resets_at or _clock_time(reply.error) or reply.retry_at)
        if self._denied and self._call.tools == "all":
            cure = "-- -s workspace-write, or -- -s danger-full-access to lift the sandbox"
            reply = reply._replace(denied=f"Codex's sandbox refused it ({self._denied}). Add: {cure}")
        return with_session(reply, self.rollouts.thread if self.rollouts.root else None)


def _reset_time(limits: Event) -> float | None:
    windows = [limits.get(name) or {} for name in ("primary", "secondary")]
    used_up = [window for window in windows if window.get("used_percent", 0) >= 100]
    return max((window.get("resets_at") or 0 for window in used_up), default=None)


def _clock_time(error: str) -> float | None:
    """Read `try again at 6:03 AM` or `try again at Dec 27th, 2026 11:42 AM`: local time, cut to the minute."""
    found = re.search(r"again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", error)
    if not found:
        return None
    day = found[1] + found[2] if found[1] else time.strftime("%b %d, %Y")
    return time.mktime(time.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p")) + 60


class Rollouts:
    """What a thread and its subagents add to their rollout files from now on."""

    def __init__(self, home: Path, thread: str | None) -> None:
        self.thread = thread
        self.root: Path | None = None
        self._home = home
        self._reader = Reader(_USAGE, b'"token_count"', b'"task_complete"', b'_call_output"')
        self._subagents: list[Path] = []
        self._search()
        self._reader.skip([self.root, *self._subagents] if self.root else [])
        self._next_search = 0.0

    def _search(self) -> None:
        if self.thread and not self.root:
            self.root = next(self._home.glob(f"sessions/*/*/*/rollout-*{self.thread}.jsonl"), None)
        if self.root:
            self._subagents = list(_subagents(self.root))
            self._next_search = time.monotonic() + 1

    def new(self, thorough: bool) -> Iterator[Event]:
        if thorough or time.monotonic() >= self._next_search:
            self._search()
        for path in self._subagents:
            yield from _own_usage(self._reader.new(path), path)
        if self.root:
            yield from self._reader.new(self.root)


def _subagents(root: Path) -> Iterator[Path]:
    """Find subagents' rollouts in the YEAR/MONTH/DAY folders. Each starts by naming the root thread as its session."""
    mark = f'"session_id":"{root.stem[-36:]}"'.encode()
    days = root.parent.parent.parent.parent.glob("[0-9]*/[0-9]*/[0-9]*")
    for path in (path for day in days if day >= root.parent for path in day.glob("rollout-*.jsonl")):
        if path != root and path.name[:27] >= root.name[:27]:  # up to the second in which it began
            with suppress(OSError), open(path, "rb") as file:
                if mark in file.read(1000):
                    yield path


def _own_usage(entries: Iterable[Event], path: Path) -> Iterator[Event]:
    """The usage records of this file's own thread. A forked thread's file begins with a copy of its parent's."""
    records = (entry for entry in entries if entry["type"] == "token_usage_record")
    return (record for record in records if record["payload"]["thread_id"] == path.stem[-36:])


def _usage_of(counts: Event) -> Usage:
    read, written = counts.get("cached_input_tokens", 0), counts.get("cache_write_input_tokens", 0)
    return Usage(counts["input_tokens"] - read - written, counts["output_tokens"], read, written)


def transcript_usage(path: str | Path, offset: int) -> tuple[Usage, int, str | None]:
    """What was spent since a rollout was `offset` bytes long, subagents included; its new length; the model."""
    path, reader = Path(path), Reader(_USAGE)
    records = list(_own_usage(reader.since(path, offset), path))
    model = records[-1]["payload"].get("model") if records else None
    times = reader.period(path, offset)
    for subagent in _subagents(path):
        records += _own_usage(reader.within(times, [subagent]), subagent)
    total = reduce(Usage.plus, (_usage_of(record["payload"]["usage"]) for record in records), Usage())
    return priced_together(total, model, _provider_of(path)), reader.offsets[path], model


def _provider_of(rollout: Path) -> str | None:
    with open(rollout, "rb") as file:
        found = re.search(rb'"model_provider":"([^"]+)"', file.readline())
    return found[1].decode(errors="replace") if found else None
