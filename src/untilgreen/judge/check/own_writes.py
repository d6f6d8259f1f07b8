"""Tell what a check wrote from what a person saved while it ran.

The files are put back as they were, and the check runs again. A check writes the same again, and a person does not.
"""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from untilgreen.core import Entries
from untilgreen.system import Checkout
from untilgreen.system.git import overlay


def written_again(
    checkout: Checkout, check: Callable[[], object], before: Entries, suspects: Collection[str]
) -> Entries:
    """Run the check with the versions in `before`, and give the versions that it writes in place of the suspects."""
    with checkout.overlay(before) as notices:
        mark_as_outdated(checkout, suspects)
        check()
        afterwards = overlay.current(checkout.snapshots, before)
    written = {path: afterwards[path] for path in suspects if afterwards[path] != before[path]}
    checkout.workspace.tell(*(notice for path, notice in notices.items() if path not in written))
    return written


def by_the_check(
    checkout: Checkout, check: Callable[[], object], before: Entries, found: Entries, outputs: Collection[str]
) -> set[str]:
    """Pick the check's writes from the versions that were `found` after it had run on the versions in `before`.

    `outputs` are the files that the first check wrote. Their content may differ each time, as that of a log does.
    """
    known = set(found) if checkout.worktree else found.keys() & outputs  # no person works in a worktree
    if known == found.keys():
        return known
    written = written_again(checkout, check, before, found)
    return known | overlay.in_both(found, written)


def mark_as_outdated(checkout: Checkout, paths: Collection[str]) -> None:
    """Give these files an old date, or make would take them for up to date."""
    for path in paths:
        with suppress(OSError):
            os.utime(checkout.root / path, (1, 1), follow_symlinks=False)
