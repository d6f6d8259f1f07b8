"""What the benchmarks share: a figure with its target, a scratch project, and taking turns."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tests.support import CHECK, LOOP, Project

INSTANT_AGENT = "echo $LOOP_ROUND > work"


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    detail: str  # both sides of the comparison
    at_most: float | None = None
    at_least: float | None = None

    @property
    def holds(self) -> bool:
        return self.value <= self.at_most if self.at_most else self.value >= (self.at_least or 0)

    def __str__(self) -> str:
        target = "no target"
        if self.at_most:
            target = f"at most {self.at_most:g}"
        elif self.at_least:
            target = f"at least {self.at_least:g}"
        return f"{'ok  ' if self.holds else 'MISS'} {self.name}: {self.value:.3g} {self.unit}, {target} ({self.detail})"


def ratio(name: str, ours: float, baseline: float, **target: float) -> Figure:
    """Of two times in seconds."""
    return Figure(name, ours / baseline, "times", f"{ours * 1000:,.1f} ms against {baseline * 1000:,.1f} ms", **target)


@contextmanager
def repository(files: int = 10) -> Iterator[Project]:
    """A committed project with a clean environment, whose ./verificar.sh is red until `done` exists."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        project = Project(Path(scratch))
        project.git("config", "gc.auto", "0")
        project.write("verificar.sh", CHECK)
        for number in range(files - 1):
            folder, stem = ("tests", "test_") if number % 10 == 0 else ("src", "module_")
            project.write(f"{folder}/part_{number // 100}/{stem}{number}.py", f"value = {number}\n" * 40)
        time.sleep(1.1)  # git reads again, each time, a file that is as young as its index
        project.commit()
        with project.cleanup:
            yield project


def seconds(project: Project, *argv: object, expect: int = 0, stdin: str = "") -> float:
    started = time.perf_counter()
    ran = subprocess.run(
        [*map(str, argv)], cwd=project.root, env=project.env, input=stdin.encode(), capture_output=True
    )
    elapsed = time.perf_counter() - started
    if ran.returncode != expect:
        raise RuntimeError(f"{argv} exited with {ran.returncode}: {ran.stderr.decode()[-2000:]}")
    return elapsed


def in_turns(repeats: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each, after a warm-up. They take turns, so that the machine's moods hit all alike."""
    turns = [[measure() for measure in measures] for _ in range(repeats + 1)]
    return [statistics.median(column) for column in zip(*turns[1:], strict=True)]


def round_times(project: Project, *command: object) -> list[float]:
    """From the start of each round to the start of the next, in a run that ends at its cap."""
    seconds(project, LOOP, *command, expect=1)
    return [after["time"] - before["time"] for before, after in pairwise(project.records("round_started"))]


def hook_event(project: Project, kind: str) -> float:
    """The time of one event of Claude Code's, after a turn that changed a file and was billed."""
    transcript = project.base / "transcript.jsonl"
    if kind == "Stop":
        project.write("work", f"{time.time()}\n")
        usage = {"input_tokens": 600, "output_tokens": 50}
        message = {"id": f"message-{time.time()}", "model": "claude-sonnet-4-6", "usage": usage}
        with open(transcript, "a") as file:
            print(json.dumps({"type": "assistant", "message": message}, separators=(",", ":")), file=file)
    event = {"hook_event_name": kind, "session_id": "one", "cwd": str(project.root), "prompt": "Do the work."}
    event.update(transcript_path=str(transcript), last_assistant_message="All done.")
    return seconds(project, LOOP, "hook", "claude", "--until=./verificar.sh", "--max=5000", stdin=json.dumps(event))


def require_rounds(project: Project, count: int) -> None:
    """A hook exits 0 whatever happens, so ask the journal whether it did the work."""
    if len(project.records("worked")) != count or len(project.records("usage")) != count:
        raise RuntimeError(f"The hook did not count and check {count} rounds: {project.records()[-3:]}")
