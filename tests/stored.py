"""Put a stored project and its state folder in place, as if they had been made here."""

import json
import os
import tarfile
import zlib

from tests.support import ROOT

SAMPLES = ROOT / "tests" / "samples"
MADE_IN = "/sample"
FILES_WITH_PATHS = ("runs/*/journal.jsonl", "worktrees/*/*/.git/config", "worktrees/*/*/.git/objects/info/alternates")


def unpack(project, name):
    with tarfile.open(SAMPLES / f"{name}.tar.gz") as sample:
        sample.extractall(project.base, filter="fully_trusted")
    for journal in project.state.glob("runs/*/journal.jsonl"):
        move_workspace(project, journal)
    for pattern in FILES_WITH_PATHS:
        for file in project.state.glob(pattern):
            text = moved(project, file.read_text())
            file.write_text(text)
    for entry in list(project.state.glob("worktrees/*/*/.git/*")):
        if entry.is_symlink():
            move_link(project, entry)
    for folder in list(project.state.glob(f"runs/*/sealed/*{MADE_IN}")):
        move_sealed_files(project, folder)


def moved(project, text):
    return text.replace(MADE_IN, str(project.base))


def move_workspace(project, journal):
    first_line = journal.read_text().partition("\n")[0]
    root = json.loads(first_line)["root"]
    workspace = project.state / "workspaces" / workspace_key(root)
    if workspace.exists():
        new_key = workspace_key(moved(project, root))
        workspace.rename(workspace.with_name(new_key))


def workspace_key(root):
    """The name of a workspace's folder. It is spelt out here, since a change to it would lose every stored run."""
    data = os.fsencode(root)
    name = os.path.basename(root)[:40]
    readable = "".join(char for char in name if char.isascii() and char.isalnum())
    return f"{readable}-{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def move_link(project, link):
    target = moved(project, os.readlink(link))
    link.unlink()
    link.symlink_to(target)


def move_sealed_files(project, folder):
    """A sealed file lies under the whole path that it is put back at."""
    new_folder = folder.parent / project.base.relative_to("/")
    new_folder.parent.mkdir(parents=True, exist_ok=True)
    folder.rename(new_folder)
