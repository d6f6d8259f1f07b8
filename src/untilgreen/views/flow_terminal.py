"""The live lines of a running flow."""

import time

from untilgreen.core import text
from untilgreen.core.events import Event, Note
from untilgreen.core.flow import events
from untilgreen.core.flow.state import FlowState
from untilgreen.views.flows import standing
from untilgreen.views.terminal import QUIET_SECONDS, Terminal, answer, say


class FlowTerminal:
    """Follows a flow on stderr, in plain lines: several processes write there."""

    def __init__(self, verbose: bool = False, prefix: str = "") -> None:
        self.verbose = verbose
        self._prefix = prefix
        self._ticked_at = time.monotonic()

    def recorded(self, event: Event, state: FlowState) -> None:
        line = ""
        match event:
            case events.FlowStarted() | events.FlowResumed():
                verb = " resumed" if isinstance(event, events.FlowResumed) else ""
                size = f"{text.plural(len(state.nodes), 'part')}, {state.jobs} at a time"
                line = f"{state.kind}{verb}: {size} [run {state.run}]"
            case events.PartStarted() if state.nodes[event.part].kind == "ticket":
                line = f"[{event.part}] started: {state.nodes[event.part].text}"
            case events.PartStarted():
                line = f"[{event.part}] started"
            case events.PartEnded():
                line = f"[{event.part}] {standing(event.status, event.outcome)}: {event.reason}"
            case events.SentBack():
                line = f"[{event.part}] back to {event.to}, with the failure"
            case events.SentToMerge():
                line = f"[{event.part}] back to the agent, to resolve that"
            case Note():
                line = event.text
        if line:
            self.show(self._prefix + line)

    def of_run(self, part: str) -> Terminal:
        return Terminal(self.verbose, prefix=f"{self._prefix}[{part}] ")

    def alone(self) -> Terminal:
        return Terminal(self.verbose)

    def of_flow(self, part: str) -> "FlowTerminal":
        return FlowTerminal(self.verbose, f"{self._prefix}[{part}] ")

    def show(self, text: str) -> None:
        if text:
            say(text)

    def tick(self, state: FlowState) -> None:
        if time.monotonic() - self._ticked_at < QUIET_SECONDS:
            return
        if running := state.having("running"):
            self._ticked_at = time.monotonic()
            spent = text.duration(int(state.budget(time.time()).seconds))
            self.show(f"{self._prefix}still going after {spent}: {text.listed(running)}")

    def approves(self, question: str) -> bool:
        typed = answer(f"{question}\nType y to approve, or Enter to stop here:") or ""
        return typed.lower() in ("y", "yes")
