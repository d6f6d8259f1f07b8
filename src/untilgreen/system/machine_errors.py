"""Explain a failure that comes from the machine: a folder that is gone, a full disk, a file that cannot be used."""

import errno
import os
import shutil
from pathlib import Path

from untilgreen.system import places

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_NO_ROOM.append("Out of diskspace")  # git's wording


def trouble_with(error: Exception, record: Path | None, workspace: Path | None) -> str:
    """Describe the cause and the cure, or return "" if the machine is not to blame. `record` is the run's folder."""
    if record and not record.is_dir():
        return f"{record}, the record of this run, was deleted. Your files are as they were left. Start a new run."
    if record and workspace and not workspace.is_dir():
        return f"The workspace {workspace} was deleted. To have it back: loop restore {record.name} --to {workspace}"
    path = getattr(error, "filename", None)
    for cause in _NO_ROOM:
        if cause in str(error):
            return f"Cannot write {path or _fullest(workspace)}: {cause}. Free some space on that disk."
    if isinstance(error, OSError) and path:
        return f"Cannot use {path}: {error.strerror}. Put it back, or mend its permissions."
    return ""


def _fullest(workspace: Path | None) -> Path:
    """Guess where a write failed, if the error names no file: in the folder with the least free space."""
    folders = [folder for folder in (places.state_dir(), workspace, Path("/tmp")) if folder and folder.is_dir()]
    return min(folders, key=lambda folder: shutil.disk_usage(folder).free)
