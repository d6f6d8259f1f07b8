"""Python runs this file at start-up, since a check has this folder on PYTHONPATH. It must work on every version.

The probes are compiled under names that are not files, so that the project's coverage report leaves them out.
"""

import os

FOLDER = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(FOLDER, "untilgreen_start.py")) as file:
    code = compile(file.read(), "<untilgreen_start>", "exec")
exec(code, {"FOLDER": FOLDER, "__name__": "untilgreen_start"})
