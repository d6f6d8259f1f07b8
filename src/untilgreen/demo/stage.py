"""A copy of the shop in a temporary folder, and the means to run `loop` there."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from untilgreen import agents
from untilgreen.core import Interrupted
from untilgreen.replay import homes
from untilgreen.replay.server import Lane, ReplayServer
from untilgreen.system import places
from untilgreen.system.git.commands import git
from untilgreen.system.process import children, signals
from untilgreen.views.terminal import say

# In a checkout, ./verificar.sh leaves the pinned agents here.
_PINNED_AGENTS = places.PACKAGE.parent.parent / "tests" / "real_agents" / "node_modules" / ".bin"
_KEPT_VARIABLES = ("PATH", "TERM", "LANG", "LC_ALL", "NO_COLOR", "TMPDIR", "LOOP_VENV", "COLUMNS")


class Stage:
    def __init__(self, agent: str | None, live: bool, options: list[str], preferred: str) -> None:
        """`options` are passed on to the demo's run. With `live` the user's own model and settings are used."""
        if not live and not agents.installed(agent or preferred) and _PINNED_AGENTS.is_dir():
            os.environ["PATH"] = f"{_PINNED_AGENTS}{os.pathsep}{os.environ['PATH']}"
        replayed = preferred if agents.installed(preferred) else "builtin"
        self.agent = agent or (agents.first_installed() if live else replayed)
        self.live, self.options = live, ["--agent", self.agent, *options]
        self.folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="untilgreen-demo-")))
        self.shop = self.folder / "tienda"
        self.env = dict(os.environ)
        if not live:
            self.env = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
            self.env.update(HOME=str(self.folder / "home"), LOOP_STATE_DIR=str(places.state_dir()))
            self.env["LOOP_LABEL"] = "from a replayed model: scripted answers and made-up token counts"
        self.env["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        self.env["LOOP_BIN"] = places.launcher()
        shutil.copytree(Path(__file__).parent / "tienda", self.shop, ignore=shutil.ignore_patterns("__pycache__"))
        for path in (self.shop, *self.shop.rglob("*")):  # an installed copy may be read-only
            path.chmod(0o755 if path.is_dir() or path.suffix == ".sh" else 0o644)
        git(self.shop, "init", "-q")
        for key, value in (("user.name", "untilgreen demo"), ("user.email", "demo@example.invalid")):
            git(self.shop, "config", key, value)
        git(self.shop, "config", "commit.gpgsign", "false")
        self.commit("Open the shop", ".")

    def commit(self, message: str, *paths: str) -> None:
        git(self.shop, "add", "--", *paths)
        git(self.shop, "-c", f"core.hooksPath={os.devnull}", "commit", "-qm", message)

    @contextmanager
    def model(self, steps: Lane) -> Iterator[None]:
        if self.live:
            say(f"This demo runs {self.agent} on your own model, and spends your tokens.")
            yield
            return
        replay = "The model is a REPLAY: scripted answers, no key, made-up token counts."
        say(f"{replay} {self.agent}, the loop and the check are real.")
        with ReplayServer(steps, sub=steps) as server:
            self.env.update(homes.prepare(self.agent, self.folder / "home", server.url))
            yield

    def play(self, steps: Lane, introduction: str, *args: str) -> int:
        """Freeze the ticket, and run one `loop` command on it against these steps."""
        self.loop("freeze", "ticket-004", quiet=True)
        with self.model(steps):
            say(f"The shop is in {self.shop}. {introduction}\n")
            code = self.loop(*args, *self.options)
        say(f"\nTo read the whole run: loop report -C {self.shop}")
        return code

    def loop(self, *args: str, quiet: bool = False) -> int:
        """Run a `loop` command in the shop, on our terminal. Its output goes to stderr unless it is the JSON."""
        argv = [sys.executable, str(places.PACKAGE / "__main__.py"), *args]
        shown = sys.stdout if "--json" in args else sys.stderr
        process = children.on_our_terminal(argv, self.shop, self.env, None if quiet else shown)
        try:
            with signals.interruptible():
                return process.wait()
        except Interrupted as interruption:
            process.send_signal(signal.Signals(interruption.signal))
            raise SystemExit(process.wait()) from None

    def python(self, code: str) -> str:
        with children.tool([sys.executable, "-c", code], self.shop, self.env) as python:
            return python.communicate()[0].decode().strip()
