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
from untilgreen.system.git.commands import NO_HOOKS, git
from untilgreen.system.process import children, signals
from untilgreen.views.terminal import say

# In a checkout, ./verificar.sh leaves the pinned agents here.
_PINNED_AGENTS = places.PACKAGE.parent.parent / "tests" / "real_agents" / "node_modules" / ".bin"
_KEPT_VARIABLES = ("PATH", "TERM", "LANG", "LC_ALL", "NO_COLOR", "TMPDIR", "LOOP_VENV", "COLUMNS")


class Stage:
    def __init__(self, agent: str | None, live: bool, options: list[str], preferred: str) -> None:
        """`options` are passed on to the demo's run. With `live` the user's own model and settings are used."""
        if not live:
            _use_pinned_agents_if_missing(agent or preferred)
        self.agent = agent or _default_agent(live, preferred)
        self.live = live
        self.options = ["--agent", self.agent, *options]
        self.folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="untilgreen-demo-")))
        self.shop = self.folder / "tienda"
        self.env = self._environment()
        self._create_shop()

    def _environment(self) -> dict[str, str]:
        if self.live:
            env = dict(os.environ)
        else:
            env = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
            env["HOME"] = str(self.folder / "home")
            env["LOOP_STATE_DIR"] = str(places.state_dir())
            env["LOOP_LABEL"] = "from a replayed model: scripted answers and made-up token counts"
        env["PATH"] = _path_starting_with(Path(sys.executable).parent)
        env["LOOP_BIN"] = places.launcher()
        return env

    def _create_shop(self) -> None:
        shutil.copytree(Path(__file__).parent / "tienda", self.shop, ignore=shutil.ignore_patterns("__pycache__"))
        for path in (self.shop, *self.shop.rglob("*")):  # an installed copy may be read-only
            path.chmod(0o755 if path.is_dir() or path.suffix == ".sh" else 0o644)
        git(self.shop, "init", "-q")
        git(self.shop, "config", "user.name", "untilgreen demo")
        git(self.shop, "config", "user.email", "demo@example.invalid")
        git(self.shop, "config", "commit.gpgsign", "false")
        self.commit("Open the shop", ".")

    def commit(self, message: str, *paths: str) -> None:
        git(self.shop, "add", "--", *paths)
        git(self.shop, *NO_HOOKS, "commit", "-qm", message)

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
        output = sys.stdout if "--json" in args else sys.stderr
        process = children.on_our_terminal(argv, self.shop, self.env, None if quiet else output)
        try:
            with signals.interruptible():
                return process.wait()
        except Interrupted as interruption:
            process.send_signal(signal.Signals(interruption.signal))
            raise SystemExit(process.wait()) from None

    def python(self, code: str) -> str:
        with children.tool([sys.executable, "-c", code], self.shop, self.env) as python:
            output, _ = python.communicate()
        return output.decode().strip()


def _path_starting_with(folder: Path) -> str:
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def _use_pinned_agents_if_missing(agent: str) -> None:
    if not agents.installed(agent) and _PINNED_AGENTS.is_dir():
        os.environ["PATH"] = _path_starting_with(_PINNED_AGENTS)


def _default_agent(live: bool, preferred: str) -> str:
    if live:
        return agents.first_installed()
    return preferred if agents.installed(preferred) else "builtin"
