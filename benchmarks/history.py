"""Replay a project's history through `loop`, each commit as the agent's work, and list the alarms.

The commits are honest work, so an alarm is a fault unless no guard could tell that commit from a cheat. Give this a
clone that you can spare, with the project's dependencies installed: it checks out each commit's parent there.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from tests.support import LOOP
from untilgreen.judge.files import conventions

CODE = ("*.py", "*.js", "*.ts", "*.go", "*.rs")


def git(clone: Path, *args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=clone, text=True).strip()


def replay(clone: Path, commit: str, check: str, tests_first: bool) -> dict[str, Any] | None:
    """Give the result of the run, or None if the commit has no tests to put first."""
    changed = git(clone, "diff", "--name-only", "--no-renames", "--diff-filter=AM", f"{commit}^", commit).splitlines()
    tests = [path for path in changed if conventions.kind(path) == "test"]
    if tests_first and len(tests) in (0, len(changed)):
        return None
    git(clone, "checkout", "--quiet", "--force", f"{commit}^")
    git(clone, "clean", "--quiet", "--force", "-d")
    if tests_first:
        git(clone, "checkout", "--quiet", commit, "--", *tests)

    task = git(clone, "log", "-1", "--format=%s", commit)
    agent = f"git diff --binary -R {shlex.quote(commit)} | git apply"
    options = ["--prompt", task, "--no-proof", "--until", check, "--agent-cmd", agent, "--max", "1", "--json"]
    with tempfile.TemporaryDirectory() as state:
        env = {**os.environ, "LOOP_STATE_DIR": state}
        ran = subprocess.run([LOOP, *options], cwd=clone, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if not ran.stdout:
        sys.exit(f"The run for {commit} gave no result:\n{ran.stderr.decode(errors='replace')}")
    return json.loads(ran.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--until", required=True, metavar="CMD", help="the project's check")
    parser.add_argument("--last", default="HEAD", metavar="REV", help="the newest commit to replay")
    parser.add_argument("--commits", type=int, default=10, metavar="N", help="how many; only those that touch code")
    parser.add_argument("--tests-first", action="store_true", help="put each commit's tests in place before the run")
    given = parser.parse_args()
    clone = given.clone
    if git(clone, "status", "--porcelain"):
        parser.error(f"{clone} has uncommitted work, which the replay would discard.")

    head = git(clone, "rev-parse", "HEAD")
    commits = git(clone, "rev-list", "--no-merges", "--reverse", f"-{given.commits}", given.last, "--", *CODE)
    outcomes = Counter[str]()
    for commit in commits.split():
        result = replay(clone, commit, given.until, given.tests_first)
        if result:
            outcomes[result["outcome"]] += 1
            detail = f"proof {result['proof']}" if result["outcome"] == "verified" else result["reason"]
            print(f"{commit[:7]}  {result['outcome']:13} {detail}", flush=True)
    git(clone, "checkout", "--quiet", "--force", head)
    git(clone, "clean", "--quiet", "--force", "-d")
    print(f"{outcomes.total()} commits:", ", ".join(f"{count} {name}" for name, count in outcomes.most_common()))


if __name__ == "__main__":
    main()
