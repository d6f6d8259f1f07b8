"""A part is a value: another process can do it, knowing nothing else."""

import sys

import msgspec

from untilgreen.core import Settings
from untilgreen.core.flow.events import Node, PartEnded
from untilgreen.core.flow.state import Part
from untilgreen.flows.part_spec import PartSpec
from untilgreen.system import Journal

WORKER = """
import sys, msgspec
from untilgreen.core import Budget, Settings, Usage
from untilgreen.engine import Watcher
from untilgreen.flows.local import run_part
from untilgreen.flows.part_spec import PartSpec

class Link:
    part = "code"
    def record(self, event): print(type(event).__name__, file=sys.stderr)
    def budget(self): return Budget(Settings(), 0, Usage())
    def heed_stop(self): pass
    def watcher(self): return Watcher()

spec = msgspec.json.decode(sys.stdin.read(), type=PartSpec)
print(msgspec.json.encode(run_part(spec, Link())).decode())
"""


def test_a_part_sent_as_json_is_done_by_a_new_process(project, inside):
    settings = Settings("Make the file.", until=("./verificar.sh",), agent_cmd="touch done")
    root, base = str(project.root), project.git("rev-parse", "HEAD")
    spec = PartSpec(
        Node("code", "prompt"), Part(attempt="flow-1"), settings, (), "flow", root, root, base, root, settings
    )
    ran = project.run(sys.executable, "-c", WORKER, stdin=msgspec.json.encode(spec).decode())
    ended = msgspec.json.decode(ran.out, type=PartEnded)
    assert (ended.status, ended.outcome, ended.files_changed) == ("passed", "verified", ("done",))
    assert project.git("ls-tree", "--name-only", ended.branch).split() == ["done", "verificar.sh"]
    assert set(ran.err.split()) == {"PartRan"}
    assert not Journal("flow").path.exists()
