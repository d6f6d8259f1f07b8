"""A real Dask scheduler and its workers, with every port on loopback, and a HOME and a state folder of their own."""

import json
import subprocess
import sys

from tests.support import ROOT, Project, end_tree, wait_for

ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, base):
        self.machine = Project(base, git=False)
        self.machine.env["OPENAI_API_KEY"] = "the-key-of-the-workers-0123456789"
        self.machine.env["TMPDIR"] = str(base)
        self.machine.env["PYTHONPATH"] = str(ROOT / "src")  # several checkouts may share one installation
        self.workers = []
        found = base / "scheduler.json"
        self._dask("scheduler", "--port", "0", "--scheduler-file", found)
        wait_for(lambda: found.exists() and found.read_text().endswith("}"))
        self.address = json.loads(found.read_text())["address"]

    def _dask(self, command, *words):
        log = self.machine.cleanup.enter_context(open(self.machine.base / f"{command}-{len(self.workers)}.log", "w"))  # noqa: SIM115
        argv = [sys.executable, "-m", "dask", command, *map(str, words), *ON_LOOPBACK]
        process = subprocess.Popen(argv, cwd=self.machine.root, env=self.machine.env, stdout=log, stderr=log)
        self.machine.cleanup.callback(end_tree, process)
        return process

    def have_workers(self, count, slots=1):
        """Start as many as are missing, and wait for them."""
        while sum(worker.poll() is None for worker in self.workers) < count:
            spill = ("--local-directory", self.machine.base / "spill")
            self.workers.append(self._dask("worker", self.address, "--no-nanny", "--nthreads", slots, *spill))
        for number, worker in enumerate(self.workers):
            log = self.machine.base / f"worker-{number}.log"
            wait_for(lambda worker=worker, log=log: worker.poll() is not None or "Registered to" in log.read_text())

    def close(self):
        self.machine.cleanup.close()
