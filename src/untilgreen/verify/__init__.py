"""The verifier: the check, what its output shows, and the guards. Never calls a model."""

from untilgreen.verify.check import Checker, Evidence, Ran, require_startable
from untilgreen.verify.files import FrozenChanges, GuardedFiles, watched_edits
from untilgreen.verify.verdict import Kind, Verdict
from untilgreen.verify.verifier import Verifier
