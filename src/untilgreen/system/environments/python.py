"""Give a worktree a stand-in for the Python environment that the user has outside the checkout.

A virtual environment in which the project is installed is copied, like a `.venv` in the checkout. Any other Python
(conda's, pyenv's, the system's) gets a layer: an empty virtual environment that also imports the packages below it.
Installers write to the layer, and never remove a package from below it.
"""

import os
import re
import shutil
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from untilgreen.system.checkout import Checkout
from untilgreen.system.environments import copies, editable
from untilgreen.system.environments.relocation import Relocation, interpreter_of, with_interpreter
from untilgreen.system.environments.untracked import is_a_python_environment
from untilgreen.system.process.children import Command
from untilgreen.system.process.supervisor import Pulse

BELOW = "extends-environment"  # the key in a layer's pyvenv.cfg that names the environment below, as in uv's layers
_ANSWER_SECONDS = 60
# These tools keep an environment for each folder, so in a worktree they would start with an empty one.
_MANAGERS = {"poetry.lock": ("poetry", "env", "info", "--path"), "Pipfile": ("pipenv", "--venv")}
_DESCRIBE = """\
import sys
del sys.path[0]
import json, os, site, sysconfig
sites = site.getsitepackages()
scripts = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
if site.ENABLE_USER_SITE:
    sites.insert(0, site.getusersitepackages())
    scripts.insert(0, os.path.join(site.getuserbase(), "bin"))
print(json.dumps([sys.executable, sys.prefix, [path for path in sites if os.path.isdir(path)], scripts]))
"""
_LAYER_MODULE = """\
\"\"\"Written by untilgreen: import the packages of the environment below, and the project from this worktree.\"\"\"
import os, site, sys

CHECKOUT, WORKTREE = {checkout!r}, {worktree!r}


def in_the_worktree(folder):
    if not (folder + "/").startswith(CHECKOUT + "/"):
        return folder
    moved = WORKTREE + folder[len(CHECKOUT):]
    return folder if "site-packages" in folder and not os.path.isdir(moved) else moved


known = len(sys.path)
for below in {sites!r}:
    site.addsitedir(below)
sys.path[known:] = [in_the_worktree(folder) for folder in sys.path[known:]]
"""


class Python(NamedTuple):
    executable: str
    prefix: str
    sites: list[str]
    script_folders: list[str]


class Places(NamedTuple):
    checkout: Path
    worktree: Path
    stand_in: Path  # where the worktree's environment goes


def managed_environment(users: Checkout) -> Path | None:
    """Ask Poetry or Pipenv which environment it uses for this folder."""
    for marker, question in _MANAGERS.items():
        if (users.cwd / marker).exists() and (answer := _last_line_of(question, users)):
            return Path(answer) if is_a_python_environment(Path(answer)) else None
    return None


def on_the_path(env: Mapping[str, str]) -> str | None:
    search_path = env.get("PATH")
    return shutil.which("python3", path=search_path) or shutil.which("python", path=search_path)


def describe(program: str, users: Checkout) -> Python | None:
    """Ask a Python about itself, since the program may be a shim. None if it does not work."""
    answer = _last_line_of([program, "-E", "-B", "-c", _DESCRIBE], users)
    return msgspec.json.decode(answer, type=Python) if answer and answer.startswith('["') else None


def named_environments(text: str, cwd: Path, env: Mapping[str, str]) -> list[Path]:
    """List the environments that a command reaches whatever PATH says: by a full path, or by `conda run -n NAME`."""
    home = env.get("HOME", "")
    text = re.sub(r"~(?=/)|\$HOME\b|\$\{HOME\}", lambda _: home, text)
    unquoted = re.findall(r"(?<![\w.}-])((?:\.\.)?/[^\s'\"=:;]+)/bin\b", text)
    quoted = re.findall(r"['\"](/[^'\"\n]+)/bin/", text)
    prefixes = [Path(os.path.normpath(cwd / path)) for path in (*unquoted, *quoted)]
    if re.search(r"conda|mamba", text):
        words = set(re.split(r"[\s'\"=;&]+", text))
        prefixes += [prefix for prefix in _conda_environments(home) if words & {prefix.name, str(prefix)}]
    return [prefix for prefix in dict.fromkeys(prefixes) if is_a_python_environment(prefix)]


def _conda_environments(home: str) -> list[Path]:
    with suppress(OSError):
        listing = Path(home, ".conda", "environments.txt").read_bytes()
        return [Path(line) for line in os.fsdecode(listing).splitlines() if line]
    return []


def _last_line_of(argv: Sequence[str], users: Checkout) -> str | None:
    """Run a program in the user's folder. Returns None if it is not installed, or fails."""
    if not shutil.which(argv[0], path=users.env.get("PATH")):
        return None
    output = bytearray()
    ended = users.spawn(Command(argv, _ANSWER_SECONDS), output.extend, lambda errors: None)
    _, _, line = os.fsdecode(bytes(output)).strip().rpartition("\n")
    return line if ended.code == 0 else None


def is_the_projects(python: Python, checkout: Path) -> bool:
    """Whether this is a virtual environment in which the project is installed."""
    is_virtual = Path(python.prefix, "pyvenv.cfg").exists()
    return is_virtual and any(any(editable.pointers(Path(site), checkout)) for site in python.sites)


def copy(python: Python, places: Places, relocation: Relocation, pulse: Pulse) -> None:
    prefix = Path(python.prefix)
    real_prefix = prefix.resolve()
    relocation = relocation.plus({prefix: places.stand_in, real_prefix: places.stand_in})
    copies.copy_packages(real_prefix, places.stand_in, relocation, pulse)


def make_a_layer(python: Python, places: Places, relocation: Relocation, users: Checkout) -> None:
    """Make the layer, unless this Python cannot make virtual environments."""
    layer = places.stand_in
    command = [python.executable, "-I", "-B", "-m", "venv", "--without-pip", str(layer)]
    if _last_line_of(command, users) is None:
        shutil.rmtree(layer, ignore_errors=True)
        return
    with open(layer / "pyvenv.cfg", "a", encoding="utf-8") as settings:
        print(f"{BELOW} = {python.prefix}", file=settings)
    site = editable.sites_of(layer)[0]
    _import_from_below(python, places, site)
    for below in python.sites:  # an import hook of the layer takes the place of the hook with the same name below
        for pointer in editable.pointers(Path(below), places.checkout):
            if pointer.suffix == ".py":
                (site / pointer.name).write_bytes(relocation.content(pointer.read_bytes()))
    for program in _programs_in_use(python, users.env):
        _add_program(program, python, layer)


def _import_from_below(python: Python, places: Places, site: Path) -> None:
    module = f"_untilgreen_{zlib.crc32(os.fsencode(site)):08x}"  # a name of its own, as the Python may be a layer too
    code = _LAYER_MODULE.format(checkout=str(places.checkout), worktree=str(places.worktree), sites=python.sites)
    (site / f"{module}.py").write_text(code, "utf-8")
    (site / "zz_untilgreen.pth").write_text(f"import {module}\n")  # last, so what the layer installs comes first


def _programs_in_use(python: Python, env: Mapping[str, str]) -> Iterable[Path]:
    """Yield the environment's programs that no other program hides on PATH. A shim stands for the program."""
    search_path = env.get("PATH")
    shims = os.path.dirname(on_the_path(env) or "")
    is_virtual = Path(python.prefix, "pyvenv.cfg").exists()
    for folder in dict.fromkeys(python.script_folders):
        for program in Path(folder).glob("*"):
            # Python modules such as ruff look for their program beside the interpreter.
            if is_virtual or _runs_on(python, program):
                found = shutil.which(program.name, path=search_path)
                if found and os.path.dirname(found) in (folder, shims):
                    yield program


def _runs_on(python: Python, program: Path) -> bool:
    """Whether the program is a script of this environment. What pipx has put beside it runs on another."""
    interpreter = None
    with suppress(OSError), open(program, "rb") as file:
        interpreter = interpreter_of(file.read(2048))
    if not interpreter:
        return False
    prefix = Path(interpreter).parent.parent
    if not is_a_python_environment(prefix):
        prefix = Path(interpreter).resolve().parent.parent
    return prefix.resolve() == Path(python.prefix).resolve()


def _add_program(program: Path, python: Python, layer: Path) -> None:
    own = layer / "bin" / program.name
    if os.path.lexists(own):
        return
    if _runs_on(python, program):
        own.write_bytes(with_interpreter(program.read_bytes(), str(layer / "bin" / "python")))
        own.chmod(0o755)
    else:
        own.symlink_to(program)
