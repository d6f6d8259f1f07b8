"""Run a check. Its exit status is the verdict; its output becomes a log, a digest and a tally."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import text
from untilgreen.core.errors import CheckError
from untilgreen.core.records import Tally
from untilgreen.core.settings import Settings
from untilgreen.system.children import Command, shell
from untilgreen.system.commands import why_unstartable
from untilgreen.system.secrets import StreamMask, mask_text
from untilgreen.system.streams import CappedLog
from untilgreen.system.supervisor import Supervisor
from untilgreen.verify import tally
from untilgreen.verify.digest import Digest

REPORT_BYTES = 5000  # with the notes around it, feedback stays under 6 KB
_BLOCK_BYTES = 2**16


class Result(NamedTuple):
    command: str
    passed: bool
    status: str  # "exit 1", "timed out after 10m"
    digest: Digest
    tally: Tally
    seconds: float
    leftovers: list[str]


class _Output:
    def __init__(self, log: CappedLog | None) -> None:
        self.digest, self.tally = Digest(), tally.TallyReader()
        self._log, self._mask, self._pending = log, StreamMask(), b""

    def write(self, data: bytes) -> None:
        if self._log:
            self._log.write(data)
        self._pending += self._mask.feed(data)
        if len(self._pending) >= _BLOCK_BYTES:
            end = self._pending.rfind(b"\n") + 1 or len(self._pending)
            self._read(self._pending[:end])
            self._pending = self._pending[end:]

    def _read(self, data: bytes) -> None:
        block = text.plain(data.decode(errors="replace"))
        self.digest.read(block)
        self.tally.read(block)

    def close(self) -> None:
        self._read(self._pending + self._mask.flush())


class Checker(NamedTuple):
    supervisor: Supervisor
    cwd: Path
    env: Mapping[str, str]
    timeout: float

    def run(self, command: str, log: CappedLog | None = None, inverted: bool = False) -> Result:
        """`inverted` is `--while`: the work is done on exit 1. A higher code is how grep and test break."""
        output = _Output(log)
        ended = self.supervisor.run(Command(shell(command), self.cwd, self.env), self.timeout, [output.write])
        output.close()
        if ended.code is None:
            passed, status = False, f"timed out after {text.duration(min(self.timeout, ended.seconds))}"
        else:
            passed = ended.code == (1 if inverted else 0)
            status = f"exit {ended.code}" if ended.code >= 0 else f"killed by signal {-ended.code}"
        return Result(command, passed, status, output.digest, output.tally.tally(), ended.seconds, ended.leftovers)


class Report(NamedTuple):
    """All of a run's checks, once."""

    green: bool
    failure: str
    signature: str
    feedback: str
    tally: Tally
    stale_junit: bool
    leftovers: list[str]


def run_checks(checker: Checker, settings: Settings, log_path: Path) -> Report:
    junit = checker.cwd / settings.junit if settings.junit else None
    stamp = _stamp(junit)
    log_path.unlink(missing_ok=True)
    log = CappedLog(log_path)
    results = []
    try:
        for index, command in enumerate(settings.checks):
            log.write(f"$ {command}\n".encode(errors="replace") if len(settings.checks) > 1 else b"")
            results.append(checker.run(command, log, inverted=index >= len(settings.until)))
    finally:
        log.close()
    reported = tally.from_junit(junit) if junit and _stamp(junit) != stamp else None
    red = [result for result in results if not result.passed]
    return Report(
        green=not red,
        failure=text.one_line(f"{red[0].status}: {red[0].digest.headline()}".rstrip(": ")) if red else "",
        signature=" ".join(f"{result.status.split(' after')[0]}/{result.digest.signature():x}" for result in red),
        feedback=_feedback(red, log_path),
        tally=reported or tally.total(result.tally for result in results),
        stale_junit=junit is not None and reported is None,
        leftovers=[process for result in results for process in result.leftovers],
    )


def _stamp(path: Path | None) -> object:
    info = os.stat(path) if path and os.path.exists(path) else None
    return info and (info.st_ino, info.st_size, info.st_mtime_ns)


def _feedback(red: list[Result], log_path: Path) -> str:
    parts, shown = [], red[:4]
    for result in shown:
        heading = f"The check `{text.one_line(mask_text(result.command), 200)}` is red ({result.status})."
        digest = result.digest.text(REPORT_BYTES // len(shown) - len(heading.encode()) - 20)
        parts.append(f"{heading} Its output:\n{digest}" if digest else f"{heading} It printed nothing.")
    return "\n\n".join([*parts, f"Full log: {log_path}"]) if red else ""


def require_startable(settings: Settings, cwd: Path) -> None:
    for command in settings.checks:
        if problem := why_unstartable(command, cwd):
            raise CheckError(f"The check cannot be started: {problem}")
