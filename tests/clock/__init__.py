"""A clock that a test moves forward, so that a time limit runs out at a chosen step and never because of load."""

import shlex
from pathlib import Path

SECONDS = 240  # longer than any command may really take in a test, and shorter than every default limit
LIMIT = f"{SECONDS}s"


class Clock:
    """The clock of each Python process that the project starts from now on, `loop` included."""

    def __init__(self, project):
        self._jumps = project.base / "clock"
        self._jumps.touch()
        project.env["PYTHONPATH"] = str(Path(__file__).parent)  # for sitecustomize.py
        project.env["TEST_CLOCK"] = str(self._jumps)

    def jump(self):
        """Move forward by LIMIT."""
        with open(self._jumps, "a") as jumps:
            print(SECONDS, file=jumps)

    @property
    def jump_command(self):
        """A shell command that moves forward by LIMIT."""
        return f"echo {SECONDS} >> {shlex.quote(str(self._jumps))}"

    @property
    def hang_command(self):
        """A shell command that hangs while LIMIT passes.

        It jumps again if it is left running, since the first jump can come before its own deadline has been set.
        """
        return f"for pause in 0.2 1 4 16 600; do {self.jump_command}; sleep $pause || break; done"
