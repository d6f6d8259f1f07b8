"""Write docs/reference/commands.md from the declarations of the commands and their options.

Run it with the project's Python after changing a command or an option. tests/test_docs.py fails until then.
"""

from pathlib import Path

from untilgreen.cli import help, main  # noqa: F401  # importing main registers the commands
from untilgreen.cli.common import COMMANDS
from untilgreen.core import Option
from untilgreen.core.options.parser import RUN_OPTIONS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference" / "commands.md"
INTRODUCTION = """\
# Commands and options

<!-- bin/write_reference.py writes this page. Change the declarations, and run that script. -->

`loop COMMAND --help` prints the same text. Every command takes `-C DIR`, to start in another folder.
[The loop](loop.md#options) says how values are written, and how options go into `loop.toml`."""


def page() -> str:
    overview = ["| Command | What it does |", "|---|---|"]
    sections = []
    for commands in help.COMMAND_GROUPS.values():
        for name, summary in commands.items():
            overview.append(f"| [`loop {name}`](#loop-{name}) | {summary} |")
            sections += [f"## loop {name}", f"```text\n{help.description(name)}\n```"]
            sections += _options_of_a_run() if name == "run" else _options_of(name)
    return "\n\n".join([INTRODUCTION, "\n".join(overview), *sections]) + "\n"


def _options_of_a_run() -> list[str]:
    sections = []
    for title, options in help.grouped(RUN_OPTIONS).items():
        sections += [f"### {title}", _table(options)]
    return sections


def _options_of(name: str) -> list[str]:
    """Describe the command's own options, and only name the options that it shares with a run."""
    options = COMMANDS[name].options
    own = [option for option in options if option not in RUN_OPTIONS]
    shared = [option for option in RUN_OPTIONS if option in options]
    lacking = [option for option in RUN_OPTIONS if option not in options]
    sections = [_table(own)] if own else []
    if not lacking:
        sections.append("It takes every option of [`loop run`](#loop-run).")
    elif len(lacking) < len(shared):
        sections.append(f"It takes the options of [`loop run`](#loop-run), except {_names(lacking)}.")
    elif shared:
        sections.append(f"Of the options of [`loop run`](#loop-run), it takes {_names(shared)}.")
    return sections


def _names(options: list[Option]) -> str:
    return ", ".join(f"`--{option.name}`" for option in options)


def _table(options: list[Option]) -> str:
    rows = ["| Option | Meaning |", "|---|---|"]
    for option in options:
        flag = help.flag_of(option).replace("|", r"\|")
        meaning = option.help.replace("|", r"\|")
        rows.append(f"| `{flag}` | {meaning} |")
    return "\n".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
