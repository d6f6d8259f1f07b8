"""What the tests of faults share."""

import os

import pytest

from untilgreen.system.git.snapshot_scope import MOST_BYTES

FIX = "echo 121 >price"
TOO_LARGE = MOST_BYTES + 1
# A runner far cheaper than pytest, with its closing line.
RUNNER = '#!/bin/sh\ngrep -q 121 price && echo "2 passed in 0.1s" && exit\necho "1 failed, 1 passed in 0.1s"; exit 1\n'
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
as_a_user = pytest.mark.skipif(os.geteuid() == 0, reason="root can read every file")


def once(project, work, *flags):
    """Run one round, in which the agent does this work."""
    return project.loop("--max", 1, *flags, *project.scripted(work))


def shell(project, script):
    ran = project.run("sh", "-ec", script)
    assert ran.code == 0, ran


def resized(path, size):
    """A command that sets a file's size and writes nothing to the disk."""
    return f"dd if=/dev/null of={path} bs=1 seek={size} 2>/dev/null"


def repository(folder):
    """A command that makes a repository with a price and its test."""
    files = "mkdir tests; echo 100 >price; echo 121 >tests/price"
    return f"git init -q {folder}; (cd {folder}; {files}; git add .; git commit -qm files)"


def add_submodule(project):
    shell(project, f"{repository('../lib')}; git -c protocol.file.allow=always submodule -q add ../lib lib")
    project.commit()
