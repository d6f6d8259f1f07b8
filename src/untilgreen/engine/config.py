"""From flags and loop.toml to the settings of a run. A flag beats the file, which beats the default."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen import agents
from untilgreen.config import project, sandbox_options
from untilgreen.core import Arguments, CheckError, Options, Scope, Settings, UsageError, did_you_mean, keys_in, one_line
from untilgreen.core.options.settings import acp_command_in, agent_name
from untilgreen.engine import consent
from untilgreen.judge import require_startable
from untilgreen.judge.files import holdout_location
from untilgreen.judge.files.rubric import DEFAULT_CHECK
from untilgreen.system import Workspace, read_text, why_unstartable
from untilgreen.system.process import signals

CI_MAX_WAIT = 600
DEFAULT_JOBS = 4  # tries, or nodes of a graph, at a time
NO_CLUSTER = "--cluster is for the tries of --best-of and a comparison's trials, and this run has neither. Drop it."
ONLY_THE_DRIVER_TRIES = "each try needs an agent of its own, in a worktree, which only `loop` can start."
_WHO_DECIDES = ("until", "while", "repeat", "judge")
# The options of a group exclude each other, so a layer that gives any of them clears the group in lower layers.
_ALTERNATIVES = (("prompt", "prompt_file"), ("agent", "agent_cmd"), _WHO_DECIDES, ("minimize", "maximize"))


class Plan(NamedTuple):
    settings: Settings
    cwd: Path
    holdout: str | None = None  # kept out of the settings, which are recorded
    json: bool = False
    verbose: bool = False
    dry_run: bool = False
    warnings: tuple[str, ...] = ()
    holdout_metric: str | None = None
    jobs: int | None = None

    @property
    def tries_at_a_time(self) -> int:
        tries = self.settings.best_of or 1
        default_jobs = tries if self.settings.cluster else DEFAULT_JOBS
        return min(self.jobs or default_jobs, tries)

    def tried_once(self, why: str) -> "Plan":
        """Drop a best-of that comes from loop.toml, with a warning. Callers refuse the --best-of flag themselves."""
        if not self.settings.best_of:
            return self
        warning = f"warning: loop.toml's best-of does not apply here: {why}"
        return self._overridden({"best_of": None}, warning)

    def in_place(self) -> "Plan":
        """Drop the worktree, for an agent that somebody else starts and that we cannot move."""
        if self.settings.sandbox:
            raise UsageError(sandbox_options.ONLY_THE_DRIVER)
        if self.settings.best_of:
            return self.tried_once(ONLY_THE_DRIVER_TRIES).in_place()
        if not self.settings.worktree:
            return self
        warning = "warning: loop.toml asks for a worktree, which only `loop` can make; this run works in your checkout"
        return self._overridden({"worktree": False}, warning)

    def _overridden(self, changes: Options, warning: str) -> "Plan":
        return self._replace(settings=self.settings.updated(changes), warnings=(*self.warnings, warning))


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def layered(*layers: Mapping[str, Any]) -> Options:
    """Merge layers of options. Later layers win, but lists such as `protect` add up."""
    additive_keys = keys_in(Scope.ADDS)
    merged: Options = {}
    for layer in layers:
        for group in _ALTERNATIVES:
            if any(layer.get(key) for key in group):
                merged = {key: value for key, value in merged.items() if key not in group}
        if layer.get("proof") is False:
            merged.pop("hidden_tests", None)
        if layer.get("agent"):
            merged.pop("pty", None)
        for key, value in layer.items():
            if key in additive_keys:
                merged[key] = (*merged.get(key, ()), *value)
            else:
                merged[key] = value
    return merged


def plan(
    cwd: Path,
    *layers: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
    found: project.Project | None = None,
) -> Plan:
    """Plan a run. `layers` hold options, the strongest last; loop.toml comes under them and over `defaults`.

    `found` takes the place of the loop.toml that is on disk.
    """
    root = Workspace.around(cwd).root
    ci_defaults = {"max_wait": CI_MAX_WAIT} if in_ci() else {}
    found = found or project.load(root, cwd)
    in_the_file = sandbox_options.anchored(found.options, found.folder)
    given = layered(ci_defaults, defaults or {}, in_the_file, *layers)
    given = sandbox_options.anchored(given, cwd)
    _require_the_folder_of_the_file(found, cwd, given, layered(*layers))
    if "prompt_file" in given:
        given["prompt"] = _prompt_from(given, cwd)
    if not any(given.get(key) for key in _WHO_DECIDES):
        given |= _default_check(given, root, cwd)
    given = _on_proof(given) | given
    given |= _implied(given)
    given.setdefault("check", _when_to_check(given))

    settings = Settings().updated(given)
    holdout_command = given.get("holdout")
    if not holdout_command:
        holdout_command = holdout_location.configured(root) if settings.checks else None
    holdout_metric = given.get("holdout_metric")
    # The settings are recorded, so they say only whether these commands exist.
    settings = settings.updated({"holdout": bool(holdout_command), "holdout_metric": bool(holdout_metric)})
    settings = _with_agent(settings)
    anchored_layers = [sandbox_options.anchored(layer, cwd) for layer in layers]
    settings = consent.obtained(settings, given, [in_the_file, *anchored_layers], root)
    warnings = [*_on_dropped_checks(in_the_file, given), *sandbox_options.vet(settings)]
    if settings.measure and settings.hidden_tests:
        settings = settings.updated({"hidden_tests": False})
        warnings.append("warning: a ratchet has no tester, so hidden-tests does not apply. --holdout CMD does.")
    return Plan(
        settings,
        cwd,
        holdout_command,
        json=given.get("json", False),
        verbose=given.get("verbose", False),
        dry_run=given.get("dry_run", False),
        warnings=tuple(warnings),
        holdout_metric=holdout_metric,
        jobs=given.get("jobs"),
    )


def _require_the_folder_of_the_file(found: project.Project, cwd: Path, given: Options, flags: Options) -> None:
    """Refuse to run a command of loop.toml in a subfolder, where it would check other files or none."""
    if found.folder == cwd:
        return
    for key in ("until", "while", "minimize", "maximize"):
        if given.get(key) and found.options.get(key) and not flags.get(key):
            cause = f"`{key}` in {found.folder / project.NAME} is a command for that folder, not for this one."
            cure = f"Start there (-C {os.path.relpath(found.folder, cwd)}), or give --{key} CMD."
            raise UsageError(f"{cause} {cure}")


def _on_proof(given: Options) -> Options:
    """Give the defaults of --proof and --hidden-tests. A gate that is armed for every prompt has no task."""
    has_a_task = given.get("prompt") and not given.get("is_armed")
    if not has_a_task:
        return {"hidden_tests": False}
    has_a_check = given.get("until") or given.get("while")
    is_a_ratchet = given.get("minimize") or given.get("maximize")  # whose number is its proof
    return {"proof": bool(has_a_check) and not (is_a_ratchet or given.get("every"))}


def _when_to_check(given: Options) -> str:
    if not given.get("prompt"):
        return "before"
    if given.get("proof"):
        return "after"
    return str(given.get("check_without_proof", "after"))  # loop.sh checks first where a green is enough


def _implied(given: Options) -> Options:
    """Return the options that --test-first or a ratchet implies. Both must work even if the check starts green."""
    test_first = given.get("test_first", False)
    if test_first:
        default_prompt = ""
    elif given.get("minimize"):
        default_prompt = "Lower the measured number."
    elif given.get("maximize"):
        default_prompt = "Raise the measured number."
    else:
        return {}
    return {"test_first": test_first, "check": "after", "prompt": given.get("prompt") or default_prompt}


def _on_dropped_checks(in_the_file: Mapping[str, Any], given: Options) -> list[str]:
    """Warn if --while replaces loop.toml's `until`, or the reverse. The user may expect both to be checked."""
    for dropped, kept in (("until", "while"), ("while", "until")):
        if in_the_file.get(dropped) and given.get(kept) and not given.get(dropped):
            checks = one_line(" and ".join(in_the_file[dropped]))
            return [f"warning: loop.toml's {dropped} ({checks}) is not checked. To keep it, add --{dropped}."]
    return []


def _default_check(given: Options, root: Path, cwd: Path) -> Options:
    if os.path.lexists(cwd / DEFAULT_CHECK):
        return {"until": (DEFAULT_CHECK,)}
    if given.get("or_repeat"):  # `/loop 3` with no check to be found
        return {"repeat": True}
    if os.path.lexists(root / DEFAULT_CHECK):
        cure = f"Start there (-C {os.path.relpath(root, cwd)}), or give a check with --until CMD."
        raise UsageError(f"There is no check in this folder, though {root} has {DEFAULT_CHECK}. {cure}")
    instead = "For an opinion instead, --judge model." if given.get("goal") else "For plain repetition, --repeat."
    cure = f"Give one with --until CMD, or add ./verificar.sh (`loop init` writes it). {instead}"
    raise UsageError(f"There is no check, so nothing could say that the work is done. {cure}")


def _prompt_from(given: Mapping[str, Any], cwd: Path) -> str:
    if "prompt" in given:
        raise UsageError("The task is given twice, as a prompt and as a prompt file. Keep one.")
    name = given["prompt_file"]
    source = name if name == "-" else cwd / name
    with signals.interruptible():
        prompt = read_text(source).lstrip("\n").rstrip()
    if not prompt:
        raise UsageError(f"{'Standard input' if name == '-' else name} is empty. Write the task in it.")
    return prompt


def _with_agent(settings: Settings) -> Settings:
    """Refuse options that conflict, and choose the agent."""
    agent = agent_name(settings.agent) if settings.agent else None
    require_known_agents(settings.updated({"agent": agent}))
    for find_conflict in (_conflict_over_the_agent, _conflict_over_who_decides, _conflict_over_the_method):
        if conflict := find_conflict(settings):
            raise UsageError(conflict)
    if settings.agent_cmd:
        return settings.updated({"mode": "reset"})  # a plain command has no conversation to keep
    return settings.updated({"agent": agent or agents.first_installed()})


def require_known_agents(settings: Settings) -> None:
    for acting in settings.for_each_agent():
        agent = acting.agent
        if agent is not None and agent not in agents.PROGRAMS and acp_command_in(agent) is None:
            choices = f" Use one of {', '.join(agents.PROGRAMS)}, or acp:COMMAND."
            cure = did_you_mean(agent, agents.PROGRAMS, 0.5) or choices
            raise UsageError(f"Unknown agent {one_line(agent, 60)}.{cure}")


def _conflict_over_the_method(settings: Settings) -> str:
    is_ratchet = bool(settings.measure)
    if settings.minimize and settings.maximize:
        return "--minimize and --maximize exclude each other. Keep one."
    if not is_ratchet and (settings.metric or settings.target is not None or settings.holdout_metric):
        return "--metric, --target and --holdout-metric need a number. Add --minimize CMD or --maximize CMD."
    if settings.test_first and is_ratchet:
        return "--test-first begins from a red check, and a ratchet from a green one. Make them two runs."
    if (settings.test_first or is_ratchet) and (settings.every or not settings.checks):
        return "--test-first, --minimize and --maximize need a check, and no timer. Drop them, or give --until CMD."
    if settings.test_first and not settings.prompt:
        return 'Tests are written from the task, and there is none. Give it: loop "TASK" --test-first'
    return ""


def _conflict_over_the_agent(settings: Settings) -> str:
    if not settings.agent_cmd:
        return "--pty goes with --agent-cmd. Add that, or drop --pty." if settings.pty else ""
    if settings.agent:
        return "--agent and --agent-cmd each name the agent. Keep one."
    if settings.review or settings.wrap_up or settings.judge == "model":
        need = "--review, --judge model and --wrap-up need an agent whose tools can be taken away"
        return f"{need}, which --agent-cmd is not. Use --agent."
    return ""


def _conflict_over_who_decides(settings: Settings) -> str:
    if settings.repeat and settings.judge:
        return "--repeat and --judge exclude each other. Keep one."
    if not settings.repeat and not settings.judge:
        return ""
    unchecked = "--repeat" if settings.repeat else "--judge"
    if settings.checks:
        return f"{unchecked} is for work that has no check. Drop it, or drop the check."
    if not settings.prompt:
        return f"{unchecked} needs a task. Give a prompt."
    if any((settings.holdout, settings.review, settings.junit, settings.commit, settings.gate_commits)):
        return f"--holdout, --review, --junit, --commit and --gate-commits need a check. Drop them, or {unchecked}."
    if settings.judge == "self" and not settings.max_tokens:
        return "--judge self lets the agent decide, so it needs a budget. Add --max-tokens."
    return ""


def vet(settings: Settings, cwd: Path, *holdouts: str | None) -> None:
    """Refuse, before any agent is called, a check or a hold-out that cannot work."""
    consent.require_no_new_key(settings)
    require_startable(settings, cwd)
    if settings.measure and (problem := why_unstartable(settings.measure, cwd)):
        raise CheckError(f"The measuring command cannot be started: {problem}")
    for command in holdouts:
        if command:
            holdout_location.vet(command, Workspace.around(cwd).root, cwd)


def require_objective(arguments: Arguments) -> None:
    if not (arguments.words or {"prompt", "prompt_file"} & set(arguments.values)):
        raise UsageError('A goal needs its objective, as in: goal "all orders show their IVA"')
