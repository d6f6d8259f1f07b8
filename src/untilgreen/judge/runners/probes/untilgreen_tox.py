"""Pass the request on to the commands of tox and nox, which give each command an environment of their own making."""

import os
import subprocess

FOLDER = globals()["FOLDER"]  # given by untilgreen_start.py


def has_the_request(env):
    return FOLDER in env.get("PYTHONPATH", "").split(os.pathsep)


def attach(module):
    start_process = subprocess.Popen.__init__

    def start_with_the_request(self, *args, **options):
        env = options.get("env")
        # A runner removes the request from os.environ, so a test that imports tox passes nothing on.
        if env is not None and has_the_request(os.environ) and not has_the_request(env):
            paths = filter(None, [FOLDER, env.get("PYTHONPATH")])
            options["env"] = dict(env, PYTHONPATH=os.pathsep.join(paths))
        start_process(self, *args, **options)

    subprocess.Popen.__init__ = start_with_the_request
