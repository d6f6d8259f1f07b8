"""A place to work: the user's tree, or a worktree. It stores, restores and swaps files, and runs commands."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path

from untilgreen.core import Blocked, Entries
from untilgreen.core.records import are_stored
from untilgreen.system import sandbox
from untilgreen.system.git import overlay
from untilgreen.system.git.snapshots import EMPTY_TREE, Snapshots
from untilgreen.system.git.worktrees import Worktree
from untilgreen.system.process import signals
from untilgreen.system.process.children import Command, Process
from untilgreen.system.process.supervisor import Exit, Sink, Supervisor
from untilgreen.system.process.tracking import Family
from untilgreen.system.sandbox.policy import Policy
from untilgreen.system.workspace import Workspace

PolicyFor = Callable[[Command], Policy | None]  # None lets the command run unconfined


class Checkout:
    def __init__(
        self,
        cwd: Path,
        workspace: Workspace | None = None,
        supervisor: Supervisor | None = None,
        env: Mapping[str, str] = os.environ,
        worktree: Worktree | None = None,
        policy_for: PolicyFor | None = sandbox.unconfined,
    ) -> None:
        """Commands run in `cwd`, with `env` unless they bring their own. Snapshots cover the whole workspace.

        `policy_for` says how each command is confined (see engine.confinement). While it is None, no command starts.
        """
        self.cwd = cwd
        self.env = env
        self.worktree = worktree
        self.workspace = workspace or Workspace.around(cwd)
        self.root = self.workspace.root
        self.supervisor = supervisor or Supervisor()
        self.policy_for = policy_for

    @cached_property
    def snapshots(self) -> Snapshots:
        snapshots = Snapshots(self.workspace)
        snapshots.prepare()
        return snapshots

    def snapshot(self) -> str:
        return self.snapshots.take()

    def restore(self, files: Entries, patch: Path) -> list[str]:
        """Put these versions in place permanently, after saving the current versions as a patch.

        Returns the files that are left as they are, because one version or the other cannot be stored.
        """
        restorable = self.save_as_patch(files, patch)
        overlay.put_all(self.snapshots, restorable)
        return [path for path in files if path not in restorable]

    def save_as_patch(self, files: Entries, patch: Path) -> Entries:
        """Add to the patch what would undo putting these versions in place. Returns the versions that it covers."""
        current = self.snapshots.store_files(files)
        restorable = {path: entry for path, entry in files.items() if are_stored(entry, current[path])}
        restored_tree = self.snapshots.tree_with(EMPTY_TREE, restorable)
        current_tree = self.snapshots.tree_with(EMPTY_TREE, {path: current[path] for path in restorable})
        with open(patch, "ab") as file:
            file.write(self.snapshots.diff(restored_tree, current_tree, binary=True))
        return restorable

    def overlay(self, files: Entries) -> AbstractContextManager[dict[str, str]]:
        """Put these versions in place for a while. See system.git.overlay."""
        return overlay.applied(self.workspace, self.snapshots, files)

    def spawn(self, command: Command, *sinks: Sink) -> Exit:
        """Run an agent, a check or any other command of the user's, and end the processes that it leaves behind.

        One sink takes all output; two take stdout and stderr.
        """
        if self.policy_for is None:
            raise RuntimeError("This checkout was not told its policy, so it starts no command.")
        self.supervisor.tick()
        if not os.path.isdir(self.cwd):
            raise Blocked(f"The folder where commands run, {self.cwd}, is gone. Put it back, or start further up.")
        command = command._replace(env=command.env or self.env)
        if policy := self.policy_for(command):
            start = partial(self._run, confined=not policy.limits_only_writes)
            return sandbox.run(command, policy, self.cwd, sinks, start, self.supervisor.tick)
        return self._run(command, sinks)

    def _run(self, command: Command, sinks: Sequence[Sink], confined: bool = False) -> Exit:
        """`confined` says that the command runs below a sandbox's own process."""
        with signals.deferred():
            name, value = self.supervisor.new_marker()
            family = Family((name, value), folder=self.cwd, confined=confined)
            env = {**(command.env or {}), name: value}
            child = Process(command, self.cwd, env, len(sinks))
            return self.supervisor.follow(child, family, command, sinks)
