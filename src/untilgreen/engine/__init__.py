"""A job's life, and the one loop. The driver enters the loop from outside the agent, and the gate from inside."""

from untilgreen.engine.config import Plan
from untilgreen.engine.context import Context, Watcher
from untilgreen.engine.entries.gate import Gate, Host
from untilgreen.engine.job import Job, as_stop
from untilgreen.engine.recovery import request_stop, take_over
from untilgreen.engine.run import Run
