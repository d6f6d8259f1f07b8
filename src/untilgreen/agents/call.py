"""One call of an agent: what it is asked, and the means for its adapter to run it and report what it does."""

import json
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from untilgreen.agents.prices import priced
from untilgreen.core import AgentError, Reply, Settings, Status, Usage, clip
from untilgreen.system import CappedLog, Checkout, Command, Exit, Lines, Sink, Tail

Event = dict[str, Any]
Tools = Literal["all", "read", "none"]
LINGER_SECONDS = 3.0  # how long a process may stay after its last event
LONGEST_STEP_TEXT = 8000


class Request(NamedTuple):
    message: str
    settings: Settings
    cwd: Path
    env: Mapping[str, str]
    sessions: Path  # a folder for the agent's conversation files; it lasts as long as the run
    records: Path  # a folder for this call's stream and steps
    timeout: float
    session: str | None = None  # an earlier Reply.session to go on with; None starts afresh
    tools: Tools = "all"
    spend: Callable[[Usage], bool] = lambda usage: True  # records it; False once the budget is gone
    show: Callable[[str, str], None] = lambda kind, text: None  # the `tool` now running, a `text`, or raw `output`


class Call:
    def __init__(self, request: Request, checkout: Checkout) -> None:
        self.request = request
        self.message, self.settings = request.message, request.settings
        self.session, self.tools = request.session, request.tools
        self.cut: Status | None = None  # why we ended it, if we did
        self.leftovers: list[str] = []
        self.errors = Tail(2000)  # the end of stderr
        self._checkout = checkout
        self.poll: Callable[[], None] = lambda: None  # called on every tick, to read what comes in files, not events
        self._end_at = math.inf
        self._running: dict[str, Event] = {}
        request.records.mkdir(parents=True, exist_ok=True)
        self.stream = CappedLog(request.records / "stream.log")
        self._steps = CappedLog(request.records / "steps.jsonl")

    # Running the agent's program

    def users_arguments(self, permissions: Collection[str] = ()) -> list[str]:
        """List the user's `-- ARGS` and model. A call that must not write gets none of their `permissions` flags."""
        kept = without(self.settings.agent_args, () if self.tools == "all" else permissions)
        return [*without(kept, {"--model"}), "--model", self.settings.model] if self.settings.model else kept

    def workspace_flag(self) -> list[str]:
        """Let an agent that is confined to its directory reach the rest of the repository."""
        return [] if self._checkout.root == self.request.cwd else ["--add-dir", str(self._checkout.root)]

    def run(self, argv: Sequence[str], on_event: Callable[[Event], None], env: Mapping[str, str] | None = None) -> Exit:
        """Start a program that takes the message on stdin and prints JSON lines."""
        events = json_lines(on_event)
        ended = self.run_raw(self.command(argv, env), events.write)
        events.close()
        return ended

    def command(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Command:
        stdin, spare = self.message.encode(errors="replace"), self.settings.keep_processes and self.tools == "all"
        variables = {**self.request.env, **(env or {})}
        command = Command(argv, self.request.timeout, variables, stdin, spare=spare, enough=self.enough)
        return command._replace(role="agent", reaches=(self.request.sessions,))

    def session_note(self, name: str, text: str) -> Path:
        """Write a file for the agent. It can write that folder too, so a link in the file's place is not followed."""
        path = self.request.sessions / name
        path.unlink(missing_ok=True)
        with open(path, "x") as file:
            file.write(text)
        return path

    def run_raw(self, command: Command, on_stdout: Sink) -> Exit:
        try:
            return self.exited(self._checkout.spawn(command, self.logged(on_stdout), self.logged(self.errors.write)))
        except OSError as error:
            if error.filename != command.argv[0]:
                raise
            raise AgentError(f"Cannot start {command.argv[0]}: {error.strerror}. Reinstall it.") from None

    def logged(self, sink: Sink) -> Sink:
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
        self.poll()
        return time.monotonic() >= self._end_at

    def finished(self) -> None:
        """Note that the agent has sent its last event. Its process is ended if it stays."""
        self._end_at = min(self._end_at, time.monotonic() + LINGER_SECONDS)

    def unfinished(self) -> None:
        """Take `finished` back: what looked like the agent's last event was not."""
        if self._end_at:
            self._end_at = math.inf

    def retrying(self, fault: Reply, attempt: int, delay: float) -> bool:
        """Note that the agent is about to retry. True if it is ended instead, as that would be long or futile."""
        # A refusal gets two retries: the first is how an expired login is renewed.
        if delay > self.settings.retry_delay if fault.status != "refused" else attempt > 2:
            self.abandon()
            return True
        self.request.show("tool", f"retrying: {fault.error}")
        return False

    def abandon(self) -> None:
        """End the agent now: it would retry something that cannot work."""
        self._end_at = 0

    # What the agent does

    def spent(self, usage: Usage, model: str | None = None, seller: str | None = None) -> None:
        """Count the usage of one request, or of several. With `model`, tokens with no cost get the `seller`'s price."""
        if usage.unpriced:
            usage = priced(usage._replace(cost=None), model, seller)
        if usage.tokens or usage.cost or usage.partial:
            self._step("request", usage=usage.to_json())
            if not self.request.spend(usage) and self._end_at == math.inf:
                self.cut = "budget"
                self.abandon()

    def said(self, text: str, shown: bool = False) -> None:
        if text.strip():
            self._step("text", text=clip(text, LONGEST_STEP_TEXT))
            if not shown:
                self.request.show("text", text)

    def printed(self, text: str) -> None:
        """Show the raw output of an agent that has no events."""
        self.request.show("output", text)

    def tool_started(self, call_id: str, name: str, arguments: object, subagents: int = 0) -> None:
        """`subagents` is how many agents this call of a delegating tool starts."""
        shown = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        step = {"name": name, "arguments": clip(shown, LONGEST_STEP_TEXT), "started": round(time.time(), 3)}
        self._running[call_id] = {**step, "subagents": subagents} if subagents else step
        first = next(iter(arguments.values()), "") if isinstance(arguments, dict) else shown
        self.request.show("tool", f"{name} {first}")

    def tool_ended(self, call_id: str, result: str, failed: bool = False) -> None:
        if step := self._running.pop(call_id, None):
            seconds = round(time.time() - step["started"], 3)
            self._step("tool", **step, seconds=seconds, result=clip(result, LONGEST_STEP_TEXT), failed=failed)
            self.request.show("tool", "")

    def _step(self, kind: str, **fields: object) -> None:
        self._steps.write(json.dumps({"kind": kind, "time": round(time.time(), 3), **fields}).encode() + b"\n")

    # The end

    def overruling(self, reply: Reply) -> Reply:
        return reply._replace(status=self.cut, error="") if self.cut else reply

    def close(self) -> None:
        try:
            for call_id in list(self._running):
                self.tool_ended(call_id, "(cut short)", failed=True)
        finally:
            self.stream.close()
            self._steps.close()


def json_lines(on_event: Callable[[Event], None]) -> Lines:
    def on_line(line: bytes) -> None:
        if line.startswith(b"{"):
            try:
                event = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                return
            on_event(event)

    return Lines(on_line)


def without(args: Sequence[str], flags: Collection[str]) -> list[str]:
    """Drop these flags and their values. The message goes on stdin, so a bare word is always a value."""
    kept, dropping = [], False
    for word in args:
        if word.startswith("-"):
            dropping = word.partition("=")[0] in flags or word[:2] in flags  # `-sVALUE`
        if not dropping:
            kept.append(word)
    return kept


def values_of(args: Sequence[str], short: str, long: str) -> list[str]:
    """List the values that a flag is given, as `-f VALUE`, `-fVALUE`, `--flag VALUE` or `--flag=VALUE`."""
    values = []
    for word, following in zip(args, [*args[1:], ""], strict=False):
        if word in (short, long):
            values.append(following)
        elif word.startswith((short, f"{long}=")):
            values.append(word.removeprefix(long if word.startswith(long) else short).removeprefix("="))
    return values


def has_flag(args: Sequence[str], flags: Collection[str]) -> bool:
    return len(without(args, flags)) < len(args)
