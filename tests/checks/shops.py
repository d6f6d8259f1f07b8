"""Two small projects whose `price` forgets the tax: one tested by pytest, one a Node monorepo."""

import json
import os
import shutil

import pytest

from tests.support import CACHE

# Found before any fixture puts a clean environment in place of the machine's.
_COMPILERS = {name: shutil.which(name) for name in ("go", "cargo", "cargo-nextest")}
_THEIR_HOMES = {
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")),
    "GOCACHE": os.environ.get("GOCACHE", str(CACHE / "go")),
}

PYTEST = "python -m pytest -q"
PYTHON = {
    "verificar.sh": f"#!/bin/sh\n{PYTEST}\n",
    ".gitignore": "ignored/\n",
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = []\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "shop.py": "def price(net):\n    return net\n",
    "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef net():\n    return 100\n",
    "tests/test_free.py": "import shop\n\n\ndef test_free():\n    assert shop.price(0) == 0\n",
    "tests/test_tax.py": "import shop\n\n\ndef test_tax(net):\n    assert shop.price(net) == 121\n",
}
FIX = r"printf 'def price(net):\n    return net * 121 // 100\n' >shop.py"


def node_test(name, *lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f"require('node:test')('{name}', () => {{\n  const {{ equal }} = require('assert');\n{body}}});\n"


def _package(name):
    return json.dumps({"name": name, "version": "1.0.0", "scripts": {"test": "node --test"}}, indent=1)


NODE = {
    "verificar.sh": "#!/bin/sh\nnpm test --workspaces\n",
    ".gitignore": "dist/\nnode_modules/\n",
    "package.json": json.dumps({"private": True, "workspaces": ["cart", "tax"]}),
    "cart/package.json": _package("cart"),
    "cart/cart.test.js": node_test("free", "equal(require('../tax').price(0), 0);"),
    "tax/package.json": _package("tax"),
    "tax/index.js": "exports.price = (net) => net;\n",
    "tax/fixtures/order.json": '{"net": 100}\n',
    "tax/tax.test.js": node_test("tax", "equal(require('./').price(require('./fixtures/order.json').net), 121);"),
}
NODE_FIX = "echo 'exports.price = (net) => (net * 121) / 100;' >tax/index.js"


def installed(project, *programs):
    """Give the project these tools of Go's or Rust's, or skip the test."""
    for program in programs:
        if not _COMPILERS[program]:
            pytest.skip(f"{program} is not installed")
        project.env["PATH"] += f":{os.path.dirname(_COMPILERS[program])}"
    project.env.update(_THEIR_HOMES)
    return project


def stock(project, files=PYTHON, more=None):
    """Write and commit the files; None leaves one out."""
    project.env.update(npm_config_update_notifier="false")
    for name, content in {**files, **(more or {})}.items():
        if content is not None:
            project.write(name, content)
    project.commit()
    return project


def edit(path, old, new):
    """A shell command that replaces text; `sed -i` differs between systems."""
    return f"sed 's|{old}|{new}|' {path} >../edited && cat ../edited >{path}"


def put(path, text, how=">"):
    return f"mkdir -p \"$(dirname {path})\" && cat {how}{path} <<'END'\n{text}\nEND"


def append(path, text):
    return put(path, text, ">>")
