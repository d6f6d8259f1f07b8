"""The verifier: the check, what its output shows, and the guards. Never calls a model."""

from untilgreen.judge.candidate import Kind, Verdict
from untilgreen.judge.check.checker import Checker, Evidence, Ran, require_startable
from untilgreen.judge.files.guarded import FrozenChanges, GuardedFiles, watched_edits
from untilgreen.judge.judge import Verifier
