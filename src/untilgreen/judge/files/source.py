"""Notice when source files change during a judgement, so that what is verified is what was checked.

A check writes files too: logs, reports, generated code. Nothing tells its writes from those of a person who saves a
file meanwhile, so a change counts unless the file is known to be output.
"""

from functools import cached_property

from untilgreen.core import Baseline
from untilgreen.judge.files.guarded import GuardedFiles
from untilgreen.judge.languages.endings import CODE


class SourceWatch:
    def __init__(self, files: GuardedFiles, baseline: Baseline, tree: str) -> None:
        self._files = files
        self._baseline = baseline
        self.tree = tree  # the snapshot that was taken after the latest change to a source file
        self.latest = tree  # the latest snapshot, which differs from that one only in output
        self.changed: set[str] = set()  # the source files that have changed during this attempt
        self._changed_in_earlier_attempts: set[str] = set()

    @property
    def has_changed(self) -> bool:
        return bool(self.changed)

    def begin_attempt(self) -> None:
        self._changed_in_earlier_attempts |= self.changed
        self.changed = set()

    def update(self, latest: str) -> None:
        changes = self._files.snapshots.changes(self.latest, latest)
        self.latest = latest
        for path, (old, _) in changes.items():
            # The guards add ignored files to a snapshot after the check. Such a file is new only to the snapshot.
            was_only_noticed = old is None and path in self._files.snapshots.sight.notes.hidden
            if not was_only_noticed and self._is_source(path):
                self.changed.add(path)
                self.tree = latest

    def _is_source(self, path: str) -> bool:
        is_code = path.endswith(CODE)
        if path not in self._changed_in_earlier_attempts:
            return is_code or self.is_written_by_hand(path)
        # It changes whenever the check runs, so it is output, unless it is code that somebody may be typing in.
        return is_code and self.is_written_by_hand(path) and path not in self._files.allowed

    def is_written_by_hand(self, path: str) -> bool:
        if path in self._baseline.check_outputs:
            return False
        return path in self._baseline.touched or path in self._originals

    @cached_property
    def _originals(self) -> set[str]:
        return set(self._files.snapshots.files(self._baseline.originals))
