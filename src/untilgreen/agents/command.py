"""`--agent-cmd`: any program. It has no memory and reports no usage."""

import codecs
import shlex

from untilgreen.agents.call import Call
from untilgreen.core.errors import AgentError, UsageError
from untilgreen.core.reply import Reply
from untilgreen.core.text import one_line, plain
from untilgreen.system.children import shell
from untilgreen.system.commands import why_unstartable
from untilgreen.system.streams import Tail

INSTALL = "see its own manual"
_PLACEHOLDER = "{prompt_file}"


def preflight(call: Call) -> None:
    settings = call.settings
    if settings.max_tokens or settings.max_cost:
        raise UsageError(
            "--agent-cmd reports no usage, so --max-tokens and --max-cost cannot be enforced. Use --max or --for."
        )
    if problem := why_unstartable(settings.agent_cmd or "", call.request.cwd):
        raise AgentError(f"The agent cannot be started: {problem}")


class Output:
    """Plain output, whose end is the reply."""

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
        if not code:
            return Reply("ok", text)
        last_words = one_line((self._call.errors.text().strip() or text.strip())[-300:], 300)
        return Reply("failed", text, f"it exited with status {code}" + (f": {last_words}" if last_words else ""))


def ask(call: Call) -> Reply:
    line = " ".join([call.settings.agent_cmd or "", *map(shlex.quote, call.settings.agent_args)]).strip()
    prompt_file = call.request.sessions / "message.md"
    by_file = _PLACEHOLDER in line
    # The path travels in a variable, so that no character in it is ever read by the shell.
    command = call.command(shell(_with_variable(line)), {"LOOP_PROMPT_FILE": str(prompt_file)})
    output = Output(call)
    try:
        if by_file:
            prompt_file.write_bytes(command.stdin)
        command = command._replace(pty=call.settings.pty, stdin=b"" if by_file else command.stdin)
        return output.reply(call.run_raw(command, output.write).code)
    finally:
        prompt_file.unlink(missing_ok=True)


def _with_variable(line: str) -> str:
    """The line with each placeholder turned into the variable, quoted to suit the quotes it stands in."""
    spelling = {"": '"$LOOP_PROMPT_FILE"', '"': "${LOOP_PROMPT_FILE}", "'": "'\"$LOOP_PROMPT_FILE\"'"}
    *pieces, last = line.split(_PLACEHOLDER)
    done, quotes = "", [""]
    for piece in pieces:
        _follow_quotes(piece, quotes)
        done += piece + spelling[quotes[-1]]
    return done + last


def _follow_quotes(text: str, quotes: list[str]) -> None:
    """Update `quotes` for this text. It holds the open quote, or "", of the line and of each `$(` that is open."""
    for at, char in enumerate(text):
        is_literal = quotes[-1] == "'"
        if not is_literal and text[at - 1 : at] == "\\":
            continue
        if char in "'\"" and quotes[-1] in ("", char):
            quotes[-1] = "" if quotes[-1] else char
        elif text.startswith("$(", at) and not is_literal:
            quotes.append("")
        elif char == ")" and not quotes[-1] and len(quotes) > 1:
            quotes.pop()
