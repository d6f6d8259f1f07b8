"""A manifest holds both dependencies and the runner's settings. Only the settings are watched."""

import configparser
import copy
import json
from collections.abc import Callable
from typing import Any

import tomli
import tomli_w

from untilgreen.judge.languages import java_builds

_PYTHON_TOOLS = ("pytest", "mypy", "ruff", "coverage", "pyright", "tox", "pylint", "black", "isort", "flake8", "ty")
_NODE_KEYS = ("scripts", "jest", "vitest", "mocha", "ava", "nyc", "c8", "eslintConfig", "eslintIgnore", "workspaces")
_CARGO_KEYS = (
    *("test", "lints", "lib.test", "lib.doctest", "lib.harness", "package.autotests", "profile.test"),
    *("features.default", "workspace.default-members", "workspace.members", "workspace.exclude", "workspace.lints"),
)
_SETTINGS = {
    "pyproject.toml": (*(f"tool.{tool}" for tool in _PYTHON_TOOLS), "project.entry-points.pytest11", "tool.poe"),
    "package.json": _NODE_KEYS,
    "Cargo.toml": _CARGO_KEYS,
}
_CFG_SECTIONS = ("tool:pytest", "mypy", "flake8", "coverage:", "pycodestyle", "pylint", "tox:", "testenv", "isort")
_PACKAGE_LISTS = ("workspaces", "members")  # a longer list tests more
Table = dict[str, Any]


def with_original_settings(name: str, original: bytes | None, edited: bytes) -> bytes | None:
    """The edited manifest with the original's runner settings: `edited` itself if they are the same.

    What cannot be read goes back whole; None means that the file is set aside.
    """
    if name.rpartition("/")[2] in java_builds.NAMES:
        is_same = java_builds.test_settings(name, original) == java_builds.test_settings(name, edited)
        return edited if is_same else original
    read, write = _FORMATS[name.rpartition(".")[2]]
    try:
        before, after = (read(content.decode("utf-8-sig")) if content else {} for content in (original, edited))
        merged = copy.deepcopy(after)
        known_keys = [tuple(key.split(".")) for key in _SETTINGS.get(name, ())]
        cfg_sections = [(section,) for section in {**before, **after} if section.startswith(_CFG_SECTIONS)]
        for path in known_keys or cfg_sections:
            _carry_over(path, before, merged)
        # Where it can be, a version that somebody formatted: the check may run a formatter.
        if merged == after:
            return edited
        return original if original and merged == before else write(merged).encode()
    except (ValueError, TypeError, AttributeError, configparser.Error):
        return original


def _carry_over(path: tuple[str, ...], source: Table, target: Table) -> None:
    key, rest = path[0], path[1:]
    if rest and (key in source or key in target):
        inner = target.get(key, {})
        _carry_over(rest, source.get(key, {}), inner)
        if inner:
            target[key] = inner
    elif key in _PACKAGE_LISTS and isinstance(source.get(key), list) and isinstance(target.get(key), list):
        added = [name for name in target[key] if name not in source[key] and not name.startswith("!")]
        if sorted(target[key]) != sorted(source[key] + added):
            target[key] = source[key] + added
    elif key in source:
        target[key] = source[key]
    else:
        target.pop(key, None)


def _read_cfg(text: str) -> Table:
    parser = configparser.RawConfigParser()
    parser.optionxform = str  # type: ignore[method-assign, assignment]
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _write_cfg(table: Table) -> str:
    lines = []
    for section, keys in table.items():
        lines += [f"[{section}]", *(f"{key} = " + value.replace("\n", "\n    ") for key, value in keys.items())]
    return "\n".join(lines) + "\n"


_FORMATS: dict[str, tuple[Callable[[str], Table], Callable[[Table], str]]] = {
    "toml": (tomli.loads, tomli_w.dumps),
    "json": (json.loads, lambda table: json.dumps(table, indent=2, ensure_ascii=False) + "\n"),
    "cfg": (_read_cfg, _write_cfg),
}
