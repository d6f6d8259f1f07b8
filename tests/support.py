"""A scratch project with its own HOME and a clean environment, and the means to run `loop` in it."""

import json
import os
import re
import subprocess
import sys
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests import fork_server

ROOT = Path(__file__).resolve().parent.parent
LOOP = ROOT / "bin" / "loop"
AGENT_BIN = ROOT / "tests" / "real_agents" / "node_modules" / ".bin"
CACHE = AGENT_BIN.parent / ".cache"
QUICK_BIN = CACHE / "bin"  # launchers of the pinned pi and omp, which quick_starts.py writes
# It imports this checkout's source, and several checkouts may share one installation of the agents.
QUICK_VENV = CACHE / f"venv-{zlib.crc32(bytes(ROOT)):08x}"
# Red until the file `done` exists.
CHECK = '#!/bin/sh\n[ -f done ] && exit 0\necho "FAIL: done is missing"\nexit 1\n'
OUR_TRACEBACK = re.compile(r'^  File ".*/untilgreen/', re.MULTILINE)  # a check's own may be shown


class Ran:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err
        self.text = out + err
        assert not OUR_TRACEBACK.search(err), err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def ending(self):
        """Exit code, outcome and rounds."""
        assert self.out, self.err
        return self.code, self.json["outcome"], self.json["rounds"]

    def __repr__(self):
        return f"exit {self.code}\n{self.out}\n{self.err}"


class Project:
    def __init__(self, base, name="project", git=True):
        self.base, self.root, self.home, self.state = base, base / name, base / "home", base / "state"
        self.cleanup = ExitStack()
        for folder in (self.root, self.home):
            folder.mkdir(parents=True, exist_ok=True)
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Tests\nemail = tests@example.invalid\n[init]\ndefaultBranch = main\n"
            "[maintenance]\nauto = false\n"  # or each commit starts another git
        )
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:{QUICK_BIN}:{AGENT_BIN}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "LOOP_STATE_DIR": str(self.state),
            "LOOP_VENV": sys.prefix,
        }
        if git:
            self.git("init", "-q")

    def write(self, name, content):
        """Scripts, known by their first line, are made executable."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def git(self, *args):
        ran = self.run("git", *args)
        assert ran.code == 0, ran
        return ran.out.strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "work", "--allow-empty")

    def start(self, *argv, cwd=".", env=None, stdin=subprocess.DEVNULL):
        process = subprocess.Popen(
            [str(word) for word in argv],
            cwd=self.root / cwd,
            env={**self.env, **(env or {})},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self.cleanup.callback(end_tree, process)
        return process

    def run(self, *argv, stdin=None, **options):
        return finish(self.start(*argv, stdin=subprocess.PIPE, **options), stdin)

    def loop(self, *args, cwd=".", env=None, stdin=None):
        env = {**self.env, **(env or {})}
        sets_up_the_start = any(name.startswith(("LD_", "LC_", "PYTHON", "TZ")) for name in env)  # a fork misses those
        if sets_up_the_start or env.get("LOOP_VENV") != str(QUICK_VENV):
            return self.run(LOOP, *args, cwd=cwd, env=env, stdin=stdin)
        argv, env = [str(word) for word in (LOOP, *args)], {name: str(value) for name, value in env.items()}
        return Ran(*fork_server.run(QUICK_VENV / "bin" / "python", argv, self.root / cwd, env, stdin))

    def scripted(self, *rounds):
        """Arguments for a shell agent that runs one snippet a round (the last repeats) and keeps its messages.

        As a tester it adds nothing and gives no verdict. tests/proof/shop.py has an agent that plays the tester too.
        """
        cases = "".join(f"{'*' if n == len(rounds) else n})\n{code}\n;;\n" for n, code in enumerate(rounds, 1))
        script = self.base / "agent.sh"
        script.write_text(
            "message=$(cat; echo .)\ncase $message in 'You are the tester'*) exit 0 ;; esac\n"
            f'printf %s "${{message%.}}" >"{self.base}/message-$LOOP_ROUND"\necho "$LOOP_ROUND" >>"{self.base}/calls"\n'
            f"case $LOOP_ROUND in\n{cases}esac\n"
        )
        return ["--agent-cmd", f'sh "{script}"', "--json"]

    def calls(self):
        """The round of each call of the scripted agent."""
        path = self.base / "calls"
        return [int(n) for n in path.read_text().split()] if path.exists() else []

    def message(self, round_number):
        return (self.base / f"message-{round_number}").read_text()

    def model(self, agent, steps, **options):
        """Start a scripted model on loopback and point `agent` at it."""
        from untilgreen.replay import homes
        from untilgreen.replay.server import ReplayServer

        server = self.cleanup.enter_context(ReplayServer(steps, **options))
        self.env.update(homes.prepare(agent, self.home, server.url))
        return server

    def run_folder(self):
        return max(self.state.glob("runs/*/journal.jsonl"), key=lambda path: path.stat().st_mtime_ns).parent

    def records(self, kind=None):
        lines = (self.run_folder() / "journal.jsonl").read_text().split("\n")[:-1]
        return [record for record in map(json.loads, lines) if kind in (None, record["type"])]


def recorded_output_tokens(project):
    """The output tokens that the project's only run or flow has recorded so far."""
    run = min(path.parent.name for path in project.state.glob("runs/*/journal.jsonl"))  # a flow, before its parts
    lines = (project.state / "runs" / run / "journal.jsonl").read_text().split("\n")[:-1]
    return sum(record["usage"]["output"] or 0 for record in map(json.loads, lines) if record["type"] == "usage")


def finish(process, stdin=None):
    out, err = process.communicate(stdin, timeout=180)
    return Ran(process.returncode, out, err)


def end_tree(process):
    """End a process that a test started, with its descendants."""
    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        process.kill()
        process.wait()


def wait_for(condition, seconds=90, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited thing never happened"
        time.sleep(pause)
    return value


def pid_in(path):
    """Wait for a process to write its pid there."""
    return int(wait_for(lambda: os.path.exists(path) and Path(path).read_text().strip()))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
