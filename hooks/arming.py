"""What starts a run inside a host, and with which options: a typed command, the hook's arguments, or variables."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Arguments, Option, Options, Scope, UsageError, did_you_mean, one_line
from untilgreen.core.options import parser, values
from untilgreen.engine import Gate, Plan
from untilgreen.engine.config import require_objective
from untilgreen.hooks import install, unquoted

ROUNDS_IN_A_DURATION = 1000  # `/loop 20m` is capped by its time, but there is always a count too
VERBS = {
    "status": "show how the run stands",
    "diff": "show the run's work",
    "report": "show everything that the run recorded",
    "accept": "accept what needs review, and finish the run",
    "pause": "stop for now; Esc does the same",
    "resume": "go on, with other caps if you give them",
    "stop": "stop, and forget the run in this conversation",
    "clear": "the same as stop",
    "help": "show examples and the subcommands",
}
_SYNONYMS = {"": "status", "drop": "clear", "--help": "help", "-h": "help", "?": "help"}  # drop is omp's word
# Commands of `loop` that would otherwise start a paid run, with their name as its task.
TERMINAL_COMMANDS = (
    *("audit", "clean", "compare", "demo", "doctor", "every", "freeze", "goal", "graph"),
    *("init", "install", "restore", "run", "say", "tasks", "verify"),
)
_DRIVER_ONLY = ("agent", "fallback", "cluster")
_OPTIONS_OF_VERBS = {
    "resume": [option for option in parser.within(Scope.RESUME) if option.name not in _DRIVER_ONLY],
    "accept": list(parser.named("holdout", "holdout-metric")),
    "diff": [Option("round", values.count, "N", "only what round N changed")],
}
RUN_OPTIONS = parser.all_but(Scope.OUTSIDE, "holdout", "holdout-metric")  # the agent could read a hold-out here
OPTIONS = (
    Option("deadline", values.duration, "TIME", "for all of one hook's work; keep it below the hook's timeout"),
    parser.switch("project", "tells a project's entry from the user's"),
    *RUN_OPTIONS,
)
ONLY_KEEP = "A Stop hook cannot compact or reset the conversation. For that, use the driver: loop --agent {} --mode {}"
NO_FRESH_CONTEXT = (
    "A Stop hook cannot give the fresh context that --test-first needs. "
    "Use the driver: loop --agent {} --test-first TASK. Or add --no-test-first."
)


def lone_verb(line: str) -> str:
    """Return the verb if the line consists of one of VERBS, or else an empty string. An empty line means status."""
    word = line.strip().lower()
    word = _SYNONYMS.get(word, word)
    return word if word in VERBS else ""


def options_after(first_word: str) -> Sequence[Option]:
    """List the options that a line takes if it starts with this word."""
    if first_word in VERBS:
        return _OPTIONS_OF_VERBS.get(first_word, ())
    return parser.all_but(Scope.OUTSIDE)


def _nearest_verb(line: str) -> str:
    """Return a "Did you mean" if the line looks like a verb, alone or with options, instead of a task."""
    word, _, rest = " ".join(line.split()).partition(" ")
    if rest and not rest.startswith("-"):
        return ""
    return "" if word.startswith("-") else did_you_mean(word, [*VERBS, "drop"], 0.75)


def read_command(command: str, line: str, cwd: Path = Path()) -> tuple[str, Options]:
    """Read the line after `/loop` or `/goal`. Return a verb, or `start` for a new run, and the options."""
    if verb := lone_verb(line):
        return verb, {}
    word, *rest = line.split(None, 1)
    if rest and rest[0].strip() in ("--help", "-h"):
        return "help", {}
    if_a_task = "If it is the task, add a word."
    if word.lower() in TERMINAL_COMMANDS and not rest:
        raise UsageError(f"`loop {word.lower()}` is a command for a terminal. {if_a_task}")
    nearest = _nearest_verb(line)
    if not nearest:
        return "start", _start_options(command, line, unquoted.Reader(line, cwd))
    verb = lone_verb(word)
    if not verb:
        raise UsageError(f"Unknown command '{one_line(word, 40)}'.{nearest} {if_a_task}")
    if not options_after(verb):
        raise UsageError(f"{verb} takes no options here. {if_a_task}")
    typed_line = parser.parse_line(rest[0], options_after(verb))
    if typed_line.task:
        raise UsageError(f"{verb} takes only options, not '{one_line(typed_line.task, 40)}'.")
    return verb, typed_line.values


def on_trailing_options(given: Options) -> str:
    """Name the options that followed the task, since they may have been meant as its last words."""
    trailing = given.get("trailing_options")
    if not trailing:
        return ""
    return f"Read as options, and not as words of the task: {one_line(trailing)}"


def _start_options(command: str, line: str, reader: unquoted.Reader) -> Options:
    limit: Options = {}
    if command == "loop":
        limit, line = _leading_limit(line)
    typed_line = parser.parse_line(line, whole_check=reader.whole_check)
    given = dict(typed_line.values)
    words = [typed_line.task] if typed_line.task else []
    for option in parser.within(Scope.OUTSIDE):
        if option.key in given:
            raise UsageError(f"--{option.name} means nothing inside an agent. Drop it, or use `loop` in a terminal.")
    if given.get("prompt_file") == "-":
        raise UsageError("There is no standard input here. Name a file after --prompt-file.")
    if command == "goal":
        require_objective(Arguments(typed_line.values, words))
        given["goal"] = True
    if typed_line.task:
        given["prompt"] = typed_line.task
    if typed_line.trailing_options:
        given["trailing_options"] = typed_line.trailing_options
    return {**limit, **given}


def _leading_limit(line: str) -> tuple[Options, str]:
    """Split `3`, `20m` or `10 minutes` off the start of the line."""
    found = re.match(r"\s*([-+]?\d\S*(?: (?:seconds?|minutes?|hours?)(?!\S))?)(.*)", line, re.S)
    if not found:
        return {}, line
    limit, rest = found.groups()
    with suppress(ValueError):
        if limit.isdigit():
            return {"max": values.count(limit), "or_repeat": True}, rest
        if re.search(r"[a-z]$", limit):
            return {"for": values.duration(limit), "max": ROUNDS_IN_A_DURATION, "or_repeat": True}, rest
    cure = "If the task starts with it, put a count first."
    raise UsageError(f"'{one_line(limit, 40)}' is neither a count of 1 or more nor a duration such as 20m. {cure}")


def typed(prompt: str) -> str | None:
    """Find what follows our command, if the prompt starts with it."""
    found = re.match(r"\s*(/untilgreen:until|/until|untilgreen)(?!\S)(.*)", prompt, re.S)
    if not found:
        return None
    command, rest = found.groups()
    if command == "untilgreen":  # without a slash, the word may just begin a sentence
        is_command = re.match(r"\s+(--|\d)", rest) or _nearest_verb(rest)
        return rest if is_command else None
    return rest


def for_the_run(given: Options) -> Options:
    """Drop the options that are for the hook itself."""
    return {key: value for key, value in given.items() if key not in ("deadline", "project")}


def for_every_prompt(given: Options) -> Options | None:
    """Return the options that gate every prompt, if the hook's arguments or LOOP_UNTIL give a check.

    A loop.toml alone never turns the gate on.
    """
    flags = []
    for name, variable in (("until", "LOOP_UNTIL"), ("max", "LOOP_MAX")):
        if value := os.environ.get(variable):
            flags.append(f"--{name}={value}")
    given = {**given, **parser.parse(flags).values}
    return given if {"until", "while"} & set(given) else None


def plan(gate: Gate, given: Options, warn: Callable[[str], None]) -> Plan:
    """Plan a run. The options of the project's hook apply even if the user's hook received the prompt."""
    folder, flags = install.project_entry(gate.host.name, gate.host.cwd)
    project_options = for_the_run(parser.parse(flags, OPTIONS).values)
    if _uses_project_check(given, project_options):  # that check runs in the project's folder
        gate.host = gate.host._replace(cwd=folder)
    defaults = {key: value for key, value in project_options.items() if key not in given}
    planned = gate.plan(defaults, given)
    if notice := on_trailing_options(given):
        warn(notice)
    if planned.settings.test_first:
        raise UsageError(NO_FRESH_CONTEXT.format(gate.host.name))
    if planned.settings.mode != "keep":
        only_keep = ONLY_KEEP.format(gate.host.name, planned.settings.mode)
        if "mode" in given:
            raise UsageError(only_keep)
        warn(only_keep)
    return planned._replace(settings=planned.settings.updated({"mode": "keep"}))


def _uses_project_check(given: Options, project_options: Options) -> bool:
    for key in ("until", "while"):
        if key in project_options:
            check = project_options[key]
            if given.get(key, check) == check:
                return True
    return False
