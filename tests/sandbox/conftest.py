import os
import shutil
import subprocess
import sys
from functools import cache

import pytest

from untilgreen.system.sandbox import landlock


@cache
def why_not():
    """Asked of bubblewrap itself, so that no fault of ours can turn into a skip."""
    if sys.platform != "linux" or not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    argv = ["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    tried = subprocess.run(argv, capture_output=True, text=True)
    return f"the kernel refuses bubblewrap: {tried.stderr.strip()}" if tried.returncode else ""


@pytest.fixture
def bubblewrap():
    if why_not():
        (pytest.fail if os.environ.get("LOOP_TEST_SANDBOX") == "required" else pytest.skip)(why_not())


@pytest.fixture
def landlock_works():
    if not landlock.is_available():
        (pytest.fail if os.environ.get("LOOP_TEST_SANDBOX") == "required" else pytest.skip)("no Landlock")
