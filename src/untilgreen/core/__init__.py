"""Events, state, the budget, the decision and the text of messages. No I/O and no clock."""

from untilgreen.core.baseline import Baseline
from untilgreen.core.budget import Budget
from untilgreen.core.errors import AgentError, Blocked, CheckError, Interrupted, LoopError, NeedsReview, UsageError
from untilgreen.core.flow.state import FlowState
from untilgreen.core.job_state import JobState
from untilgreen.core.options.parser import FILE_OPTIONS, Arguments
from untilgreen.core.options.settings import Option, Options, Scope, Settings, Texts, keys_in
from untilgreen.core.records import FAULTS, FORMAT, Entries, Entry, Reply, Status, Stop, Tally, Transcript, Usage
from untilgreen.core.run.history import Round, rounds
from untilgreen.core.run.phases import Phase
from untilgreen.core.run.result import Result, run_result
from untilgreen.core.run.state import State
from untilgreen.core.text import aligned, clip, did_you_mean, duration, listed, one_line, plain, plural
