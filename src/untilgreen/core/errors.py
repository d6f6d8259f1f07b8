"""Failures that are not bugs. Each message names the cause and the cure."""


class LoopError(Exception):
    outcome = "internal_error"


class UsageError(LoopError):
    outcome = "usage_error"  # the user's command or files are wrong


class AgentError(LoopError):
    outcome = "agent_error"


class CheckError(LoopError):
    outcome = "check_error"  # the check cannot work, whatever the agent does


class Blocked(LoopError):
    outcome = "blocked"  # only a person can clear the way


class NeedsReview(LoopError):
    outcome = "needs_review"


class Interrupted(BaseException):
    """A signal, `loop stop` or a pause. Not an Exception, so that nothing swallows it by accident."""

    def __init__(self, signal: int = 2, reason: str = "", by: str = "command") -> None:
        self.signal = signal
        self.by = by  # "command"; in a gate also "escape" (the Esc key) or "exit" (the host was closed)
        default_reason = "Interrupted by Ctrl-C." if signal == 2 else f"Interrupted by signal {signal}."
        self.reason = reason or default_reason
        super().__init__(self.reason)
