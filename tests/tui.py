"""A program on a real terminal, typed into as a person would."""

import ctypes
import os
import select
import threading
import time

import pexpect
import psutil

from tests.support import wait_for
from untilgreen.core.text import plain

_ptsname = ctypes.CDLL(None).ptsname  # os.ptsname needs Python 3.13
_ptsname.restype = ctypes.c_char_p


class Terminal:
    def __init__(self, project, *argv, env=None):
        environment = {**project.env, "TERM": "xterm-256color", **(env or {})}
        self.child = pexpect.spawn(
            str(argv[0]), [*map(str, argv[1:])], cwd=project.root, env=environment, dimensions=(50, 220)
        )
        self.raw = b""
        self._forgotten = 0  # bytes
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
        drawn = self.raw[self._forgotten :].decode(errors="replace")
        return " ".join(plain(drawn).split())

    @property
    def letters(self):
        """The text with no spaces, for a program that moves the cursor in their place."""
        return self.text.replace(" ", "")

    def see(self, words):
        try:
            wait_for(lambda: words in self.text, 60, pause=0.1)  # each look goes over all that was ever drawn
        except AssertionError:
            raise AssertionError(f"{words!r} never appeared in: {self.text[-2500:]}") from None

    def forget(self):
        """Leave all that has been drawn so far out of `text`."""
        self._forgotten = len(self.raw)

    def type(self, line):
        self.child.send(f"\x1b[200~{line}\x1b[201~")
        # A key that a program reads with a paste, or just after it, is taken for a part of the paste.
        wait_for(lambda: not self._has_unread_input())
        time.sleep(0.15)
        self.child.send("\r")

    def _has_unread_input(self):
        programs_end = os.open(_ptsname(self.child.child_fd), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            readable, _, _ = select.select([programs_end], [], [], 0)
            return bool(readable)
        finally:
            os.close(programs_end)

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
