"""The table of agents. An adapter is a module that implements the `Agent` protocol."""

import importlib
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, cast

from untilgreen.agents import acp_homes
from untilgreen.agents.call import Call
from untilgreen.agents.home import Home
from untilgreen.core import AgentError, Reply, Settings, one_line
from untilgreen.system import Checkout, Command, Tail, unconfined

# Each agent's program, in order of preference. The key is both the value of --agent and the name of the adapter.
PROGRAMS: dict[str, str | None] = {
    "pi": "pi",
    "omp": "omp",
    "claude": "claude",
    "codex": "codex",
    "opencode": "opencode",
    "builtin": None,
}


class Agent(Protocol):
    INSTALL: str  # the command that installs the agent

    def preflight(self, call: Call) -> None:
        """Raise UsageError or AgentError if these settings cannot work. Spends no tokens."""

    def ask(self, call: Call) -> Reply:
        """Give the agent `call.message` and wait for its answer."""


def installed(name: str) -> bool:
    program = PROGRAMS[name]
    return program is None or shutil.which(program) is not None


def version(program: str, cwd: Path) -> str:
    """Ask a program for its version. Raises AgentError, with the program's output, if that fails."""
    output = Tail(2000)
    errors = Tail(2000)
    command = Command([program, "--version"], timeout=30)
    with suppress(OSError):
        ended = Checkout(cwd, policy_for=unconfined).spawn(command, output.write, errors.write)
        if ended.code == 0:
            return output.text()
    raise AgentError(f"`{program} --version` failed: {one_line(output.text() + errors.text())}")


def first_installed() -> str:
    return next(name for name in PROGRAMS if installed(name))


def adapter(name: str) -> Agent:
    return cast(Agent, importlib.import_module(f"{__name__}.{name}"))


def homes(env: Mapping[str, str]) -> dict[str, Home]:
    """Find where each agent keeps its files. The adapter of an agent that has any defines a function `home`."""
    found = acp_homes.of_other_agents(env)
    for name in PROGRAMS:
        find_home = getattr(adapter(name), "home", None)
        if find_home:
            found[name] = find_home(env)
    return found


def load(settings: Settings) -> Agent:
    if settings.agent_cmd:
        return adapter("command")
    if settings.acp_command is not None:
        return adapter("acp")
    name = settings.agent or first_installed()
    if not installed(name):
        raise AgentError(f"{name} is not on PATH. Install it ({adapter(name).INSTALL}), or pick another with --agent.")
    return adapter(name)
