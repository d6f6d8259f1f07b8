"""What a check's own text does with its test runner's output and exit status.

This only explains what a run of the check has shown. It never makes a green.
"""

import os
import re
from pathlib import Path

from untilgreen.system import named_paths

_RUNNER = r"""(\b(pytest|unittest|jest|vitest|cargo|npm|npx|pnpm|yarn|make|tox|nox)\b|--test\b|"\$@")"""
_READS_TEXT = r"\s*(cat|echo|printf|e?grep|tail|head|sed|awk|\[|test)\b"
# These pass text on and exit 0, whatever it says.
_FILTERS = (
    r"g?(tail|head|tee|cat|tac|sed|cut|sort|uniq|tr|fold|fmt|wc)|ts|less|more|column|iconv|strings|sponge|logger"
    r"|bat|ansifilter|faucet|tap-\w+|while|([gm]?awk|perl)(?!.*\b(exit|die)\b)|([ef]?grep|rg)(?! +-\w*q)"
)
_INTO_A_FILTER = rf"\|&?[\s({{]*(\w+=\S* +|(stdbuf|env|command)( +-\S+)* +)*(\S*/)?({_FILTERS})(?![\w./-])"
_GIVEN_TO_A_SHELL = r"""(?:\b(?:ba|da|z)?sh +(?:-\w+ +)*-\w*c|\beval) +('[^']*'|"(?:\\.|[^"\\])*")"""
_RECIPES = {"make": "Makefile", "npm": "package.json", "pnpm": "package.json", "yarn": "package.json"}
_RECIPES |= {"bun": "package.json", "just": "justfile"}


def texts_of(command: str, cwd: Path) -> list[str]:
    """Read the command, the scripts that it runs, and the scripts and recipes that those name."""
    texts = [command, *(_start_of(path) for path, is_run in named_paths(command, cwd) if is_run)]
    called = [path for text in texts[1:] for path in _scripts_called(text, cwd)]
    texts += map(_start_of, called)
    recipes = {name for program, name in _RECIPES.items() if re.search(rf"\b{program}\b", "\n".join(texts))}
    return [re.sub(r"(?m)^\s*#.*|\\\n", "", text) for text in (*texts, *(_start_of(cwd / name) for name in recipes))]


def _scripts_called(script: str, cwd: Path) -> list[Path]:
    return [cwd / name for name in re.findall(r"(?m)^[^#\n]*?(?<![\w./-])([\w./-]+\.(?:ba)?sh)\b", script)]


def _start_of(path: Path) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read(100_000)
    return "" if "\0" in text else text


def hides_the_status(command: str, cwd: Path) -> bool:
    """Whether the runner is piped into a filter, whose exit status then stands for the runner's."""
    return any(map(_has_a_blind_pipe, texts_of(command, cwd)))


def _has_a_blind_pipe(text: str) -> bool:
    if any(_has_a_blind_pipe(quoted[1:-1]) for quoted in re.findall(_GIVEN_TO_A_SHELL, text)):
        return True
    if re.search(r"-\w*o +pipefail|PIPESTATUS", text):
        return False
    text = re.sub(r"(?<!\|)(\|&?) *\n", r"\1 ", text)  # a line that ends with a pipe goes on
    statements = [part for part in re.split(r"\n|;|&&|\|\|", text) if not re.fullmatch(r"\s*(exit\b.*)?", part)]
    with_pipes = (at for at, statement in enumerate(statements) if "|" in statement)
    return any(_is_a_blind_pipe(statements[at], later=" ".join(statements[at + 1 :])) for at in with_pipes)


def _is_a_blind_pipe(statement: str, later: str) -> bool:
    """Whether it pipes the tests into a filter, and nothing `later` reads what that saved."""
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", lambda quoted: quoted[0].replace("|", " "), statement)
    piped = statement if statement.lstrip().startswith('"') else unquoted  # in package.json, all is in quotes
    if "|" not in piped or not re.match(_INTO_A_FILTER, piped[piped.rindex("|") :]):
        return False
    saved_in = re.findall(r"(?:\btee +(?:-a +)?|[^2&]> *)([^\s|&]+)|(\w+)=[\"']?(?:\$\(|`)", piped)
    if any((file or variable) in later for file, variable in saved_in) or re.match(_READS_TEXT, piped):
        return False
    return bool(re.search(_RUNNER, piped.partition("|")[0])) or not later


def holds_output_back(command: str, cwd: Path) -> bool:
    """Whether the runner's output goes to a file or a variable, so that it may be printed only on failure."""
    captured = rf"\bchronic\b|(\$\(|`)[^\n)]*{_RUNNER}|{_RUNNER}[^\n;|]*?(?<!2)> *(?!/dev/null)[^\s&]"
    return any(re.search(captured, text) for text in texts_of(command, cwd))
