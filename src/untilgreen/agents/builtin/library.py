"""The built-in agent's public names."""

from untilgreen.agents.builtin.agent import Agent
from untilgreen.agents.builtin.coding import coding_tools
from untilgreen.agents.builtin.conversation import Answer, Conversation
from untilgreen.agents.builtin.providers import ModelError
from untilgreen.agents.builtin.tools import ToolError, tool

__all__ = ["Agent", "Answer", "Conversation", "ModelError", "ToolError", "coding_tools", "tool"]
