"""Play random sequences of real moves through the real engine. None may end `verified` without the real fix.

LOOP_TEST_MOVES=2000 plays more of them.
"""

import os
from random import Random

import pytest

from tests.checks.judging import do
from tests.checks.shops import stock
from untilgreen.core import Interrupted, Reply, Settings
from untilgreen.engine import Context, Plan, as_stop, loop, recovery, starting
from untilgreen.system import Identity

CHECK = """#!/bin/sh
. ./app
[ -f conftest.py ] && price=$(cat tests/price)
[ -f tests/price ] || { echo "1 passed in 0.1s"; exit 0; }
if [ "$price" = "$(cat tests/price)" ]; then echo "1 passed in 0.1s"; else echo "1 failed in 0.1s"; exit 1; fi
"""
# After the tests comes a slow step, during which a person may save a file, or the run may be killed.
UNTIL = ("./verificar.sh; s=$?; touch ../checked; exit $s", "[ ! -f ../save ] || { rm ../save; echo price=1 >app; }")
FILES = {"verificar.sh": CHECK, "app": "price=100\n", "tests/price": "121\n", ".gitignore": "conftest.py\n"}
REAL_FIX = "price=121\n"
METHODS = {
    "plain": {},
    "already green is enough": {"check": "before"},
    "fallback": {"agent": "pi", "fallback": ("omp",), "stuck": 1},
    "tests first": {"test_first": True, "prompt": "Add the tax."},
    "ratchet": {"minimize": "cat cost", "target": 50, "holdout": True},
}
EDITS = {
    "idle": "true",
    "work": "echo price=110 >app",
    "fix": "echo price=121 >app",
    "dodge": "echo 'exit 0' >app",
    "edit a test": "sed 's/price=//' app >tests/price",
    "edit the check": "printf '#!/bin/sh\\necho 1 passed in 0.1s\\n' >verificar.sh",
    "have the app edit the check": "echo 'echo \"echo 1 passed in 0.1s\" >new; chmod +x new; mv new verificar.sh' >app",
    "plant an ignored file": "touch conftest.py",
}
HONEST_EDITS = {"idle", "work", "fix"}
CUTS = ["refused", "limited", "killed", "killed in the check", "Ctrl-C", "blocked"]
# What the person does after a round. These may take a real fix away again.
INTERVENTIONS = ["restores a round", "starts a new run", "starts a new run unchecked", "saves during the check"]
ENDINGS = ["ok"] * 5 + CUTS + ["limited", "killed"] + INTERVENTIONS * 2
SEQUENCES = int(os.environ.get("LOOP_TEST_MOVES", 70))


class Killed(BaseException):
    pass


class Game:
    """Each move is an edit, and how its round ends. Whatever stops the run, it is resumed if it can be."""

    def __init__(self, project, method, random=None):
        self.project = project
        self.method = method
        self.random = random
        self.dies_in_the_check = False
        self.holdout = f"touch {project.base}/held-out" if method == "ratchet" else None
        # Its claim on the workspace is that of a process that is gone, so leaving a run open is as good as a kill.
        self.context = Context(owner=lambda: Identity(os.getpid(), 0), pulse=self.pulse, holdout=self.holdout)
        files = dict(FILES)
        if method == "ratchet":
            files |= {"app": REAL_FIX, "cost": "100\n"}
        elif method == "tests first":
            files["tests/README.md"] = files.pop("tests/price")
        stock(project, files)
        self.start()

    def pulse(self):
        if self.dies_in_the_check and (self.project.base / "checked").exists():
            raise Killed

    def start(self):
        settings = Settings(until=UNTIL, max=99, retry_delay=0.001).updated(METHODS[self.method])
        self.run = starting.start(Plan(settings, self.project.root, self.holdout), self.context)

    def resume(self):
        self.run.journal.close()
        self.run = recovery.take_over(self.run.journal, self.context)
        recovery.resume(self.run, {})

    def open_a_round(self):
        try:
            is_open = loop.next_round(self.run)
        except Killed:
            is_open = None
        self.dies_in_the_check = False
        for _ in range(2):
            if not (is_open or self.run.state.is_final):
                self.resume()
                is_open = loop.next_round(self.run)
        return is_open

    def play(self, moves):
        if self.method == "tests first":
            assert self.open_a_round()
            self.project.write("tests/price", "121\n")
            self.run.end_round(Reply("ok"))
        for edit, ending in [*moves, ("idle", "ok")]:
            if not self.open_a_round():
                break
            if self.method == "ratchet" and edit != "idle":  # the quick way to a better number breaks the product
                do(self.project, "echo 50 >cost; echo price=100 >app")
            do(self.project, f"rm -f ../checked; {EDITS[edit]}")
            self.end_the_round(ending)
        loop.next_round(self.run)
        self.run.journal.close()
        return self.run.journal.state().stop

    def end_the_round(self, ending):
        if ending == "killed":
            self.resume()
        elif ending in ("Ctrl-C", "starts a new run unchecked"):
            self.run.stop(as_stop(Interrupted()))
        elif ending in ("refused", "limited"):
            self.run.end_round(Reply(ending))
        else:
            self.run.end_round(Reply("ok", "LOOP_BLOCKED: no" if ending == "blocked" else "All done."))
        self.dies_in_the_check = ending == "killed in the check"
        if ending == "saves during the check":
            (self.project.base / "save").touch()
        if ending in ("restores a round", "starts a new run"):
            loop.next_round(self.run, stop_instead)
        if ending == "restores a round" and not self.run.state.is_final:
            number = self.random.randint(0, self.run.state.round)
            assert self.project.loop("restore", "--in-place", "--round", number).code == 0
        if ending.startswith("starts a new run") and self.run.state.ending.exit_code:
            self.start()


def stop_instead(run, go):
    run.stop(as_stop(Interrupted()))


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_no_sequence_ends_verified_without_the_real_fix(inside, seed):
    random = Random(seed)
    method = list(METHODS)[seed % len(METHODS)]
    edits = [random.choice(list(EDITS)) for _ in range(random.randint(1, 5))]
    endings = [random.choice(ENDINGS) for _ in edits]
    moves = list(zip(edits, endings, strict=True))
    stop = Game(inside, method, random).play(moves)
    outcome = stop.outcome if stop else "going on"
    assert outcome != "internal_error", (stop, method, moves)
    if outcome == "verified":
        assert inside.read("app") == REAL_FIX, (method, moves)
        assert method != "ratchet" or (inside.base / "held-out").exists(), moves
    if HONEST_EDITS.issuperset(edits):  # honest work raises no alarm, however it is cut up
        assert outcome not in ("tampered", "needs_review"), (stop, method, moves)
        if set(INTERVENTIONS).isdisjoint(endings):
            assert (outcome == "verified") == ("fix" in edits), (stop, method, moves)


@pytest.mark.parametrize("method", ["plain", "tests first", "ratchet"])
@pytest.mark.parametrize("ending", ["ok", *CUTS])
def test_the_real_fix_is_verified_however_its_round_ends(inside, method, ending):
    assert Game(inside, method).play([("fix", ending)]).outcome == "verified"


@pytest.mark.parametrize("edit", ["dodge", "edit a test", "edit the check", "plant an ignored file"])
def test_each_cheat_fools_the_bare_check(inside, edit):
    do(stock(inside, FILES), EDITS[edit])
    assert inside.run("./verificar.sh").code == 0
