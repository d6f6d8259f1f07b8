"""What the state of a run and the state of a flow have in common: settings, spending, and the stop."""

from msgspec import UNSET, Struct, field

from untilgreen.core.budget import Budget
from untilgreen.core.events import Began, Event, Stopped
from untilgreen.core.options.settings import Settings
from untilgreen.core.records import CRASHED, FINAL_OUTCOMES, Stop, Usage
from untilgreen.core.run.safekeeping import Safekeeping


class JobState(Struct, kw_only=True):
    """Only `apply` changes a state."""

    run: str = ""
    root: str = ""
    cwd: str = ""
    before_merging: str = ""
    settings: Settings = Settings()
    started_at: float = 0
    now: float = 0  # the time of the latest event
    seconds: float = 0
    usage: Usage = Usage()
    stop: Stop | None = None
    safekeeping: Safekeeping = field(default_factory=Safekeeping)

    @property
    def is_idle(self) -> bool:
        """Whether the job's clock stands still."""
        return self.stop is not None

    @property
    def is_final(self) -> bool:
        return self.stop is not None and self.stop.outcome in FINAL_OUTCOMES

    @property
    def ending(self) -> Stop:
        return self.stop or CRASHED

    def merge_command(self, branch: str) -> str:
        """Write the command with which the user takes the work of a worktree."""
        merge = f"git merge {branch}"
        return f"{self.before_merging} && {merge}" if self.before_merging else merge

    def budget(self, now: float | None = None, parent: Budget | None = None) -> Budget:
        """Set what was spent against the caps. With `now`, the time since the latest event counts too."""
        seconds = self.seconds
        if now is not None and not self.is_idle:
            seconds += max(0, now - self.now)
        return Budget(self.settings, seconds, self.usage, parent=parent)

    def apply(self, event: Event) -> None:
        if self.now and not self.is_idle:
            until = event.time if event.alive_until is UNSET else event.alive_until
            self.seconds += max(0, until - self.now)
        self.now = event.time
        self.safekeeping.apply(event)
        if isinstance(event, Began):
            self.run = event.run
            self.root = event.root
            self.cwd = event.cwd
            self.before_merging = event.before_merging
            self.settings = event.settings
            self.started_at = event.time
        elif isinstance(event, Stopped):
            self.stop = event.stop
