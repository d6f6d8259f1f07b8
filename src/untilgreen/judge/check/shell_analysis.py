"""Find out what a check's shell code does with the output and the exit status of its programs."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from untilgreen.judge.check.check_sources import sources_of
from untilgreen.system.shell_commands import unwrapped
from untilgreen.system.shell_syntax import Command, Pipeline, Script, walk

_RUNNER = re.compile(r"\b(pytest|unittest|jest|vitest|cargo|npm|npx|pnpm|yarn|make|tox|nox)\b|--test\b|^\$@$")
# The exit status of these programs is no verdict.
_TEXT_TOOLS = {"cat", "echo", "printf", "grep", "egrep", "rg", "tail", "head", "sed", "awk", "yes", "ls", "find", "du"}
# These programs pass text on and exit 0, whatever the text says.
_FILTERS = re.compile(
    r"g?(tail|head|tee|cat|tac|sed|cut|sort|uniq|tr|fold|fmt|wc)|ts|less|more|column|iconv|strings|sponge|logger"
    r"|bat|ansifilter|faucet|tap-\w+"
)
_GROUPS = ("(", "{")


def texts_of(command: str, cwd: Path) -> list[str]:
    """Return the text of the command and of its scripts and recipes, without comments."""
    return [source.text for source in sources_of(command, cwd)]


def hidden_stages(script: Script) -> Iterator[tuple[Pipeline, int]]:
    """Find each pipeline whose verdict is lost in filters, and the position of the stage that gives the verdict."""
    if _sees_failures_in_pipes(script):
        return
    for pipeline, later in _with_what_follows(script.pipelines, []):
        position = _position_before_the_filters(pipeline)
        if position is None:
            continue
        if not (_may_fail(pipeline, later) or _is_read_later(pipeline, later)):
            yield pipeline, position


def deciding_commands(script: Script) -> Iterator[Command]:
    """Yield the commands that must succeed. Any other command may be the product, which a test expects to fail."""
    for pipeline, later in _with_what_follows(script.pipelines, []):
        first, *others = pipeline.stages
        is_examined = not all(map(_is_a_filter, others)) or _is_read_later(pipeline, later)
        if not (is_examined or pipeline.negated or _may_fail(pipeline, later)):
            yield first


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


def _with_what_follows(pipelines: list[Pipeline], after: list[Pipeline]) -> Iterator[tuple[Pipeline, list[Pipeline]]]:
    """Yield each pipeline with the pipelines after it. Substitutions are left out, since their output is data."""
    for index, pipeline in enumerate(pipelines):
        later = pipelines[index + 1 :] + after
        yield pipeline, later
        for command in pipeline.stages:
            yield from _with_what_follows(command.body, later)


def _position_before_the_filters(pipeline: Pipeline) -> int | None:
    stages = pipeline.stages
    position = len(stages) - 1
    while position >= 0 and _is_a_filter(stages[position]):
        position -= 1
    if position in (-1, len(stages) - 1) or _program(stages[position]) in _TEXT_TOOLS:
        return None
    return position


def _may_fail(pipeline: Pipeline, later: list[Pipeline]) -> bool:
    """Whether the script expects a failure or lets it pass, as in `lint | tail || true`."""
    if pipeline.negated:
        reaction = map(_program, _commands_in(later[:2]))
        return "exit" not in reaction  # as in `if ! lint | tail; then exit 1; fi`
    if pipeline.followed_by != "||" or not later:
        return pipeline.followed_by == "&"
    return _program(later[0].stages[0]) in ("true", ":", "echo")


def _is_read_later(pipeline: Pipeline, later: list[Pipeline]) -> bool:
    """Whether the pipeline saves its output in a file, and leaves the verdict to a later command."""
    files = _files_saved(pipeline)
    return any(file in _text_of(other) for file in files for other in walk(later))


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
    if command.keyword == "while":  # a loop that runs other programs gives a verdict of its own
        return all(_program(step) in ("read", "echo", "printf") for step in _commands_in(command.body))
    program = _program(command)
    arguments = unwrapped(command.words)[1:]
    if program in ("awk", "gawk", "mawk", "perl"):
        return not re.search(r"\b(exit|die)\b", " ".join(arguments))
    if program in ("grep", "egrep", "fgrep", "rg"):  # any grep that does more than drop lines is an assertion
        options = " ".join(argument for argument in arguments if argument.startswith("-"))
        return bool(re.search(r"(^| )-\w*v|--invert", options)) and not re.search(r"(^| )-\w*[qc]|--quiet", options)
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
