"""A cure that a resume can take. It ends the reason of a stop, from where the advice picks it up."""

import re
import shlex

_ENDING = re.compile(r"To cure that, (?:add (?P<option>--setup .+)|set (?P<variable>\w+=.+))\Z", re.DOTALL)


def by_a_setup(command: str, earlier_setup: str | None) -> str:
    both = f"{earlier_setup} && {command}" if earlier_setup else command
    return f"To cure that, add --setup {shlex.quote(both)}"


def by_a_variable(name: str, value: str) -> str:
    return f"To cure that, set {name}={shlex.quote(value)}"


def applied(resume: str, *reasons: str) -> str:
    """Add the first cure that these reasons name to the command that resumes the run."""
    for reason in reasons:
        if found := _ENDING.search(reason):
            words = (found["variable"], resume, found["option"])
            return " ".join(filter(None, words))
    return resume
