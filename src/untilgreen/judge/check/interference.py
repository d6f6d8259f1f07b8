"""Tell when our request for test reports may have changed a command's result.

The request sets variables such as PYTHONPATH, and many tools apply a project's own value only if the variable is unset.
It also makes some runners print more, which a script that reads their output may not expect. Only a run without the
request can tell. That costs a run of the check, so it is made only where there is a sign of either cause.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Tally
from untilgreen.judge.check.results import Results
from untilgreen.system.git.commands import git_try

_CANNOT_LOAD = re.compile(
    r"No module named|Cannot use import statement|Cannot find (module|package)|experimental-vm-modules"
    r"|ERR_UNKNOWN_FILE_EXTENSION|ERR_OSSL|out of memory"
)
_MADE_VERBOSE = {"go test", "nextest"}
_VARIABLES = ("PYTHONPATH", "NODE_OPTIONS", "GOFLAGS")
_NOT_READ_BY_A_CHECK = re.compile(r"\.(md|rst|txt|lock)$|Dockerfile|(^|/)(\.github|docs|node_modules|site-packages)/")


class _Default(NamedTuple):
    """How a tool gives a variable a value that applies only while the variable is unset."""

    tool: str  # a pattern for the check's text
    file: str  # a pattern for the file's path
    line: str  # an extended pattern for grep, with NAME in the place of the variable


_DEFAULTS = (
    _Default(r"\bg?make\b", r"[Mm]akefile$|\.mk$", r"NAME *\?=|ifndef +NAME"),
    _Default(r"\btask\b", r"[Tt]askfile[^/]*$", "NAME *:"),
    _Default(r"\btox\b", r"(tox\.ini|setup\.cfg|\.toml)$", r"env:NAME:[^}]"),
    _Default(
        r"env-file|dotenv|env-cmd|\.env\b|\b(task|just|nx|pipenv|pdm)\b",
        r"\.env(?!.*\.(example|sample|template)$)[^/]*$",
        "^ *(export +)?NAME *=",
    ),
)


def may_hide_a_default(check_text: str, env: Mapping[str, str], root: Path) -> bool:
    """Look for a default that the request would hide. Such a default can turn any result into any other.

    A variable that the user has set hides the default anyway, and the request makes room for one that the check names.
    """
    names = [name for name in _VARIABLES if name not in env and name not in check_text]
    if not names:
        return False
    for default in _DEFAULTS:
        if re.search(default.tool, check_text):
            line = default.line.replace("NAME", _any_of(names))
            if any(re.search(default.file, path) for path in _files_with(line, root)):
                return True
    return False


def is_possible(tally: Tally, results: Results, output: str, root: Path) -> bool:
    """Look for a weaker sign after a red run. A test that fails on its own account is cause enough for the red."""
    if results.failed and not fails_to_load(output):
        return False
    if _MADE_VERBOSE.intersection(tally.runners) and not tally.failed:
        return True
    return bool(_files_with(_any_of(_VARIABLES), root))


def fails_to_load(output: str) -> bool:
    return bool(_CANNOT_LOAD.search(output))


def _any_of(names: Sequence[str]) -> str:
    return f"({'|'.join(names)})"


def _files_with(pattern: str, root: Path) -> list[str]:
    """Search the project's files that a check may read, and the .env files that git usually ignores."""
    found = [path for path in _grep(pattern, root, "--exclude-standard") if not _NOT_READ_BY_A_CHECK.search(path)]
    env_files = [*root.glob("*.env*"), *root.glob("*/*.env*")]
    paths = [str(path.relative_to(root)) for path in env_files if path.is_file()]
    if paths:
        found += _grep(pattern, root, "--", *paths)
    return found


def _grep(pattern: str, root: Path, *scope: str) -> list[str]:
    output = git_try(root, "grep", "--no-index", "-lzIE", "-e", pattern, *scope) or ""
    return output.split("\0")[:-1]
