"""`--agent "acp:COMMAND"`: any agent that speaks the Agent Client Protocol on its standard input and output."""

import re
import shlex

from untilgreen.agents import installed, opencode
from untilgreen.agents.acp.client import Client
from untilgreen.agents.acp.dialogue import Dialogue
from untilgreen.agents.acp.link import converse
from untilgreen.agents.acp_homes import agents_named_in
from untilgreen.agents.call import Call
from untilgreen.agents.faults import from_stderr, with_session
from untilgreen.core import AgentError, Reply, Settings, Usage, UsageError, one_line
from untilgreen.system import shell, why_unstartable
from untilgreen.system.sandbox import landlock

INSTALL = "see its own manual"
_REFUSED_WRITE = r"permission denied|read-only file system|EACCES|EROFS"


def preflight(call: Call) -> None:
    settings = call.settings
    line = settings.acp_command
    if not line:
        raise UsageError('acp: needs the command that starts the agent, as in --agent "acp:gemini --acp".')
    if settings.max_tokens:
        cause = "ACP has no dependable count of tokens, so --max-tokens cannot be enforced."
        raise UsageError(f"{cause} Use --max-cost, --max or --for.")
    if settings.review and not _is_confined(settings):
        cause = "ACP cannot take an agent's tools away, so only confinement keeps a reviewer from writing."
        raise UsageError(f"{cause} Add --sandbox, or drop --review.")
    if problem := why_unstartable(line, call.request.cwd):
        raise AgentError(f"The agent cannot be started: {problem}")
    _require_a_greeting(call)


def _is_confined(settings: Settings) -> bool:
    return landlock.is_available() if settings.sandbox is None else settings.sandbox


def _require_a_greeting(call: Call) -> None:
    """A program that does not speak the protocol would otherwise sit out a whole round."""
    client = Client(call)
    reply, _ = converse(call, _argv(call), client, Dialogue(call, client).greet)
    if reply and reply.status == "ok":
        return
    output = reply.error if reply else call.errors.text()
    cause = f"`{one_line(call.settings.acp_command or '', 80)}` did not answer as an ACP agent"
    details = f" ({one_line(output[-300:], 300)})" if output.strip() else ""
    cure = "Most agents need an argument for that, such as `acp` or `--acp`."
    if re.search(_REFUSED_WRITE, output, re.I):
        cure = "If it needs to write a folder of its own, add: --writable FOLDER"
    raise AgentError(f"{cause}{details}. {cure}")


def _argv(call: Call) -> list[str]:
    arguments = shlex.join(call.settings.agent_args)
    return shell(f"{call.settings.acp_command} {arguments}")


def ask(call: Call) -> Reply:
    if "opencode" in agents_named_in(call.settings.acp_command or ""):
        return _ask_opencode(call)
    return _ask(call, {})


def _ask_opencode(call: Call) -> Reply:
    """opencode tells its client nothing of subagents: neither their requests for permission nor their cost."""
    may_change_permissions = call.tools == "all" and installed("opencode")
    env = opencode.variables_for_acp(call) if may_change_permissions else {}
    subagents = opencode.subagents_of(call)
    reply = _ask(call, env)
    if reply.session:
        call.spent(subagents.new_usage(reply.session))
    return reply


def _ask(call: Call, env: dict[str, str]) -> Reply:
    call.only_reads = call.tools != "all"  # agents write files without asking, so refusing requests is not enough
    client = Client(call)
    dialogue = Dialogue(call, client)
    try:
        reply, code = converse(call, _argv(call), client, dialogue.hold, env)
    finally:
        client.end_message()
        if client.has_worked:  # agents leave out subagents, or all requests but the last, and none says so
            call.spent(Usage(partial=True))
    if reply is None:
        reply = from_stderr(call.errors.text(), code, started=dialogue.was_greeted)
    was_turned_away = reply.status in ("limited", "refused") and not client.has_used_tools
    is_uncounted = client.has_worked and not was_turned_away and not client.has_reported_cost
    return with_session(reply._replace(is_uncounted=is_uncounted), dialogue.session_to_continue)
