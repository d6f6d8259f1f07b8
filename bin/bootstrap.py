"""Make the checkout's virtual environment: bootstrap.py VENV [dev]. Safe to start twice at once."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

ROOT = Path(__file__).resolve().parent.parent
PIPE_SECONDS = 5.0  # between signs of life, where each takes a line
PIP_SETTINGS = (
    "$PIP_CONFIG_FILE",
    "$XDG_CONFIG_HOME/pip/pip.conf",
    "~/.config/pip/pip.conf",
    "~/.pip/pip.conf",
    "~/Library/Application Support/pip/pip.conf",
    "/Library/Application Support/pip/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
)


def say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


@contextmanager
def showing(step: str) -> Iterator[None]:
    """Name a step and count its seconds: in place on a terminal, and line by line in a pipe."""
    start, end, pause = ("\r", "", 1.0) if sys.stderr.isatty() else ("", "\n", PIPE_SECONDS)
    began, over = time.monotonic(), Event()

    def count() -> None:
        while not over.wait(pause):
            say(f"{start}loop: {step} ({time.monotonic() - began:.0f}s)", end)

    say(f"loop: {step}", end)
    counter = Thread(target=count)
    counter.start()
    try:
        yield
    finally:
        over.set()
        counter.join()
        if not end:
            say("")


def run(step: str, *argv: str | Path) -> subprocess.CompletedProcess[str]:
    with showing(step):
        try:
            return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        except OSError as error:  # such as a uv whose interpreter is gone
            return subprocess.CompletedProcess(argv, 126, f"Cannot start {argv[0]}: {error.strerror}")


def require(done: subprocess.CompletedProcess[str], cure: str) -> None:
    if done.returncode:
        sys.exit(f"{done.stdout[-1500:]}\nloop: set-up failed. {cure}")


def only_pip_knows_the_index() -> bool:
    """Tell whether uv, which reads none of pip's settings, would go past the index that the person chose."""
    if os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return False
    for name in PIP_SETTINGS:
        with suppress(OSError):
            settings = Path(os.path.expanduser(os.path.expandvars(name))).read_bytes()
            if re.search(rb"(?im)^(index[-_]url|no[-_]index)\b", settings):
                return True
    return bool(os.environ.get("PIP_INDEX_URL") or os.environ.get("PIP_NO_INDEX"))


def install(venv: Path, project: str) -> None:
    """Install with uv where it can, and otherwise with pip."""
    python, uv = venv / "bin" / "python", shutil.which("uv")
    if uv and not only_pip_knows_the_index():
        # From our own folder, or the settings of the user's project would choose what is installed.
        done = run("installing with uv", uv, "--directory", ROOT, "pip", "install", "--python", python, "-e", project)
        if done.returncode == 0:
            return
        say(f"{done.stdout[-500:].strip()}\nloop: uv failed, so pip takes over")
    if not (venv / "bin" / "pip").exists():
        require(run("adding pip", sys.executable, "-Im", "venv", venv), "On Debian and Ubuntu, install python3-venv.")
    done = run("installing with pip", python, "-Im", "pip", "install", "--no-compile", "-e", project)
    require(done, "Check that pip can reach its index, then try again.")


def prepare(venv: Path, dev: bool) -> None:
    python = venv / "bin" / "python"
    stamps = [venv / "ready", *([venv / "ready-dev"] if dev else [])]
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if not (python.exists() and all(stamp.exists() and stamp.read_bytes() == wanted for stamp in stamps)):
        say(f"loop: setting up {venv} (once)")
        if not (python.exists() and stamps[0].exists()):
            # A half-made environment is rebuilt, but a folder that is no environment is never emptied.
            clear = ["--clear"] if (venv / "pyvenv.cfg").exists() else []
            done = run("making the environment", sys.executable, "-Im", "venv", "--without-pip", *clear, venv)
            require(done, "Set LOOP_VENV to a folder that you can write, or name another Python in LOOP_PYTHON.")
        install(venv, f"{ROOT}[dev]" if dev else str(ROOT))
        # A hook starts Python at every stop, and may not be allowed to write bytecode then. A failure here, as in a
        # read-only checkout, costs only speed. compileall follows no link, so hooks/ is named too.
        run("compiling", python, "-Im", "compileall", "-qq", "-j0", venv / "lib", ROOT / "src", ROOT / "hooks")
        say("loop: ready")
    for stamp in stamps:
        stamp.write_bytes(wanted)


@contextmanager
def alone_in(venv: Path) -> Iterator[None]:
    venv.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{venv}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with showing("waiting for another start to finish the set-up"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


if __name__ == "__main__":
    target = Path(os.path.realpath(sys.argv[1]))
    try:
        with alone_in(target):
            prepare(target, "dev" in sys.argv[2:])
    except OSError as error:
        sys.exit(f"loop: cannot write {target}: {error.strerror}. Set LOOP_VENV to a folder that you can write.")
    except KeyboardInterrupt:
        sys.exit(130)
