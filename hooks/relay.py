"""The engine's end of the pi and omp extensions: one process for the host's life. channel.py has the messages."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from untilgreen.agents.prices import require_price
from untilgreen.core import Interrupted, LoopError, Options, Reply, State, UsageError, run_result, text
from untilgreen.core.options import parser
from untilgreen.core.run import messages
from untilgreen.engine import Context, Gate, Host, Plan, Run, accepting, as_stop
from untilgreen.engine.entries.refusals import governing, refusal
from untilgreen.engine.loop import Opening
from untilgreen.hooks import arming, cards, completion, inquiries, install, review_dialog, unquoted
from untilgreen.hooks.channel import Channel, Message, noun
from untilgreen.hooks.turn import Turn
from untilgreen.system import Identity, Supervisor, mask_text
from untilgreen.system.process import signals

_FLAGS = {"until": "until", "loop-max": "max", "loop-mode": "mode"}
_HALTING_VERBS = ("pause", "stop", "clear")


class Relay:
    def __init__(self, name: str) -> None:
        self._name = name
        self._channel = Channel()
        host = Identity.of(os.getppid())
        context = Context(self._channel, owner=lambda: host, pulse=self._while_busy)
        self._gate = Gate(Host(name, "", Path(), False), context)
        self._turn: Turn | None = None
        self._about: Message = {}  # what the host last said of itself
        self._flags_off = False  # after a pause or a stop, the host's --until flag starts no new run
        self._exit = 0  # the exit code of the last run, which a later command must not reset

    def serve(self) -> int:
        while True:
            self._channel.receive(0 if self._channel.inbox else 0.2)
            message = self._channel.inbox.popleft() if self._channel.inbox else {"type": "tick"}
            self._handle(message)
            if message["type"] == "closed":
                return 0

    def _handle(self, message: Message) -> None:
        answer: Message = {}
        try:
            self._update_host(message)
            handler = getattr(self, f"_on_{message['type']}")
            answer = handler(message) or {}
        except (Exception, Interrupted) as error:
            answer = self._failed(error, message)
        state = self._gate.collect()
        if state and state.stop:
            self._announce_the_end(state)
            answer["exit"] = self._exit = state.stop.exit_code
        self._channel.show_status()
        if answer or "id" in message:
            run = self._gate.run
            task = messages.task(run.state) if run else ""
            self._channel.send(id=message.get("id"), task=task, **answer)

    def _announce_the_end(self, state: State) -> None:
        self._end_turn()
        self._channel.announce_the_end(state)
        self._show_the_outcome(state)
        if self._channel.draws and accepting.awaits_an_answer(state):
            self._channel.send(at_rest={"ask": review_dialog.question(state)})

    def _show_the_outcome(self, state: State) -> None:
        if awaiting := inquiries.awaiting(self._gate):
            self._channel.show_status(awaiting)
        else:
            self._channel.show_outcome(state)

    def _failed(self, error: BaseException, message: Message) -> Message:
        """Answer an error. A refused command leaves a running loop alone. Anything else ends it: nothing fails open."""
        stop = as_stop(error)
        is_refused_command = isinstance(error, UsageError) and message["type"] in ("command", "answer")
        if self._gate.run and not is_refused_command:
            self._end_turn()
            self._gate.stop(stop)
            return {"abort": message["type"] != "stop"}
        self._channel.tell(f"loop: {stop.reason}", "error")
        self._exit = stop.exit_code
        return {"exit": stop.exit_code, "refused": True}

    def _update_host(self, message: Message) -> None:
        """Take over what the message says about the host, if it says anything."""
        about = message.get("host")
        if not about:
            return
        self._about = about
        self._channel.interactive = about["interactive"]
        self._channel.draws = about["draws"]
        # A loop stays with the conversation that started it.
        if about["conversation"] != self._gate.host.conversation:
            self._on_closed(message)
        cwd = Path(os.path.realpath(about["cwd"]))
        known = {key: about.get(key) for key in ("conversation", "interactive", "model")}
        self._gate.host = self._gate.host._replace(cwd=cwd, **known)

    def _while_busy(self) -> None:
        """Deal with what cannot wait for the end of a check or a wait."""
        channel = self._channel
        channel.receive(0)
        channel.show_status()
        for message in list(channel.inbox):
            verb = arming.lone_verb(message["line"]) if message["type"] == "command" else ""
            if message["type"] in ("cancel", "closed") or verb in _HALTING_VERBS:
                raise self._interruption(message)
            if message["type"] == "remark":
                channel.inbox.remove(message)
                self._on_remark(message)
            if message["type"] == "complete":
                channel.inbox.remove(message)
                channel.send(id=message["id"], **self._on_complete(message))
            if message["type"] == "command":
                channel.inbox.remove(message)
                self._answer_while_busy(message)
                channel.send(id=message["id"])

    def _answer_while_busy(self, command: Message) -> None:
        try:
            verb, given = self._read(command)
            if verb not in inquiries.VERBS:
                raise UsageError("This conversation already has a loop. Stop it first.")
            self._channel.show_card(inquiries.answer(verb, given, self._gate))
        except UsageError as error:
            self._channel.tell(f"loop: {error}", "error")

    def _interruption(self, message: Message) -> Interrupted:
        if message["type"] == "closed":
            return Interrupted(reason=f"{self._name} was closed.", by="exit")
        if message["type"] == "command":
            return Interrupted(reason="Paused." if "pause" in message["line"].lower() else "Stopped.")
        if message.get("signal"):
            return Interrupted(message["signal"], by="exit")
        or_else = ", or by a command that ends the turn" if message.get("aborted") else ""
        return Interrupted(reason=f"Paused by Esc{or_else}.", by="escape")

    # Planning

    def _flags(self) -> Message:
        """Read the flags that the host was started with, such as `pi --until CMD`."""
        flags = self._about.get("flags", {})
        given = {_FLAGS[name]: value for name, value in flags.items()}
        if given and "until" not in given and not self._about.get("commanded"):
            raise UsageError("--loop-max and --loop-mode go with --until CMD. Add it.")
        unquoted.require_more_than_a_launcher(given.get("until", ""))
        return parser.parse([f"--{name}={value}" for name, value in given.items()]).values

    def _plan(self, given: Message) -> Plan:
        install.require_version(self._name, self._about["version"])
        plan = self._gate.plan(self._flags(), given)
        if plan.settings.max_cost and not self._about.get("priced"):
            require_price(self._name, plan.settings.model or "")
        return plan

    def _opened(self, opening: Opening | None) -> Message:
        run = self._gate.run
        if not (opening and run):
            return {}
        self._begin_turn(run, opening.message)
        # Under --test-first, the writer of the tests and the worker must not share a context.
        starts_a_stage = run.settings.test_first and opening.context != "kept"
        drops_last_round = run.settings.mode != "keep" and run.state.work is not None
        task = messages.task(run.state)
        lead = task if opening.message.startswith(task) else ""
        return {"message": opening.message, "lead": lead, "fresh": starts_a_stage or drops_last_round}

    def _begin_turn(self, run: Run, message: str) -> None:
        self._turn = Turn(run, message, self._about.get("file"))
        self._channel.agents_edits.turn_begins()

    def _end_turn(self) -> Turn | None:
        turn = self._turn
        self._turn = None
        if turn:
            turn.close()
        return turn

    # One method for each type of message

    def _on_open(self, message: Message) -> None:
        state = self._gate.state()
        awaiting = inquiries.awaiting(self._gate)
        if awaiting or state is None or not state.stop:
            self._channel.show_status(awaiting)
        elif state.stop.outcome == "interrupted":
            # On the status line: a notice would scroll away above the conversation's earlier messages.
            task = text.one_line(mask_text(state.settings.task), 40)
            advice = run_result(state)["next"]
            self._channel.show_status(f"{noun(state)} is paused: {task} \u00b7 {advice}")
        else:
            self._channel.show_outcome(state)

    def _on_complete(self, message: Message) -> Message:
        found = completion.suggestions(message["line"], message["is_asked_for"])
        return {"suggestions": [suggestion._asdict() for suggestion in found]}

    def _on_command(self, message: Message) -> Message:
        self._about["commanded"] = True
        verb, given = self._read(message)
        if verb in inquiries.VERBS:
            self._channel.show_card(inquiries.answer(verb, given, self._gate))
            return {"exit": self._exit} if not self._gate.run else {}
        if verb in _HALTING_VERBS:
            return self._halt(message, forget=verb != "pause")
        if not (self._about["idle"] or self._gate.run):
            raise UsageError("The agent is working. Wait for it, or press Esc, then try again.")
        if verb == "accept":
            self._gate.accept(given)
            return {}
        if verb == "resume":
            self._gate.resume(given)
        else:
            self._start(given)
        self._flags_off = False
        return self._opened(self._gate.next_round())

    def _read(self, command: Message) -> tuple[str, Options]:
        return arming.read_command(command["name"], command["line"], self._gate.host.cwd)

    def _start(self, given: Options) -> None:
        self._gate.start(self._plan(dict(given)))
        if notice := arming.on_trailing_options(given):
            self._channel.show_card(cards.unfolded(notice, "warn"))

    def _halt(self, message: Message, forget: bool) -> Message:
        self._flags_off = True
        answer = self._interrupt(self._interruption(message))
        if not self._gate.run:
            self._gate.stop_awaiting()
            self._channel.show_status("")
            self._channel.tell("Nothing is running now." if self._gate.journal() else "There is no loop or goal here.")
        if forget:
            self._gate.forget()
        return {"exit": self._exit, **answer}

    def _interrupt(self, why: Interrupted) -> Message:
        """Pause the run, but stop the agent first: a later edit of the agent's must not count as the person's."""
        if self._turn:
            self._turn.ends_as = why
            return {"abort": True}
        self._gate.pause(why)
        return {}

    def _on_prompt(self, message: Message) -> Message:
        armed: Callable[[], Plan] | None = None
        if self._about.get("flags") and not self._flags_off:
            armed = partial(self._plan, {"prompt": message["text"], "is_armed": True})
        briefing = self._gate.users_turn(message["text"], armed)
        if briefing and self._gate.run:
            self._begin_turn(self._gate.run, "")
        return {"context": briefing}

    def _on_event(self, message: Message) -> Message:
        if self._turn:
            self._turn.call.stream.write(message["raw"].encode(errors="replace") + b"\n")
            self._turn.events.feed(json.loads(message["raw"]))
        return self._on_tick(message)

    def _on_remark(self, message: Message) -> None:
        self._gate.remark(message["text"])

    def _on_chat(self, message: Message) -> None:
        self._gate.chat(message["goes_on"])
        if message["goes_on"]:
            self._channel.agents_edits.turn_begins()

    def _on_tick(self, message: Message) -> Message:
        run = self._gate.run
        turn = self._turn
        try:
            signals.raise_if_requested()
            if run:
                run.heed_stop()
        except Interrupted as why:
            return {} if turn and turn.ends_as else self._interrupt(why)
        if turn and not turn.ends_as and turn.is_over_its_limits():
            turn.ends_as = turn.reply()
            return {"abort": True}
        return {}

    def _on_tool(self, message: Message) -> Message:
        cwd = Path(os.path.realpath(message["cwd"]))
        self._channel.agents_edits.call_begins(message["call"], message["input"], cwd)
        if not message["is_gated"]:
            return {}
        journal = self._gate.run.journal if self._gate.run else governing(cwd)
        supervisor = Supervisor("commit", self._while_busy)
        return {"refusal": refusal(journal, message["name"], message["input"], cwd, supervisor)}

    def _on_tool_result(self, message: Message) -> None:
        self._channel.agents_edits.call_ends(message["call"])

    def _on_stop(self, message: Message) -> Message:
        if not self._turn:
            return self._stopped_again(message)
        if message.get("error"):
            self._turn.call.errors.write(message["error"].encode())
        ending = self._turn.ends_as
        if ending is None:
            ending = self._interruption(message) if message.get("aborted") else self._turn.reply()
        self._end_turn()
        if isinstance(ending, Interrupted):
            self._gate.pause(ending)
            return {}
        return self._opened(self._gate.turn_ended(ending))

    def _stopped_again(self, message: Message) -> Message:
        """Handle a second stop: the turn was judged already, but another extension made the agent go on."""
        self._gate.reopen()
        if not self._gate.in_round:
            return {}
        if message.get("aborted"):
            self._gate.pause(self._interruption(message))
            return {}
        return self._opened(self._gate.turn_ended(Reply("ok")))

    def _on_cancel(self, message: Message) -> Message:
        return self._interrupt(self._interruption(message)) if message.get("signal") or self._turn else {}

    def _on_fault(self, message: Message) -> None:
        raise LoopError(message["reason"])

    def _on_answer(self, message: Message) -> Message:
        """Act on an answer of the review's dialog. An answer with no topic came too late for its question."""
        topic = message.get("topic")
        choice = message.get("choice")
        if topic == review_dialog.DECISION and choice == review_dialog.ACCEPT:
            self._gate.accept({})
        elif topic == review_dialog.DECISION and choice == review_dialog.SEND_BACK:
            return {"ask": review_dialog.REMARK_QUESTION}
        elif topic == review_dialog.REMARK and choice is not None:
            return self._opened(self._gate.send_back(choice.strip()))
        return {}

    def _on_closed(self, message: Message) -> None:
        turn = self._end_turn()
        why = turn.ends_as if turn else None
        self._gate.pause(why if isinstance(why, Interrupted) else self._interruption({"type": "closed"}))
        self._gate.chat(begins=False)


def serve(name: str, argv: list[str]) -> int:
    """Serve an extension until its host ends. Its options come in its messages, not in `argv`."""
    return Relay(name).serve()
