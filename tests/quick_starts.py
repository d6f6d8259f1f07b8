"""Starting Python, the agents and the test runners is most of the suite's time. These launchers start them sooner."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support import AGENT_BIN, CACHE, QUICK_BIN, QUICK_VENV, ROOT

# A scratch HOME has no compiled code.
QUICKER_STARTS = {
    "NODE_COMPILE_CACHE": str(CACHE / "node"),
    "BUN_RUNTIME_TRANSPILER_CACHE_PATH": str(CACHE / "bun"),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    # An agent lives for a second or two here: too short for optimising its code or collecting its garbage to pay.
    "BUN_JSC_useDFGJIT": "0",
    "BUN_JSC_gcMaxHeapSize": str(2**28),
    "MIMALLOC_PURGE_DELAY": "-1",
}
# The same for node, which takes these only on its command line.
NODE_FLAGS = "--no-opt --liftoff-only --min-semi-space-size=64 --max-semi-space-size=64 --initial-old-space-size=256"
# And for Python. pytest asks for collections itself, and the interpreter makes more as it exits.
NO_COLLECTING = "import atexit, gc; gc.disable(); gc.collect = lambda generation=2: 0; atexit.register(gc.freeze)"


def keep_program(path, content):
    """Written whole or not at all, because another run of the suite may be starting it."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        draft.write_bytes(content)
        draft.chmod(0o755)
        draft.replace(path)


def cacheable_omp():
    """Bun keeps no bytecode for a file marked `// @bun`, so it would parse omp's 23 MB at every start.

    This is the pinned package again, in links, but for a copy of that file without that comment.
    """
    program = (AGENT_BIN / "omp").resolve()
    copy = CACHE / "omp" / program.parent.name / program.name
    keep_program(copy, program.read_bytes().replace(b"\n// @bun\n", b"\n", 1))
    for folder, mirror in zip(program.parents[:2], copy.parents[:2], strict=True):
        for entry in folder.iterdir():
            with suppress(FileExistsError):
                (mirror / entry.name).symlink_to(os.path.relpath(entry, mirror.resolve()))
    return copy


def write_quick_launchers():
    """They set their own variables, because the demo gives its agent almost none of the caller's."""
    exports = shlex.join(f"{name}={value}" for name, value in QUICKER_STARTS.items())
    for name, argv in (("pi", ["node", *NODE_FLAGS.split(), AGENT_BIN / "pi"]), ("omp", ["bun", cacheable_omp()])):
        keep_program(
            QUICK_BIN / name, f'#!/bin/sh\nexport {exports}\nexec {shlex.join(map(str, argv))} "$@"\n'.encode()
        )
    with tempfile.TemporaryDirectory() as home:  # omp is compiled once now, and not by each worker at the same time
        env = {"HOME": home, "PATH": str(AGENT_BIN)}
        subprocess.run([QUICK_BIN / "omp", "--version"], cwd=home, env=env, stdout=subprocess.DEVNULL, check=True)


def write_quick_python():
    """An environment that sees our packages and collects no garbage, on the system's Python if that is our version.

    Distributions optimise their builds, and pyenv does not: the difference is a fifth of every start.
    """
    name = f"python{sysconfig.get_python_version()}"
    python = next(path for path in (Path("/usr/bin", name), Path(sys.executable).resolve()) if path.exists())
    paths = f"{sysconfig.get_path('purelib')}\n{ROOT / 'src'}\n{NO_COLLECTING}\n"
    keep_program(QUICK_VENV / "lib" / name / "site-packages" / "ours.pth", paths.encode())
    keep_program(QUICK_VENV / "pyvenv.cfg", f"home = {python.parent}\n".encode())
    (QUICK_VENV / "bin").mkdir(exist_ok=True)
    for link in (QUICK_VENV / "bin" / "python", QUICK_VENV / "bin" / "python3"):
        if link.resolve() != python.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(python)
    (QUICK_VENV / "ready").touch()
