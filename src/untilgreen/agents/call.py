"""One call of an agent: the request, and the methods with which an adapter runs the agent and reports its events."""

import json
import math
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from untilgreen.agents.arguments import without
from untilgreen.agents.prices import priced
from untilgreen.core import AgentError, Reply, Settings, Status, Usage, clip
from untilgreen.system import CappedLog, Channel, Checkout, Command, Exit, Lines, Sink, Tail

Event = dict[str, Any]
Tools = Literal["all", "read", "none"]
LINGER_SECONDS = 3.0  # how long a process may stay after its last event
LONGEST_STEP_TEXT = 8000
_RETRIES_OF_A_REFUSAL = 2  # the first retry is how an expired login is renewed
_NOW = 0.0  # a deadline that has always passed


class Request(NamedTuple):
    message: str
    settings: Settings
    cwd: Path
    env: Mapping[str, str]
    sessions: Path  # a folder for the agent's conversation files; it lasts as long as the run
    records: Path  # a folder for this call's stream and steps
    timeout: float
    session: str | None = None  # an earlier Reply.session to continue; None starts afresh
    tools: Tools = "all"
    spend: Callable[[Usage], bool] = lambda usage: True  # records usage; False once the budget is spent
    show: Callable[[str, str], None] = lambda kind, text: None  # the `tool` now running, a `text`, or raw `output`


class Call:
    def __init__(self, request: Request, checkout: Checkout) -> None:
        self.request = request
        self.message = request.message
        self.settings = request.settings
        self.session = request.session
        self.tools = request.tools
        self.cut: Status | None = None  # why we ended the agent, if we did
        self.leftovers: list[str] = []
        self.errors = Tail(2000)  # the end of stderr
        # An adapter may set these five. Command explains the first three.
        self.has_own_sandbox = False
        self.only_reads = False
        self.unprinted_errors: Callable[[], str] = str
        self.poll: Callable[[], None] = lambda: None  # called on every tick, to read files that the agent writes
        self.on_stderr: Sink = self.errors.write  # replaced for an agent that also logs there
        self._checkout = checkout
        self._end_at = math.inf  # when to end the agent's process, on the monotonic clock
        self._running_tools: dict[str, Event] = {}
        request.records.mkdir(parents=True, exist_ok=True)
        self.stream = CappedLog(request.records / "stream.log")
        self._steps = CappedLog(request.records / "steps.jsonl")

    # Running the agent's program

    def users_arguments(self, permissions: Collection[str] = ()) -> list[str]:
        """List the user's `-- ARGS` and model. The flags in `permissions` are dropped if the call must not write."""
        args = list(self.settings.agent_args)
        if self.tools != "all":
            args = without(args, permissions)
        if self.settings.model:
            args = [*without(args, {"--model"}), "--model", self.settings.model]
        return args

    def workspace_flag(self) -> list[str]:
        """Let an agent that keeps to its directory reach the rest of the repository, and the folders of --writable."""
        flags = []
        for path in (self._checkout.root, *map(Path, self.settings.writable)):
            can_hold_new_files = path.is_dir() and os.access(path, os.W_OK)  # Codex fails on any other path
            if can_hold_new_files and path != self.request.cwd:
                flags += ["--add-dir", str(path)]
        return flags

    def run(
        self,
        argv: Sequence[str],
        on_event: Callable[[Event], None],
        env: Mapping[str, str] | None = None,
        channel: Channel | None = None,
    ) -> Exit:
        """Start a program that prints JSON lines. Its stdin has the message, or else what is sent on the channel."""
        events = json_lines(on_event)
        command = self.command(argv, env)._replace(channel=channel)
        ended = self.run_raw(command, events.write)
        events.close()
        return ended

    def command(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Command:
        variables = {**self.request.env, **(env or {})}
        stdin = self.message.encode(errors="replace")
        spare = self.settings.keep_processes and self.tools == "all"
        command = Command(argv, self.request.timeout, variables, stdin, spare=spare, enough=self.enough)
        command = command._replace(has_own_sandbox=self.has_own_sandbox, unprinted_errors=self.unprinted_errors)
        return command._replace(role="agent", reaches=(self.request.sessions,), only_reads=self.only_reads)

    def session_note(self, name: str, text: str) -> Path:
        """Write a file in the sessions folder. The agent can write there too, so a symlink is never followed."""
        path = self.request.sessions / name
        path.unlink(missing_ok=True)
        with open(path, "x") as file:
            file.write(text)
        return path

    def run_raw(self, command: Command, on_stdout: Sink) -> Exit:
        return self._spawn(command, self.logged(on_stdout), self.logged(self.on_stderr))

    def query(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """Ask the agent's program about its settings. The answer may hold keys, so it is not logged."""
        output = bytearray()
        command = self.command(argv, env)._replace(stdin=b"")
        self._spawn(command, output.extend, lambda errors: None)
        return output.decode(errors="replace")

    def _spawn(self, command: Command, stdout: Sink, stderr: Sink) -> Exit:
        try:
            return self.exited(self._checkout.spawn(command, stdout, stderr))
        except OSError as error:
            if error.filename != command.argv[0]:
                raise
            raise AgentError(f"Cannot start {command.argv[0]}: {error.strerror}. Reinstall it.") from None

    def logged(self, sink: Sink) -> Sink:
        """Wrap a sink, so that its data also goes to stream.log."""

        def write(data: bytes) -> None:
            self.stream.write(data)
            sink(data)

        return write

    def exited(self, ended: Exit) -> Exit:
        self.leftovers += ended.leftovers
        if ended.timed_out and self._end_at == math.inf:
            self.cut = "timeout"
        return ended

    def enough(self) -> bool:
        """Tell the supervisor whether to end the agent's process now."""
        self.poll()
        return time.monotonic() >= self._end_at

    def finished(self) -> None:
        """Note that the agent has sent its last event. A process that lingers after that is ended."""
        self._end_at = min(self._end_at, time.monotonic() + LINGER_SECONDS)

    def unfinished(self) -> None:
        """Undo `finished`: what looked like the agent's last event was not."""
        if self._end_at != _NOW:  # `abandon` cannot be undone
            self._end_at = math.inf

    def retrying(self, fault: Reply, attempt: int, delay: float) -> bool:
        """Note that the agent is about to retry. If that would be long or futile, end the agent and return True."""
        if self._is_worth_retrying(fault, attempt, delay):
            self.request.show("tool", f"retrying: {fault.error}")
            return False
        self.abandon()
        return True

    def _is_worth_retrying(self, fault: Reply, attempt: int, delay: float) -> bool:
        if fault.status == "refused":
            return attempt <= _RETRIES_OF_A_REFUSAL
        return delay <= self.settings.retry_delay

    def abandon(self) -> None:
        """End the agent's process at the next tick."""
        self._end_at = _NOW

    # What the agent does

    def spent(self, usage: Usage, model: str | None = None, seller: str | None = None) -> None:
        """Count the usage of one request, or of several. With `model`, tokens with no cost get the `seller`'s price."""
        if usage.unpriced:
            usage = priced(usage._replace(cost=None), model, seller)
        if usage.tokens or usage.cost or usage.partial:
            self._record_step("request", usage=usage.to_json())
            if not self.request.spend(usage) and self._end_at == math.inf:
                self.cut = "budget"
                self.abandon()

    def said(self, text: str, shown: bool = False) -> None:
        if text.strip():
            self._record_step("text", text=clip(text, LONGEST_STEP_TEXT))
            if not shown:
                self.request.show("text", text)

    def printed(self, text: str) -> None:
        """Show the raw output of an agent that has no events."""
        self.request.show("output", text)

    def tool_started(self, call_id: str, name: str, arguments: object, subagents: int = 0, at: float = 0) -> None:
        """`subagents` is how many agents this call of a delegating tool starts. `at` is when it began, if not now."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        step: Event = {"name": name, "arguments": clip(text, LONGEST_STEP_TEXT), "started": at or _timestamp()}
        if subagents:
            step["subagents"] = subagents
        self._running_tools[call_id] = step
        first_argument = next(iter(arguments.values()), "") if isinstance(arguments, dict) else text
        self.request.show("tool", f"{name} {first_argument}")

    def tool_ended(self, call_id: str, result: str, failed: bool = False) -> None:
        if step := self._running_tools.pop(call_id, None):
            seconds = round(time.time() - step["started"], 3)
            self._record_step("tool", **step, seconds=seconds, result=clip(result, LONGEST_STEP_TEXT), failed=failed)
            self.request.show("tool", "")

    def _record_step(self, kind: str, **fields: object) -> None:
        line = json.dumps({"kind": kind, "time": _timestamp(), **fields})
        self._steps.write(line.encode() + b"\n")

    # The end

    def overruling(self, reply: Reply) -> Reply:
        """If we ended the agent, replace the reply's status with our reason."""
        return reply._replace(status=self.cut, error="") if self.cut else reply

    def close(self) -> None:
        try:
            for call_id in list(self._running_tools):
                self.tool_ended(call_id, "(cut short)", failed=True)
        finally:
            self.stream.close()
            self._steps.close()


def _timestamp() -> float:
    return round(time.time(), 3)


def json_lines(on_event: Callable[[Event], None]) -> Lines:
    """Make a sink that calls `on_event` for each line that is a JSON object, and skips other lines."""

    def on_line(line: bytes) -> None:
        if line.startswith(b"{"):
            try:
                event = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                return
            on_event(event)

    return Lines(on_line)
