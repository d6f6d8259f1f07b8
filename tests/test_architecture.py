"""Imports point one way, and the core touches nothing outside itself."""

import ast
import subprocess
import sys

from tests.support import ROOT

PACKAGE = ROOT / "src" / "untilgreen"
LAYERS = [
    {"core"},
    {"system", "replay"},
    {"agents", "verify"},
    {"engine"},
    {"flows", "views"},
    {"hooks", "demo"},
    {"cli"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PURE = {
    "collections",
    "dataclasses",
    "difflib",
    "functools",
    "itertools",
    "math",
    "re",
    "shlex",
    "statistics",
    "typing",
}


def imports(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, (prefix + alias.name).split(".")) for alias in node.names)


def test_every_folder_has_a_layer():
    assert {
        path.parent.name for path in (folder / "__init__.py" for folder in PACKAGE.iterdir()) if path.exists()
    } == set(HEIGHT)


def test_imports_point_down():
    upward = [
        (layer, file, ".".join(parts))
        for layer in HEIGHT
        for file, parts in imports(layer)
        if parts[0] == "untilgreen" and parts[1] in HEIGHT and parts[1] != layer and HEIGHT[parts[1]] >= HEIGHT[layer]
    ]
    assert upward == []


def test_the_core_has_no_io_and_no_clock():
    assert {parts[0] for _, parts in imports("core")} - PURE == {"untilgreen"}


def test_the_hook_and_the_driver_load_no_heavy_library():
    code = "import sys, untilgreen.cli.hook, untilgreen.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rich", "openai", "anthropic", "pydantic", "genai_prices", "pexpect", "pathspec", "psutil"} & set(
        loaded
    )
