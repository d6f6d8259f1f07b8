"""Plan an audit. The check and loop.toml are read from the base, so that the work cannot bring its own."""

from collections.abc import Iterator
from pathlib import Path

from untilgreen.config import project
from untilgreen.core import CheckError, Options, UsageError, listed
from untilgreen.core.options import parser
from untilgreen.core.options.settings import Audit
from untilgreen.engine import Plan, config
from untilgreen.flows.starting_point import portable_holdout, scripts_of
from untilgreen.judge.check import own_code
from untilgreen.judge.files.rubric import DEFAULT_CHECK
from untilgreen.system import Repository

# An audit takes only these options of a run. The other keys of loop.toml are about a worker and its rounds.
OF_THE_JUDGE = parser.named(
    *("until", "while", "known-failures", "fix", "retries", "check-timeout", "junit", "proof"),
    *("protect", "allow", "holdout", "hide-keys", "sandbox", "writable", "hide", "setup", "round-timeout"),
)
OF_THE_TESTER = parser.named(
    *("hidden-tests", "agent", "agent-cmd", "agent-args", "pty", "fallback", "model", "judge-model", "base-url"),
    *("max-steps", "for", "max-tokens", "max-cost", "max-wait", "retry-delay"),
)
TASK = parser.named("prompt", "prompt-file")
_CHECKS = ("until", "while")


def plan(repository: Repository, cwd: Path, audit: Audit, flags: Options) -> Plan:
    has_a_task = any(option.key in flags for option in TASK)
    if flags.get("hidden_tests") and not has_a_task:
        raise UsageError('The tester writes tests of a task, and there is none. Give it: --prompt "TASK"')
    found = _project_of_the_base(repository, cwd, audit, has_a_task)
    folder, check = (cwd, {}) if flags.keys() & _CHECKS else _nearest_check(repository, cwd, audit, found)
    planned = config.plan(cwd, check, flags, found=found)

    settings = planned.settings
    _require_the_scripts(repository, folder, audit, planned)
    wants_a_tester = settings.proof if settings.hidden_tests is None else settings.hidden_tests
    fixed = {
        "audit": audit,
        "worktree": True,
        "check": "after",  # a green base must not end the run
        "may_change_nothing": True,  # git has shown a change, even if it is one that no snapshot holds
        "hidden_tests": has_a_task and wants_a_tester,
    }
    holdout = portable_holdout(planned.holdout, repository.root, cwd)
    warnings = (*planned.warnings, *_on_work_elsewhere(repository, folder, audit))
    return planned._replace(settings=settings.updated(fixed), cwd=folder, holdout=holdout, warnings=warnings)


def _on_work_elsewhere(repository: Repository, folder: Path, audit: Audit) -> Iterator[str]:
    """In a monorepo, one package's check may say nothing about the changes to another."""
    package = folder.relative_to(repository.root)
    changed = set(repository.changed_lines(audit.base_commit, audit.commit))
    if audit.ref is None:
        changed.update(repository.dirty_files())
    elsewhere = [path for path in sorted(changed) if not Path(path).is_relative_to(package)]
    if elsewhere:
        yield f"warning: the check runs in {package}, and may not test the changes to {listed(elsewhere)}"


def _require_the_scripts(repository: Repository, folder: Path, audit: Audit, planned: Plan) -> None:
    """Refuse a check that the work brings, or one that would run in the user's checkout."""
    for path in scripts_of(planned._replace(cwd=folder)):
        is_the_works = path in repository.dirty_files() or repository.read(audit.commit, path) is not None
        if is_the_works and repository.read(audit.base_commit, path) is None:
            cause = f"The check runs {path}, which the base ({audit.start}) lacks, and work cannot bring its own check."
            raise CheckError(f"{cause} Give a check that the base can run, with --until CMD.")
    own_code.require_relative_paths(planned.settings.checks, repository.root, folder, audit.base_commit)


def _project_of_the_base(repository: Repository, cwd: Path, audit: Audit, has_a_task: bool) -> project.Project:
    found = project.at_commit(repository, audit.base_commit, cwd) or project.Project(cwd)
    options = (*OF_THE_JUDGE, *OF_THE_TESTER) if has_a_task else OF_THE_JUDGE
    keys = {project.SOURCE, *(option.key for option in options)}
    return found._replace(options={key: value for key, value in found.options.items() if key in keys})


def _nearest_check(repository: Repository, cwd: Path, audit: Audit, found: project.Project) -> tuple[Path, Options]:
    """Find the base's check in this folder or the nearest one above it. Returns that folder, and the check."""
    in_the_file = {key: found.options[key] for key in _CHECKS if found.options.get(key)}
    for place in project.places(repository.root, cwd):
        folder = place.parent
        if in_the_file and folder == found.folder:
            return folder, in_the_file
        script = (folder / DEFAULT_CHECK).relative_to(repository.root)
        if repository.read(audit.base_commit, str(script)) is not None:
            return folder, {"until": (DEFAULT_CHECK,)}
    cause = f"The check comes from the base, and {audit.start} has neither {DEFAULT_CHECK} nor an `until` in loop.toml."
    raise UsageError(f"{cause} Give a check with --until CMD.")
