"""The GitHub Action's step: turn its inputs into a `loop` command, then write outputs, summary and report."""

import glob
import json
import os
import shlex
import shutil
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
from untilgreen.system.secrets import is_model_key
from untilgreen.views.document import Code, Section, as_markdown, safe
from untilgreen.views.terminal import say

COMMANDS = ("run", "verify", "tasks", "graph", "compare", "report")
# Taken out of the environment: the agent must not read the hold-out, and a check must not write outputs or summary.
INPUTS = {
    name.removeprefix("LOOP_INPUT_").lower().replace("_", "-"): os.environ.pop(name).strip()
    for name in list(os.environ)
    if name.startswith("LOOP_INPUT_")
}
RUNNER_FILES = {
    name: os.environ.pop(f"GITHUB_{name}", "") for name in ("OUTPUT", "STEP_SUMMARY", "ENV", "PATH", "STATE")
}


def loop(*args: str) -> tuple[int, str]:
    """Its exit code and stdout. A cancelled job's signal is passed on, so that the run ends in order."""
    process = subprocess.Popen([places.launcher(), *args], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: process.send_signal(received))
    output = process.communicate()[0].decode(errors="replace")
    return process.returncode if process.returncode >= 0 else 128 - process.returncode, output


def chosen(name: str, *choices: str) -> str:
    try:
        return values.choice(*choices)(INPUTS.get(name, ""))
    except ValueError as expected:
        raise UsageError(f"The input {name} takes {expected}, not '{one_line(INPUTS.get(name, ''), 60)}'.") from None


def arguments() -> tuple[list[str], list[str]]:
    """Those for the command, and those from `--` on, which are the agent's."""
    try:
        words = shlex.split(INPUTS.get("args", ""))
    except ValueError as error:
        raise UsageError(f"The input args cannot be split into words: {error}. Check its quotes.") from None
    own = [f"--until={line}" for line in INPUTS.get("until", "").splitlines() if line.strip()]
    named = ("prompt", "agent", "model", "max", "max-cost", "holdout")
    own += [f"--{name}={INPUTS[name]}" for name in named if INPUTS.get(name)]
    end = words.index("--") if "--" in words else len(words)
    return [*own, *words[:end]], words[end:]


def notice(folder: Path, outcome: str, said: str) -> dict[str, Any]:
    """The report of a command that recorded no run."""
    document = Section(f"untilgreen: {outcome}", [Code(clip(safe(said), 100_000))])
    (folder / "report.md").write_text(as_markdown(document) + "\n", encoding="utf-8")
    return {"outcome": outcome}


def write_reports(folder: Path, sources: list[str]) -> None:
    for ending in ("html", "md", "json", "xml"):
        if loop("report", *sources, f"--output={folder}/report.{ending}")[0]:
            raise UsageError("No report could be made. The log says why.")


def perform(folder: Path) -> tuple[int, dict[str, Any]]:
    """The exit code and the result object."""
    command, (own, for_agent) = chosen("command", *COMMANDS), arguments()
    detail = [f"--{name}" for name in ("with-streams", "with-holdout") if chosen(name, "true", "false") == "true"]
    if command == "verify":
        for name in list(filter(is_model_key, os.environ)):
            del os.environ[name]
        code, said = loop("verify", *own)
        say(said)
        return code, notice(folder, "failed" if code else "verified", said or "The log says why.")
    if command == "report":
        write_reports(
            folder, [*(path for word in own for path in sorted(glob.glob(word, recursive=True)) or [word]), *detail]
        )
        result = json.loads((folder / "report.json").read_bytes())
        return 1 if result["exit_code"] is None else result["exit_code"], result
    code, said = loop(command, *own, "--hide-keys", "--json", *for_agent)  # last, so that nothing takes them back
    result = json.loads(said) if said.startswith("{") else {}
    if not result.get("run"):
        outcome = result.get("outcome") or ("internal_error" if code else "not_run")
        return code, notice(folder, outcome, result.get("reason") or said or "The log says why.")
    shutil.copyfile(Journal(result["run"]).path, folder / "journal.jsonl")
    write_reports(folder, [result["run"], *detail])
    return code, result


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="untilgreen-report-", dir=os.environ["RUNNER_TEMP"]))
    try:
        code, result = perform(folder)
    except UsageError as error:
        say(f"loop: {error}")
        code, result = 2, notice(folder, error.outcome, str(error))
    outputs = {"outcome": result["outcome"], "rounds": result.get("rounds"), "exit-code": code, "report": folder}
    outputs["cost"] = result.get("usage", {}).get("cost")
    with open(RUNNER_FILES["OUTPUT"], "a", encoding="utf-8") as file:
        for name, value in outputs.items():
            shown = f"{value:.6f}" if isinstance(value, float) else "" if value is None else str(value)
            file.write(f"{name}={one_line(shown, 4096)}\n")
    with open(RUNNER_FILES["STEP_SUMMARY"], "ab") as summary:
        summary.write((folder / "report.md").read_bytes())
    return code


if __name__ == "__main__":
    sys.exit(main())
