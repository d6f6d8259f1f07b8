"""Run `loop` in a fork of a process that has loaded it already: loading is most of a short command's time.

The command has its own session, environment, folder and pipes, as after bin/loop. Hooks, loop.sh and every
test that signals a run still go through bin/loop itself.
"""

import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache


@cache
def _server(python):
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, subprocess.Popen([python, "-I", __file__], env={}, stdin=theirs, start_new_session=True)


def run(python, argv, cwd, env, stdin):
    """Returns the exit code, stdout and stderr."""
    (line, their_line), (theirs_in, ours_in), *outputs = socket.socketpair(), os.pipe(), os.pipe(), os.pipe()
    theirs = [their_line.detach(), theirs_in, *(writing for _, writing in outputs)]
    socket.send_fds(_server(python)[0], [b"."], theirs)
    for descriptor in theirs:
        os.close(descriptor)
    line.settimeout(180)
    with line, line.makefile("rw") as talk, ThreadPoolExecutor() as pool:
        print(json.dumps([argv, str(cwd), env]), file=talk, flush=True)
        pid = int(talk.readline())
        pool.submit(_write, ours_in, stdin or "")
        printed = [pool.submit(_read, reading) for reading, _ in outputs]
        try:
            return int(talk.readline()), *(output.result(180) for output in printed)
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w") as pipe:
        pipe.write(text)


def _read(descriptor):
    with open(descriptor, errors="replace") as pipe:
        return pipe.read()


def _serve():
    from untilgreen.cli import common, main

    for name in (*common.COMMANDS.values(), "charset_normalizer", "pathspec"):
        importlib.import_module(name)
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _attend(main.main, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _attend(main, line, *streams):
    """Start the command, and tell the caller its pid and then its exit code."""
    with socket.socket(fileno=line) as caller, caller.makefile("rw") as talk:
        argv, cwd, env = json.loads(talk.readline())
        if pid := os.fork():
            for descriptor in streams:
                os.close(descriptor)
            print(pid, file=talk, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=talk, flush=True)
            os._exit(0)
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin, sys.stdout, sys.stderr = (open(number, mode, closefd=False) for number, mode in enumerate("rww"))  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env, PWD=cwd)
    sys.argv = argv
    main()


if __name__ == "__main__":
    _serve()
