"""A program on a real terminal, typed into as a person would."""

import threading
import time

import pexpect
import psutil

from tests.support import wait_for
from untilgreen.core.text import plain


class Terminal:
    def __init__(self, project, *argv, env=None):
        environment = {**project.env, "TERM": "xterm-256color", **(env or {})}
        self.child = pexpect.spawn(
            str(argv[0]), [*map(str, argv[1:])], cwd=project.root, env=environment, dimensions=(50, 220)
        )
        self.raw = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        project.cleanup.callback(self.kill)

    def _read(self):
        while True:
            try:
                self.raw += self.child.read_nonblocking(65536, timeout=None)
            except (pexpect.ExceptionPexpect, OSError, ValueError):
                return

    @property
    def text(self):
        return " ".join(plain(self.raw.decode(errors="replace")).split())

    def see(self, words):
        try:
            wait_for(lambda: words in self.text, 60, pause=0.1)  # each look goes over all that was ever drawn
        except AssertionError:
            raise AssertionError(f"{words!r} never appeared in: {self.text[-2500:]}") from None

    def forget(self):
        self.raw = b""

    def type(self, line):
        self.child.send(f"\x1b[200~{line}\x1b[201~")
        time.sleep(0.15)  # a key that follows a paste at once is taken for a part of it
        self.child.send("\r")

    def press(self, keys):
        self.child.send(keys)

    def exit_code(self):
        self._reader.join(60)
        self.child.close()
        return self.child.exitstatus

    def kill(self):
        """As a crash would: the program alone, with no chance to clear up."""
        if self._reader.is_alive() and psutil.pid_exists(self.child.pid):
            psutil.Process(self.child.pid).kill()
            self._reader.join(10)
