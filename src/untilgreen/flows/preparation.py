"""Prepare a worktree, so that a check works there as it does in the user's checkout, but on the worktree's code.

`prepare` is the one entry point. It takes a worktree that `Worktree.create` has checked out, and:

1. copies the user's installed packages and small ignored files into it (system/environments);
2. runs --setup, or else installs the packages that the worktree's manifests ask for beyond the user's;
3. refuses a worktree whose check would judge the user's checkout, or cannot start for want of a package.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Settings, UsageError, text
from untilgreen.engine.confinement import Confinement, Situation
from untilgreen.flows import starting_point
from untilgreen.judge import Checker
from untilgreen.judge.check import missing_packages, own_code, shell_analysis
from untilgreen.judge.check.checker import Ran
from untilgreen.judge.files import conventions
from untilgreen.system import Checkout, Pulse, Supervisor, Workspace, Worktree, why_unstartable
from untilgreen.system.environments import dependencies
from untilgreen.system.environments.supply import Supply
from untilgreen.system.git import worktrees
from untilgreen.system.git.commands import undirected

CHECKOUT = "LOOP_CHECKOUT"  # tells --setup where the user's checkout is
_INSTALLED = "installed"  # beside the worktree: its folders in which we have installed packages
_MANIFESTS = ".manifests"  # in each of those
_FOR_THE_SETUP = {
    own_code.WATCHED: "",  # a set-up may well run a script of the checkout
    "UV_VENV_CLEAR": "1",  # so that `uv venv` replaces the copy of the user's environment
}


class Needs(NamedTuple):
    """What a worktree is prepared for."""

    situation: Situation  # its settings give the check, --setup and its time limit, and the sandbox
    folder: Path = Path()  # where commands run, from the worktree's root
    env: Mapping[str, str] = os.environ
    tell: Callable[[str], None] = lambda note: None
    pulse: Pulse = lambda: None


def supervisor_of(name: str, pulse: Pulse = lambda: None) -> Supervisor:
    """Make the supervisor of what runs in a worktree outside any run. Its note lets a successor end what is left."""
    return Supervisor(name, pulse, worktrees.holder(name) / "process")


def prepare(tree: Worktree, needs: Needs) -> Checkout:
    """Make the worktree ready for its check. Call this again after putting other manifests into the worktree."""
    settings = needs.situation.settings
    supply = _supply(tree, needs)
    checkout = _open(tree, needs, supply)
    doubted = _doubted(supply.untracked.small, tree, settings)
    setups_own = _taken_by_the_setup(settings.setup, checkout.cwd)
    supply.copy_files(lambda path: path not in doubted and os.path.basename(path) not in setups_own)
    if settings.setup:
        _run_the_setup(checkout, needs, settings.setup, tree)
        supply.copy_files(lambda path: path not in doubted)  # which also replaces the set-up's links to our originals
    else:
        _install_new_dependencies(checkout, needs, tree, supply.python_environments())
    tree.note_the_setup()

    own_code.require_no_links_back(tree, settings.setup)
    problems = [why_unstartable(command, checkout.cwd) for command in settings.checks]
    missing_packages.require_environment(tree, checkout.cwd, settings, "\n".join(filter(None, problems)))
    return checkout


def _doubted(ignored: list[str], tree: Worktree, settings: Settings) -> set[str]:
    """List the files that are not copied, because an agent may have written them to weaken the check."""
    if not ignored:
        return set()
    doubted = set(starting_point.unverified_edits(tree.users_root))
    if settings.audit:  # the author of the work may have had the checkout, and no run has watched
        doubted.update(path for path in ignored if _steers_the_tests(path, tree.users_root))
    return doubted


def _steers_the_tests(path: str, root: Path) -> bool:
    if os.path.basename(path) == ".npmrc":  # it is ignored because it holds the login that installs need
        return False
    return conventions.kind(path) == "configuration" or conventions.shadows_runner(root, path)


def dependencies_may_differ(changed: Iterable[str]) -> bool:
    return any(conventions.kind(path) == "manifest" or dependencies.is_declaration(path) for path in changed)


def open_again(tree: Worktree, needs: Needs) -> Checkout:
    """Open a worktree that a killed run has left, as it is."""
    return _open(tree, needs, _supply(tree, needs))


def _supply(tree: Worktree, needs: Needs) -> Supply:
    users_cwd = tree.users_root / needs.folder
    if not users_cwd.is_dir():
        users_cwd = tree.users_root
    supervisor = supervisor_of(tree.name, needs.pulse)
    return Supply(tree, Checkout(users_cwd, Workspace(tree.users_root), supervisor, undirected(needs.env)))


def _open(tree: Worktree, needs: Needs, supply: Supply) -> Checkout:
    """No variable leads a command from here back to the user's repository."""
    cwd = tree.root / needs.folder
    cwd.mkdir(parents=True, exist_ok=True)
    settings = needs.situation.settings
    sources = []
    for command in filter(None, (*settings.checks, settings.measure)):
        sources += shell_analysis.texts_of(command, cwd)
    env = supply.variables("\n".join(sources))
    env |= {"PWD": str(cwd), own_code.WATCHED: str(tree.users_root.resolve())}
    workspace = Workspace(tree.root, scratch=worktrees.holder(tree.name))
    checkout = Checkout(cwd, workspace, supervisor_of(tree.name, needs.pulse), env)
    Confinement(checkout, lambda: needs.situation, needs.tell, tree)
    return checkout


def _taken_by_the_setup(setup: str | None, cwd: Path) -> set[str]:
    """List the names that --setup takes from the checkout itself. Its `ln -s` would fail if a copy were there."""
    whole_text = "\n".join(shell_analysis.texts_of(setup, cwd)) if setup else ""
    paths = re.findall(rf"{CHECKOUT}(\S*)", whole_text)
    return {name for path in paths for name in re.split(r"""[/"'{},;]""", path)}


def _run(checkout: Checkout, needs: Needs, command: str, tree: Worktree) -> Ran:
    settings = needs.situation.settings
    limits = Settings(check_timeout=settings.round_timeout, hide_keys=settings.hide_keys)
    variables = {**_FOR_THE_SETUP, CHECKOUT: str(tree.users_root)}
    return Checker(checkout, limits, variables).run_plainly(command)


def _run_the_setup(checkout: Checkout, needs: Needs, setup: str, tree: Worktree) -> None:
    ran = _run(checkout, needs, setup, tree)
    if ran.passed:
        return
    cause = f"--setup failed ({ran.status}), so the agent was not called there."
    cure = "Raise --round-timeout, or mend" if ran.exit.timed_out else "Mend"
    output = ran.digest.text(1500)
    raise UsageError(f"{cause} {cure} the command `{text.one_line(setup, 80)}`. Its output:\n{output}".rstrip())


def _install_new_dependencies(checkout: Checkout, needs: Needs, tree: Worktree, environments: list[Path]) -> None:
    """The user's packages lack any dependency that an agent has added. A failed install is for the check to find."""
    with_packages = [(tree.root / folder).parent for folder in tree.prepared.packages]
    for folder in dict.fromkeys((tree.root, checkout.cwd, *with_packages)):
        # After an install, the packages are those of the manifests of that moment, and no longer the user's.
        last_installed = worktrees.holder(tree.name) / _INSTALLED / folder.relative_to(tree.root) / _MANIFESTS
        original = last_installed if last_installed.exists() else tree.users_root / folder.relative_to(tree.root)
        beside = [environment for environment in environments if environment.parent == folder]
        environment = next(map(str, [*beside, *environments]), None)
        commands = dependencies.catching_up(folder, original, environment)
        if commands:
            dependencies.copy_declarations(folder, last_installed)
        for command in commands:
            needs.tell(f"installing what the worktree lacks: {text.one_line(command)}")
            ran = _run(checkout, needs, f"cd {shlex.quote(str(folder))} && {command}", tree)
            if not ran.passed:
                needs.tell(f"warning: that install failed ({ran.status}): {text.one_line(ran.digest.headline())}")
