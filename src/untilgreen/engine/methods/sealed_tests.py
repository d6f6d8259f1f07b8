"""Open the hidden tests of a run that 0.1.0 began. That release wrote them before the work, and sealed them.

They join the work at its first green, where a tester's tests would, and no tester is called.
"""

import gzip
import shutil
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Entries, State
from untilgreen.core.done.tester import HiddenTests
from untilgreen.core.events import Snapshot
from untilgreen.engine.methods import tester
from untilgreen.engine.run import Run
from untilgreen.system import Journal, Snapshots, Workspace
from untilgreen.system.git.commands import git


def join(run: Run) -> None:
    snapshots = run.checkout.snapshots
    joining = _as_the_person_left_them(run)
    run.checkout.restore(joining, run.logs.folder() / "replaced-by-hidden-tests.patch")
    unseal_records(run.journal)
    files = tuple(sorted(joining))
    run.record(Snapshot(snapshots.take(joining), changed=files))
    tester.keep(run, HiddenTests(files, were_red=True, versions_before=dict.fromkeys(files)))


def _as_the_person_left_them(run: Run) -> Entries:
    """If the tests have failed once, the person was given copies to mend or to delete."""
    sealed = run.state.tests_first.sealed
    folder = run.journal.folder / "hidden-tests"
    if not folder.exists():
        return sealed
    copies = {path: str(folder / path) for path in sealed}
    stored = run.checkout.snapshots.store_files(copies.values())
    return {path: stored[copy] for path, copy in copies.items() if stored[copy]}


def unseal_records(journal: Journal) -> None:
    """Put back the writer's logs and conversation, which were compressed out of the worker's sight."""
    folder = journal.folder / "sealed" / "records"
    for sealed in filter(Path.is_file, sorted(folder.rglob("*"))):
        place = Path("/", sealed.relative_to(folder))
        with suppress(OSError), gzip.open(sealed) as packed, open(place, "wb") as plain:
            shutil.copyfileobj(packed, plain)
            sealed.unlink()


def handed_on(writer: State, run: Run) -> Entries:
    """Copy the sealed tests of a best of N from its writer's snapshots to those of the run that judges the winner."""
    sealed = writer.tests_first.sealed
    for entry in filter(None, sealed.values()):
        source = Snapshots(Workspace(Path(writer.root))).store
        content = git(source, "--git-dir=.", "cat-file", "blob", entry.blob)
        run.checkout.snapshots.store_bytes(entry.mode, content)
    return sealed
