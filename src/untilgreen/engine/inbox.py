"""`loop say`: a remark is left as a file beside the journal, which has one writer, and the run takes it from there."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from untilgreen.core import UsageError
from untilgreen.core.events import Remarked
from untilgreen.system import Journal, mask_text, places

LONGEST = 8000


def leave(journal: Journal, remark: str) -> None:
    """Leave a remark for a run, or for all the runs of a flow."""
    if not remark.strip() or len(remark) > LONGEST:
        raise UsageError(f"A remark has 1 to {LONGEST:,} characters. For a longer one, name a file that holds it.")
    folder = places.private_folder("runs", journal.run, "remarks")
    masked = mask_text(remark.strip())
    places.write_whole(folder / f"{time.time_ns()}.txt", masked.encode(errors="replace"))


def unread(journal: Journal, read: Iterable[Remarked]) -> Iterator[Remarked]:
    """Give the remarks for this job and for the flows that it is a part of, oldest first, unless they are `read`."""
    known = {remark.source for remark in read}
    files: list[Path] = []
    for job in _with_its_flows(journal):
        files += (job.folder / "remarks").glob("[0-9]*.txt")
    for file in sorted(files, key=lambda file: file.name):
        if file.name not in known:
            yield Remarked(file.read_text(encoding="utf-8"), file.name)


def _with_its_flows(journal: Journal) -> Iterator[Journal]:
    yield journal
    parent = journal.started.parent
    if parent and Journal(parent).path.exists():  # on a cluster's worker it does not
        yield from _with_its_flows(Journal(parent))
