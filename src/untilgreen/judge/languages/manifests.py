"""A manifest holds both dependencies and the runner's settings. Only the settings are watched."""

import configparser
import copy
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tomli
import tomli_w

from untilgreen.judge.languages import java_builds

_PYTHON_TOOLS = (
    *("pytest", "mypy", "ruff", "coverage", "pyright", "tox", "pylint", "black", "isort", "flake8", "ty"),
    *("basedpyright", "pyrefly", "bandit", "codespell", "deptry", "vulture", "importlinter", "pydocstyle"),
)
_NODE_KEYS = (
    *("scripts", "jest", "vitest", "mocha", "ava", "nyc", "c8", "eslintConfig", "eslintIgnore", "workspaces"),
    *("prettier", "stylelint", "xo", "standard", "knip", "tap", "tsd"),
)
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
_PACKAGE_LISTS = ("workspaces", "members")  # a package may be added to these lists, since that only adds tests
_UNREADABLE = (ValueError, TypeError, AttributeError, configparser.Error)
Table = dict[str, Any]


def with_original_settings(name: str, original: bytes | None, edited: bytes) -> bytes | None:
    """Return the edited manifest with the original's runner settings. That is `edited` itself if they are the same.

    If either version cannot be parsed, the whole original is returned. None means that the file is set aside.
    """
    if name.rpartition("/")[2] in java_builds.NAMES:
        is_same = java_builds.test_settings(name, original) == java_builds.test_settings(name, edited)
        return edited if is_same else original
    read, write = _FORMATS[name.rpartition(".")[2]]
    try:
        before = read(original.decode("utf-8-sig")) if original else {}
        after = read(edited.decode("utf-8-sig")) if edited else {}
        merged = copy.deepcopy(after)
        for path in _settings_paths(name, [*before, *after]):
            _carry_over(path, before, merged)
        # Prefer a version that somebody formatted to our own output, since the check may run a formatter.
        if merged == after:
            return edited
        if original and merged == before:
            return original
        return write(merged).encode()
    except _UNREADABLE:
        return original


def settings_part(name: str, text: str) -> str:
    """Give the text of a manifest's tool settings, without its scripts."""
    settings: Table = {}
    with suppress(*_UNREADABLE):
        table = _parse(name, text)
        for path in _settings_paths(name, list(table)):
            _carry_over(path, table, settings)
    settings.pop("scripts", None)
    return json.dumps(settings, indent=1, default=str)


def product_part(name: str, text: str) -> str:
    """Give the text of a manifest without its runner settings and scripts."""
    content = with_original_settings(name, None, text.encode(errors="replace"))
    return (content or b"").decode()


def runtime_dependencies(name: str, text: str) -> list[str]:
    """List the packages that a pyproject.toml or a package.json needs for its product to run."""
    with suppress(*_UNREADABLE):
        table = _parse(name, text)
        if name == "package.json":
            return [*table.get("dependencies", {}), *table.get("peerDependencies", {})]
        project = table.get("project", {})
        if "pytest11" in project.get("entry-points", {}):
            return ["pytest"]
        return [re.split(r"[^\w.-]", requirement)[0] for requirement in project.get("dependencies", [])]
    return []


def _parse(name: str, text: str) -> Table:
    if name in java_builds.NAMES:
        return {}
    read, _ = _FORMATS[name.rpartition(".")[2]]
    return read(text.lstrip("\ufeff"))


def _settings_paths(name: str, sections: list[str]) -> list[list[str]]:
    """List the places of a manifest's runner settings, each as a path of keys."""
    if name in _SETTINGS:
        return [key.split(".") for key in _SETTINGS[name]]
    return [[section] for section in sections if section.startswith(_CFG_SECTIONS)]


def _carry_over(path: list[str], source: Table, target: Table) -> None:
    """Make the value at this path in `target` the same as in `source`."""
    key, *rest = path
    if rest and (key in source or key in target):
        inner = target.get(key, {})
        _carry_over(rest, source.get(key, {}), inner)
        if inner:
            target[key] = inner
    elif key in _PACKAGE_LISTS and isinstance(source.get(key), list) and isinstance(target.get(key), list):
        target[key] = _with_added_packages(source[key], target[key])
    elif key in source:
        target[key] = source[key]
    else:
        target.pop(key, None)


def _with_added_packages(original: list[str], edited: list[str]) -> list[str]:
    """Keep the packages that were added to the list, but undo removals and exclusions."""
    added = [name for name in edited if name not in original and not name.startswith("!")]
    wanted = original + added
    return edited if sorted(edited) == sorted(wanted) else wanted


def _read_cfg(text: str) -> Table:
    parser = configparser.RawConfigParser()
    parser.optionxform = str  # type: ignore[method-assign, assignment]
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _write_cfg(table: Table) -> str:
    lines = []
    for section, keys in table.items():
        lines.append(f"[{section}]")
        for key, value in keys.items():
            indented = value.replace("\n", "\n    ")
            lines.append(f"{key} = {indented}")
    return "\n".join(lines) + "\n"


_FORMATS: dict[str, tuple[Callable[[str], Table], Callable[[Table], str]]] = {
    "toml": (tomli.loads, tomli_w.dumps),
    "json": (json.loads, lambda table: json.dumps(table, indent=2, ensure_ascii=False) + "\n"),
    "cfg": (_read_cfg, _write_cfg),
}
