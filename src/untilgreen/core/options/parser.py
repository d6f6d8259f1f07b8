"""Read options the same way from a command line, a slash command and a TOML file."""

import re
import shlex
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from untilgreen.core.errors import UsageError
from untilgreen.core.options import values
from untilgreen.core.options.settings import SETTING_OPTIONS, Option, Options, Scope
from untilgreen.core.text import did_you_mean, one_line


def switch(name: str, help: str, scope: Scope = Scope.USUAL) -> Option:
    return Option(name, values.flag, "", help, scope)


JSON = switch("json", "print the result as one JSON object on stdout", Scope.OUTSIDE | Scope.DOCTOR)
VERBOSE = switch("verbose", "show what the agent says and does", Scope.OUTSIDE)
JOBS = Option(
    "jobs", values.count, "N", "how many tries or parts run at a time (also -j N)", Scope.DRIVER | Scope.OUTSIDE
)
RUN_OPTIONS = (
    Option("prompt-file", values.words, "FILE", "read the task from FILE (- is stdin)", Scope.SINGLE),
    *SETTING_OPTIONS,
    JOBS,
    JSON,
    VERBOSE,
    switch("dry-run", "show the settings and the first message, and run nothing", Scope.OUTSIDE),
)


def named(*names: str) -> tuple[Option, ...]:
    return tuple(option for option in RUN_OPTIONS if option.name in names)


def within(scope: Scope) -> tuple[Option, ...]:
    return tuple(option for option in RUN_OPTIONS if scope in option.scope)


def all_but(scope: Scope, *names: str) -> tuple[Option, ...]:
    return tuple(option for option in RUN_OPTIONS if not option.scope & scope and option.name not in names)


FILE_OPTIONS = all_but(Scope.NO_FILE)

# Patterns for a slash command. Editors and chat programs turn two hyphens into a dash.
_PROSE_WORD = re.compile(r"""\s*(?:"[^"]*"|`[^`]*`|'[^'\n]*'(?!\w)|\S+)""")
_SHELL_WORD = re.compile(r"""\s*((?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])+)(?=\s|\Z)""", re.S)
_OPTION_START = re.compile(r"\s*(--|[\u2013\u2014](?=max|until|for\s))[A-Za-z]")
_UNQUOTED_CHECK = re.compile(r"""--(?:until|while|holdout)=([^"'\\]+)""")
_CURLY_QUOTES = "\u201c\u2018"


class Arguments(NamedTuple):
    values: Options
    words: list[str]


class TypedLine(NamedTuple):
    """What follows a slash command."""

    values: Options
    task: str
    trailing_options: str  # those that come after the task, as they were typed


def _read(option: Option, value: object, label: str) -> Any:
    try:
        return option.read(value)
    except ValueError as expected:
        raise UsageError(f"{label} takes {expected}, not {one_line(repr(value), 60)}.") from None


def parse(argv: Sequence[str], options: Iterable[Option] = RUN_OPTIONS) -> Arguments:
    """Read a command line. Options may stand before or after the words, and an unknown one is an error."""
    table = {f"--{option.name}": option for option in options}
    given: Options = {}
    words = []
    remaining = deque(argv)
    while remaining:
        word = remaining.popleft()
        if "--jobs" in table and (short := re.fullmatch(r"-j=?(\d*)", word)):
            word = f"--jobs={short[1]}" if short[1] else "--jobs"
        if word == "--" and "--agent-args" in table:
            given["agent_args"] = (*given.get("agent_args", ()), *remaining)
            break
        if _looks_like_option(word):
            option = _option_for(word.partition("=")[0], table)
            value = _value_for(option, word, remaining)
            if isinstance(value, tuple):  # the option is repeatable
                value = given.get(option.key, ()) + value
            given[option.key] = value
        else:
            words.append(word)
    return Arguments(given, words)


def _option_for(flag: str, table: Mapping[str, Option]) -> Option:
    option = table.get(flag) or table.get(flag.replace("--no-", "--", 1))
    if option is None and flag.startswith("--") and named(flag[2:]):
        raise UsageError(f"{flag} does not go with this command. Drop it; --help lists what does.")
    if option is None or (option.value_name and flag not in table):
        raise UsageError(f"Unknown option {one_line(flag, 60)}.{did_you_mean(flag, table)}")
    return option


def _value_for(option: Option, word: str, remaining: deque[str]) -> Any:
    flag, equals, value = word.partition("=")
    if not option.value_name:
        if equals:
            raise UsageError(f"{flag} takes no value. Write --{option.name} or --no-{option.name}.")
        return flag == f"--{option.name}"
    if not equals:
        if not remaining or _is_long_option(remaining[0]):
            raise UsageError(f"{flag} needs a value: {flag} {option.value_name}.")
        value = remaining.popleft()
    return _read(option, value, flag)


def _is_long_option(word: str) -> bool:
    return word.startswith("--") and _looks_like_option(word)


def _looks_like_option(word: str) -> bool:
    # Editors and chat programs turn two hyphens into a dash.
    return bool(re.match(r"(--?|[\u2013\u2014]-?)[A-Za-z][\w-]*(=|\Z)", word))


def parse_line(
    line: str,
    options: Sequence[Option] = RUN_OPTIONS,
    whole_check: Callable[[str, str], tuple[str, str]] = lambda word, rest: (word, rest),
) -> TypedLine:
    """Read a slash command: options, then the task exactly as typed, then more options.

    Prose may hold a lone apostrophe or `-x`; to mention a long option, put it in quotes or backticks.
    `whole_check` gets an unquoted check and the rest of the line, and may move words from that rest to the check.
    """
    takes_value = {f"--{option.name}" for option in options if option.value_name}
    argv: list[str] = []
    task = ""
    task_end = 0
    position = 0
    expects_value = False
    while prose := _PROSE_WORD.match(line, position):
        if not (expects_value or _OPTION_START.match(prose[0])):
            if task and position > task_end:
                raise UsageError(_in_the_middle_of_the_task(line[task_end:position]))
            task += prose[0]
            position = task_end = prose.end()
            continue
        word, position = _shell_word_at(line, position)
        argv += _unquote(word)
        flag_and_value = f"{argv[-2]}={word}" if expects_value else word
        if unquoted := _UNQUOTED_CHECK.fullmatch(flag_and_value):
            program = unquoted[1]
            check, rest = whole_check(program, line[position:])
            argv[-1] = argv[-1].removesuffix(program) + check
            position = len(line) - len(rest)
        expects_value = not expects_value and word in takes_value
    found = parse(argv, options)
    if found.words:
        raise UsageError(f"Unknown option {one_line(found.words[0], 60)}. To mention it in the task, quote it.")
    trailing_options = line[task_end:] if task else ""
    return TypedLine(found.values, task.strip(), trailing_options.strip())


def _in_the_middle_of_the_task(options: str) -> str:
    flag = one_line(options.split()[0], 60)
    cures = f"If it is a word of the task, write `{flag}` in backticks. If it is an option, put it before the task."
    return f"{flag} is in the middle of the task. {cures}"


def _shell_word_at(line: str, position: int) -> tuple[str, int]:
    """Return the next shell word, with its quotes, and the position after it."""
    found = _SHELL_WORD.match(line, position)
    if found is None or found[1][0] in _CURLY_QUOTES:
        raise UsageError(f"Unmatched or curly quotes in: {one_line(line[position:], 60)}. Use straight ones.")
    return found[1], found.end()


def _unquote(word: str) -> list[str]:
    if word.endswith("\\"):
        word += " "  # shlex refuses a backslash with nothing to escape
    return shlex.split(word)


def from_table(table: Mapping[str, Any], where: str, options: Iterable[Option] = FILE_OPTIONS) -> Options:
    """Read a TOML table. `where` names the file and the table in errors."""
    by_name = {option.name: option for option in options}
    found: Options = {}
    for key, value in table.items():
        name = key.strip().lower().replace("_", "-")
        if name not in by_name:
            if any(option.name == name for option in within(Scope.NO_FILE)):
                raise UsageError(f"{where}: {key} cannot be set in a file. Pass --{name} on the command line.")
            raise UsageError(f"{where}: unknown key {one_line(key, 60)}.{did_you_mean(name, by_name)}")
        option = by_name[name]
        if option.key in found:
            raise UsageError(f"{where}: {name} is given twice. Keep one.")
        found[option.key] = _read(option, value, f"{where}: {key}")
    return found


def tables(value: object) -> dict[str, dict[str, Any]]:
    """Read a key that holds named tables, as `ticket` does."""
    if not isinstance(value, dict) or not all(isinstance(table, dict) for table in value.values()):
        raise ValueError("named tables, each under a heading of the form [key.NAME]")
    return value
