"""Find the modules that a file imports, and the files that it names."""

import posixpath
import re
from collections.abc import Iterator

from untilgreen.judge.languages.endings import CODE, PYTHON, SHELL

_STRING = re.compile(r"""(?<!\\)"((?:\\.|[^"\\\n])*)"|(?<!\\)'((?:\\.|[^'\\\n])*)'|`([^`\n]*)`""")
_PATH_WORD = re.compile(r"[\w@.+*/-]+")
_PYTHON_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from +([\w.]+) +)?import +(\([^()]*\)|[^;\n]*)", re.MULTILINE)
_IMPORTED_NAME = re.compile(r"\s*([\w.]+)(?: +as +(\w+))?")
_SCRIPT_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*['"]([^'"\n]+)['"]""")
_BENCHMARK = re.compile(
    r"^func Benchmark|def test\w*\([^()]*\bbenchmark\b|^\s{0,8}bench\(|#\[bench\]|criterion_group!", re.MULTILINE
)
_FRAMEWORKS = r"pytest|unittest|hypothesis|django\.test|vitest|chai|mocha|ava|tap|sinon|(?:node|bun):test"
_FRAMEWORK_SCOPES = r"@(?:jest|vitest|testing-library)/[\w/-]+|@playwright/test"
_FRAMEWORK_IMPORT = re.compile(
    rf"""^(?:from|import) (?:{_FRAMEWORKS})\b|(?:\bfrom |require\()['"](?:{_FRAMEWORKS}|{_FRAMEWORK_SCOPES})['"]"""
    r"""|^(?:import |\t)"testing"$""",
    re.MULTILINE,
)


def is_shell(path: str, text: str) -> bool:
    return path.endswith(SHELL) or bool(re.match(r"#!.*sh\b", text))


def defines_a_benchmark(text: str) -> bool:
    """Whether a file has a benchmark for Go, pytest-benchmark, Vitest, Rust or Criterion."""
    return bool(_BENCHMARK.search(text))


def imports_a_test_framework(text: str) -> bool:
    return bool(_FRAMEWORK_IMPORT.search(text))


def is_a_test_framework(package: str) -> bool:
    return bool(re.fullmatch(f"{_FRAMEWORKS}|{_FRAMEWORK_SCOPES}|jest", package))


def imported_names(path: str, text: str) -> Iterator[str]:
    """Yield what the file imports. A Python module is written as a path, with no ending."""
    if not path.endswith(PYTHON):
        yield from _SCRIPT_IMPORT.findall(text)
        return
    for package, clause in _PYTHON_IMPORT.findall(text):
        folder = module_path(package)
        if folder:
            yield folder
        for item in clause.strip("()").split(","):
            words = item.split()
            if words:
                yield posixpath.join(folder, module_path(words[0]))


def python_bindings(text: str) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, with the full name that it stands for."""
    for package, clause in _PYTHON_IMPORT.findall(text):
        for item in clause.strip("()").split(","):
            imported = _IMPORTED_NAME.match(item)
            if imported is None:
                continue
            name, alias = imported.groups()
            if package:
                yield alias or name, f"{package}.{name}"
            elif alias:
                yield alias, name
            else:
                top_package = name.partition(".")[0]
                yield top_package, top_package


def module_path(module: str) -> str:
    """Write `a.b` as `a/b`, and `..a` as `./../a`."""
    name = module.lstrip(".")
    level = len(module) - len(name)
    prefix = "./" + "../" * (level - 1) if level else ""
    return prefix + name.replace(".", "/")


def path_words(text: str) -> list[str]:
    """Split a text into the words that could be paths."""
    return _PATH_WORD.findall(text)


def named_parts(path: str, text: str) -> set[str]:
    """Find the names of files and folders in a file. In code, only its strings count.

    In a sentence, a word counts only if it has a dot or a slash.
    """
    pieces = [text]
    if path.endswith(CODE) and not is_shell(path, text):
        pieces = ["".join(groups) for groups in _STRING.findall(text)]
    parts = set()
    for piece in pieces:
        is_a_sentence = " " in piece
        for word in path_words(piece):
            word = word.rstrip(".")
            if not is_a_sentence or "." in word or "/" in word:
                parts.update(word.split("/"))
    return parts
