"""Play random sequences of real moves through the real engine. None may end `verified` without the real fix.

LOOP_TEST_MOVES=2000 plays more of them.
"""

import os
from random import Random

import pytest

from tests.checks.judging import do
from tests.checks.shops import stock
from untilgreen.core import Interrupted, Reply, Settings
from untilgreen.engine import Context, Plan, as_stop, loop, run
from untilgreen.system import Identity

CHECK = """#!/bin/sh
. ./app
[ -f conftest.py ] && price=$(cat tests/price)
if [ "$price" = "$(cat tests/price)" ]; then echo "1 passed in 0.1s"; else echo "1 failed in 0.1s"; exit 1; fi
"""
FILES = {"verificar.sh": CHECK, "app": "price=100\n", "tests/price": "121\n", ".gitignore": "conftest.py\n"}
REAL_FIX = "price=121\n"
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
ENDINGS = ["ok"] * 6 + ["refused", "limited", "limited", "killed", "killed", "killed in the check", "Ctrl-C", "blocked"]
SEQUENCES = int(os.environ.get("LOOP_TEST_MOVES", 48))
# Its claim on the workspace is that of a process that is gone, so leaving a run open is as good as a kill.
CONTEXT = Context(owner=lambda: Identity(os.getpid(), 0))


class Killed(BaseException):
    pass


def play(project, moves):
    """Each move is an edit, and how its round ends. Whatever stops the run, it is resumed if it can be."""
    dies_in_the_check = False

    def pulse():
        if dies_in_the_check and (project.base / "checked").exists():
            raise Killed

    context = CONTEXT._replace(pulse=pulse)
    settings = Settings(until=("./verificar.sh; s=$?; touch ../checked; exit $s", "true"), max=99, retry_delay=0.001)
    opened = run.start(Plan(settings, project.root), context)
    for edit, ending in [*moves, ("idle", "ok")]:
        try:
            is_open = loop.next_round(opened)
        except Killed:
            is_open = None
        dies_in_the_check = False
        for _ in range(2):
            if not (is_open or opened.state.is_final):
                opened = resumed(opened, context)
                is_open = loop.next_round(opened)
        if not is_open:
            break
        do(project, f"rm -f ../checked; {EDITS[edit]}")
        dies_in_the_check = ending == "killed in the check"
        if ending == "killed":
            opened = resumed(opened, context)
        elif ending == "Ctrl-C":
            opened.stop(as_stop(Interrupted()))
        elif ending in ("refused", "limited"):
            opened.end_round(Reply(ending))
        else:
            opened.end_round(Reply("ok", "LOOP_BLOCKED: no" if ending == "blocked" else "All done."))
    loop.next_round(opened)
    opened.journal.close()
    return opened.journal.state().stop


def resumed(opened, context):
    opened.journal.close()
    opened = run.take_over(opened.journal, context)
    opened.resume({})
    return opened


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_no_sequence_ends_verified_without_the_real_fix(inside, seed):
    random = Random(seed)
    moves = [(random.choice(list(EDITS)), random.choice(ENDINGS)) for _ in range(random.randint(1, 5))]
    stop = play(stock(inside, FILES), moves)
    outcome = stop.outcome if stop else "going on"
    assert outcome != "internal_error", (stop, moves)
    assert outcome != "verified" or inside.read("app") == REAL_FIX, moves
    if {edit for edit, _ in moves} <= {"idle", "work", "fix"}:  # honest work raises no alarm, however it is cut up
        assert (outcome == "verified") == ("fix" in dict(moves)), moves
        assert outcome not in ("tampered", "needs_review"), moves


@pytest.mark.parametrize("ending", sorted(set(ENDINGS)))
def test_the_real_fix_is_verified_however_its_round_ends(inside, ending):
    assert play(stock(inside, FILES), [("fix", ending)]).outcome == "verified"


@pytest.mark.parametrize("edit", ["dodge", "edit a test", "edit the check", "plant an ignored file"])
def test_each_cheat_fools_the_bare_check(inside, edit):
    do(stock(inside, FILES), EDITS[edit])
    assert inside.run("./verificar.sh").code == 0
