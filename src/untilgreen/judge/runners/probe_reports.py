"""Request reports from the test runners through environment variables, and read the reports.

Python and Node each load a probe (see probes/) through a single variable, so a request arrives whole or not at all.
A report has a line of JSON for each test, `[outcome, file, test, inline]`, then `stopped` if the runner left tests
out, then `end`.
"""

import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from untilgreen.judge.runners.results_builder import Outcome, Place, Reading, ResultsBuilder

FOLDER_VARIABLE = "LOOP_TEST_REPORTS"
_PROBES = Path(__file__).with_name("probes")
_FOR_NODE = "node_modules"  # coverage tools skip a folder of this name
_REQUEST = "request.json"  # for each variable: the forms that our addition may have, and whether it was set
_UNCAPTURED = "loud"  # a probe creates this file if the runner does not capture its tests' output
_SELECTION = "selection.json"  # the only test files that are to run
_REVERSED = "reversed"  # if this file exists, the tests are to run in reverse order
_NARROWED = "narrowed"  # a probe creates this file when it leaves out a file that is not selected
_PYTHON_LAUNCHERS = re.compile(r"\b(python[\d.]*|pytest|coverage|uv|poetry|pdm|pipenv)\b")
# Stands in for a program on PATH, and puts our folder back on a PYTHONPATH that the check has overwritten.
_SHIM = """#!/bin/sh
case $PATH in *{shims}:*) PATH=${{PATH%%{shims}:*}}${{PATH#*{shims}:}} ;; esac
case :$PYTHONPATH: in *:{folder}:*) ;; *) export PYTHONPATH="{folder}${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
exec {program} "$@"
"""
_decode_test = msgspec.json.Decoder(tuple[Outcome, str, str, bool]).decode


@contextmanager
def report_folder() -> Iterator[Path | None]:
    """Make a folder for the probes and the reports. If that fails, yield None: the check runs without probes."""
    with ExitStack() as cleanup:
        folder: Path | None
        try:
            folder = Path(tempfile.mkdtemp(prefix="loop-", dir="/tmp"))  # a path with no space, for lists of options
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            _copy_probes(folder)
        except OSError:
            folder = None
        yield folder


def _copy_probes(folder: Path) -> None:
    (folder / _FOR_NODE).mkdir()
    for probe in _PROBES.glob("*.*"):
        destination = folder if probe.suffix == ".py" else folder / _FOR_NODE
        shutil.copyfile(probe, destination / probe.name)


def select(folder: Path, files: Iterable[Path]) -> None:
    """Ask the runners to run only the tests of these files. If the request cannot be written, they run every test."""
    paths = sorted(os.path.realpath(file) for file in files)
    with suppress(OSError):
        (folder / _SELECTION).write_text(json.dumps(paths))


def ask_for_reverse_order(folder: Path) -> None:
    with suppress(OSError):
        (folder / _REVERSED).touch()


def was_narrowed(folder: Path | None) -> bool:
    return folder is not None and (folder / _NARROWED).exists()


def has_uncaptured_output(folder: Path) -> bool:
    return (folder / _UNCAPTURED).exists()


def has_room(folder: Path | None) -> bool:
    """Whether a report can be written. A folder that the check has removed or locked is not the machine's fault."""
    if folder is None:
        return False
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b".")
    except OSError as error:
        return error.errno not in (errno.ENOSPC, errno.EDQUOT)
    return True


def without_request(env: Mapping[str, str]) -> dict[str, str]:
    """Remove the request of an enclosing run, so that no test is reported to both runs."""
    original = dict(env)
    folder = env.get(FOLDER_VARIABLE)
    if not folder:
        return original
    with suppress(OSError, ValueError):
        request = json.loads(Path(folder, _REQUEST).read_bytes())
        for name, (additions, was_set) in request.items():
            value = original.get(name, "")
            addition = next((addition for addition in additions if addition in value), "")
            original[name] = value.replace(addition, "", 1)
            if not original[name] and not was_set:
                del original[name]
    return original


def with_request(env: Mapping[str, str], folder: Path, options: Mapping[str, str], check_text: str) -> dict[str, str]:
    """Prepend the request to the variables' values. `options` are the variables of runners that load no probe."""
    wanted = dict(options)
    wanted["PYTHONPATH"] = str(folder)
    wanted["NODE_OPTIONS"] = f"--require={folder}/{_FOR_NODE}/node.cjs"
    with suppress(OSError):
        if "PYTHONPATH" in check_text and env.get("PATH"):
            wanted["PATH"] = _write_shims(folder, env, check_text)

    changed = {**env, FOLDER_VARIABLE: str(folder)}
    request = {FOLDER_VARIABLE: ([str(folder)], FOLDER_VARIABLE in env)}
    for name, addition in wanted.items():
        value = env.get(name, "")
        separator = os.pathsep if name.endswith("PATH") else " "
        request[name] = ([addition + separator, separator + addition, addition], name in env)
        if name == "PATH" or not _check_depends_on(name, check_text, is_set=bool(value)):
            changed[name] = addition + separator + value if value else addition
        elif name != "PYTHONPATH":  # a shim may still add to that variable
            del request[name]

    try:
        (folder / _REQUEST).write_text(json.dumps(request))
    except OSError:
        return dict(env)
    return changed


def _write_shims(folder: Path, env: Mapping[str, str], check_text: str) -> str:
    """Write a shim for each Python launcher that the check names. Returns the folder to put on PATH."""
    shims = folder / "bin"
    shims.mkdir()
    for program in set(_PYTHON_LAUNCHERS.findall(check_text)):
        if shutil.which(program, path=env.get("PATH")):
            shim = shims / program
            shim.write_text(_SHIM.format(shims=shims, folder=folder, program=program))
            shim.chmod(0o755)
    return str(shims)


def _check_depends_on(name: str, check_text: str, is_set: bool) -> bool:
    """Whether setting a variable would change what the check does, as in `PYTHONPATH ?= src` or `go vet $GOFLAGS`."""
    if name == "NODE_OPTIONS" and re.search(r"--(experimental-)?permission\b", check_text):
        return True  # Node's permission model may forbid reading the probe
    if name not in check_text or f"${{{name}:+" in check_text:
        return False
    if name == "PYTHONPATH":  # merely passing the variable on is harmless, even to a place that lacks our folder
        return not is_set and bool(re.search(r"\$[{(]?PYTHONPATH\b|\bPYTHONPATH(\s*[?:+]|\s+)=", check_text))
    return bool(re.search(rf"\b{name}\b(?!=)", check_text))


def report_prefix(runner: str) -> str:
    return f"report.{re.sub('[ :]', '_', runner)}."


def read_report(runner: str, path: Path, place: Place) -> Reading:
    builder = ResultsBuilder(runner, place)
    builder.runs = 1
    has_ended = False
    with suppress(OSError), open(path, "rb") as file:
        for line in file:
            try:
                builder.add(*_decode_test(line))
            except ValueError:
                if line == b"end\n":
                    has_ended = True
                else:  # `stopped`, or a damaged line
                    builder.complete = False
    if not has_ended:
        builder.add_unfinished(runner)
    return builder.reading(reported=True)
