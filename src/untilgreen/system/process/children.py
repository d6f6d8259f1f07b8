"""The only module that starts a process. Commands of the user's come here through Checkout.spawn."""

import fcntl
import json
import os
import re
import shutil
import struct
import termios
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, TimeoutExpired
from typing import IO, Any, Literal, NamedTuple, Protocol, TextIO

_QUOTE_NEXT = b"\x16"  # ^V
_FLUSH = b"\x04"  # ^D, which at the start of a line means the end of input
_FLUSH_MARK = b"\xff"  # never part of UTF-8

# What a command is for. All but "other" run the agent or its code, so a sandbox confines them.
Role = Literal["agent", "check", "holdout", "other"]


class Channel:
    """The standard input of a command that is answered while it runs. It stays open until `close` is called."""

    def __init__(self, data: bytes = b"", is_open: bool = True) -> None:
        self.unwritten = bytearray(data)
        self.is_open = is_open

    def send(self, message: Mapping[str, Any]) -> None:
        """Queue one line of JSON. This never blocks: the supervisor writes the line when the command can take it."""
        if self.is_open:
            line = json.dumps(message, ensure_ascii=False) + "\n"
            self.unwritten += line.encode(errors="replace")

    def close(self) -> None:
        self.is_open = False


class Command(NamedTuple):
    argv: Sequence[str]
    timeout: float
    env: Mapping[str, str] | None = None
    stdin: bytes = b""
    pty: bool = False
    spare: bool = False  # leave the command's children alive once it has finished
    enough: Callable[[], bool] = lambda: False  # returns True to end the command early
    role: Role = "other"
    reaches: tuple[Path, ...] = ()  # folders of ours that the command reads and writes, also in a sandbox
    descriptors: tuple[int, ...] = ()  # open files that the command inherits
    has_own_sandbox: bool = False  # the program confines itself, and cannot do that inside Landlock
    unprinted_errors: Callable[[], str] = str  # what its tools reported only in a file; read once it has ended
    before_start: Callable[[], None] | None = None  # called in the new process, before the program replaces it
    channel: Channel | None = None  # takes the place of `stdin`
    only_reads: bool = False  # where the command is confined, the workspace is read-only


def shell(line: str, *options: str) -> list[str]:
    """Make the argv that runs a line of the user's. People type bash syntax, so bash is used if it is installed."""
    search_path = f"{os.environ.get('PATH', '')}:{os.defpath}"
    bash = shutil.which("bash", path=search_path)
    if not bash:
        return ["/bin/sh", *options, "-c", line]
    argv = [bash, "--norc"]
    if not os.path.realpath("/bin/sh").endswith("bash"):
        argv += ["-O", "xpg_echo"]  # `echo` expands backslashes, as it does in this machine's sh
    return [*argv, *options, "-c", line]


class Child(Protocol):
    pid: int | None = None
    outputs: list[int]  # stdout, then stderr where it is kept apart

    def feed(self) -> int | None:
        """Write as much input as fits. Returns the descriptor to wait on, or None when all is written."""
        return None

    def wait(self, seconds: float) -> int | None:
        """Give the exit status (minus the signal that killed it), or None while it runs."""

    def close(self) -> None:
        return None


class Process:
    def __init__(self, command: Command, cwd: Path, env: Mapping[str, str], outputs: int) -> None:
        # The command gets its own session, so Ctrl-C reaches only us. We then send SIGTERM, on which it cleans up.
        start = partial(Popen, command.argv, bufsize=0, cwd=cwd, env=env, start_new_session=True)
        prepare = partial(_take_terminal, command.before_start) if command.pty else command.before_start
        start = partial(start, pass_fds=command.descriptors, preexec_fn=prepare)
        streams: list[IO[Any] | None]  # our ends of the command's stdin, and then of its outputs
        if command.pty:
            our_end, commands_end = os.openpty()
            streams = [FileIO(os.dup(our_end), "w"), FileIO(our_end)]
            with FileIO(commands_end) as terminal:
                self._process = start(stdin=terminal, stdout=terminal, stderr=terminal)
        else:
            self._process = start(stdin=PIPE, stdout=PIPE, stderr=PIPE if outputs > 1 else STDOUT)
            streams = [self._process.stdin, self._process.stdout, self._process.stderr]
        self._stdin, *self._pipes = [stream for stream in streams if stream]
        fixed_input = _as_typed(command.stdin) if command.pty else command.stdin
        self._input = command.channel or Channel(fixed_input, is_open=False)
        self.pid: int | None = self._process.pid
        self.outputs = [pipe.fileno() for pipe in self._pipes]
        os.set_blocking(self._stdin.fileno(), False)

    def feed(self) -> int | None:
        unwritten = self._input.unwritten
        if unwritten:
            try:
                written = self._stdin.write(unwritten) or 0  # None when nothing fits
            except OSError:  # the command has closed its input
                written = len(unwritten)
            del unwritten[:written]
        if unwritten:
            return self._stdin.fileno()
        if not self._input.is_open:
            self._stdin.close()
        return None

    def wait(self, seconds: float) -> int | None:
        with suppress(TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def close(self) -> None:
        for pipe in (self._stdin, *self._pipes):
            pipe.close()


def _take_terminal(then: Callable[[], None] | None) -> None:
    """Make stdin the controlling terminal of this new session, with 50 rows, 200 columns and no echo."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    modes = termios.tcgetattr(0)
    modes[tty.LFLAG] &= ~termios.ECHO
    termios.tcsetattr(0, termios.TCSANOW, modes)
    if then:
        then()


def _as_typed(text: bytes) -> bytes:
    """Prepare text as input for a terminal, which would obey control characters and truncate long lines."""
    if not text:
        return text
    # Mark where to flush first: the ^D itself must not be quoted.
    marked = re.sub(rb"([^\n]{400})(?=[^\n])", rb"\1" + _FLUSH_MARK, text.rstrip(b"\n"))
    quoted = re.sub(rb"[\x00-\x08\x0b-\x1f\x7f]", _QUOTE_NEXT + rb"\g<0>", marked)
    return quoted.replace(_FLUSH_MARK, _FLUSH) + b"\n" + _FLUSH


@contextmanager
def tool(argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None) -> Iterator[Popen[bytes]]:
    """Start a tool of our own, such as git, on pipes. In its own session, Ctrl-C cannot cut a write in half."""
    with Popen(argv, cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True) as child:
        try:
            yield child
        finally:
            child.kill()  # does nothing if the child has been waited for


def keyboard() -> str | None:
    """Name the terminal on stdin. A job in the background has none: it would take the keys meant for the shell."""
    with suppress(OSError):
        if os.tcgetpgrp(0) == os.getpgrp():
            return os.ttyname(0)
    return None


def on_our_terminal(argv: Sequence[str], cwd: Path, env: Mapping[str, str], out: TextIO | None) -> Popen[bytes]:
    return Popen(argv, cwd=cwd, env=env, stdout=out or DEVNULL)


def keep_draining(descriptor: int) -> None:
    """Read a spared server's output for as long as it lives, or it would die of SIGPIPE once we close the pipe."""
    os.set_blocking(descriptor, True)
    Popen(["cat"], stdin=descriptor, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)


def fork(work: Callable[[], None]) -> int:
    """Do the work in a copy of this process, which Ctrl-C does not reach. Returns its pid."""
    if pid := os.fork():
        return pid
    try:
        os.setsid()
        work()
    finally:
        os._exit(0)  # the copy must never return into its parent's code
