"""One hook for Claude Code and Codex. Each event is a new process, which never exits 2: that means "block"."""

import fcntl
import json
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from untilgreen.agents import hosts
from untilgreen.core import Interrupted, Options, Reply, State, Stop, UsageError, text
from untilgreen.core.events import Event, Idled, RoundStarted, TranscriptRead, Worked
from untilgreen.core.options import parser
from untilgreen.core.run import messages
from untilgreen.engine import Context, Gate, Host, Plan, Run, Watcher, as_stop, confinement
from untilgreen.engine.entries.refusals import governing, other_worktree, refusal
from untilgreen.hooks import arming, giving_up
from untilgreen.hooks.notices import describe
from untilgreen.system import Identity, Supervisor, Workspace, mask_text, places
from untilgreen.system.process import signals
from untilgreen.views.closing import closing_lines

DEFAULT_DEADLINE = 570  # both hosts kill a hook after 600 s unless its entry says otherwise
Output = dict[str, Any]


class _Notices(Watcher):
    def __init__(self) -> None:
        self.lines: list[str] = []

    def recorded(self, event: Event, state: State) -> None:
        if not isinstance(event, RoundStarted | Worked):
            self.lines.append(describe(event, state))

    def show(self, kind: str, text: str) -> None:
        if kind == "private":
            self.lines.append(text)


class _Ending:
    """What the hook has to say when a run has ended, or when nothing could be checked."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.has_given_up = False

    def add(self, lines: list[str], has_given_up: bool) -> None:
        self.lines += lines
        self.has_given_up |= has_given_up

    @property
    def reason_to_give_up(self) -> str:
        return _as_text(self.lines) if self.has_given_up else ""


class _Mailbox:
    """Holds the results of background tasks, which Claude Code sends as prompts, until the user's next prompt."""

    def __init__(self, gate: Gate) -> None:
        self._held = gate.hooks_file("held")
        self._answered = gate.hooks_file("answered")

    def hold(self, result: str) -> None:
        with open(self._held, "a", encoding="utf-8", errors="replace") as file:
            print(mask_text(result), file=file)

    def user_wrote_after(self, state: State) -> bool:
        return self._answered.exists() and self._answered.read_text() == f"{state.run} {state.stopped_at}"

    def note_prompt(self, state: State) -> None:
        if state.stop:
            self._answered.write_text(f"{state.run} {state.stopped_at}")

    def user_writes(self, state: State) -> str:
        """Note the user's prompt, and hand over what was held."""
        self.note_prompt(state)
        held = self._held.read_text(encoding="utf-8") if self._held.exists() else ""
        self._held.unlink(missing_ok=True)
        return held


def _host_process() -> Identity:
    """Find the nearest ancestor that is not the shell of a hook command."""
    shells = ("sh", "bash", "dash", "zsh", "fish", "ksh")
    for ancestor in psutil.Process().parents():
        if ancestor.name() not in shells:
            return Identity.of(ancestor.pid)
    return Identity.of(os.getppid())


def _is_interactive(host: str, transcript: str) -> bool:
    """Whether a person is there. When in doubt none is: a headless run is always checked."""
    if host == "claude":
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT") in ("cli", "claude-vscode", "claude-desktop")
    with suppress(OSError), open(transcript, "rb") as file:
        return bool(re.search(rb'"source":"(cli|vscode)"', file.read(4000)))
    return False


def _has_subagents(stop_event: Mapping[str, Any]) -> bool:
    """Whether agents are still at work. A shell or a monitor does not count: it may never end."""
    return any(task.get("type") in ("subagent", "workflow") for task in stop_event.get("background_tasks") or ())


class Hook:
    def __init__(self, name: str, given: Options, event: Mapping[str, Any], notices: _Notices) -> None:
        self._deadline = time.monotonic() + given.get("deadline", DEFAULT_DEADLINE)
        self._event = event
        self._notices = notices
        self._given = arming.for_the_run(given)
        self._prompt = event.get("prompt", "")
        self._transcript = event.get("transcript_path") or ""
        self.typed = arming.typed(self._prompt)
        # Claude Code's cwd follows the agent's `cd`.
        project_folder = os.environ.get("CLAUDE_PROJECT_DIR") if name == "claude" else None
        cwd = Path(os.path.realpath(project_folder or event["cwd"]))
        host = Host(name, event["session_id"], cwd, _is_interactive(name, self._transcript), event.get("model"))
        self.gate = Gate(host, Context(notices, owner=_host_process, deadline=self._deadline))

    @property
    def _agents_cwd(self) -> Path:
        return Path(os.path.realpath(self._event["cwd"]))

    def _plan(self, given: Options) -> Plan:
        """Plan a run, in the worktree that the conversation has moved to if it has."""
        host = self.gate.host
        root = Workspace.around(host.cwd).root
        if worktree := other_worktree(root, self._agents_cwd):
            self.gate.host = host._replace(cwd=worktree / host.cwd.relative_to(root))
        return arming.plan(self.gate, given, self._notices.lines.append)

    def answer(self, installation: str) -> Output:
        kind = self._event["hook_event_name"]
        gate = self.gate
        if os.environ.get(confinement.INSIDE):
            return {}  # a run that is out of sight from here started this agent, and does its own checking
        if kind == "PreToolUse":
            return self._on_tool()
        if Workspace.around(gate.host.cwd).is_held_by(os.environ.get("LOOP_RUN_ID", "")):
            return {}  # that run started this agent, and does its own checking
        if kind == "Stop":
            return self._once(installation, self._on_stop)
        if kind == "UserPromptSubmit":
            is_result = self._prompt.startswith("<task-notification>")
            return self._once(installation, self._on_result if is_result else self._on_prompt)
        gate.attach()
        if kind == "SessionEnd":
            gate.pause(Interrupted(reason="The conversation was closed.", by="exit"))
            gate.chat(begins=False)
        elif kind == "SessionStart" and gate.run:  # after the host has compacted
            return _context(kind, messages.task(gate.run.state))
        return {}

    def _once(self, installation: str, handle: Callable[[], Output]) -> Output:
        """Handle the event, unless another installation has: the user's and the project's both get each one.

        An identical event that reaches the same installation again counts as a new event.
        """
        if not (arming.for_every_prompt(self._given) or self.gate.journal() or self.typed is not None):
            return handle()  # a hook that nobody has armed leaves no file
        key = str(zlib.crc32(json.dumps(self._event, sort_keys=True).encode()))
        with open(self.gate.hooks_file("event"), "a+") as note:
            with signals.interruptible():
                fcntl.flock(note, fcntl.LOCK_EX)
            note.seek(0)
            taken, *seen_by = note.read().split("\n")
            if taken == key and installation not in seen_by:
                note.write(f"\n{installation}")
                return {}
            note.truncate(0)
            self.gate.attach()
            output = handle()
            if "decision" in output or self.gate.run:
                note.write(f"{key}\n{installation}")
            return output

    # A prompt

    def _on_prompt(self) -> Output:
        gate = self.gate
        if gate.run and gate.in_round:
            self._interrupt_round(gate.run)
        if self.typed is not None:
            verb, said = arming.read_command("loop", self.typed, gate.host.cwd)
            if answer := self._command(verb, said):
                return _blocked(answer)
        briefing = self._users_turn() if self.typed is None else gate.open_turn(self._prompt, by_user=False)
        state = gate.state()
        if gate.run and gate.run.state.stop and (self.typed is not None or gate.run.state.stop.exit_code):
            return _blocked("\n".join(closing_lines(gate.run.state)))
        return self._begun(briefing, held=_Mailbox(gate).user_writes(state) if state else "")

    def _users_turn(self) -> str:
        if state := self.gate.state():
            _Mailbox(self.gate).note_prompt(state)  # the turn may go ahead even if no run can start
        given = arming.for_every_prompt(self._given)
        if not (given or self.gate.run) and re.match(r"\s*untilgreen\s", self._prompt):
            cure = "To arm it, start with: untilgreen 3 --until CMD"
            self._notices.lines.append(f"untilgreen is NOT checking this. {cure}")
        armed = partial(self._plan, {**given, "prompt": self._prompt, "is_armed": True}) if given else None
        return self.gate.users_turn(self._prompt, armed)

    def _interrupt_round(self, run: Run) -> None:
        """Take a prompt that comes while a round is open: a remark, or the first sign of an Esc."""
        run.authorship.lose_track()  # whichever it is, the person has been at the keyboard
        turn = hosts.turn(run.state.transcript) if run.state.transcript else hosts.Turn(0)
        if turn.was_withdrawn and run.state.by_user and not run.state.round_usage.tokens:
            run.record(Idled())
        elif turn.is_over:
            self.gate.pause(Interrupted(reason="The turn was cut short.", by="escape"))
            self.gate.run = None  # no end to announce: the prompt may take it up again

    def _command(self, verb: str, said: Options) -> str:
        """Obey a typed command. Returns the answer for the user, or "" if the prompt goes on to the model."""
        gate = self.gate
        if "holdout" in said:
            raise UsageError("Here the agent would read --holdout. Put it in the file that `loop doctor` names.")
        if verb in ("diff", "report", "accept", "help"):
            return f"A hook cannot do that. In a terminal, run: loop {verb}"
        if verb == "resume":
            gate.resume(said)
        elif verb == "start":
            gate.start(self._plan({**self._given, **said}))
        else:
            if verb != "status" and gate.run:
                gate.pause(Interrupted(reason="Stopped."))
            elif verb != "status":
                gate.stop_awaiting()
            state = gate.state()
            return "\n".join(closing_lines(state, bool(gate.run))) if state else "There is no loop here."
        return ""

    def _on_result(self) -> Output:
        """Take a background task's result. It starts no run, and gets no turn after the run's end or Esc."""
        gate = self.gate
        run = gate.run
        state = gate.state()
        if run and gate.in_round:
            if not (gate.host.interactive and run.state.transcript and hosts.turn(run.state.transcript).was_cut):
                return {}
        elif run:
            before = run.state.tree
            run.authorship.lose_track()  # the task ran beside the person
            run.authorship.hand_to_the_agent()
            is_unchanged = run.state.tree == before  # if the task changed files, the turn must be checked
            if briefing := gate.open_turn(self._prompt, by_user=is_unchanged):
                return self._begun(briefing)
        elif not (state and state.stop) or _Mailbox(gate).user_wrote_after(state):
            return self._begun("")
        _Mailbox(gate).hold(self._prompt)
        return _blocked("untilgreen: the loop is not running, so the agent gets this with your next message.")

    def _begun(self, briefing: str, held: str = "") -> Output:
        """Note the turn that begins. Only one that has a briefing is a new round."""
        if self.gate.run is None:
            self.gate.chat(begins=True)
        elif briefing:
            offset = os.path.getsize(self._transcript) if os.path.isfile(self._transcript) else 0
            self.gate.run.record(TranscriptRead(offset, self.gate.host.name, self._transcript))
        context = f"{held}\n{briefing}".strip()
        return _context("UserPromptSubmit", context) if context else {}

    # A stop, and a tool

    def _on_stop(self) -> Output:
        gate = self.gate
        said = self._event.get("last_assistant_message") or ""
        if (state := gate.state()) and not _Mailbox(gate).user_wrote_after(state):
            gate.reopen(still_working=_has_subagents(self._event))
        if _has_subagents(self._event):
            self._wait_for_subagents()
            return {}  # their end starts a turn, and that ends here again
        if gate.run is None:
            self._stop_with_no_run()
        elif gate.in_round:
            if worktree := other_worktree(gate.run.workspace.root, self._agents_cwd):
                return self._call_back(gate.run, worktree)
            if not gate.run.state.transcript or gate.run.state.transcript.path != self._transcript:
                gate.run.record(TranscriptRead(0, gate.host.name, self._transcript))
            gate.run.calls.count_transcript(said)
        if not gate.run:
            return {}
        opening = gate.turn_ended(Reply("ok", said))
        if not opening:
            return {}
        gate.run.logs.save(gate.run.logs.folder() / "agent" / "message.md", opening.message)
        return _blocked(opening.message)

    def _call_back(self, run: Run, worktree: Path) -> Output:
        """Answer a stop in another worktree, without judging the idle checkout. The agent is told once a round."""
        cause = f"The agent works in {worktree}, but the check judges {run.workspace.root}."
        told = self.gate.hooks_file("called-back")
        this_round = f"{run.state.run} {run.state.round}"
        if told.exists() and told.read_text() == this_round:
            run.stop(Stop("blocked", f"{cause} Nothing was checked. Bring the work back, or start a new run there."))
            return {}
        told.write_text(this_round)
        return _blocked(f"{cause} Go back there (with ExitWorktree, if you entered one), and bring all of your work.")

    def _stop_with_no_run(self) -> None:
        self.gate.chat(begins=False)
        if self.gate.journal() is None and (given := arming.for_every_prompt(self._given)):
            self._notices.lines.append("warning: no prompt hook ran, so the work is judged against the last commit")
            self.gate.start(self._plan({**given, "check": "before"}), missed_the_start=True)

    def _wait_for_subagents(self) -> None:
        run = self.gate.run
        if not run:
            return
        budget = run.calls.budget()  # nothing is counted yet: that would move the start of the turn
        if budget.spending_caps() and (gained := hosts.usage_since(run.state.transcript, run.settings.model)):
            budget = budget._replace(usage=budget.usage.plus(gained[0]), unreported=False)
        if caps := budget.reached():
            run.stop(Stop("capped", f"Reached {caps[0].words} while subagents were at work, so unchecked."))
        else:
            self._notices.lines.append("untilgreen checks when the subagents have finished")

    def _on_tool(self) -> Output:
        gate = self.gate
        event = self._event
        state = gate.state()
        has_own_run = state and not state.stop
        journal = gate.journal() if has_own_run else governing(gate.host.cwd)
        supervisor = Supervisor("commit", deadline=self._deadline)
        reason = refusal(journal, event["tool_name"], event["tool_input"], self._agents_cwd, supervisor)
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": decision} if reason else {}


def _blocked(reason: str) -> Output:
    return {"decision": "block", "reason": reason}


def _context(kind: str, context: str) -> Output:
    return {"hookSpecificOutput": {"hookEventName": kind, "additionalContext": context}}


def serve(name: str, argv: list[str]) -> int:
    notices = _Notices()
    kind = ""
    hook = None
    ending = _Ending()
    try:
        event = json.loads(sys.stdin.buffer.read())
        kind = event["hook_event_name"]
        hook = Hook(name, parser.parse(argv, arming.OPTIONS).values, event, notices)
        output = hook.answer(json.dumps([places.launcher(), os.environ.get("CLAUDE_PLUGIN_ROOT"), *argv]))
    except (Exception, Interrupted) as error:
        notice = f"untilgreen has NOT checked this work: {as_stop(error).reason}"
        output = _failed(error, hook, kind == "UserPromptSubmit", notice)
        ending.add([notice], has_given_up=True)
    if hook and (state := hook.gate.collect()):
        ending.add(closing_lines(state), has_given_up=state.ending.exit_code != 0)
    if notice := _as_text(notices.lines + ending.lines):
        output["systemMessage"] = notice

    # A headless host shows no systemMessage.
    headless_gate = hook.gate if hook and not hook.gate.host.interactive else None
    if headless_gate and ending.lines:
        giving_up.record(headless_gate, ending.reason_to_give_up)
    if headless_gate and ending.has_given_up and kind == "Stop":
        output.update({"continue": False, "stopReason": ending.reason_to_give_up})
    if output:
        with suppress(OSError):
            print(json.dumps(output))
    return giving_up.announce(headless_gate) if headless_gate and kind == "SessionEnd" else 0


def _as_text(lines: list[str]) -> str:
    return text.plain(mask_text("\n".join(filter(None, lines))))


def _failed(error: BaseException, hook: Hook | None, at_prompt: bool, notice: str) -> Output:
    if hook and not (at_prompt and isinstance(error, UsageError)):
        hook.gate.stop(as_stop(error))
    # Unattended work must not start without its gate. A person has read the notice and may carry on.
    may_carry_on = hook and hook.gate.host.interactive and hook.typed is None
    return _blocked(notice) if at_prompt and not may_carry_on else {}
