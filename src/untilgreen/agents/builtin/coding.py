"""The coding tools: read, write, edit and bash."""

import os
import shutil
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from untilgreen.agents.builtin.models import CREDENTIALS
from untilgreen.agents.builtin.tools import Tool, ToolError
from untilgreen.core import plain
from untilgreen.system import BothEnds, Checkout, Command, Supervisor, unconfined
from untilgreen.system.secrets import SHORTEST_SECRET, is_secret

LONGEST_OUTPUT = 24_000
LONGEST_LINE = 4000  # a longer line counts as several, so that any file can be paged through
LARGEST_EDIT_BYTES = 10 * 2**20


def coding_tools(root: Path | str, cwd: Path | str | None = None, keep_processes: bool = False) -> list[Tool]:
    """Make the four tools. File tools stay inside `root`; `keep_processes` spares commands' background processes."""
    workspace = _Workspace(Path(root).resolve(), Path(cwd or root).resolve(), keep_processes)
    writing = (workspace.write, workspace.edit, workspace.bash)
    return [Tool(workspace.read, writes=False), *(Tool(function, writes=True) for function in writing)]


class _Workspace:
    """Each public method is a tool, and its docstring is the description that the model reads."""

    def __init__(self, root: Path, cwd: Path, keep_processes: bool) -> None:
        self._root = root
        self._cwd = cwd
        self._keep_processes = keep_processes

    def _resolve(self, path: str) -> Path:
        real = Path(os.path.realpath(self._cwd / path))
        if not real.is_relative_to(self._root):
            raise ToolError(f"{path} leads outside the workspace. File tools work only inside {self._root}.")
        if real.exists() and not (real.is_file() or real.is_dir()):  # opening a pipe would block for ever
            raise ToolError(f"{path} is not an ordinary file.")
        return real

    def read(self, path: str, offset: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read a text file from line `offset` on, or list a folder."""
        real = self._resolve(path)
        if real.is_dir():
            names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in real.iterdir())
            return "\n".join(names[offset - 1 :])
        page = ""
        with open(real, encoding="utf-8", errors="replace") as file:
            lines = iter(lambda: file.readline(LONGEST_LINE), "")
            for number, line in enumerate(islice(lines, offset - 1, None), offset):
                if "\0" in line:
                    raise ToolError(f"{path} is not a text file.")
                if len(page) + len(line) > LONGEST_OUTPUT:
                    return f"{page}\n[There is more: read again with offset={number}.]"
                page += line
        return page or f"(nothing from line {offset} on)"

    def write(self, path: str, content: str) -> str:
        """Create a file, and its folders, or replace all of its content."""
        real = self._resolve(path)
        data = content.encode()
        real.parent.mkdir(parents=True, exist_ok=True)
        real.write_bytes(data)
        return f"Wrote {len(data)} bytes to {path}."

    def edit(self, path: str, old: Annotated[str, Field(min_length=1)], new: str) -> str:
        """Replace the text `old`, which must occur exactly once in the file, with `new`."""
        real = self._resolve(path)
        if real.stat().st_size > LARGEST_EDIT_BYTES:
            raise ToolError(f"{path} is over 10 MB. Change it with bash.")
        data = real.read_bytes()
        if _is_mostly_crlf(data) and "\r" not in old + new:  # `read` shows CRLF as LF
            old = old.replace("\n", "\r\n")
            new = new.replace("\n", "\r\n")
        count = data.count(old.encode())
        if count != 1:
            cure = "Include more of the lines around it." if count else "Read the file and copy the text exactly."
            raise ToolError(f"`old` occurs {count} times in {path}. {cure}")
        real.write_bytes(data.replace(old.encode(), new.encode()))
        return f"Edited {path}."

    def bash(self, command: str, timeout: Annotated[float, Field(gt=0, le=1800)] = 120) -> str:
        """Run a shell command, with no input, for at most `timeout` seconds. Each call starts a new shell."""
        shell = Command([shutil.which("bash") or "/bin/sh", "-c", command], timeout, _without_model_keys())
        kept = bytearray()
        ends = BothEnds(kept.extend, LONGEST_OUTPUT // 2, LONGEST_OUTPUT // 2)
        # The shell inherits whatever confines this process.
        checkout = Checkout(self._cwd, supervisor=Supervisor(f"BASH_{os.getpid()}"), policy_for=unconfined)
        ended = checkout.spawn(shell._replace(spare=self._keep_processes), ends.write)
        ends.close()
        output = plain(kept.decode(errors="replace"))
        if ended.timed_out:
            raise ToolError(f"{output}\n[Timed out after {timeout:g} s, and was ended.]".lstrip())
        if ended.code:
            raise ToolError(f"{output}\n[Exit status {ended.code}.]".lstrip())
        return output


def _is_mostly_crlf(data: bytes) -> bool:
    return data.count(b"\r\n") > data.count(b"\n") / 2


def _without_model_keys() -> dict[str, str]:
    """Copy the environment without the providers' keys, or their copies, as after OPENAI_API_KEY=$DEEPSEEK_API_KEY."""
    credentials = {name: value for name, value in os.environ.items() if _is_provider_credential(name)}
    keys = {value for value in credentials.values() if len(value) >= SHORTEST_SECRET}
    env = {}
    for name, value in os.environ.items():
        if name not in credentials and value not in keys:
            env[name] = value
    return env


def _is_provider_credential(variable: str) -> bool:
    prefixes = tuple(f"{provider.upper()}_" for provider in CREDENTIALS)
    return variable.startswith(prefixes) and (is_secret(variable) or variable.endswith("_CUSTOM_HEADERS"))
