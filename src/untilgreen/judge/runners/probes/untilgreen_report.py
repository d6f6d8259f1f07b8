"""Write a runner's report, in the form that probe_reports.py reads. A fault here must never reach the tests."""

import json
import os
from contextlib import suppress
from json.encoder import encode_basestring_ascii as quoted  # far quicker than dumps, and this runs for each test
from os import close, getpid, write  # a test may replace them in `os`

FOLDER = globals()["FOLDER"]  # given by untilgreen_start.py


class Report:
    current = None  # the open report; a run that begins meanwhile was started by a test, and is not reported

    @classmethod
    def begin(cls, runner):
        """Open a report, and remove the request from the tests' environment. None if nothing is to be reported."""
        if cls.current is None:
            with suppress(OSError, ValueError):
                cls.current = cls(runner)
                return cls.current
        return None

    def __init__(self, runner):
        with open(os.path.join(FOLDER, "request.json"), encoding="utf-8") as file:
            request = json.load(file)
        self._path = os.path.join(FOLDER, f"report.{runner}.{os.urandom(8).hex()}")
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._pid = getpid()
        self._with_request = {name: os.environ[name] for name in request if name in os.environ}
        for name, value in self._with_request.items():
            additions, was_set = request[name]
            added = next((addition for addition in additions if addition in value), "")
            original = value.replace(added, "", 1)
            os.environ[name] = original
            if not (original or was_set):
                del os.environ[name]

    def test(self, outcome, file, name, inline=False):
        file = file.encode("utf-8", "replace").decode()
        name = name.encode("utf-8", "replace").decode()
        self.line(f'["{outcome}",{quoted(file)},{quoted(name)},{"true" if inline else "false"}]')

    def line(self, text):
        if getpid() == self._pid:  # not in a test's fork
            try:  # noqa: SIM105 - suppress() would add a percent to the time of a suite of quick tests
                write(self._file, text.encode() + b"\n")
            except OSError:
                pass

    def note_uncaptured_output(self):
        """Record that the tests print straight into the runner's output, where they may look like a runner."""
        with suppress(OSError):
            open(os.path.join(FOLDER, "loud"), "w").close()

    def close(self, keep=True):
        """Put the request back, for a program that goes on to start another run."""
        Report.current = None
        os.environ.update(self._with_request)
        with suppress(OSError):
            close(self._file)
            if not keep:
                os.unlink(self._path)
