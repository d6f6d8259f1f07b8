"""Keep Claude Code out of its own worktrees: the check would pass or fail on a checkout that lacks the work.

Deny rules cover the tool calls that ask for isolation. The hooks in `claude_plugin` tell the model why, and also refuse
a worktree that no tool call names, such as one that a subagent's definition asks for.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from untilgreen.agents.arguments import has_flag
from untilgreen.agents.call import Event
from untilgreen.core import AgentError, UsageError

_DENY_RULES = "EnterWorktree,Agent(isolation:worktree),Agent(isolation:remote)"
_PLUGIN = Path(__file__).with_name("claude_plugin")
# Both flags add to the user's own, whereas a second --settings would replace the first.
FLAGS = ["--disallowedTools", _DENY_RULES, "--plugin-dir", str(_PLUGIN)]


def reject_worktree_flag(agent_args: Sequence[str]) -> None:
    if has_flag(agent_args, {"-w", "--worktree"}):
        cause = "With --worktree after --, Claude Code would work where the check does not run."
        raise UsageError(f"{cause} Put --worktree before the -- instead.")


def is_our_denial(denial: Event) -> bool:
    """Tell whether FLAGS caused this permission denial, so that no flag of the user's would cure it."""
    tool_input = denial.get("tool_input") or {}
    return denial["tool_name"] == "EnterWorktree" or "isolation" in tool_input


def require_no_work_left(root: Path, subagent_ids: Iterable[str]) -> None:
    """Stop the run if a subagent got a worktree because hooks are off. Claude Code keeps only a changed worktree."""
    for subagent_id in sorted(subagent_ids):
        worktree = root / ".claude" / "worktrees" / f"agent-{subagent_id}"
        if worktree.is_dir():
            cause = f"A subagent of Claude Code worked in {worktree}, but the check judges {root}."
            cure = "Bring the work back, and remove `isolation` from the subagent's definition or turn hooks on."
            raise AgentError(f"{cause} Nothing was checked. {cure}")
