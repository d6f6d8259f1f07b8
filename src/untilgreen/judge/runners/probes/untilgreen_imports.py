"""In a worktree, report the modules that came from the user's checkout. This file must work on every Python 3."""

import atexit
import os
import sys

FOLDER = globals()["FOLDER"]


def folder_on_the_path(name, file):
    """Find the folder in which Python looked the module's top-level package up."""
    steps_up = name.count(".") + (2 if os.path.basename(file) == "__init__.py" else 1)
    for _ in range(steps_up):
        file = os.path.dirname(file)
    return file


def report(checkout):
    real_folders = {}
    lines = []
    for name, module in list(sys.modules.items()):
        try:
            file = object.__getattribute__(module, "__file__")  # a lazy module must stay unloaded
            folder, base = os.path.split(file)
        except Exception:
            continue
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder)
        file = os.path.join(real_folders[folder], base)
        if file.startswith(checkout + os.sep):
            lines.append(os.fsencode(file + "\t" + folder_on_the_path(name, file) + "\n"))
    if lines and os.path.isdir(FOLDER):
        with open(os.path.join(FOLDER, "imports"), "ab") as imports:
            imports.write(b"".join(lines))


def watch(checkout):
    atexit.register(report, checkout)
