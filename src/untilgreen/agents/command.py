"""`--agent-cmd`: any program. The program keeps no conversation and reports no usage."""

import codecs
import shlex
import tempfile
from pathlib import Path

from untilgreen.agents.call import Call
from untilgreen.core import AgentError, Reply, UsageError, one_line, plain
from untilgreen.system import Tail, shell, why_unstartable

INSTALL = "see its own manual"
_PLACEHOLDER = "{prompt_file}"


def preflight(call: Call) -> None:
    settings = call.settings
    if settings.max_tokens or settings.max_cost:
        cause = "--agent-cmd reports no usage, so --max-tokens and --max-cost cannot be enforced."
        raise UsageError(f"{cause} Use --max or --for.")
    if problem := why_unstartable(settings.agent_cmd or "", call.request.cwd):
        raise AgentError(f"The agent cannot be started: {problem}")


class Output:
    """Shows a program's plain output as it comes, and builds the reply from the end of that output."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._tail = Tail(64_000)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: bytes) -> None:
        self._tail.write(data)
        self._call.printed(self._decoder.decode(data))

    def reply(self, code: int | None) -> Reply:
        text = plain(self._tail.text())
        self._call.said(text, shown=True)
        errors = self._call.errors.text().strip()
        if not code:
            return Reply("ok", text, error="" if text.strip() else errors[-300:])
        error = f"it exited with status {code}"
        output = errors or text.strip()
        if last_words := one_line(output[-300:], 300):
            error += f": {last_words}"
        return Reply("failed", text, error)


def ask(call: Call) -> Reply:
    program = call.settings.agent_cmd or ""
    line = f"{program} {shlex.join(call.settings.agent_args)}".strip()
    output = Output(call)
    # In /tmp, the file's path means the same to the shell whatever quotes stand around it.
    with tempfile.NamedTemporaryFile(prefix="untilgreen-", suffix=".md", dir="/tmp") as file:
        prompt_file = Path(file.name)
        argv = shell(line.replace(_PLACEHOLDER, file.name))
        command = call.command(argv, {"LOOP_PROMPT_FILE": file.name})
        if _PLACEHOLDER in line:
            prompt_file.write_bytes(command.stdin)
            command = command._replace(stdin=b"")
        command = command._replace(pty=call.settings.pty, reaches=(prompt_file,))
        ended = call.run_raw(command, output.write)
        return output.reply(ended.code)
