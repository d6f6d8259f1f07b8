"""Keep a coding agent working until a script, not the model, says the work is done.

The public API is `__all__`: the built-in agent as a library. Every other module may change; to run a loop from
a program, call `loop --json`.
"""

from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["Agent", "Answer", "Conversation", "ModelError", "ToolError", "coding_tools", "tool"]

if TYPE_CHECKING:
    from untilgreen.agents.builtin.library import Agent, Answer, Conversation, ModelError, ToolError, coding_tools, tool
else:

    def __getattr__(name: str) -> object:
        """Loaded on first use: every hook imports this package, and pydantic costs more than a hook's whole budget."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from untilgreen.agents.builtin import library

        return getattr(library, name)
