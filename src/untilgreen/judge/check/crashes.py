"""Recognize the output of a program that crashed, where the exit status cannot tell."""

import re
from itertools import pairwise

_CRASH = re.compile(
    r"""
    Traceback\ \(most\ recent\ call\ last\):$
    | (?:Syntax|Indentation|Tab)Error:  # Python prints no traceback for its main file
    | \S*python[\d.]*:\ (?:No\ module\ named|can't\ open\ file|Error\ while\ finding\ module)
    | (?:Node\.js|Bun)\ v\d+\.\d+\.\d+(?:\ \(\w+\ \w+\))?$  # the last line after an uncaught error
    | Exception\ in\ thread\ "
    | goroutine\ \d+\ \[running\]:$
    | thread\ '.*'\ .*panicked\ at\b
    | \S+\.rb:\d+:in\ .*\([\w:]*Error\)$
    | PHP\ (?:Fatal|Parse)\ error:
    | npm\ (?:error|ERR!)\ (?:Missing\ script|code\ ENOENT)
    | (?:\S+:\ line\ \d+:\ +\d+\ )?(?:Segmentation\ fault|Aborted|Killed)(?:$|\ \(core|\ {2})
    """,
    re.VERBOSE,
)
_SHELL_ERROR = re.compile(r"(?:\S+: (?:line )?\d+|cat): (?:cd: |.*(?:not found|No such file|Permission denied))")


def shows_a_crash(line: str, previous_line: str) -> bool:
    """Whether a line of output shows a crash. unittest prints the traceback of a failed test under a rule."""
    return bool(_CRASH.match(line)) and not previous_line.startswith("-" * 70)


def shows_something_missing(line: str) -> bool:
    """Whether the shell or `cat` says that a program, a folder or a file is not there."""
    return bool(_SHELL_ERROR.match(line))


def has_broken_down(output: str) -> bool:
    lines = ["", *output.split("\n")]
    has_crashed = any(shows_a_crash(line, previous_line) for previous_line, line in pairwise(lines))
    return has_crashed or any(map(shows_something_missing, lines))
