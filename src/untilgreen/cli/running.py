"""The commands that start a single run."""

from untilgreen.cli import common, driving
from untilgreen.core import FORMAT, Arguments, State, UsageError, text
from untilgreen.core.options import parser, values
from untilgreen.core.options.settings import Option, Options, Scope, Settings
from untilgreen.core.run import messages
from untilgreen.engine import Context, Plan, config
from untilgreen.engine.entries import driver
from untilgreen.flows import best_of, worktree_run
from untilgreen.flows.every import AUTO_DELAY, EXPIRY
from untilgreen.system import adopt_orphans
from untilgreen.views import lines
from untilgreen.views.terminal import Terminal


@common.command(*parser.RUN_OPTIONS)
def run_command(arguments: Arguments) -> int:
    """loop [run] [PROMPT] [options] [-- ARGS FOR THE AGENT]

    Call the agent and run the check, round after round, until the work is done or
    a cap is reached. PROMPT is the task. With no task, the job is to make the check
    pass. With a task, a second agent writes tests of the task after the work.

    --no-NAME turns a switch off. Options can also be keys of loop.toml.
    """
    return _execute(plan_run(arguments))


def plan_run(arguments: Arguments, defaults: Options | None = None, **fixed: object) -> Plan:
    """Plan a run from a command line whose only word is the prompt. `fixed` overrides the user's options."""
    common.workspace()  # restores the files that a crashed run left swapped, before any is read
    given = {**arguments.values, **fixed}
    prompt = common.only_word(arguments, "prompt")
    if prompt is not None:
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
        return show_plan(plan)
    if plan.settings.best_of:
        return driving.run_flow(best_of.blueprint(plan))
    adopt_orphans()
    terminal = Terminal(plan.verbose)
    run = worktree_run.start(plan, terminal) if plan.settings.worktree else driver.start(plan, Context(terminal))
    return driving.drive(run, terminal, plan.json)


def show_plan(plan: Plan) -> int:
    settings = plan.settings.to_json()
    message = messages.fresh(State(settings=plan.settings), "")
    shown = [f"Would run in {plan.cwd}: {lines.opening(plan.settings)}"]
    if plan.settings.best_of:
        shown.append(f"{plan.settings.best_of} tries, {plan.tries_at_a_time} at a time, each in a worktree")
    defaults = Settings(prompt=plan.settings.prompt).to_json()
    for key, value in settings.items():
        if value != defaults[key]:
            shown.append(f"  {key.replace('_', '-')} = {value!r}")
    shown += ["", "The first message, which will end with the check's output:", message]
    record = {"format": FORMAT, "dry_run": True, "settings": settings, "message": message}
    common.show("\n".join(shown), record, plan.json)
    return 0


@common.command(*parser.all_but(Scope.USUAL, "repeat"))
def goal_command(arguments: Arguments) -> int:
    """loop goal "OBJECTIVE" [options]

    Work towards an objective until the project's check passes. For work that no
    script can judge, --judge model or --judge self asks for an opinion instead.
    """
    config.require_objective(arguments)
    return _execute(plan_run(arguments, goal=True))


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
    auto = interval.lower() == "auto"
    try:
        seconds = AUTO_DELAY if auto else values.duration(interval)
    except ValueError as expected:
        raise UsageError(f"`loop every` takes auto or {expected} first, not '{text.one_line(interval, 40)}'.") from None
    if not (words[1:] or {"prompt", "prompt_file"} & set(given)):
        raise UsageError('A timer needs its prompt, as in: loop every 5m "look at the deployment"')
    # The project's check, count and stuck rule are for work that ends; a timer takes them only from its flags.
    timer = {"max": None, "for": EXPIRY, "stuck": 0, "check": "before", "every": seconds, "every_auto": auto}
    timer["repeat"] = not ({"until", "while"} & set(given))
    return _execute(plan_run(Arguments({**timer, **given}, words[1:])))
