"""A user edits, commits, stashes and switches branch at random moments between rounds, and loses nothing.

The moments are the start and the end of each run of the check or the measure, the gap before a round, and pauses.
LOOP_TEST_USER_MOVES=200 plays more trials.
"""

import os
import re
from pathlib import Path
from random import Random

import pytest

from tests.checks.shops import stock
from untilgreen.core import Interrupted, Reply, Settings
from untilgreen.engine import Context, Plan, as_stop, loop, recovery, starting
from untilgreen.system import Checkout

TRIALS = int(os.environ.get("LOOP_TEST_USER_MOVES", 6))
FILES = {
    ".gitignore": "*.local\n",
    "verificar.sh": "#!/bin/sh\n[ ! -e tests/tax ] && [ ! -e tests/hidden ] || grep -qx price=121 app\n",
    "app": "price=100\ncost=50\n# end\n",
    "notes": "notes\n",
    "tests/old": "100\n",
}
STEADY = "sed -n 's/^cost=//p' app"
NOISY = f"echo >>../measured; echo $({STEADY}).$(($(wc -l <../measured) % 2))"
METHODS = {
    "red check": {"until": ("grep -qx price=121 app",), "commit": True},
    "new test": {"prompt": "Add the tax.", "check": "after", "commit": True, "hidden_tests": False},
    "tester": {"prompt": "Add the tax.", "check": "after", "commit": True, "agent_cmd": "echo 121 >tests/hidden"},
    "tests first": {"prompt": "Add the tax.", "test_first": True, "commit": True, "hidden_tests": False},
    "ratchet": {"minimize": STEADY, "commit": True},
    "noisy ratchet": {"minimize": NOISY},
}
EDITS = {
    "edit": "notes",
    "edit the agent's file": "app",
    "edit the check": "verificar.sh",
    "edit a test": "tests/old",
    "edit an ignored file": "settings.local",
}
MOVES = [*EDITS, "new file", "commit", "stash", "switch"]


class User:
    """Every edit adds a line that is written only once. Whatever happens, that line must stay where they put it."""

    def __init__(self, project, random):
        self.project = project
        self.random = random
        self.moves_left = 6
        self.history = []
        self.lines = []  # each with its file
        self.commits = []  # each with its branch

    def git(self, *args):
        """Git may refuse, as it does to switch over conflicting changes. The user then does without."""
        return self.project.run("git", *args).code == 0

    def maybe_move(self, chance=0.3):
        if self.moves_left and self.random.random() < chance:
            self.moves_left -= 1
            self.move(self.random.choice(MOVES))

    def move(self, move):
        self.history.append(move)
        number = len(self.history)
        if move in EDITS:
            self.write(EDITS[move])
        elif move == "new file":
            self.write(f"draft-{number}")
        elif move == "commit":
            self.write("notes")
            assert self.git("commit", "-qm", f"mine {number}", "notes")
            self.commits.append((self.project.git("branch", "--show-current"), self.project.git("rev-parse", "HEAD")))
        elif move == "stash":
            self.git("stash", "-q")
        else:
            self.git("switch", "-q", "other")

    def write(self, name):
        line = f"# mine {len(self.history)}."
        with open(self.project.root / name, "a") as file:
            print(line, file=file)
        self.lines.append((name, line))

    def go_back(self):
        if self.project.git("branch", "--show-current") != "main" and not self.git("switch", "-q", "main"):
            assert self.git("stash", "-q")
            assert self.git("switch", "-q", "main")

    def kept_versions(self, name):
        """The file on disk, and in the user's own stashes and commits. The loop's patches and copies do not count."""
        path = self.project.root / name
        versions = [path.read_text()] if path.exists() else []
        stashes = self.project.git("stash", "list", "--format=%H").split()
        for commit in [*stashes, *(commit for _, commit in self.commits)]:
            versions.append(self.project.run("git", "show", f"{commit}:{name}").out)
        return "".join(versions)

    def named_versions(self, name):
        """What a note points to. That is needed only if the user makes a file anew while a swap has removed it."""
        notes = "\n".join(note["text"] for note in self.project.records("note"))
        paths = re.findall(rf"the version from before the swap is (.*/{re.escape(name)})$", notes, re.MULTILINE)
        return "".join(Path(path).read_text() for path in paths)


def work(project, random, method, state):
    """Play the agent's round. It rewrites only its own lines."""
    if state.is_writing_tests:
        project.write("tests/tax", "121\n")
        return
    price, cost, rest = project.read("app").split("\n", 2)
    if "ratchet" in method:
        cost = f"cost={random.choice([50 - 10 * state.round, 60 + state.round])}"
        project.write(f"idea-{state.round}", "")
    else:
        price = "price=110" if method == "red check" and state.round == 1 else "price=121"
    if method == "new test":
        project.write("tests/tax", "121\n")
    project.write("app", f"{price}\n{cost}\n{rest}")
    if random.random() < 0.25:
        project.run("git", "commit", "-qm", "the agent's", "app")


def play(project, user, method):
    def opener(run, go):
        user.maybe_move()
        return loop.opening(run, go)

    settings = Settings(until=("./verificar.sh",), max=3).updated(METHODS[method])
    run = starting.start(Plan(settings, project.root), Context())
    for _ in range(4):
        while loop.next_round(run, opener):
            assert project.git("branch", "--show-current") == "main"
            work(project, user.random, method, run.state)
            run.end_round(Reply("ok"))
            if user.random.random() < 0.2:
                run.stop(as_stop(Interrupted()))
        assert run.state.ending.outcome not in ("internal_error", "tampered"), run.state.stop
        has_switched = project.git("branch", "--show-current") != "main"
        if run.state.is_final or not (has_switched or run.state.ending.outcome == "interrupted"):
            return
        user.maybe_move(chance=0.8)
        user.go_back()
        run = recovery.take_over(run.journal, Context())
        recovery.settings_on_resume(run, {})
        recovery.resume(run, {})
    run.stop(as_stop(Interrupted()))


@pytest.mark.parametrize("seed", range(TRIALS))
def test_the_user_loses_nothing(inside, monkeypatch, seed):
    project = stock(inside, FILES)
    project.git("switch", "-qc", "other")
    stock(project, {"theirs": "theirs\n", "verificar.sh": FILES["verificar.sh"] + "# theirs\n"})
    others_tip = project.git("rev-parse", "HEAD")
    project.git("switch", "-q", "main")
    user = User(project, Random(seed))
    spawn = Checkout.spawn

    def spawn_beside_the_user(checkout, command, *sinks):
        is_a_commit = command.argv[0] == "git"  # git's own locks keep the user out
        chance = 0 if is_a_commit or command.role == "agent" else 0.15
        user.maybe_move(chance)
        ended = spawn(checkout, command, *sinks)
        user.maybe_move(chance)
        return ended

    monkeypatch.setattr(Checkout, "spawn", spawn_beside_the_user)
    method = list(METHODS)[seed % len(METHODS)]
    play(project, user, method)

    story = (method, user.history)
    for name, line in user.lines:
        is_set_aside = name not in FILES and line in user.named_versions(name)
        assert line in user.kept_versions(name) or is_set_aside, (name, line, story)
    for branch, commit in user.commits:
        assert user.git("merge-base", "--is-ancestor", commit, branch), story
    assert project.git("log", "--format=%s", "--invert-grep", "--grep=^mine", f"{others_tip}..other") == "", story
    if project.git("branch", "--show-current") == "other":
        assert project.git("status", "--porcelain", "theirs") == "", story
        assert "# theirs" in project.read("verificar.sh"), story
    committed_by_the_loop = project.git("log", "--grep=^Run: ", "--format=", "--name-only", "main").split()
    assert not [name for name in committed_by_the_loop if name.startswith(("notes", "draft", "verif", "tests/old"))], (
        story
    )
