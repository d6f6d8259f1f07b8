"""The GitHub Action's step: turn its inputs into a `loop` command, then write outputs, summary and report."""

import glob
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from untilgreen.core.errors import UsageError
from untilgreen.core.options import values
from untilgreen.core.text import clip, one_line
from untilgreen.system import places
from untilgreen.system.journal import Journal
from untilgreen.system.secrets import is_model_key, mask
from untilgreen.views import annotations
from untilgreen.views.document import Code, Section, as_markdown, safe
from untilgreen.views.terminal import say

COMMANDS = ("run", "audit", "verify", "tasks", "graph", "compare", "report")
NO_DETAILS = "The log says why."


def take_inputs() -> dict[str, str]:
    """Move the action's inputs out of the environment, where the agent could read the hold-out."""
    inputs = {}
    for variable in list(os.environ):
        if variable.startswith("LOOP_INPUT_"):
            name = variable.removeprefix("LOOP_INPUT_").lower().replace("_", "-")
            inputs[name] = os.environ.pop(variable).strip()
    return inputs


def take_github_files() -> dict[str, str]:
    """Move the paths of GitHub's command files out of the environment: a check must not write outputs or a summary."""
    names = ("OUTPUT", "STEP_SUMMARY", "ENV", "PATH", "STATE")
    return {name: os.environ.pop(f"GITHUB_{name}", "") for name in names}


INPUTS = take_inputs()
GITHUB_FILES = take_github_files()


def loop(*args: str) -> tuple[int, str]:
    """Run `loop`, and return its exit code and stdout. A cancelled job's signal is passed on, for a clean stop."""
    process = subprocess.Popen([places.launcher(), *args], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: process.send_signal(received))
    output = process.communicate()[0].decode(errors="replace")
    if process.returncode < 0:  # killed by that signal
        return 128 - process.returncode, output
    return process.returncode, output


def chosen(name: str, *choices: str) -> str:
    value = INPUTS.get(name, "")
    try:
        return values.choice(*choices)(value)
    except ValueError as expected:
        raise UsageError(f"The input {name} takes {expected}, not '{one_line(value, 60)}'.") from None


def arguments() -> tuple[list[str], list[str]]:
    """Return the command's own arguments, and the agent's arguments, which start with `--`."""
    try:
        words = shlex.split(INPUTS.get("args", ""))
    except ValueError as error:
        raise UsageError(f"The input args cannot be split into words: {error}. Check its quotes.") from None
    checks = INPUTS.get("until", "").splitlines()
    own = [f"--until={check}" for check in checks if check.strip()]
    for name in ("prompt", "agent", "model", "max", "max-cost", "holdout"):
        if INPUTS.get(name):
            own.append(f"--{name}={INPUTS[name]}")
    end = words.index("--") if "--" in words else len(words)
    return [*own, *words[:end]], words[end:]


def notice(folder: Path, outcome: str, said: str) -> dict[str, Any]:
    """Write the report of a command that recorded no run, and return its result object."""
    document = Section(f"untilgreen: {outcome}", [Code(clip(safe(said), 100_000))])
    (folder / "report.md").write_text(as_markdown(document) + "\n", encoding="utf-8")
    return {"outcome": outcome}


def write_reports(folder: Path, sources: list[str]) -> None:
    for ending in ("html", "md", "json", "xml"):
        code, _ = loop("report", *sources, f"--output={folder}/report.{ending}")
        if code:
            raise UsageError("No report could be made. The log says why.")


def perform(folder: Path) -> tuple[int, dict[str, Any]]:
    """Run the chosen command, and write its reports into the folder. Return the exit code and the result object."""
    command = chosen("command", *COMMANDS)
    own, for_agent = arguments()
    report_flags = []
    for name in ("with-streams", "with-holdout"):
        if chosen(name, "true", "false") == "true":
            report_flags.append(f"--{name}")
    if command == "verify":
        return verify(folder, own)
    if command == "report":
        return report(folder, own, report_flags)
    if command == "audit" and (target := os.environ.get("GITHUB_BASE_REF")):  # a --base in `args` overrides this
        own.insert(0, f"--base=origin/{target}")
    # Our flags come last, so that no argument of the user's can override them.
    code, said = loop(command, *own, "--hide-keys", "--json", *for_agent)
    result = json.loads(said) if said.startswith("{") else {}
    if not result.get("run"):
        outcome = result.get("outcome") or ("internal_error" if code else "not_run")
        return code, notice(folder, outcome, result.get("reason") or said or NO_DETAILS)
    journal = Journal(result["run"])
    journal.learn_secrets()
    (folder / "journal.jsonl").write_bytes(mask(journal.path.read_bytes()))  # it has the commands as they were typed
    write_reports(folder, [result["run"], *report_flags])
    if command == "audit":
        annotate(journal)
    if "patch" in result:
        patch = Path(result["patch"])
        (folder / patch.name).write_bytes(mask(patch.read_bytes()))
    return code, result


def annotate(journal: Journal) -> None:
    for annotation in annotations.of_an_audit(journal.state()):
        print(annotation.as_command(), flush=True)


def verify(folder: Path, own: list[str]) -> tuple[int, dict[str, Any]]:
    for name in list(os.environ):
        if is_model_key(name):
            del os.environ[name]
    code, said = loop("verify", *own)
    say(said)
    return code, notice(folder, "failed" if code else "verified", said or NO_DETAILS)


def report(folder: Path, patterns: list[str], report_flags: list[str]) -> tuple[int, dict[str, Any]]:
    sources = []
    for pattern in patterns:  # as in a shell, a pattern that matches nothing is passed on as it is
        sources += sorted(glob.glob(pattern, recursive=True)) or [pattern]
    write_reports(folder, [*sources, *report_flags])
    result = json.loads((folder / "report.json").read_bytes())
    code = 1 if result["exit_code"] is None else result["exit_code"]
    return code, result


def as_output(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6f}"
    return one_line(str(value), 4096)


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="untilgreen-report-", dir=os.environ["RUNNER_TEMP"]))
    try:
        code, result = perform(folder)
    except UsageError as error:
        say(f"loop: {error}")
        code = 2
        result = notice(folder, error.outcome, str(error))
    outputs = {"outcome": result["outcome"], "rounds": result.get("rounds"), "exit-code": code, "report": folder}
    outputs["cost"] = result.get("usage", {}).get("cost")
    with open(GITHUB_FILES["OUTPUT"], "a", encoding="utf-8") as file:
        for name, value in outputs.items():
            file.write(f"{name}={as_output(value)}\n")
    with open(GITHUB_FILES["STEP_SUMMARY"], "ab") as summary:
        summary.write((folder / "report.md").read_bytes())
    return code


if __name__ == "__main__":
    sys.exit(main())
