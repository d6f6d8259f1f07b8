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
_NAMESPACES = (
    "It needs user namespaces. On Ubuntu 24.04 and later, load the AppArmor profile bwrap-userns-restrict (package "
    "apparmor-profiles), or run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0. Docker's default seccomp "
    "profile refuses them: start the container with --security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined. Or drop --sandbox."
)


def arguments(policy: Policy, cwd: Path, copies: Mapping[Path, Path]) -> list[str]:
    """Turn the policy into mounts. Later ones cover earlier ones."""
    # Without --die-with-parent and --new-session: the supervisor gives it a session, and ends it like any command.
    words = ["--unshare-pid", "--unshare-ipc", *_privileges(cwd)]
    changes, pinned = policy.changes(), policy.pinned()
    words += _mount(Path("/"), changes.pop(Path("/")), copies)
    # A folder with a mount on it cannot be renamed, even once that is covered. Covered, files can be moved into it.
    for folder in pinned:
        words += ["--ro-bind", str(folder), str(folder)]
    words += ["--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:
        words += ["--ro-bind", "/proc/sys", "/proc/sys"]
    # A nested sandbox gets past a covered mount, so the one on .git stays on top.
    on_top = {folder: Access.WRITE for folder in pinned if folder.name == ".git"}
    for path, access in sorted((changes | on_top).items(), key=lambda rule: len(rule[0].parts)):
        words += _mount(path, access, copies)
    for path, access in changes.items():
        if access is Access.HIDDEN and path.is_dir():
            words += ["--remount-ro", str(path)]
    return [*words, "--dir", str(_temporary(policy)), "--chdir", str(real(cwd))]


def _temporary(policy: Policy) -> Path:
    """Choose $TMPDIR. It lies below the command's own /tmp, since Codex will not work from a home folder inside it."""
    own = Path("/tmp/untilgreen-sandbox")
    return own if policy.access(own) is Access.TEMPORARY else own.parent


def _privileges(cwd: Path) -> list[str]:
    if os.geteuid():
        return ["--unshare-user", "--cap-drop", "ALL"]
    # Root could unmount. It keeps only what it needs to write any file of the workspace, and to nest Codex's sandbox.
    kept = ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_SETFCAP"]
    is_anothers = cwd.stat().st_uid != 0  # and in a user namespace, root has no power over another user's files
    return kept if is_anothers else ["--unshare-user", *kept]


def _mount(path: Path, access: Access, copies: Mapping[Path, Path]) -> list[str]:
    if access in (Access.HIDDEN, Access.TEMPORARY):
        return ["--tmpfs", str(path)] if path.is_dir() else ["--dev-bind", os.devnull, str(path)]
    return ["--ro-bind" if access is Access.READ else "--bind", str(copies.get(path, path)), str(path)]


@contextmanager
def _copied(policy: Policy, tick: Callable[[], None]) -> Iterator[dict[Path, Path]]:
    """Copy what the command may change but not keep. An overlay would need a newer bubblewrap than most have."""
    originals = [path for path, access in policy.rules.items() if access is Access.COPIED]
    copies = {path: policy.copies / str(number) for number, path in enumerate(originals)}

    def left_out(folder: str, names: list[str]) -> list[str]:
        tick()
        return [name for name in names if not _is_worth_copying(Path(folder, name), policy)]

    try:
        for path, copy in copies.items():
            _remove(copy)  # a kill may have left one
            shutil.copytree(path, copy, symlinks=True, ignore=left_out)
    except shutil.Error as error:
        _remove(policy.copies)
        cause = f"the workspace could not be copied to {policy.copies} ({error.args[0][0][2]})"
        raise CannotConfine(cause, "Mend that, then resume.") from None
    try:
        yield copies
    finally:
        if copies:
            _remove(policy.copies)


def _is_worth_copying(path: Path, policy: Policy) -> bool:
    is_readable = (path.is_file() or path.is_dir()) and os.access(path, os.R_OK)
    return path.is_symlink() or (is_readable and path not in policy.rules and path != policy.copies)


def _remove(copy: Path) -> None:
    for parent, folders, _ in os.walk(copy):  # a read-only folder cannot be emptied
        for folder in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    places.remove_tree(copy)


def run(command: Command, policy: Policy, cwd: Path, start: Start, tick: Callable[[], None]) -> Exit:
    if not (program := _program(policy)):
        raise CannotConfine("bwrap is not on PATH", _INSTALL)
    # In a file, because bubblewrap's own command line can be read from inside.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as status, _copied(policy, tick) as copies:
        given.write(joined(arguments(policy, cwd, copies)))
        given.seek(0)
        argv = [program, "--args", str(given.fileno()), "--json-status-fd", str(status.fileno()), "--", *command.argv]
        env = {**(command.env or {}), **policy.environment(_temporary(policy))}
        ended, errors = start(command._replace(argv=argv, env=env, descriptors=(given.fileno(), status.fileno())))
        status.seek(0)
        # Its own failure is an exit 1, which must not pass for the command's: to --while, that is green.
        if ended.code == 1 and b"exit-code" not in status.read():
            said = one_line(errors, 300).rstrip(".")
            is_forbidden = re.search("namespace|uid map|not permitted|Permission denied|make / slave", said)
            raise CannotConfine(said, _NAMESPACES if is_forbidden else "Mend that, or drop --sandbox.")
    return ended


def _program(policy: Policy) -> str | None:
    """Find a bwrap that no confined command can have put there, as it could in the workspace's .venv/bin."""
    folders = ["/usr/bin", *(folder for folder in os.get_exec_path() if os.path.isabs(folder))]
    trusted = [folder for folder in folders if policy.access(real(folder)) not in (Access.WRITE, Access.COPIED)]
    return shutil.which("bwrap", path=os.pathsep.join(trusted))
