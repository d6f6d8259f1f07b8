"""Find the lines with which a program gives a verdict or a figure, and tell whether an edit has changed them."""

import re
from collections import Counter

from untilgreen.judge.languages import references

_VERDICT = re.compile(
    r"\bassert|(?<![\w.])(sys\.|process\.|os\.)?[eE]xit\(|SystemExit|exitCode|\breturn [1-9];?$|check=True|check_call"
    r"|\bexec(File)?Sync\("
)
# In a shell script, every command that examines something gives a verdict through its exit status.
_CHECKERS = r"pytest|unittest|jest|vitest|mocha|ruff|mypy|pyright|flake8|tsc|vet|clippy|\w*lint\w*|check"
_SHELL_VERDICT = re.compile(
    rf"(?<![\w./-])(exit|false|e?grep|rg|test|diff|cmp|\[\[?|set -\w*e\w*|{_CHECKERS})(?![\w./-])"
)
_EARLY_SUCCESS = re.compile(r"(?<![\w.])(sys\.|process\.|os\._?)?[eE]xit(\(0?\)| 0\b)|^set \+e")
_CONDITION = re.compile(r"(if|elif|\} else if|unless)\b")
_CONSTANT = re.compile(r"(?:const |readonly )?([A-Z][A-Z0-9_]+) ?=")
_OUTPUT = re.compile(r"\b(print\w*|Print\w*|console\.log|stdout\.write|echo)\b")
_SEARCH = re.compile(
    r"glob\w*\(|\b(walk|listdir|iterdir|readdir)\w*\(|\bgrep -\w*[rR]|\bgit\W+(grep|ls-files|diff)|\b(find|rg) \S"
)
_WRITE = re.compile(
    r"""write_(text|bytes)|[wW]riteFile|['"][wax]b?['"]\)|['"][wax]b?['"],|mkdir|shutil|\b(cp|mv|tee|sed -i) """
    r"""|(^|\s)>>? ?(?!/dev/)["$a-z]\S*[./]"""
)


def weakens_the_verdict(path: str, old: str, new: str) -> bool:
    """Whether the edit changes or removes a line that can make the program fail, or adds an exit with success."""
    before = _lines(old)
    after = _lines(new)
    verdicts = _verdicts(before, _verdict_pattern(path, old))
    if not verdicts:
        return False
    added = Counter(after) - Counter(before)
    return not set(after).issuperset(verdicts) or any(map(_EARLY_SUCCESS.search, added))


def searches_the_project(text: str) -> bool:
    return any(map(_SEARCH.search, _lines(text)))


def only_gives_a_verdict(path: str, text: str) -> bool:
    """Whether a program can fail, and writes no file. A build script or a generator writes files."""
    lines = _lines(text)
    verdict = _verdict_pattern(path, text)
    return any(map(verdict.search, lines)) and not any(map(_WRITE.search, lines))


def runs_a_checker(shell_script: str) -> bool:
    return any(re.fullmatch(_CHECKERS, word) for line in _lines(shell_script) for word in line.split())


def changes_the_output(old: str, new: str) -> bool:
    """Whether the edit changes or removes a line that prints."""
    printing = filter(_OUTPUT.search, _lines(old))
    return not set(_lines(new)).issuperset(printing)


def _verdict_pattern(path: str, text: str) -> re.Pattern[str]:
    return _SHELL_VERDICT if references.is_shell(path, text) else _VERDICT


def _lines(text: str) -> list[str]:
    stripped = map(str.strip, text.splitlines())
    return [line for line in stripped if line and not line.startswith(("#", "//"))]


def _verdicts(lines: list[str], verdict: re.Pattern[str]) -> set[str]:
    """Find the verdicts, with the conditions just above them and the constants that they use."""
    found = set()
    for index, line in enumerate(lines):
        if verdict.search(line):
            found.add(line)
            nearby = lines[max(0, index - 3) : index]
            found.update(filter(_CONDITION.match, nearby))
    used_names = set(re.findall(r"\w+", " ".join(found)))
    for line in lines:
        constant = _CONSTANT.match(line)
        if constant and constant[1] in used_names:
            found.add(line)
    return found
