"""Imports point one way, and the core touches nothing outside itself."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

from tests.support import ROOT

PACKAGE = ROOT / "src" / "untilgreen"
LAYERS = [
    {"core"},
    {"system", "replay"},
    {"config"},
    {"agents", "judge"},
    {"engine"},
    {"flows", "views"},
    {"hooks", "demo"},
    {"cli"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PURE = {"collections", "difflib", "enum", "functools", "itertools", "math", "re", "shlex", "statistics", "typing"}
PURE |= {"msgspec"}
HEAVY = {"rich", "openai", "anthropic", "pydantic", "genai_prices", "junitparser", "markdown_it"}
HEAVY |= {"pathspec", "distributed", "acp"}
MODULES = {
    ".".join(["untilgreen", *path.relative_to(PACKAGE).with_suffix("").parts]).removesuffix(".__init__"): path
    for layer in HEIGHT
    for path in (PACKAGE / layer).rglob("*.py")
    if "tienda" not in path.parts
}


def imported(nodes):
    """The dotted name of each thing that these nodes import."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def everywhere(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text())))


def imports(layer):
    for module in (module for module in MODULES if module.split(".")[1] == layer):
        yield from ((module, name.split(".")) for name in imported(everywhere(module)))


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


def test_no_modules_import_each_other():
    def module_of(name):
        return name if name in MODULES else name.rpartition(".")[0]

    needs = {module: set(map(module_of, imported(everywhere(module)))) & MODULES.keys() for module in MODULES}
    assert set(TopologicalSorter(needs).static_order()) == set(MODULES)  # a cycle raises, naming its members


def test_a_function_imports_only_what_is_heavy():
    for module in MODULES:
        functions = (node for node in everywhere(module) if isinstance(node, ast.FunctionDef))
        for name in imported(node for function in functions for node in ast.walk(function)):
            ours = next((part for part in (name, name.rpartition(".")[0]) if part in MODULES), None)
            loaded = imported(everywhere(ours)) if ours else [name]
            assert HEAVY & {found.partition(".")[0] for found in loaded}, f"{module} imports {name} on use"


def test_one_module_can_say_verified():
    """Any other module may only compare an outcome with it, or pass on what `outcome` has returned."""
    making = re.compile(r"""(Stop\(|return |outcome=|PartEnded\(.*)(VERIFIED|"verified")""")
    assert [module for module, path in MODULES.items() if making.search(path.read_text())] == [
        "untilgreen.core.done.outcome"
    ]


def test_one_module_starts_every_process():
    starting = re.compile(
        r"\b(subprocess|pexpect|multiprocessing)\b[. \n]|\bos\.(fork|system|exec|spawn|popen|posix_spawn)"
    )
    # The probes are loaded by the user's test runners, not by untilgreen.
    own = {module: path for module, path in MODULES.items() if path.parent.name != "probes"}
    starters = [module for module, path in own.items() if starting.search(path.read_text())]
    assert starters == ["untilgreen.system.process.children"]


def test_the_hook_and_the_driver_load_no_heavy_library():
    code = "import sys, untilgreen.cli.main; print(*sys.modules)"
    assert not HEAVY & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
