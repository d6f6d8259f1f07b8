"""Write a runner's report, in the form that asking.py reads. A fault here must never reach the tests."""

import json
import os
from contextlib import suppress
from json.encoder import encode_basestring_ascii as quoted  # far quicker than dumps, and this runs for each test
from os import close, getpid, write  # a test may replace them in `os`

FOLDER = globals()["FOLDER"]  # given by untilgreen_start.py


class Report:
    current = None  # a run that begins during another is a test's own business

    @classmethod
    def begin(cls, runner):
        """Open a report, and hide the request from the tests and from what they start. None if there is to be none."""
        if cls.current is None:
            with suppress(OSError, ValueError):
                cls.current = cls(runner)
                return cls.current
        return None

    def __init__(self, runner):
        with open(os.path.join(FOLDER, "request.json"), encoding="utf-8") as file:
            request = json.load(file)
        self._path = os.path.join(FOLDER, f"report.{runner}.{os.urandom(8).hex()}")
        self._file, self._pid = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), getpid()
        self._hidden = {name: os.environ[name] for name in request if name in os.environ}
        for name, value in self._hidden.items():
            added, was_set = request[name]
            own = value.replace(added, "", 1)
            os.environ[name] = own
            if not (own or was_set):
                del os.environ[name]

    def test(self, outcome, file, name, inline=False):
        file, name = file.encode("utf-8", "replace").decode(), name.encode("utf-8", "replace").decode()
        self.line(f'["{outcome}",{quoted(file)},{quoted(name)},{"true" if inline else "false"}]')

    def line(self, text):
        if getpid() == self._pid:  # not in a test's fork
            try:  # noqa: SIM105 - suppress() would add a percent to the time of a suite of quick tests
                write(self._file, text.encode() + b"\n")
            except OSError:
                pass

    def note_loudness(self):
        """Say that the tests' output goes straight into the runner's, where it may look like a runner's."""
        with suppress(OSError):
            open(os.path.join(FOLDER, "loud"), "w").close()

    def close(self, keep=True):
        """Put the request back, for a program that goes on to start another run."""
        Report.current = None
        os.environ.update(self._hidden)
        with suppress(OSError):
            close(self._file)
            if not keep:
                os.unlink(self._path)
