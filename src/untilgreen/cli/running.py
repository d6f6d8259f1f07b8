"""The commands that start a single run."""

import importlib
import os
from pathlib import Path

from untilgreen import agents
from untilgreen.cli import common
from untilgreen.core import Arguments, Phase, State, UsageError, run_result, text
from untilgreen.core.options import parser, values
from untilgreen.core.options.settings import Option, Options, Scope, Settings
from untilgreen.core.run import messages
from untilgreen.engine import Context, Plan, Run, config, loop
from untilgreen.engine.ending.closing import notify
from untilgreen.engine.entries import driver
from untilgreen.engine.run import request_stop, start, take_over
from untilgreen.flows import worktree_run
from untilgreen.flows.every import AUTO_DELAY, EXPIRY, Timer
from untilgreen.system import Identity, Journal, adopt_orphans
from untilgreen.views import lines
from untilgreen.views.terminal import Terminal

ANOTHER_ROUND = 75


@common.command(*parser.RUN_OPTIONS)
def run_command(arguments: Arguments) -> int:
    """loop [run] [PROMPT] [options] [-- ARGS FOR THE AGENT]

    Run the agent, then the check, until the check is green or a cap is reached.
    Each option is also a key of loop.toml, except holdout, judge and repeat.
    """
    return _execute(_planned(arguments))


def _planned(arguments: Arguments, defaults: Options | None = None, **fixed: object) -> Plan:
    """Plan a command whose one word is the prompt."""
    common.workspace()
    given = {**arguments.values, **fixed}
    if (prompt := common.only_word(arguments, "prompt")) is not None:
        key = "prompt_file" if prompt == "-" else "prompt"
        if not prompt.strip() or key in given:
            raise UsageError("The prompt is empty, or given twice. Give the task once, or leave it out.")
        given[key] = prompt
    plan = config.plan(common.here(), given, defaults=defaults)
    if "jobs" in given and not plan.settings.best_of:
        raise UsageError("-j is the number of tries at a time, and this is one loop. Add --best-of N, or drop it.")
    if given.get("cluster") and not plan.settings.best_of:
        raise UsageError(config.NO_CLUSTER)
    if plan.settings.checks and not plan.settings.every:
        return plan
    why = "a timer has no end to choose at." if plan.settings.every else "with no check, no try could be verified."
    if given.get("best_of"):
        raise UsageError(f"--best-of does not work here: {why} Drop it.")
    return plan.tried_once(why)


def _execute(plan: Plan) -> int:
    if plan.dry_run:
        return _show_plan(plan)
    if plan.settings.best_of:
        # Like the commands of flows, it is loaded on use: a single run needs none of it.
        return int(importlib.import_module(common.COMMANDS["graph"]).run_best_of(plan))
    adopt_orphans()
    terminal = Terminal(plan.verbose)
    opened = worktree_run.start(plan, terminal) if plan.settings.worktree else driver.start(plan, Context(terminal))
    return drive(opened, terminal, plan.json)


def drive(run: Run, terminal: Terminal, as_json: bool) -> int:
    state = driver.drive(run, Timer().opening if run.settings.every else loop.opening)
    if run.context.worktree:
        put_away = worktree_run.put_away(run.journal, run.context.worktree)
        state = put_away if put_away.stop else state  # else the journal could not take the run's end
    return _report(state, terminal, as_json)


def _report(state: State, terminal: Terminal, as_json: bool) -> int:
    terminal.finish(state)
    if problem := notify(state.settings.on_stop, run_result(state), Path(state.cwd)):
        terminal.say(problem)
    return common.exit_with(run_result(state), as_json)


def _show_plan(plan: Plan) -> int:
    message = messages.fresh(State(settings=plan.settings), "")
    record = {"format": 1, "dry_run": True, "settings": plan.settings.to_json(), "message": message}
    defaults = Settings(prompt=plan.settings.prompt).to_json()
    differing = {key: value for key, value in plan.settings.to_json().items() if value != defaults[key]}
    chosen = [f"  {key.replace('_', '-')} = {value!r}" for key, value in differing.items()]
    heading = "The first message, which will end with the check's output:"
    would = f"Would run in {plan.cwd}: {lines.opening(plan.settings)}"
    if plan.settings.best_of:
        would += f"\n{plan.settings.best_of} tries, {plan.tries_at_a_time} at a time, each in a worktree"
    common.show("\n".join([would, *chosen, "", heading, message]), record, plan.json)
    return 0


@common.command(*parser.all_but(Scope.USUAL, "repeat"))
def goal_command(arguments: Arguments) -> int:
    """loop goal "OBJECTIVE" [options]

    Work towards an objective until the project's check passes. For work that no
    script can judge, --judge model or --judge self asks for an opinion instead.
    """
    config.require_objective(arguments)
    return _execute(_planned(arguments, goal=True))


@common.command(
    Option("when", values.words, "CMD", "call the agent only on ticks where CMD succeeds"),
    *parser.all_but(Scope.USUAL, "judge", "judge-model"),
)
def every_command(arguments: Arguments) -> int:
    """loop every INTERVAL|auto "PROMPT" [options]

    Run the prompt on a timer, for things that are watched rather than finished.
    Ticks never overlap or catch up. It expires after 7 days, unless --for says
    otherwise; with --until it stops at green. `auto` lets the agent name each delay.
    """
    given, words = arguments
    interval = words[0] if words else ""
    try:
        auto = interval.lower() == "auto"
        seconds = AUTO_DELAY if auto else values.duration(interval)
    except ValueError as expected:
        raise UsageError(f"`loop every` takes auto or {expected} first, not '{text.one_line(interval, 40)}'.") from None
    if not (words[1:] or {"prompt", "prompt_file"} & set(given)):
        raise UsageError('A timer needs its prompt, as in: loop every 5m "look at the deployment"')
    # The project's check, count and stuck rule are for work that ends; a timer takes them only from its flags.
    timer = {"max": None, "for": EXPIRY, "stuck": 0, "check": "before", "every": seconds, "every_auto": auto}
    timer["repeat"] = not ({"until", "while"} & set(given))
    return _execute(_planned(Arguments({**timer, **given}, words[1:])))


@common.command(parser.switch("stop", "end the run"), *parser.all_but(Scope.DRIVER), *parser.named("best-of"))
def next_command(arguments: Arguments) -> int:
    """loop next STEP_FILE [PROMPT] [options]

    Plumbing for shell loops such as loop.sh. With an empty STEP_FILE it starts a run;
    after that it reads the agent's output from stdin. Then it checks and decides.
    Exit 75 asks for a round, which sourcing STEP_FILE sets up; any other code is final.
    """
    given, words = arguments
    if not words or not os.path.isfile(words[0]):
        raise UsageError("`loop next` needs its step file first: an empty file, as mktemp makes. See loop.sh.")
    step = Path(words[0])
    heading = step.read_text(errors="replace").partition("\n")[0]
    if heading and not heading.startswith("# run "):
        raise UsageError(f"{step} is not a step file, and is left as it is. Give an empty file.")
    journal = Journal.find(common.workspace(), heading.split()[-1]) if heading else None
    if given.get("stop"):
        if journal:
            request_stop(journal)
        return 0
    adopt_orphans()
    if journal is None:
        return _start(step, Arguments(given, words[1:]))
    terminal = Terminal(" --verbose" in heading)
    return _step(
        take_over(journal, Context(terminal, given.get("holdout"), given.get("holdout_metric")), patience=10),
        terminal,
        step,
        heading,
    )


def _start(step: Path, arguments: Arguments) -> int:
    if arguments.values.get("agent", "pi") != "pi":
        cure = "Change agent() in a copy of it, or use `loop --agent`."
        raise UsageError(f"The shell loop calls its agent itself. {cure}")
    if arguments.values.get("best_of"):
        raise UsageError(f"--best-of does not work in the shell loop: {config.ONLY_THE_DRIVER_TRIES} Use that.")
    if arguments.words[:1] and arguments.words[0] in common.COMMANDS:
        raise UsageError(f"The shell loop only starts runs. Use: loop {arguments.words[0]}")
    plan = _planned(arguments, {"check": "before"}, agent="pi", fallback=()).in_place()
    if plan.dry_run:
        return _show_plan(plan)
    config.vet(plan.settings, plan.cwd, plan.holdout, plan.holdout_metric)
    if agents.installed("pi"):
        driver.preflight(plan.settings, plan.cwd)
    terminal = Terminal(plan.verbose)
    current = start(plan, Context(terminal, entry="shell", owner=lambda: Identity.of(os.getppid())))
    flags = [flag for flag, is_given in (("--json", plan.json), ("--verbose", plan.verbose)) if is_given]
    heading = " ".join(["# run", *flags, current.state.run])
    step.write_text(heading + "\n")
    return _step(current, terminal, step, heading)


def _step(current: Run, terminal: Terminal, step: Path, heading: str) -> int:
    with current.stopping_on_failure():
        if current.state.stop:
            current.supervisor.end_orphans()
        elif current.state.phase is Phase.WORKING:
            driver.follow(current)
        if opening := loop.next_round(current):
            step.write_bytes(os.fsencode(f"{heading}\n{driver.shell_step(current, opening)}"))
            terminal.pause()
            return ANOTHER_ROUND
    return _report(current.state, terminal, " --json" in heading)
