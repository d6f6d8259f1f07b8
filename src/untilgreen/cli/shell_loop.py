"""`loop next`: one step of a shell loop such as loop.sh.

Each step is a new process. The first line of the step file, `# run [--json] [--verbose] RUN`, tells the next step
which run it continues. The rest of the file is shell code that sets up the agent's call.
"""

import os
from pathlib import Path

from untilgreen import agents
from untilgreen.cli import common, driving, running
from untilgreen.core import Arguments, Phase, Scope, UsageError
from untilgreen.core.options import parser
from untilgreen.engine import Context, Run, config, loop
from untilgreen.engine.entries import driver
from untilgreen.engine.recovery import request_stop, take_over
from untilgreen.engine.starting import start
from untilgreen.system import Identity, Journal, adopt_orphans
from untilgreen.views.terminal import Terminal

ANOTHER_ROUND = 75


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
    step_file = Path(words[0])
    heading = step_file.read_text(errors="replace").partition("\n")[0]
    if heading and not heading.startswith("# run "):
        raise UsageError(f"{step_file} is not a step file, and is left as it is. Give an empty file.")
    journal = Journal.find(common.workspace(), heading.split()[-1]) if heading else None
    if given.get("stop"):
        if journal:
            request_stop(journal)
        return 0
    adopt_orphans()
    if journal is None:
        return _start(step_file, Arguments(given, words[1:]))
    terminal = Terminal(" --verbose" in heading)
    context = Context(terminal, given.get("holdout"), given.get("holdout_metric"))
    run = take_over(journal, context, patience=10)
    return _step(run, terminal, step_file, heading)


def _start(step_file: Path, arguments: Arguments) -> int:
    given, words = arguments
    if given.get("agent", "pi") != "pi":
        cure = "Change agent() in a copy of it, or use `loop --agent`."
        raise UsageError(f"The shell loop calls its agent itself. {cure}")
    if given.get("best_of"):
        raise UsageError(f"--best-of does not work in the shell loop: {config.ONLY_THE_DRIVER_TRIES} Use that.")
    if words and words[0] in common.COMMANDS:
        raise UsageError(f"The shell loop only starts runs. Use: loop {words[0]}")
    plan = running.plan_run(arguments, {"check_without_proof": "before"}, agent="pi", fallback=()).in_place()
    if plan.dry_run:
        return running.show_plan(plan)
    config.vet(plan.settings, plan.cwd, plan.holdout, plan.holdout_metric)
    if agents.installed("pi"):
        driver.preflight(plan.settings, plan.cwd)
    terminal = Terminal(plan.verbose)
    run = start(plan, Context(terminal, entry="shell", owner=lambda: Identity.of(os.getppid())))
    heading = "# run"
    if plan.json:
        heading += " --json"
    if plan.verbose:
        heading += " --verbose"
    heading += f" {run.state.run}"
    step_file.write_text(heading + "\n")
    return _step(run, terminal, step_file, heading)


def _step(run: Run, terminal: Terminal, step_file: Path, heading: str) -> int:
    with run.stopping_on_failure():
        if run.state.stop:
            run.supervisor.end_orphans()
        elif run.state.phase in (Phase.WORKING, Phase.TESTING):
            driver.follow(run)
        if opening := loop.next_round(run):
            step_file.write_bytes(os.fsencode(f"{heading}\n{driver.shell_step(run, opening)}"))
            terminal.pause()
            return ANOTHER_ROUND
    return driving.report_end(run.state, terminal, " --json" in heading)
