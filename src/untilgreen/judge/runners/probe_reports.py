"""Ask the runners, through the environment, for reports of their own, and read those.

Python and Node each load a probe (see probes/) through one variable, so a request gets through whole or not at all.
A report has a line of JSON for each test, `[outcome, file, test, inline]`, then `stopped` if the runner left tests
out, then `end`.
"""

import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from untilgreen.judge.runners.results_builder import Outcome, Place, Reading, Sheet

FOLDER_VARIABLE = "LOOP_TEST_REPORTS"
_PROBES = Path(__file__).with_name("probes")
_FOR_NODE = "node_modules"  # measures of coverage leave out a folder of this name
_REQUEST = "request.json"  # for each variable: what was put before it, and whether it was set
_decode_test = msgspec.json.Decoder(tuple[Outcome, str, str, bool]).decode


@contextmanager
def report_folder() -> Iterator[Path | None]:
    """Make a folder that holds the probes, and takes the reports. Without room for one, the check runs unasked."""
    with ExitStack() as cleanup:
        folder: Path | None
        try:
            folder = Path(tempfile.mkdtemp(prefix="loop-", dir="/tmp"))  # a path with no space, for lists of options
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            (folder / _FOR_NODE).mkdir()
            for probe in _PROBES.glob("*.*"):
                shutil.copyfile(probe, folder / ("" if probe.suffix == ".py" else _FOR_NODE) / probe.name)
        except OSError:
            folder = None
        yield folder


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
    """Take back the request of a run around this one, so that no test is reported to both."""
    found = dict(env)
    if folder := env.get(FOLDER_VARIABLE):
        with suppress(OSError, ValueError):
            for name, (added, was_set) in json.loads(Path(folder, _REQUEST).read_bytes()).items():
                found[name] = found.get(name, "").replace(added, "", 1)
                if not (found[name] or was_set):
                    del found[name]
    return found


def with_request(env: Mapping[str, str], folder: Path, options: Mapping[str, str], check_text: str) -> dict[str, str]:
    """Put the request before what the variables hold. `options` are those of the runners that load no probe."""
    wanted = {**options, "PYTHONPATH": str(folder), "NODE_OPTIONS": f"--require={folder}/{_FOR_NODE}/node.cjs"}
    added = {
        name: value + ((os.pathsep if name == "PYTHONPATH" else " ") if env.get(name) else "")
        for name, value in wanted.items()
        if not _depends_on(name, check_text, is_set=bool(env.get(name)))
    }
    added[FOLDER_VARIABLE] = str(folder)
    asked = {name: text + env.get(name, "") for name, text in added.items()} | {FOLDER_VARIABLE: str(folder)}
    try:
        (folder / _REQUEST).write_text(json.dumps({name: (text, name in env) for name, text in added.items()}))
    except OSError:
        return dict(env)
    return {**env, **asked}


def _depends_on(name: str, check_text: str, is_set: bool) -> bool:
    """Whether setting a variable would change what the check does, as in `PYTHONPATH ?= src` or `go vet $GOFLAGS`."""
    if name == "NODE_OPTIONS" and re.search(r"--(experimental-)?permission\b", check_text):
        return True  # Node may then not read the probe
    if name not in check_text or f"${{{name}:+" in check_text:
        return False
    if name == "PYTHONPATH":  # merely passing it on is harmless, even to where the folder is missing
        return not is_set and bool(re.search(r"\$[{(]?PYTHONPATH\b|\bPYTHONPATH(\s*[?:+]|\s+)=", check_text))
    return bool(re.search(rf"\b{name}\b(?!=)", check_text))


def report_prefix(runner: str) -> str:
    return f"report.{re.sub('[ :]', '_', runner)}."


def read_report(runner: str, path: Path, place: Place) -> Reading:
    sheet, has_ended = Sheet(runner, place), False
    sheet.runs = 1
    with suppress(OSError), open(path, "rb") as file:
        for line in file:
            try:
                sheet.add(*_decode_test(line))
            except ValueError:
                has_ended = has_ended or line == b"end\n"
                sheet.complete = sheet.complete and line == b"end\n"
    if not has_ended:
        sheet.broke_off(runner)
    return sheet.reading(reported=True)
