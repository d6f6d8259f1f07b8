"""Lay out the help of the commands. The words come from each command's docstring and each option's declaration."""

import inspect
import textwrap
from collections.abc import Sequence

from untilgreen.cli.common import COMMANDS
from untilgreen.core import Option
from untilgreen.core.options import values

_WIDTH = 80
_FLAG_WIDTH = 26

COMMAND_GROUPS = {
    "Do the work": {
        "run": "Do a task, or make the check pass (the default command)",
        "tasks": "Work through a checklist or tickets, with one commit for each",
        "goal": "Work towards an objective, like /goal inside an agent",
        "every": "Run a prompt on a timer",
        "graph": "Run several agents and scripts that depend on each other",
        "compare": "Measure agents, models or prompts against each other",
    },
    "Follow a run, and finish it": {
        "status": "Show how a run stands",
        "say": "Add a remark to the task of a run",
        "stop": "End a run and everything that it started",
        "resume": "Go on with a run that has stopped",
        "diff": "Print a run's work as a patch",
        "accept": "Accept what a run left for your review, and finish the run",
        "report": "Show what a run recorded, or write a pull request's text",
        "restore": "Bring back the files as they were before a run or after a round",
        "clean": "Remove the records of old runs",
    },
    "Judge work with no agent": {
        "audit": "Judge a branch: is the change honest, and what does it prove?",
        "freeze": "Fix a ticket's criteria with a git tag, before the work",
        "verify": "Check the files against the tickets' criteria",
    },
    "Set up": {
        "init": "Write a check script and loop.toml for this project",
        "doctor": "Find faults in the set-up, without calling a model",
        "install": "Add /loop and /goal, or a Stop hook, to an agent",
        "demo": "Watch a run on a replayed model; needs no key",
    },
    "Called by other programs": {
        "hook": "Answer an extension or a Stop hook",
        "next": "Decide the next step of a shell loop such as loop.sh",
    },
}

# The everyday options come first. An option that only one command has is in no group.
OPTION_GROUPS = {
    "Everyday": ("until", "max", "max-cost", "for", "agent", "model", "commit", "worktree", "json"),
    "The task": ("prompt", "prompt-file", "check", "mode"),
    "Proof": ("proof", "hidden-tests", "test-first", "review", "judge-model"),
    "The check": ("known-failures", "fix", "retries", "junit", "check-timeout", "while", "repeat", "judge"),
    "Further caps": ("max-tokens", "round-timeout", "stuck"),
    "Guards": ("protect", "allow", "holdout", "gate-commits"),
    "Safety": ("sandbox", "writable", "hide", "hide-keys"),
    "The agent": ("fallback", "agent-args", "agent-cmd", "pty", "keep-processes", "max-wait", "retry-delay"),
    "The built-in agent": ("base-url", "max-steps", "confirm"),
    "Improving a number": ("minimize", "maximize", "metric", "target", "holdout-metric"),
    "Tries and worktrees": ("best-of", "jobs", "cluster", "setup"),
    "At the end": ("wrap-up", "on-stop"),
    "Output": ("verbose", "dry-run"),
}
_OWN_OPTIONS = "Options"
_FEW_OPTIONS = 15  # a shorter list is easier to read without headings

DIRECTORY = Option("C", values.words, "DIR", "start in DIR")

_INTRODUCTION = """\
Keep a coding agent working until a script says that the work is done.

  loop "add CSV export"                  do a task, and prove it with new tests
  loop --until ./verificar.sh --max 3    make a failing check pass
  loop tasks TODO.md --for 8h            work through a checklist"""

_CONCLUSION = """\
`loop COMMAND --help` has a command's options, and `loop run --help` a run's.

Exit codes
  0  verified, accepted, completed     5  holdout_failed
  1  capped                            6  agent_error
  2  usage_error                       7  check_error
  3  stuck, blocked, needs_review     70  internal_error
  4  tampered                      128+n  interrupted by signal n"""


def overview() -> str:
    sections = [_INTRODUCTION]
    for title, commands in COMMAND_GROUPS.items():
        lines = [f"  {name:<9} {summary}" for name, summary in commands.items()]
        sections.append("\n".join([title, *lines]))
    sections.append(_CONCLUSION)
    return "\n\n".join(sections)


def of_command(name: str) -> str:
    sections = [description(name)]
    for title, options in grouped((*COMMANDS[name].options, DIRECTORY)).items():
        lines = [_option_lines(option) for option in options]
        sections.append("\n".join([title, *lines]))
    return "\n\n".join(sections)


def description(name: str) -> str:
    """Return a command's usage line and the paragraphs that explain the command."""
    return inspect.getdoc(COMMANDS[name].act) or ""


def grouped(options: Sequence[Option]) -> dict[str, list[Option]]:
    """Sort options under their headings. The options that are in no group come first."""
    if len(options) <= _FEW_OPTIONS:
        return {_OWN_OPTIONS: list(options)}
    remaining = {option.name: option for option in options}
    groups = {}
    for title, names in OPTION_GROUPS.items():
        groups[title] = [remaining.pop(name) for name in names if name in remaining]
    if remaining.pop(DIRECTORY.name, None):
        groups["Everyday"].append(DIRECTORY)
    groups = {_OWN_OPTIONS: list(remaining.values()), **groups}
    return {title: members for title, members in groups.items() if members}


def flag_of(option: Option) -> str:
    dashes = "-" if option is DIRECTORY else "--"
    return f"{dashes}{option.name} {option.value_name}".strip()


def _option_lines(option: Option) -> str:
    start = f"  {flag_of(option):<{_FLAG_WIDTH}} "
    indent = " " * (_FLAG_WIDTH + 3)
    return textwrap.fill(option.help, _WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False)
