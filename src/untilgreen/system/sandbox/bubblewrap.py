"""Enforce a policy on Linux, with the system's bubblewrap."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from untilgreen.core import one_line
from untilgreen.system import places
from untilgreen.system.git.commands import joined
from untilgreen.system.process.children import Command
from untilgreen.system.process.supervisor import Exit
from untilgreen.system.sandbox.policy import Access, CannotConfine, Policy, Start, real

_INSTALL = "Install the package bubblewrap (apt install bubblewrap, or dnf, pacman, apk), or drop --sandbox."
_IN_DOCKER = (
    "In Docker, start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined."
)
_ON_UBUNTU = (
    "On Ubuntu 24.04, load the AppArmor profile once: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict."
)
_NAMESPACES = f"It needs user namespaces. {_ON_UBUNTU} {_IN_DOCKER} Or drop --sandbox."
_OWN_PROC = f"It needs a /proc of its own, which a container forbids. {_IN_DOCKER} Or drop --sandbox."


def arguments(policy: Policy, cwd: Path, copies: Mapping[Path, Path]) -> list[str]:
    """Turn the policy into bubblewrap's arguments. A later mount covers an earlier mount."""
    # No --die-with-parent or --new-session: the supervisor gives the sandbox a session, and ends it like any command.
    args = ["--unshare-pid", "--unshare-ipc", *_privileges(cwd)]
    rules = _rules_to_mount(policy)
    pinned = policy.pinned()
    args += _mount(Path("/"), rules.pop(Path("/")), copies)
    # A mount point cannot be renamed, even if a later mount covers it. These mounts are covered below, since moving
    # a file across a mount point fails.
    for folder in pinned:
        args += ["--ro-bind", str(folder), str(folder)]
    args += ["--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:
        args += ["--ro-bind", "/proc/sys", "/proc/sys"]
    # A nested sandbox gets past a covered mount, so .git is mounted again, uncovered.
    for folder in pinned:
        if folder.name == ".git":
            rules[folder] = Access.WRITE
    for path in sorted(rules, key=lambda path: len(path.parts)):
        args += _mount(path, rules[path], copies)
    for path, access in rules.items():
        if access is Access.HIDDEN and path.is_dir():
            args += ["--remount-ro", str(path)]
    return [*args, "--dir", str(_temporary(policy)), "--chdir", str(real(cwd))]


def _rules_to_mount(policy: Policy) -> dict[Path, Access]:
    rules = {}
    for path, access in policy.changes().items():
        is_already_out_of_sight = access is Access.HIDDEN and policy.access(path.parent) is Access.TEMPORARY
        if not is_already_out_of_sight:
            rules[path] = access
    return rules


def _temporary(policy: Policy) -> Path:
    """Choose $TMPDIR. It lies below the command's own /tmp, since Codex will not work from a home folder inside it."""
    own = Path("/tmp/untilgreen-sandbox")
    return own if policy.access(own) is Access.TEMPORARY else own.parent


def _privileges(cwd: Path) -> list[str]:
    if os.geteuid() != 0:
        return ["--unshare-user", "--cap-drop", "ALL"]
    # Root could unmount. It keeps only what it needs to write any file of the workspace, and to nest Codex's sandbox.
    capabilities = ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_SETFCAP"]
    if cwd.stat().st_uid != 0:  # in a user namespace, root would have no power over that user's files
        return capabilities
    return ["--unshare-user", *capabilities]


def _is_device(path: Path) -> bool:
    """Tell whether the path is a device, such as /dev/kvm, or a folder of devices, such as /dev/dri."""
    return path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm")


def _mount(path: Path, access: Access, copies: Mapping[Path, Path]) -> list[str]:
    if access in (Access.HIDDEN, Access.TEMPORARY):
        if path.is_dir():
            return ["--tmpfs", str(path)]
        return ["--dev-bind", os.devnull, str(path)]
    if _is_device(path):  # any other kind of mount makes devices unusable
        return ["--dev-bind", str(path), str(path)]
    option = "--ro-bind" if access is Access.READ else "--bind"
    source = copies.get(path, path)
    return [option, str(source), str(path)]


@contextmanager
def _copied(policy: Policy, tick: Callable[[], None]) -> Iterator[dict[Path, Path]]:
    """Copy the folders whose changes are thrown away. An overlay would need a newer bubblewrap than most have."""
    originals = [path for path, access in policy.rules.items() if access is Access.COPIED]
    copies = {path: policy.copies / str(number) for number, path in enumerate(originals)}

    def left_out(folder: str, names: list[str]) -> list[str]:
        tick()
        return [name for name in names if not _is_worth_copying(Path(folder, name), policy)]

    try:
        for path, copy in copies.items():
            _remove(copy)  # a killed run may have left a copy
            shutil.copytree(path, copy, symlinks=True, ignore=left_out)
    except shutil.Error as error:
        _remove(policy.copies)
        failures = error.args[0]
        _source, _target, reason = failures[0]
        cause = f"the workspace could not be copied to {policy.copies} ({reason})"
        raise CannotConfine(cause, "Mend that, then resume.") from None
    try:
        yield copies
    finally:
        if copies:
            _remove(policy.copies)


def _is_worth_copying(path: Path, policy: Policy) -> bool:
    if path.is_symlink():
        return True
    if path in policy.rules or path == policy.copies:  # a path with a rule gets a mount of its own
        return False
    return (path.is_file() or path.is_dir()) and os.access(path, os.R_OK)


def _remove(copy: Path) -> None:
    for parent, folders, _ in os.walk(copy):  # a read-only folder cannot be emptied
        for name in folders:
            folder = Path(parent, name)
            with suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    places.remove_tree(copy)


def run(command: Command, policy: Policy, cwd: Path, start: Start, tick: Callable[[], None]) -> Exit:
    program = _program(policy)
    if not program:
        raise CannotConfine("bwrap is not on PATH", _INSTALL)
    with (
        tempfile.TemporaryFile() as args_file,  # bubblewrap's own command line can be read from inside
        tempfile.TemporaryFile() as status_file,
        _copied(policy, tick) as copies,
    ):
        args_file.write(joined(arguments(policy, cwd, copies)))
        args_file.seek(0)
        args_fd = args_file.fileno()
        status_fd = status_file.fileno()
        argv = [program, "--args", str(args_fd), "--json-status-fd", str(status_fd), "--", *command.argv]
        env = {**(command.env or {}), **policy.environment(_temporary(policy))}
        ended, errors = start(command._replace(argv=argv, env=env, descriptors=(args_fd, status_fd)))
        status_file.seek(0)
        # Bubblewrap exits 1 when it fails. That must not pass for the command's status: to --while, it is green.
        if ended.code == 1 and b"exit-code" not in status_file.read():
            raise _failure(errors)
    return ended


def _failure(errors: str) -> CannotConfine:
    cause = one_line(errors, 300).rstrip(".")
    if "mount proc" in cause:
        return CannotConfine(cause, _OWN_PROC)
    if re.search("namespace|uid map|not permitted|Permission denied|make / slave", cause):
        return CannotConfine(cause, _NAMESPACES)
    return CannotConfine(cause, "Mend that, or drop --sandbox.")


def _program(policy: Policy) -> str | None:
    """Find a bwrap that no confined command can have put there, as it could in the workspace's .venv/bin."""
    folders = ["/usr/bin", *(folder for folder in os.get_exec_path() if os.path.isabs(folder))]
    trusted = [folder for folder in folders if policy.access(real(folder)) not in (Access.WRITE, Access.COPIED)]
    return shutil.which("bwrap", path=os.pathsep.join(trusted))
