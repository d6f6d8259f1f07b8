"""The one policy for the agent, the check and the hold-out. Checkout.spawn asks for it at each start.

By default it limits only the agent's writes. `--sandbox` confines every command, and `--no-sandbox` none.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from untilgreen import agents
from untilgreen.agents.acp_homes import agents_named_in
from untilgreen.agents.home import Home
from untilgreen.core import Baseline, Settings, Texts, UsageError
from untilgreen.engine import write_limits
from untilgreen.judge.files.conventions import Globs
from untilgreen.judge.files.holdout_location import SCRIPTS
from untilgreen.system import Checkout, Command, Workspace, Worktree, named_paths, places
from untilgreen.system.process.children import Role
from untilgreen.system.sandbox import default_paths, environments, landlock, signing
from untilgreen.system.sandbox.policy import Access, Policy, real
from untilgreen.system.sandbox.repository import GitFiles

INSIDE = "LOOP_SANDBOX"  # set for every command under --sandbox
MOST_FROZEN_MOUNTS = 200  # start-up time grows faster than the number of mounts; the guard covers further files
_SYSTEM_FOLDERS = ("/dev", "/proc", "/sys", "/etc", "/usr/lib", "/usr/share")
_CANNOT_LIMIT_WRITES = "the agent can write wherever you can: confining it by default needs Linux 5.19, with Landlock"


class Situation(NamedTuple):
    """What the policy depends on, at one moment."""

    settings: Settings
    holdout: str | None = None  # of the run, or of the flow that it is a part of
    baseline: Baseline = Baseline()
    logs: tuple[Path, ...] = ()  # folders in the state folder that the agent is told to read


class Confinement:
    def __init__(
        self,
        checkout: Checkout,
        now: Callable[[], Situation],
        tell: Callable[[str], None] = lambda advice: None,
        worktree: Worktree | None = None,
    ) -> None:
        """Confine the checkout's commands as the settings ask. `tell` hears once of each refused write."""
        self._checkout = checkout
        self._now = now
        self._tell = tell
        self._root = real(checkout.root)
        self._env = checkout.env
        worktree = worktree or checkout.worktree
        self._source = worktree.repository.root if worktree else None  # the checkout that the worktree was made from
        self._protected_cache: dict[tuple[str, Texts], list[str]] = {}  # one entry, by snapshot and --protect globs
        self._has_warned = False
        self.advice: list[str] = []
        self.limited_the_agent: bool | None = None  # whether the default limits held for the agent's latest call
        checkout.policy_for = self.policy_for

    def policy_for(self, command: Command) -> Policy | None:
        policy = self._usual_policy(command)
        if policy and command.only_reads:
            policy.freeze([self._root])
            policy.on_refusal = lambda advice: None  # --writable is no cure, since the call is not meant to write
        return policy

    def _usual_policy(self, command: Command) -> Policy | None:
        if command.role == "other":
            return None
        now = self._now()
        if command.role == "agent":
            self.limited_the_agent = False
        if now.settings.sandbox:
            return self._sandbox(command, now)
        if command.role == "agent" and limits_writes(now.settings):
            return self._write_limits(command, now.settings)
        return None

    def _write_limits(self, command: Command, settings: Settings) -> Policy | None:
        self.limited_the_agent = landlock.is_available() and not command.has_own_sandbox
        if not (self.limited_the_agent or command.has_own_sandbox):
            if not self._has_warned:
                self._tell(f"warning: {_CANNOT_LIMIT_WRITES}. Try --sandbox; --no-sandbox silences this.")
            self._has_warned = True
            return None
        policy = Policy(self._copies, limits_only_writes=True)
        named = [self._root, *_granted(settings), *command.reaches]
        found = [*self._tools_paths, *self._projects_environment(settings)]
        for home in self._homes_in_use(settings):
            found += write_limits.of_the_agent(home)
        write_limits.allow(policy, self._env, named, found, self._source or self._root)
        policy.variables = signing.prepare(self._root, command.env or self._env)
        policy.on_refusal = self._refused
        return policy

    @cached_property
    def _tools_paths(self) -> list[Path]:
        """Resolved once, so that a link which the agent makes opens nothing in a later round."""
        paths = write_limits.of_the_tools(self._env, self._checkout.cwd)
        paths += [*self._git.wherever_git_writes, *self._git.shared_lfs_store]
        return [real(path) for path in paths]

    def _projects_environment(self, settings: Settings) -> list[Path]:
        programs = [path for line in settings.checks for path, is_run in self._named_outside(line) if is_run]
        return environments.of_the_project(self._env, (self._root, self._checkout.cwd), programs)

    @property
    def _copies(self) -> Path:
        return self._checkout.workspace.folder / "copies"

    def _sandbox(self, command: Command, now: Situation) -> Policy:
        policy = Policy(self._copies)
        is_holdout = command.role == "holdout"
        holdouts = [places.user_folder("XDG_CONFIG_HOME", "~/.config"), *self._holdouts_files(now)]
        self._cover_the_machine(policy, now.settings)
        if is_holdout:
            self._open_for_the_holdout(policy, now.settings)
        else:
            self._open_the_work(policy, now.settings, command.role)
        policy.give(Access.HIDDEN, self._hidden_on_request(now.settings))
        policy.give(Access.READ if is_holdout else Access.HIDDEN, [places.state_dir(), *holdouts])
        policy.give(Access.READ, [*now.logs, *self._git.borrowed])
        if not is_holdout:
            policy.give(Access.WRITE, self._git.shared_lfs_store)
        policy.give(Access.WRITE, command.reaches)
        if not is_holdout:  # a hold-out's output is never recorded, so its refused writes are not reported
            policy.freeze(self._frozen(now, whole_folders=command.role == "agent"))
            policy.on_refusal = self._refused
        return policy

    def _refused(self, advice: str) -> None:
        if advice not in self.advice:
            self.advice.append(advice)
            self._tell(advice)

    @cached_property
    def _git(self) -> GitFiles:
        return GitFiles(self._root, self._source)

    @cached_property
    def _homes(self) -> dict[str, Home]:
        return agents.homes(self._env)

    @cached_property
    def _caches(self) -> list[Path]:
        return default_paths.paths_of(default_paths.CACHES, self._env)

    @cached_property
    def _usually_writable(self) -> list[Path]:
        agent_homes = [folder for home in self._homes.values() for folder in home.folders]
        folders = [self._root, *self._caches, *agent_homes]
        return [*folders, *map(real, folders)]

    # What may not be read

    def _cover_the_machine(self, policy: Policy, settings: Settings) -> None:
        policy.give(Access.TEMPORARY, [Path("/tmp")])
        policy.variables[INSIDE] = "1"
        logins = [login for home in self._homes.values() for login in home.logins]
        credentials = default_paths.credentials(self._env)
        sockets = default_paths.sockets(self._env)
        policy.give(Access.HIDDEN, [*credentials, *sockets, *logins, default_paths.WSL_SECOND_ROOT])
        # Those rules must not take away what the work needs: a project or a tool may well lie in /tmp.
        needed = self._needed(settings)
        _uncover(policy, real("/tmp"), [*needed, *self._git.sources])
        for folder in default_paths.runtime_folders(self._env):
            _uncover(policy, real(folder), needed)
        for folder in default_paths.apples_temporary_folders():
            policy.give(Access.WRITE, [folder])
            _uncover(policy, real(folder), [*needed, *self._git.sources])

    def _needed(self, settings: Settings) -> list[Path]:
        """List the places that the work cannot do without."""
        paths = [self._root, default_paths.home(self._env)]
        for line in (*settings.checks, _agents_command_line(settings), settings.setup, settings.when):
            if line:
                paths += [path for path, _ in self._named_outside(line)]
        installation = [str(places.PACKAGE), sys.prefix, sys.base_prefix, places.launcher()]
        for name in (*installation, *os.get_exec_path(self._env), *settings.agent_args):
            if os.path.isabs(name):
                paths.append(Path(name))
        link_targets = [real(path) for path in self._untouchable(paths, settings)]
        return paths + link_targets

    def _untouchable(self, paths: Iterable[Path], settings: Settings) -> list[Path]:
        """Drop the paths inside writable folders: a confined command could make them links to any other place."""
        inside = tuple(f"{folder}/" for folder in (*self._usually_writable, *settings.writable))
        return [path for path in paths if not os.path.normpath(path).startswith(inside)]

    def _named_outside(self, line: str) -> Iterator[tuple[Path, bool]]:
        """Yield each path that a command names, and whether it is run. Skip the workspace, where links can change."""
        for path, is_run in named_paths(line, self._checkout.cwd):
            plain = Path(os.path.normpath(path))
            if not plain.is_relative_to(self._checkout.root) and os.path.exists(plain):
                yield plain, is_run

    def _holdouts_files(self, now: Situation) -> Iterator[Path]:
        """Yield the folder of each file that the hold-out names; or only the file, if the work needs that folder."""
        if not now.holdout:
            return
        # A path that the check names is not secret. A path that only the agent's own command names stays secret.
        without_agent = now.settings.updated({"agent": None, "agent_cmd": None, "agent_args": ()})
        needed = [*self._needed(without_agent), *self._git.borrowed]
        named_by_agent = self._named_outside(_agents_command_line(now.settings))
        agents_files = [real(path) for path, _ in named_by_agent if path.is_file()]
        for named, is_run in self._named_outside(now.holdout):
            if _is_system_file(named, is_run):
                continue
            path = real(named)
            other_needed = needed + [file for file in agents_files if file != path]
            is_in_top_folder = len(path.parent.parts) <= 2  # such as /tmp or /opt
            if path.is_file() and not is_in_top_folder and not _holds(path.parent, other_needed):
                yield path.parent
            elif not _holds(path, needed):
                yield path

    def _hidden_on_request(self, settings: Settings) -> list[Path]:
        """List the paths of --hide. A path in the user's checkout is also hidden at the same place in a worktree."""
        paths = [Path(path) for path in settings.hide]
        source = self._source or self._root
        in_checkout = [path.relative_to(source) for path in paths if source in path.parents]
        return paths + [self._root / path for path in in_checkout]

    # What may be written

    def _open_for_the_holdout(self, policy: Policy, settings: Settings) -> None:
        outside_workspace = [path for path in _granted(settings) if self._root not in path.parents]
        policy.give(Access.READ, [path for path in outside_workspace if path != real("/tmp")])
        policy.give(Access.COPIED, [self._root])
        policy.moved_caches = [cache.variable for cache in default_paths.WORKING_CACHES]
        # Gradle cannot start with a read-only home, but it can take its downloads from one.
        policy.moved_caches.append("GRADLE_USER_HOME")
        gradles_caches = default_paths.gradle_home(self._env) / "caches"
        if (gradles_caches / "modules-2").is_dir():
            policy.variables["GRADLE_RO_DEP_CACHE"] = str(gradles_caches)

    def _open_the_work(self, policy: Policy, settings: Settings, role: Role) -> None:
        granted = _granted(settings)
        default_paths.create_missing(default_paths.FIXED_CACHES, self._env, self._checkout.cwd)
        caches = self._untouchable(self._caches, settings)
        policy.give(Access.WRITE, [self._root, *self._git.outside, *caches])
        if role == "agent":
            for home in self._homes_in_use(settings):
                home.prepare()
                for login in home.logins:  # the agent needs its own login
                    policy.rules.pop(real(login), None)
                policy.give(Access.WRITE, self._untouchable(home.folders, settings))
                if home.uses_the_keychain:
                    policy.give(Access.WRITE, default_paths.keychains(self._env))
        policy.give(Access.WRITE, granted)
        gradles_settings = default_paths.gradles_settings(self._env)
        run_later = [*self._run_later, *gradles_settings, *self._run_at_the_end(settings)]
        policy.freeze(path for path in run_later if real(path) not in granted)
        missing_settings = [path for path in gradles_settings if not os.path.lexists(path)]
        creatable_settings = [path for path in missing_settings if policy.access(real(path)) is Access.WRITE]
        policy.never_made = [*self._git.redirections, *creatable_settings]
        missing_caches = [cache for cache in default_paths.MOVABLE_CACHES if not cache.path(self._env).exists()]
        policy.moved_caches = [cache.variable for cache in missing_caches]

    def _homes_in_use(self, settings: Settings) -> list[Home]:
        line = _agents_command_line(settings)
        names = agents_named_in(line) if line else {settings.agent}
        return [home for name, home in self._homes.items() if name in names]

    @cached_property
    def _run_later(self) -> list[Path]:
        """What git or an agent would run or obey, unconfined, in the user's next session."""
        in_homes = []
        in_project = []
        for home in self._homes.values():
            in_homes += [home.folder / name for name in home.settings]
            in_project += [self._root / name for name in home.in_a_project]
        return [*self._git.settings, *in_homes, *in_project]

    def _run_at_the_end(self, settings: Settings) -> list[Path]:
        """List the scripts of --on-stop, which is not confined."""
        named = named_paths(settings.on_stop, self._checkout.cwd) if settings.on_stop else []
        return [path for path, is_run in named if is_run or path.suffix in SCRIPTS]

    def _frozen(self, now: Situation, whole_folders: bool) -> list[Path]:
        """List the frozen paths. A check may add files to a protected folder, so only the agent gets whole folders."""
        names = list(now.baseline.frozen)
        if now.settings.protect and now.baseline.originals:
            names += self._protected_paths(now.settings, now.baseline, whole_folders)
        allowed = Globs(now.settings.allow, self._checkout.root, self._checkout.cwd)
        paths = [self._root / name for name in dict.fromkeys(names) if name not in allowed]
        return paths[:MOST_FROZEN_MOUNTS]

    def _protected_paths(self, settings: Settings, baseline: Baseline, whole_folders: bool) -> list[str]:
        checkout = self._checkout
        protected = Globs(settings.protect, checkout.root, checkout.cwd)
        key = (baseline.originals, settings.protect)
        if key not in self._protected_cache:
            originals = checkout.snapshots.files(baseline.originals)
            self._protected_cache = {key: [name for name in originals if name in protected]}
        files = [name for name in self._protected_cache[key] if name not in baseline.check_outputs]
        has_exceptions = settings.allow or any(glob.startswith("!") for glob in settings.protect)
        if has_exceptions or not whole_folders:
            return files
        return [_outermost(name, protected, baseline.check_outputs) for name in files]


def limits_writes(settings: Settings) -> bool:
    """Whether the default applies. --agent-cmd is the user's own program, and we do not know what it must write."""
    return settings.sandbox is None and not settings.agent_cmd


def _agents_command_line(settings: Settings) -> str:
    return settings.agent_cmd or settings.acp_command or ""


def _granted(settings: Settings) -> list[Path]:
    """List the paths of --writable, except any path that has since become a link and could lead anywhere."""
    return [path for path in map(Path, settings.writable) if real(path) == path]


def _uncover(policy: Policy, cover: Path, needed: Iterable[Path]) -> None:
    """Make the entries of a covered folder readable if they contain a needed path and have no rule of their own."""
    entries = set()
    for path in needed:
        if str(path).startswith(f"{cover}/"):
            entries.add(cover / path.relative_to(cover).parts[0])
    policy.give(Access.READ, [entry for entry in entries if real(entry) not in policy.rules])


def _is_system_file(path: Path, is_run: bool) -> bool:
    """Whether a path that the hold-out names is an installed program or a file of the system, and so no secret."""
    is_on_path = str(path.parent) in os.get_exec_path()
    is_in_venv = (path.parent.parent / "pyvenv.cfg").exists()
    if is_run and (is_on_path or is_in_venv) and path.suffix not in SCRIPTS:
        return True
    return any(path.is_relative_to(folder) for folder in _SYSTEM_FOLDERS)


def _holds(place: Path, paths: Iterable[Path]) -> bool:
    return any(path.is_relative_to(place) for path in paths)


def _outermost(name: str, protected: Globs, written: Iterable[str]) -> str:
    """Widen a protected file to the outermost protected folder in which the check writes nothing."""
    for parent in reversed(Path(name).parents[:-1]):
        folder = f"{parent}/"
        if folder in protected and not any(path.startswith(folder) for path in written):
            return folder
    return name


def checkout_for(settings: Settings, cwd: Path, holdout: str | None = None) -> Checkout:
    """Open a checkout for commands that belong to no run."""
    checkout = Checkout(cwd)
    Confinement(checkout, lambda: Situation(settings, holdout))
    return checkout


def require(settings: Settings, cwd: Path, holdout: str | None = None) -> None:
    """Refuse, before any work, a sandbox that cannot work here. An empty command is run under the real policy."""
    if settings.sandbox or limits_writes(settings):
        _require_existing(settings.writable)
    if not settings.sandbox:
        return
    if settings.confirm:
        raise UsageError("--confirm asks on your terminal, which the sandbox takes away. Drop one of the two.")
    _require_usable_paths(settings, cwd)
    checkout = Checkout(cwd)
    confinement = Confinement(checkout, lambda: Situation(settings, holdout))
    probe = Command(["/bin/sh", "-c", ":"], 60, role="check")
    policy = confinement.policy_for(probe)
    report = real(cwd / (settings.junit or "."))
    if policy and policy.access(report) is not Access.WRITE:
        raise UsageError(f"The confined check cannot write {report}. Have it write the report in the workspace.")
    checkout.spawn(probe, lambda output: None)


def _require_existing(writable: Texts) -> None:
    for path in writable:
        if not os.path.exists(path):
            raise UsageError(f"--writable names {path}, which does not exist. Create it, or correct the path.")


def _require_usable_paths(settings: Settings, cwd: Path) -> None:
    root = real(Workspace.around(cwd).root)
    for path in settings.hide:
        if _holds(Path(path), [root, real(cwd)]):
            raise UsageError(f"--hide names {path}, which holds the work. Name the files or folders to hide instead.")
    for file in GitFiles(root).redirections:
        if os.path.lexists(file):
            cause = f"{file} leads git to other settings, and an agent may have left it."
            raise UsageError(f"{cause} Read it, then delete it.")


def diagnosis(settings: Settings, cwd: Path) -> Iterator[tuple[Literal["ok", "note", "FAIL"], str, str, str]]:
    """Tell `loop doctor` what would confine the agent here: a level, the topic, the finding and the cure."""
    if limits_writes(settings) and landlock.is_available():
        yield "ok", "writes", "the agent can write only the workspace and what its tools need", ""
    elif limits_writes(settings):
        yield "note", "writes", _CANNOT_LIMIT_WRITES, "Try --sandbox."
    try:
        require(settings.updated({"sandbox": True}), cwd)
    except UsageError as error:
        cause, _, cure = str(error).partition(". ")
        yield "FAIL" if settings.sandbox else "note", "sandbox", cause, cure
    else:
        cure = "" if settings.sandbox else "To use it: --sandbox, or sandbox = true in loop.toml"
        yield "ok", "sandbox", f"it works here, and is {'on' if settings.sandbox else 'off'}", cure
