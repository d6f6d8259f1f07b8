import pytest

from tests.agents.direct import PROGRAMS

# Every agent. Only pi runs each time, and the others run with the slow tests.
MOSTLY_SLOW_AGENTS = [
    pytest.param(name, marks=() if name == "pi" else pytest.mark.slow) for name in (*PROGRAMS, "builtin")
]
