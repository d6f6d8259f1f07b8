"""A job's life, and the one loop. The driver enters it from outside, and the gate from inside."""

from untilgreen.engine.config import Plan
from untilgreen.engine.entries.gate import Gate, Host
from untilgreen.engine.job import Job, as_stop
from untilgreen.engine.run import Context, Run, Watcher, request_stop, take_over
