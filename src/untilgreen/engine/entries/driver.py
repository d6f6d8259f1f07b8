"""The loop from outside. The driver starts the agent once per round; loop.sh starts its own, and pipes it to us."""

import os
import shlex
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from untilgreen import agents
from untilgreen.agents import command, pi
from untilgreen.agents.call import Call, Request, json_lines
from untilgreen.core import Options, Phase, Reply, Settings, State
from untilgreen.engine import config, confinement, job, loop, recovery, starting
from untilgreen.engine.config import Plan
from untilgreen.engine.context import Context
from untilgreen.engine.loop import Opening
from untilgreen.engine.methods import tester
from untilgreen.engine.run import Run
from untilgreen.system import Child, Journal, Lines

END = "LOOP_END"


def preflight(settings: Settings, cwd: Path, holdout: str | None = None) -> None:
    """Refuse settings that the agent cannot work with. It spends no tokens."""
    config.require_known_agents(settings)
    confinement.require(settings, cwd, holdout)
    if settings.audit and not settings.hidden_tests:  # it calls no agent
        return
    for acting in settings.for_each_agent():
        _try_the_agent(acting, cwd, holdout)


def _try_the_agent(settings: Settings, cwd: Path, holdout: str | None) -> None:
    agent = agents.load(settings)
    with tempfile.TemporaryDirectory() as scratch:
        request = Request("", settings, cwd, os.environ, Path(scratch), Path(scratch), timeout=60)
        with closing(Call(request, confinement.checkout_for(settings, cwd, holdout))) as call:
            agent.preflight(call)


def start(plan: Plan, context: Context) -> Run:
    config.vet(plan.settings, plan.cwd, plan.holdout, plan.holdout_metric)
    preflight(plan.settings, plan.cwd, plan.holdout or context.parents_holdout)
    return starting.start(plan, context)


def reopen(journal: Journal, given: Options, context: Context) -> Run:
    """Make a stopped or dead run ready to be driven on, with the options of the resume."""
    with job.taking_over(journal):
        context = context._replace(holdout=given.get("holdout"), holdout_metric=given.get("holdout_metric"))
        opened = Run(journal, context)
        settings = recovery.settings_on_resume(opened, given)
        cwd = opened.checkout.cwd
        # A check that a killed agent left in pieces is red, like any other that fails.
        to_vet = settings if opened.state.stop else settings.updated({"until": (), "while": ()})
        config.vet(to_vet, cwd, opened.holdout())
        preflight(settings, cwd, opened.holdout() or context.parents_holdout)
        recovery.resume(opened, given)
    return opened


def drive(opened: Run, opener: loop.Opener = loop.opening) -> State:
    """Run rounds until the decision is to stop. Whatever happens, the state that comes back has its outcome."""
    with opened.stopping_on_failure():
        while opening := loop.next_round(opened, opener):
            with closing(opened.calls.prepare("agent", opening.message, opening.session)) as call:
                reply = call.overruling(agents.load(opened.state.acting).ask(call))
            opened.end_round(reply, call.leftovers)
    return opened.state


def _message_file(run: Run) -> Path:
    return run.journal.sessions / "message.md"


def _session_note(run: Run) -> Path:
    """Name the file that tells `follow`, which is another process, where the agent keeps its conversation."""
    return run.journal.sessions / "current"


def shell_step(run: Run, opening: Opening) -> str:
    """Write the shell code that sets up the agent's call."""
    message_file = _message_file(run)
    message_file.write_bytes(opening.message.encode(errors="replace"))
    new_session = run.journal.sessions / f"{os.urandom(4).hex()}.jsonl"
    session = opening.session or str(new_session)
    _session_note(run).write_bytes(os.fsencode(session))

    marker, token = run.supervisor.new_marker()
    variables = {**run.variables(), marker: token, "LOOP_MESSAGE": str(message_file), "LOOP_SESSION": session}
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    lines.append(f"LOOP_END={END}_{token}")
    lines.append(f"cd {shlex.quote(run.state.cwd)}")
    lines.append(f"set -- {shlex.join(_agents_arguments(run))}")
    return "\n".join(lines) + "\n"


def _agents_arguments(run: Run) -> list[str]:
    settings = run.settings
    model = settings.model
    if run.state.phase is Phase.TESTING:
        model = settings.judge_model or model
    model_flag = ["--model", model] if model else []
    return [*model_flag, *settings.agent_args]


class _Pipe(Child):
    """Stands in for a child process. pi's events are read as such, and anything else as a plain reply."""

    def __init__(self, call: Call, end: bytes) -> None:
        self.outputs = [0]
        self.lines = Lines(self._line)
        self._call = call
        self._end = end
        self._events = pi.Events(call)
        self._plain = command.Output(call)
        self._json = json_lines(self._events.feed)
        self._code: int | None = None
        self._is_pi = False

    def _line(self, line: bytes) -> None:
        if line.startswith(self._end):
            self._code = int(line.split()[-1])
        elif line.startswith(b'{"type":"session"') or (self._is_pi and line.startswith(b"{")):
            self._is_pi = True
            self._json.write(line + b"\n")
        elif line:
            sink = self._call.errors if self._is_pi else self._plain
            sink.write(line + b"\n")

    def wait(self, seconds: float) -> int | None:
        return 1 if self._code is None and seconds else self._code  # it is only waited for once the pipe has closed

    def reply(self, code: int | None) -> Reply:
        reply = self._events.reply(code) if self._is_pi else self._plain.reply(code)
        return reply._replace(status="refused") if code in (126, 127) else reply


def follow(run: Run) -> None:
    """Read the agent's output from stdin, hold it to the call's limits, and end the round or the tester's call."""
    is_the_tester = run.state.phase is Phase.TESTING
    purpose = tester.PURPOSE if is_the_tester else "agent"
    run.watcher.show("phase", purpose)
    try:
        message = _message_file(run).read_text(encoding="utf-8")
        with closing(run.calls.prepare(purpose, message)) as call:
            reply = _read_the_reply(run, call)
    finally:
        with suppress(OSError):
            _message_file(run).unlink()
    if is_the_tester:
        tester.end(run, reply)
        return
    session = os.fsdecode(_session_note(run).read_bytes())
    has_a_session = os.path.exists(session)
    run.end_round(reply._replace(session=session if has_a_session else None), call.leftovers)


def _read_the_reply(run: Run, call: Call) -> Reply:
    family = run.supervisor.noted_family()
    assert family, "shell_step notes the marker"
    _, token = family.marker
    pipe = _Pipe(call, f"{END}_{token} ".encode())
    sink = call.logged(pipe.lines.write)
    ended = run.supervisor.follow(pipe, family, call.command(()), [sink])
    call.exited(ended)
    return call.overruling(pipe.reply(ended.code))
