"""What starts a run inside a host, and with which options: a typed command, the hook's own, or variables."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from untilgreen.core import Option, Options, Scope, UsageError, did_you_mean, one_line
from untilgreen.core.options import parser, values
from untilgreen.engine import Gate, Plan
from untilgreen.engine.config import require_objective
from untilgreen.hooks import install, unquoted

ROUNDS_IN_A_DURATION = 1000  # `/loop 20m` is capped by its time, but there is always a count too
VERBS = ("status", "pause", "resume", "stop", "clear", "drop")
RUN_OPTIONS = parser.all_but(Scope.OUTSIDE, "holdout", "holdout-metric")  # the agent can read these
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
    """Name the one of VERBS that is the whole line, if one is. `drop` is omp's word for `clear`."""
    word = line.strip().lower() or "status"
    return {"drop": "clear"}.get(word, word) if word in VERBS else ""


def _nearest_verb(line: str) -> str:
    """Suggest the verb that the line's lone word is, or nearly is. Only `resume` takes options."""
    word, _, rest = " ".join(line.split()).partition(" ")
    return did_you_mean(word, ["resume"] if rest else VERBS, 0.75) if not rest or rest.startswith("-") else ""


def read_command(command: str, line: str, cwd: Path = Path()) -> tuple[str, Options]:
    """Read what follows the command, which is loop or goal: a verb or `start`, and the options."""
    if verb := lone_verb(line):
        return verb, {}
    if nearest := _nearest_verb(line):
        word, *rest = line.split(None, 1)
        if word.lower() != "resume":
            raise UsageError(f"Unknown command '{one_line(word, 40)}'.{nearest} If it is the task, add a word.")
        the_drivers = ("agent", "fallback", "cluster")
        changeable = [option for option in parser.within(Scope.RESUME) if option.name not in the_drivers]
        return "resume", parser.parse_line(rest[0], changeable).values
    return "start", _start_options(command, line, unquoted.Reader(line, cwd))


def _start_options(command: str, line: str, reader: unquoted.Reader) -> Options:
    limit, line = _leading_limit(line) if command == "loop" else ({}, line)
    arguments = parser.parse_line(line, whole_check=reader.whole_check)
    given = dict(arguments.values)
    for option in parser.within(Scope.OUTSIDE):
        if option.key in given:
            raise UsageError(f"--{option.name} means nothing inside an agent. Drop it, or use `loop` in a terminal.")
    if given.get("prompt_file") == "-":
        raise UsageError("There is no standard input here. Name a file after --prompt-file.")
    if command == "goal":
        require_objective(arguments)
        given["goal"] = True
    if arguments.words:
        given["prompt"] = arguments.words[0]
    return {**limit, **given}


def _leading_limit(line: str) -> tuple[Options, str]:
    """Split `3`, `20m` or `10 minutes` off the start of the line."""
    found = re.match(r"\s*([-+]?\d\S*(?: (?:seconds?|minutes?|hours?)(?!\S))?)(.*)", line, re.S)
    if not found:
        return {}, line
    try:
        if found[1].isdigit():
            return {"max": values.count(found[1]), "or_repeat": True}, found[2]
        if re.search(r"[a-z]$", found[1]):
            return {"for": values.duration(found[1]), "max": ROUNDS_IN_A_DURATION, "or_repeat": True}, found[2]
    except ValueError:
        pass
    cure = "If the task starts with it, put a count first."
    raise UsageError(f"'{one_line(found[1], 40)}' is neither a count of 1 or more nor a duration such as 20m. {cure}")


def typed(prompt: str) -> str | None:
    """Find what follows our command, if the prompt starts with it."""
    found = re.match(r"\s*(/untilgreen:until|/until|untilgreen)(?!\S)(.*)", prompt, re.S)
    if not found:
        return None
    is_prose = found[1] == "untilgreen" and not (re.match(r"\s+(--|\d)", found[2]) or _nearest_verb(found[2]))
    return None if is_prose else found[2]


def for_the_run(given: Options) -> Options:
    return {key: value for key, value in given.items() if key not in ("deadline", "project")}


def for_every_prompt(given: Options) -> Options | None:
    """Find the options of the hook's own command, or of LOOP_UNTIL. A loop.toml alone never arms it."""
    variables = [f"--{name}={value}" for name in ("until", "max") if (value := os.environ.get(f"LOOP_{name.upper()}"))]
    given = {**given, **parser.parse(variables).values}
    return given if {"until", "while"} & set(given) else None


def plan(gate: Gate, given: Options, warn: Callable[[str], None]) -> Plan:
    """Plan a run. Whichever installation has the prompt, the project's options hold, and its check runs there."""
    folder, flags = install.project_entry(gate.host.name, gate.host.cwd)
    projects = for_the_run(parser.parse(flags, OPTIONS).values)
    if any(key in projects and given.get(key, projects[key]) == projects[key] for key in ("until", "while")):
        gate.host = gate.host._replace(cwd=folder)
    planned = gate.plan({key: value for key, value in projects.items() if key not in given}, given)
    if planned.settings.test_first:
        raise UsageError(NO_FRESH_CONTEXT.format(gate.host.name))
    if planned.settings.mode != "keep":
        only_keep = ONLY_KEEP.format(gate.host.name, planned.settings.mode)
        if "mode" in given:
            raise UsageError(only_keep)
        warn(only_keep)
    return planned._replace(settings=planned.settings.updated({"mode": "keep"}))
