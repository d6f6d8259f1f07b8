"""From flags and loop.toml to the settings of a run. A flag beats the file, which beats the default."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen import agents
from untilgreen.core.errors import UsageError
from untilgreen.core.options import Arguments
from untilgreen.core.settings import Settings
from untilgreen.core.text import did_you_mean, one_line
from untilgreen.system import signals
from untilgreen.system.textfiles import read_text
from untilgreen.system.workspace import Workspace
from untilgreen.verify import holdout, project
from untilgreen.verify.rubric import DEFAULT_CHECK

CI_MAX_WAIT = 600
# Giving one of a group takes back what a lower layer said of the others.
_ALTERNATIVES = (("prompt", "prompt_file"), ("agent", "agent_cmd"), ("until", "while", "repeat", "judge"))


class Plan(NamedTuple):
    """A run that has not started."""

    settings: Settings
    cwd: Path
    holdout: str | None = None  # kept out of the settings, which are recorded
    json: bool = False
    verbose: bool = False
    dry_run: bool = False
    warnings: tuple[str, ...] = ()

    def in_place(self) -> "Plan":
        """For an agent that somebody else starts, and that we cannot move."""
        warning = "warning: loop.toml asks for a worktree, which only `loop` can make; this run works in your checkout"
        in_place = self._replace(settings=self.settings._replace(worktree=False), warnings=(warning,))
        return in_place if self.settings.worktree else self


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win. Guards add up, so that a flag never quietly unprotects a file."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for group in _ALTERNATIVES:
            if any(layer.get(key) for key in group):
                merged = {key: value for key, value in merged.items() if key not in group}
        if layer.get("agent"):
            merged.pop("pty", None)
        guards = {key: (*merged.get(key, ()), *layer[key]) for key in ("protect", "allow") if key in layer}
        merged = {**merged, **layer, **guards}
    return merged


def plan(cwd: Path, *layers: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Plan:
    """`layers` hold options by Option.key, the strongest last; loop.toml comes under them and over `defaults`."""
    root = Workspace.around(cwd).root
    by_place = {"max_wait": CI_MAX_WAIT, "hide_keys": True} if in_ci() else {}
    given = layered(by_place, defaults or {}, project.load(root, cwd).options, *layers)
    if "prompt_file" in given:
        given["prompt"] = _prompt_from(given, cwd)
    if not any(given.get(key) for key in ("until", "while", "repeat", "judge")):
        if os.path.lexists(cwd / DEFAULT_CHECK):
            given["until"] = (DEFAULT_CHECK,)
        elif given.get("or_repeat"):  # `/loop 3` with no check to be found
            given["repeat"] = True
        elif os.path.lexists(root / DEFAULT_CHECK):
            raise UsageError(
                f"There is no check in this folder, though {root} has {DEFAULT_CHECK}. "
                f"Start there (-C {os.path.relpath(root, cwd)}), or give a check with --until CMD."
            )
        else:
            instead = (
                "For an opinion instead, --judge model." if given.get("goal") else "For plain repetition, --repeat."
            )
            raise UsageError(
                "There is no check, so nothing could say that the work is done. Give one with --until CMD, or "
                f"add ./verificar.sh (`loop init` writes it). {instead}"
            )
    given.setdefault("check", "after" if given.get("prompt") else "before")
    checked = bool(given.get("until") or given.get("while"))
    hidden = given.get("holdout") or (holdout.configured(root) if checked else None)
    settings = _validated(Settings().updated({**given, "holdout": bool(hidden)}))
    return Plan(settings, cwd, hidden, **{key: given[key] for key in ("json", "verbose", "dry_run") if key in given})


def _prompt_from(given: Mapping[str, Any], cwd: Path) -> str:
    if "prompt" in given:
        raise UsageError("The task is given twice, as a prompt and as a prompt file. Keep one.")
    name = given["prompt_file"]
    with signals.interruptible():
        prompt = read_text(name if name == "-" else cwd / name).lstrip("\n").rstrip()
    if not prompt:
        raise UsageError(f"{'Standard input' if name == '-' else name} is empty. Write the task in it.")
    return prompt


def _validated(settings: Settings) -> Settings:
    agent = settings.agent.strip().lower() if settings.agent else None
    if agent and agent not in agents.PROGRAMS:
        cure = did_you_mean(agent, agents.PROGRAMS, 0.5) or f" Use one of {', '.join(agents.PROGRAMS)}, or --agent-cmd."
        raise UsageError(f"Unknown agent {one_line(agent, 60)}.{cure}")
    unchecked = "--repeat" if settings.repeat else "--judge" if settings.judge else ""
    remembers = not settings.agent_cmd
    conflicts = {
        "--agent and --agent-cmd each name the agent. Keep one.": agent and settings.agent_cmd,
        "--pty goes with --agent-cmd. Add that, or drop --pty.": settings.pty and remembers,
        "--repeat and --judge exclude each other. Keep one.": settings.repeat and settings.judge,
        f"{unchecked} is for work that has no check. Drop it, or drop the check.": unchecked and settings.checks,
        f"{unchecked} needs a task. Give a prompt.": unchecked and not settings.prompt,
        f"--holdout, --review, --junit, --commit and --gate-commits need a check. Drop them, or {unchecked}.": unchecked
        and (settings.holdout or settings.review or settings.junit or settings.commit or settings.gate_commits),
        "--judge self lets the agent decide, so it needs a budget. Add --max-tokens.": settings.judge == "self"
        and not settings.max_tokens,
        "--review, --judge model and --wrap-up need an agent whose tools can be taken away, which --agent-cmd "
        "is not. Use --agent.": not remembers and (settings.review or settings.wrap_up or settings.judge == "model"),
    }
    for message, present in conflicts.items():
        if present:
            raise UsageError(message)
    if not remembers:
        return settings._replace(mode="reset")
    return settings._replace(agent=agent or agents.first_installed())


def require_objective(arguments: Arguments) -> None:
    if not (arguments.words or {"prompt", "prompt_file"} & set(arguments.values)):
        raise UsageError('A goal needs its objective, as in: goal "all orders show their IVA"')
