"""Find out what a check's shell code does with the output and the exit status of its test runner.

This only explains what a run of the check has shown. It never turns a check green.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from untilgreen.judge.check.check_sources import sources_of
from untilgreen.system.shell_commands import unwrapped
from untilgreen.system.shell_syntax import Command, Pipeline, Script, walk

_RUNNER = re.compile(r"\b(pytest|unittest|jest|vitest|cargo|npm|npx|pnpm|yarn|make|tox|nox)\b|--test\b|^\$@$")
_TEXT_TOOLS = {"cat", "echo", "printf", "grep", "egrep", "tail", "head", "sed", "awk", "[", "[[", "test"}
# These programs pass text on and exit 0, whatever the text says.
_FILTERS = re.compile(
    r"g?(tail|head|tee|cat|tac|sed|cut|sort|uniq|tr|fold|fmt|wc)|ts|less|more|column|iconv|strings|sponge|logger"
    r"|bat|ansifilter|faucet|tap-\w+"
)
_GROUPS = ("(", "{")


def texts_of(command: str, cwd: Path) -> list[str]:
    """Return the text of the command and of its scripts and recipes, without comments."""
    return [source.text for source in sources_of(command, cwd)]


def hides_the_status(command: str, cwd: Path) -> bool:
    """Whether the runner is piped into a filter, so that the filter's exit status replaces the runner's."""
    for source in sources_of(command, cwd):
        for script in source.scripts:
            last = None if source.is_a_menu else _last_pipeline(script.pipelines)
            if not _sees_failures_in_pipes(script) and _pipes_tests_into_a_filter(script, last):
                return True
    return False


def holds_output_back(command: str, cwd: Path) -> bool:
    """Whether the runner's output goes to a file or a variable, so that it may be printed only on failure."""
    for source in sources_of(command, cwd):
        for script in source.scripts:
            if any(map(_captures_the_runner, script.commands())):
                return True
    return False


def files_written(command: Command) -> list[str]:
    """List the files that a command writes through a redirection or as `tee`."""
    files = [redirection.target for redirection in command.redirections if redirection.writes_file]
    return files + _tee_files(command)


def _captures_the_runner(command: Command) -> bool:
    if "chronic" in map(os.path.basename, command.words):
        return True
    for substitution in command.substitutions:
        if substitution.opener in ("$(", "`") and _names_a_runner(_commands_in(substitution.pipelines)):
            return True
    saves_stdout = any(redirection.saves_stdout for redirection in command.redirections)
    return saves_stdout and _names_a_runner(command.with_nested())


def _sees_failures_in_pipes(script: Script) -> bool:
    """Whether the script sets `pipefail` or reads PIPESTATUS."""
    for command in script.commands():
        texts = command.texts()
        if any("PIPESTATUS" in text for text in texts):
            return True
        for option, value in pairwise(texts):
            if value == "pipefail" and re.search(r"-\w*o$", option):
                return True
    return False


def _pipes_tests_into_a_filter(script: Script, last: Pipeline | None) -> bool:
    """Look for a pipeline that runs the tests and ends in a filter, and whose saved output is never read.

    A pipeline runs the tests if it names a runner, or if it is the `last`, which gives the script its exit status.
    """
    pipelines = list(walk(script.pipelines))
    texts = [_text_of(pipeline) for pipeline in pipelines]
    variables, compared = _substituted_pipelines(script)
    for index, pipeline in enumerate(pipelines):
        first, *others = pipeline.stages
        if not others or not _is_a_filter(others[-1]):
            continue
        if _program(first) in _TEXT_TOOLS or id(pipeline) in compared:
            continue
        if pipeline is not last and not _names_a_runner(first.with_nested()):
            continue
        saved_in = _files_saved(pipeline)
        if variable := variables.get(id(pipeline)):
            saved_in.append(variable)
        later = " ".join(texts[index + 1 :])
        if not any(name in later for name in saved_in):
            return True
    return False


def _substituted_pipelines(script: Script) -> tuple[dict[int, str], set[int]]:
    """By id, give the variable that takes each pipeline's output, and the pipelines whose output a text tool takes."""
    variables = {}
    compared = set()
    for command in script.commands():
        for substitution in command.substitutions:
            for pipeline in substitution.pipelines:
                variables[id(pipeline)] = substitution.variable
                if _program(command) in _TEXT_TOOLS:
                    compared.add(id(pipeline))
    return variables, compared


def _last_pipeline(pipelines: list[Pipeline]) -> Pipeline | None:
    """Find the last pipeline other than an `exit`, looking inside a closing group."""
    for pipeline in reversed(pipelines):
        first, *others = pipeline.stages
        if first.keyword in _GROUPS and not others:
            return _last_pipeline(first.body)
        if _program(first) != "exit":
            return pipeline
    return None


def _is_a_filter(command: Command) -> bool:
    if command.keyword in _GROUPS:
        last = _last_pipeline(command.body)
        return last is not None and _is_a_filter(last.stages[-1])
    if command.keyword == "while":
        return True
    program = _program(command)
    arguments = unwrapped(command.words)[1:]
    if program in ("awk", "gawk", "mawk", "perl"):
        return not re.search(r"\b(exit|die)\b", " ".join(arguments))
    if program in ("grep", "egrep", "fgrep", "rg"):  # a quiet grep is there for its exit status
        return not any(re.match(r"-\w*q|--quiet$", argument) for argument in arguments)
    return bool(_FILTERS.fullmatch(program))


def _files_saved(pipeline: Pipeline) -> list[str]:
    files = []
    for command in pipeline.stages:
        files += _tee_files(command)
        files += [redirection.target for redirection in command.redirections if redirection.saves_stdout]
    return files


def _tee_files(command: Command) -> list[str]:
    if _program(command) != "tee":
        return []
    arguments = unwrapped(command.words)[1:]
    return [argument for argument in arguments if not argument.startswith("-")]


def _names_a_runner(commands: Iterable[Command]) -> bool:
    return any(_RUNNER.search(word) for command in commands for word in command.words)


def _commands_in(pipelines: list[Pipeline]) -> Iterator[Command]:
    for pipeline in walk(pipelines):
        yield from pipeline.stages


def _program(command: Command) -> str:
    if command.keyword or not command.words:
        return ""
    return os.path.basename(unwrapped(command.words)[0])


def _text_of(pipeline: Pipeline) -> str:
    return " ".join(text for command in pipeline.stages for text in command.texts())
