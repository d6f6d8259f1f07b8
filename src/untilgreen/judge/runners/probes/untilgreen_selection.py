"""The test files that this run of the check is limited to, if any, and the order of its tests."""

import json
import os
from contextlib import suppress

FOLDER = globals()["FOLDER"]  # given by untilgreen_start.py
CACHING_TOOLS = ("TURBO_HASH", "NX_TASK_HASH")  # they would replay a partial run as a full run


def read_selected_files():
    if any(name in os.environ for name in CACHING_TOOLS):
        return set()
    with suppress(OSError, ValueError), open(os.path.join(FOLDER, "selection.json"), encoding="utf-8") as file:
        return set(json.load(file))
    return set()


FILES = read_selected_files()
IS_REVERSED = os.path.exists(os.path.join(FOLDER, "reversed"))
IS_REQUESTED = bool(FILES) or IS_REVERSED


def leaves_out(path):
    """Whether the tests of this file are not to run. If so, record that the run is partial."""
    if not FILES or os.path.realpath(str(path)) in FILES:
        return False
    try:
        open(os.path.join(FOLDER, "narrowed"), "w").close()
    except OSError:
        return False
    return True
