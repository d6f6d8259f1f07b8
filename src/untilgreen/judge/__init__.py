"""The judge: it runs the check, the guards and the other stages, and gives a verdict. It never calls a model itself."""

from untilgreen.judge.check.checker import Checker, Evidence, Ran, require_startable
from untilgreen.judge.checks import Checks
from untilgreen.judge.files.guarded import FrozenChanges, GuardedFiles, watched_edits
