"""One table of options, read the same from a command line, a slash command and a TOML file."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from untilgreen.core import values
from untilgreen.core.errors import UsageError
from untilgreen.core.text import did_you_mean, one_line


class Option(NamedTuple):
    name: str
    read: Callable[[object], Any]
    value_name: str
    help: str

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


def switch(name: str, help: str) -> Option:
    return Option(name, values.flag, "", help)


JSON = switch("json", "print one result object on stdout")
VERBOSE = switch("verbose", "stream the agent")
RUN_OPTIONS = (
    Option("until", values.several, "CMD", "the check: exit 0 is green (repeatable; default ./verificar.sh)"),
    Option("while", values.several, "CMD", "go on while CMD exits 0; exit 1 is green (repeatable)"),
    switch("repeat", "plain repetition, with no check"),
    Option("prompt", values.words, "TEXT", "the task"),
    Option("prompt-file", values.words, "FILE", "read the task from FILE (- is stdin)"),
    Option("check", values.choice("before", "after"), "before|after", "before: run no round if green at the start"),
    Option("max", values.count, "N", "at most N rounds (8)"),
    Option("for", values.duration, "TIME", "cap on time, such as 2h"),
    Option("max-tokens", values.tokens, "N", "cap on tokens, such as 500k"),
    Option("max-cost", values.money, "USD", "cap on cost, such as 1.50"),
    Option("round-timeout", values.duration, "TIME", "end a round after TIME (30m)"),
    Option("check-timeout", values.duration, "TIME", "a check is red after TIME (10m)"),
    Option("stuck", values.natural, "N", "stop after N rounds with no change and the same failure (3; 0 is off)"),
    Option("max-wait", values.duration_or_zero, "TIME", "longest wait for a provider's limit (6h; 10m in CI)"),
    Option("retry-delay", values.duration, "TIME", "first wait after a provider's fault; it doubles (5s)"),
    Option("mode", values.choice("keep", "compact", "reset"), "keep|compact|reset", "what a round remembers (keep)"),
    Option("agent", values.words, "NAME", "pi, omp, claude, codex or builtin (the first one found)"),
    Option("model", values.words, "NAME", "the agent's model"),
    Option("agent-args", values.several, "ARG", "an argument for the agent, like those after -- (repeatable)"),
    Option("agent-cmd", values.words, "CMD", "any program: the message is on stdin, or in {prompt_file}"),
    switch("pty", "give --agent-cmd a terminal"),
    Option("base-url", values.words, "URL", "the built-in agent's endpoint"),
    Option("max-steps", values.count, "N", "the built-in agent's steps in a round (40)"),
    switch("confirm", "the built-in agent asks before it writes"),
    switch("keep-processes", "spare the processes that a round leaves running"),
    Option("protect", values.several, "GLOB", "freeze more files (repeatable)"),
    Option("allow", values.several, "GLOB", "lift the guards from these files (repeatable)"),
    Option("junit", values.words, "FILE", "the report that the check writes, as proof that the tests ran"),
    Option("holdout", values.words, "CMD", "a hidden check, run once after green"),
    switch("review", "after green, a second agent reviews the diff"),
    Option("judge", values.choice("model", "self"), "model|self", "an opinion in place of a check"),
    Option("judge-model", values.words, "NAME", "the model of the judge and the reviewer"),
    switch("gate-commits", "inside an agent: refuse git commit while the check is red"),
    switch("hide-keys", "keep model keys out of the check's environment (on in CI)"),
    switch("wrap-up", "when capped or stuck, ask the agent what is missing"),
    switch("commit", "commit the agent's work once it is verified"),
    switch("worktree", "work on a branch of its own, in another folder"),
    Option("setup", values.words, "CMD", "prepare each worktree"),
    Option("on-stop", values.words, "CMD", "gets the result object on stdin"),
    JSON,
    VERBOSE,
    switch("dry-run", "show the settings and the first message, and run nothing"),
)
# A hold-out in a file would be in the agent's sight, and no file may quietly take the check away.
FILE_OPTIONS = tuple(option for option in RUN_OPTIONS if option.name not in ("holdout", "judge", "repeat"))


def named(*names: str) -> tuple[Option, ...]:
    return tuple(option for option in RUN_OPTIONS if option.name in names)


class Arguments(NamedTuple):
    values: dict[str, Any]  # by Option.key; only those that were given
    words: list[str]


def _read(option: Option, value: object, label: str) -> Any:
    try:
        return option.read(value)
    except ValueError as expected:
        raise UsageError(f"{label} takes {expected}, not {one_line(repr(value), 60)}.") from None


def parse(argv: Sequence[str], options: Iterable[Option] = RUN_OPTIONS) -> Arguments:
    """Options may stand before or after the words. Anything else that looks like one is an error."""
    table = {f"--{option.name}": option for option in options}
    found = Arguments({}, [])
    remaining = list(reversed(argv))
    while remaining:
        word = remaining.pop()
        if "--jobs" in table and (short := re.fullmatch(r"-j=?(\d*)", word)):
            word = f"--jobs={short[1]}" if short[1] else "--jobs"
        flag, equals, value = word.partition("=")
        if word == "--" and "--agent-args" in table:
            found.values["agent_args"] = (*found.values.get("agent_args", ()), *reversed(remaining))
            break
        if not _looks_like_option(word):
            found.words.append(word)
            continue
        option = table.get(flag) or table.get(flag.replace("--no-", "--", 1))
        if option is None and flag.startswith("--") and named(flag[2:]):
            raise UsageError(f"{flag} does not go with this command. Drop it; --help lists what does.")
        if option is None or (option.value_name and flag not in table):
            raise UsageError(f"Unknown option {one_line(flag, 60)}.{did_you_mean(flag, table)}")
        if not option.value_name:
            if equals:
                raise UsageError(f"{flag} takes no value. Write --{option.name} or --no-{option.name}.")
            found.values[option.key] = flag in table
            continue
        if not equals:
            if not remaining or (remaining[-1].startswith("--") and _looks_like_option(remaining[-1])):
                raise UsageError(f"{flag} needs a value: {flag} {option.value_name}.")
            value = remaining.pop()
        read = _read(option, value, flag)
        found.values[option.key] = found.values.get(option.key, ()) + read if isinstance(read, tuple) else read
    return found


def _looks_like_option(word: str) -> bool:
    # Editors and chat programs turn two hyphens into a dash.
    return bool(re.match(r"(--?|[\u2013\u2014]-?)[A-Za-z][\w-]*(=|\Z)", word))


def parse_line(line: str, options: Sequence[Option] = RUN_OPTIONS) -> Arguments:
    """A slash command: options are cut out of the line, and the rest is the one word, exactly as typed.

    Prose may hold a lone apostrophe or `-x`; to mention a long option, put it in quotes or backticks.
    """
    takes_value = {f"--{option.name}" for option in options if option.value_name}
    shell_word = re.compile(r"""\s*((?:"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'])+)(?=\s|\Z)""", re.S)
    prose = re.compile(r"""\s*(?:"[^"]*"|`[^`]*`|'[^'\n]*'(?!\w)|\S+)""")
    argv: list[str] = []
    text, at, expecting = "", 0, False
    while piece := prose.match(line, at):
        if expecting or re.match(r"\s*(--|[\u2013\u2014](?=max|until|for\s))[A-Za-z]", piece[0]):
            piece = shell_word.match(line, at)
            if piece is None or piece[1][0] in "\u201c\u2018":
                raise UsageError(f"Unmatched or curly quotes in: {one_line(line[at:], 60)}. Use straight ones.")
            argv += shlex.split(piece[1] + " " * piece[1].endswith("\\"))
            expecting = not expecting and piece[1] in takes_value
        else:
            text += piece[0]
        at = piece.end()
    found = parse(argv, options)
    if found.words:
        raise UsageError(f"Unknown option {one_line(found.words[0], 60)}. To mention it in the task, quote it.")
    text = text.strip()
    return Arguments(found.values, [text] if text else [])


def from_table(table: Mapping[str, Any], where: str, options: Iterable[Option] = FILE_OPTIONS) -> dict[str, Any]:
    """A TOML table's values by Option.key. `where` names the file and the table in errors."""
    by_name = {option.name: option for option in options}
    found: dict[str, Any] = {}
    for key, value in table.items():
        name = key.strip().lower().replace("_", "-")
        if name not in by_name:
            if named(name) and name in ("holdout", "judge", "repeat"):
                raise UsageError(f"{where}: {key} cannot be set in a file. Pass --{name} on the command line.")
            raise UsageError(f"{where}: unknown key {one_line(key, 60)}.{did_you_mean(name, by_name)}")
        if by_name[name].key in found:
            raise UsageError(f"{where}: {name} is given twice. Keep one.")
        found[by_name[name].key] = _read(by_name[name], value, f"{where}: {key}")
    return found


def tables(value: object) -> dict[str, dict[str, Any]]:
    """The reader for a key that holds named tables, as `ticket` does."""
    if not isinstance(value, dict) or not all(isinstance(table, dict) for table in value.values()):
        raise ValueError("named tables, each under a heading of the form [key.NAME]")
    return value
