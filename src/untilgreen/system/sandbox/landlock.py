"""Limit a command's writes with Landlock, a part of Linux that needs no installed program, namespace or privilege."""

import ctypes
import os
import stat
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

from untilgreen.system.process.children import Command
from untilgreen.system.process.supervisor import Exit
from untilgreen.system.sandbox.policy import Access, CannotConfine, Policy, Start, real

# From linux/landlock.h and linux/prctl.h. The system calls have these numbers on x86, Arm, RISC-V and POWER.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_FOR_THE_VERSION = 1
_RULE_PATH_BENEATH = 1
_SET_NO_NEW_PRIVILEGES = 38
_WRITE_FILE = 1 << 1
_CHANGE_ENTRIES = sum(1 << bit for bit in range(4, 14))  # remove, make and move files of each kind
_TRUNCATE = 1 << 14  # known from version 3

_OLDEST_VERSION = 2  # version 1 refuses to move any file to another folder, which ordinary tools need
_libc = ctypes.CDLL(None, use_errno=True)


def _system_call(number: int, *arguments: int | bytes | None) -> int:
    as_c = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = _libc.syscall(ctypes.c_long(number), *as_c)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


@cache
def _version() -> int:
    """Ask the kernel for its version of Landlock. 0 means that it has none."""
    if sys.platform == "linux":
        with suppress(OSError):
            return _system_call(_CREATE_RULESET, None, 0, _ASK_FOR_THE_VERSION)
    return 0


def is_available() -> bool:
    return _version() >= _OLDEST_VERSION


def _rights_on_a_file() -> int:
    return _WRITE_FILE | _TRUNCATE if _version() >= 3 else _WRITE_FILE


def _rights_on_a_folder() -> int:
    return _rights_on_a_file() | _CHANGE_ENTRIES


def _grants(policy: Policy) -> Iterator[Path]:
    """Yield the paths to grant, each with all that lies below it.

    Landlock has no rule that denies. So a writable folder with a read-only path in it is granted entry by entry, and
    no new name can be made directly in that folder.
    """
    split_folders = policy.split_folders()
    for path, access in policy.changes().items():
        if access is Access.WRITE and path not in split_folders:
            yield path
    for folder in split_folders:
        with suppress(OSError):
            for entry in folder.iterdir():
                if entry not in split_folders and policy.access(entry) is Access.WRITE:
                    yield entry


def _grant(ruleset: int, path: Path) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # a link must not pass the grant on to its target
    try:
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        rights = _rights_on_a_folder() if is_folder else _rights_on_a_file()
        _system_call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _restrict_this_process(ruleset: int) -> None:
    """Run in the child, before its program starts. If this fails, the program does not start."""
    try:
        _libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _system_call(_RESTRICT_SELF, ruleset, 0)
    except OSError as error:
        os.write(2, f"Landlock refused to confine the agent: {error.strerror}. Add --no-sandbox.\n".encode())
        os._exit(126)


def run(command: Command, policy: Policy, start: Start) -> Exit:
    with ExitStack() as cleanup:
        variables = policy.variables
        usual_temporary_folders = {real("/tmp"), real(tempfile.gettempdir())}
        if usual_temporary_folders & policy.split_folders():  # no new file can be made there
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
            policy.give(Access.WRITE, [folder])
            variables = policy.environment(folder)
        command = command._replace(env={**(command.env or {}), **variables})
        if not command.has_own_sandbox:
            ruleset = _new_ruleset()
            cleanup.callback(os.close, ruleset)
            for path in _grants(policy):
                with suppress(OSError):  # it may be gone by now; a path that is not granted stays read-only
                    _grant(ruleset, path)
            command = command._replace(before_start=partial(_restrict_this_process, ruleset))
        ended, _errors = start(command)
    return ended


def _new_ruleset() -> int:
    attributes = struct.pack("=Q", _rights_on_a_folder())
    try:
        return _system_call(_CREATE_RULESET, attributes, len(attributes), 0)
    except OSError as error:
        raise CannotConfine(f"Landlock answered '{error.strerror}'", "Add --no-sandbox.") from None
