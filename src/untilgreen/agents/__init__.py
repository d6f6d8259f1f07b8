"""The table of agents. An adapter is a module that meets `Agent`."""

import importlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, cast

from untilgreen.agents.call import Call
from untilgreen.agents.home import Home
from untilgreen.core import AgentError, Reply, Settings, one_line
from untilgreen.system import Checkout, Command, Tail

# Name (of the option's value and of the module) and the program to look for, in order of preference.
PROGRAMS: dict[str, str | None] = {
    "pi": "pi",
    "omp": "omp",
    "claude": "claude",
    "codex": "codex",
    "builtin": None,
}


class Agent(Protocol):
    INSTALL: str  # the command that installs it

    def preflight(self, call: Call) -> None:
        """Raise UsageError or AgentError if these settings cannot work. Spends no tokens."""

    def ask(self, call: Call) -> Reply:
        """Give the agent `call.message` and wait for its answer."""


def installed(name: str) -> bool:
    program = PROGRAMS[name]
    return program is None or shutil.which(program) is not None


def version(program: str, cwd: Path) -> str:
    """Ask a program for its version. Raises AgentError, with what it printed, if that fails."""
    output, errors = Tail(2000), Tail(2000)
    with suppress(OSError):
        if Checkout(cwd).spawn(Command([program, "--version"], 30), output.write, errors.write).code == 0:
            return output.text()
    raise AgentError(f"`{program} --version` failed: {one_line(output.text() + errors.text())}")


def first_installed() -> str:
    return next(name for name in PROGRAMS if installed(name))


def adapter(name: str) -> Agent:
    return cast(Agent, importlib.import_module(f"{__name__}.{name}"))


def homes(env: Mapping[str, str]) -> dict[str, Home]:
    """Find where each agent keeps its files. An adapter says so with a function `home`, if it has any."""
    return {name: home(env) for name in PROGRAMS if (home := getattr(adapter(name), "home", None))}


def load(settings: Settings) -> Agent:
    if settings.agent_cmd:
        return adapter("command")
    name = settings.agent or first_installed()
    if not installed(name):
        raise AgentError(f"{name} is not on PATH. Install it ({adapter(name).INSTALL}), or pick another with --agent.")
    return adapter(name)
