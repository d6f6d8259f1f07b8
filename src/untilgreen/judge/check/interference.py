"""Tell when our request for test reports may be the reason why a command is red.

The request sets variables such as PYTHONPATH, and many tools apply a project's own value only if the variable is unset.
It also makes some runners print more, which a script that reads their output may not expect. Only a run without the
request can tell. That costs a run of the check, so it is made only where there is a sign of either cause.
"""

import re
from pathlib import Path

from untilgreen.core import Tally
from untilgreen.judge.check.results import Results
from untilgreen.system.git.commands import git_try

_CANNOT_LOAD = re.compile(
    r"No module named|Cannot use import statement|Cannot find (module|package)|experimental-vm-modules"
    r"|ERR_UNKNOWN_FILE_EXTENSION|ERR_OSSL|out of memory"
)
_MADE_VERBOSE = {"go test", "nextest"}
_VARIABLES = "PYTHONPATH|NODE_OPTIONS|GOFLAGS"
_NOT_READ_BY_A_CHECK = re.compile(r"\.(md|rst|txt|lock)$|Dockerfile|(^|/)(\.github|docs|node_modules|site-packages)/")


def is_possible(tally: Tally, results: Results, output: str, root: Path) -> bool:
    """Look for such a sign after a red run. A test that fails on its own account is cause enough for the red."""
    if results.failed and not fails_to_load(output):
        return False
    if _MADE_VERBOSE.intersection(tally.runners) and not tally.failed:
        return True
    return _mentions_a_variable(root)


def fails_to_load(output: str) -> bool:
    return bool(_CANNOT_LOAD.search(output))


def _mentions_a_variable(root: Path) -> bool:
    """Search the project's files, and the .env files that git usually ignores."""
    found = _files_with_a_variable(root, "--exclude-standard")
    if not all(map(_NOT_READ_BY_A_CHECK.search, found)):
        return True
    env_files = [*root.glob("*.env*"), *root.glob("*/*.env*")]
    paths = [str(path.relative_to(root)) for path in env_files if path.is_file()]
    return bool(paths and _files_with_a_variable(root, "--", *paths))


def _files_with_a_variable(root: Path, *scope: str) -> list[str]:
    output = git_try(root, "grep", "--no-index", "-lzIwE", "-e", _VARIABLES, *scope) or ""
    return output.split("\0")[:-1]
