"""Parse shell text into plain values. Nothing is run or expanded."""

from untilgreen.system.shell_syntax import exact, rough
from untilgreen.system.shell_syntax.values import (
    Assignment,
    Command,
    Pipeline,
    Redirection,
    Script,
    Substitution,
    walk,
)

__all__ = ["Assignment", "Command", "Pipeline", "Redirection", "Script", "Substitution", "parse", "walk"]


def parse(text: str) -> Script:
    """Parse bash. This never raises, and never returns an empty script because the text was not understood.

    Text that is invalid, too large, too deeply nested or beyond the parser is split at its operators instead.
    The result then has `is_exact` set to False.
    """
    try:
        return exact.parse(text)
    except exact.Unreadable:
        return rough.parse(text)
