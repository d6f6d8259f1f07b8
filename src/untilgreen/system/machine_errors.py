"""Explain a failure that comes from the machine: a folder that is gone, a full disk, a file that cannot be used."""

import errno
import os
import shutil
from pathlib import Path

from untilgreen.system import places

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_GITS_NO_ROOM = "Out of diskspace"


def trouble_with(error: Exception, record: Path | None, workspace: Path | None) -> str:
    """Name the cause and the cure, or nothing if the machine is not to blame. `record` is the folder of the run."""
    if record and not record.is_dir():
        return f"{record}, the record of this run, was deleted. Your files are as they were left. Start a new run."
    if record and workspace and not workspace.is_dir():
        return f"The workspace {workspace} was deleted. To have it back: loop restore {record.name} --to {workspace}"
    path = getattr(error, "filename", None)
    if cause := next((words for words in (*_NO_ROOM, _GITS_NO_ROOM) if words in str(error)), None):
        return f"Cannot write {path or _fullest(workspace)}: {cause}. Free some space on that disk."
    if isinstance(error, OSError) and path:
        return f"Cannot use {path}: {error.strerror}. Put it back, or mend its permissions."
    return ""


def _fullest(workspace: Path | None) -> Path:
    """Find where a write failed that named no file."""
    folders = [folder for folder in (places.state_dir(), workspace, Path("/tmp")) if folder and folder.is_dir()]
    return min(folders, key=lambda folder: shutil.disk_usage(folder).free)
