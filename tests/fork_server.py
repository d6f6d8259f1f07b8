"""Run `loop` in a fork of a process that has loaded it already: loading is most of a short command's time.

The command has its own session, environment, folder and pipes, as after bin/loop. Its parent is the server, which
lasts as a hook's host would. The real hosts, loop.sh and every test that signals a run go through bin/loop itself.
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

LOADED_ON_USE = ("pathspec", "markdown_it.tree", "genai_prices.data")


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
    """Start each command, and tell its caller the pid and then the exit code."""
    from untilgreen.cli import main

    for name in LOADED_ON_USE:
        importlib.import_module(name)
    requests, callers = socket.socket(fileno=os.dup(0)), {}
    signal.signal(signal.SIGCHLD, lambda *_: _report_the_ended(callers))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])  # until its caller is noted
        line, *streams = descriptors
        talk = socket.socket(fileno=line).makefile("rw")
        command = json.loads(talk.readline())
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            _become(main.main, streams, *command)
        for descriptor in streams:
            os.close(descriptor)
        callers[pid] = talk
        print(pid, file=talk, flush=True)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


def _report_the_ended(callers):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with suppress(OSError), callers.pop(ended[0]) as talk:
                print(os.waitstatus_to_exitcode(ended[1]), file=talk, flush=True)


def _become(main, streams, argv, cwd, env):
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
