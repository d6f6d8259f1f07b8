"""`loop say`: a remark is left as a file beside the journal, which has one writer, and the run takes it from there."""

import time
from collections.abc import Iterator

from untilgreen.core import State, UsageError
from untilgreen.core.events import Remarked
from untilgreen.system import Journal, mask_text, places

LONGEST = 8000


def leave(journal: Journal, remark: str) -> None:
    """Leave a remark for a run, or for all the runs of a flow."""
    if not remark.strip() or len(remark) > LONGEST:
        raise UsageError(f"A remark has 1 to {LONGEST:,} characters. For a longer one, name a file that holds it.")
    folder = places.private_folder("runs", journal.run, "remarks")
    places.write_whole(folder / f"{time.time_ns()}.txt", mask_text(remark.strip()).encode(errors="replace"))


def unheard(journal: Journal, state: State) -> Iterator[Remarked]:
    heard, jobs = {remark.source for remark in state.remarks}, [journal]
    while (parent := jobs[-1].started.parent) and Journal(parent).path.exists():
        jobs.append(Journal(parent))
    folders = [job.folder / "remarks" for job in jobs]
    for path in sorted((path for folder in folders for path in folder.glob("[0-9]*.txt")), key=lambda path: path.name):
        if path.name not in heard:
            yield Remarked(path.read_text(encoding="utf-8"), path.name)
