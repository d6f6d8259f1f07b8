"""Run a check. Its exit status says green or red; its output becomes a log, a digest and a tally."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import CheckError, Settings, Tally, text
from untilgreen.system import CappedLog, Checkout, Command, Exit, places, shell, why_unstartable
from untilgreen.system.children import Role
from untilgreen.system.secrets import StreamMask, is_model_key, mask_text
from untilgreen.verify import plumbing, runners
from untilgreen.verify.digest import Digest
from untilgreen.verify.results import Results

REPORT_BYTES = 5000  # with the notes around it, feedback stays under 6 KB
_BLOCK_BYTES = 2**16


class Ran(NamedTuple):
    """One command of a check, once."""

    command: str
    passed: bool
    status: str  # "exit 1", "timed out after 10m"
    exit: Exit
    digest: Digest
    tally: Tally
    results: Results = Results()


class Evidence(NamedTuple):
    """All the commands of a check, once."""

    commands: tuple[Ran, ...] = ()
    tally: Tally = Tally()
    stale_junit: bool = False  # the report that --junit names was not rewritten
    log: Path | None = None
    results: Results = Results()

    @property
    def red(self) -> list[Ran]:
        return [ran for ran in self.commands if not ran.passed]

    @property
    def green(self) -> bool:
        return not self.red

    @property
    def timed_out(self) -> bool:
        return any(ran.exit.timed_out for ran in self.red)

    @property
    def hung_when_done(self) -> bool:
        """Whether a command timed out although its runner had reported no failure, as in watch mode."""
        return any(ran.exit.timed_out and ran.tally.ran and not ran.tally.failed for ran in self.red)

    @property
    def failure(self) -> str:
        """How it failed, in a line."""
        first = next((f"{ran.status}: {ran.digest.headline()}" for ran in self.red), "")
        return text.one_line(first.rstrip(": "))

    @property
    def signature(self) -> str:
        """What is equal for failures that differ only in times and addresses."""
        return " ".join(f"{ran.status.split(' after')[0]}/{ran.digest.signature():x}" for ran in self.red)

    @property
    def feedback(self) -> str:
        """How it failed, for an agent."""
        parts, shown = [], self.red[:4]
        for ran in shown:
            heading = f"The check `{text.one_line(mask_text(ran.command), 200)}` is red ({ran.status})."
            digest = ran.digest.text(REPORT_BYTES // len(shown) - len(heading.encode()) - 20)
            parts.append(f"{heading} Its output:\n{digest}" if digest else f"{heading} It printed nothing.")
        return "\n\n".join([*parts, f"Full log: {self.log}"] if shown and self.log else parts)


class _Output:
    def __init__(self, log: CappedLog | None) -> None:
        self.digest, self.tally = Digest(), runners.TallyReader()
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
    checkout: Checkout
    settings: Settings
    variables: Mapping[str, str] = {}
    role: Role = "check"

    def run(self, command: str, log: CappedLog | None = None, inverted: bool = False) -> Ran:
        """Run one command. `inverted` is `--while`: it passes on exit 1. A higher code is how grep and test break."""
        timeout, hide_keys = self.settings.check_timeout, self.settings.hide_keys
        inherited = {name: value for name, value in self.checkout.env.items() if not (hide_keys and is_model_key(name))}
        env = {**inherited, "LOOP_BIN": places.launcher(), **self.variables}
        with closing(_Output(log)) as output:
            ended = self.checkout.spawn(Command(shell(command), timeout, env, role=self.role), output.write)
        if ended.code is None:
            status = f"timed out after {text.duration(min(timeout, ended.seconds))}"
        else:
            status = f"exit {ended.code}" if ended.code >= 0 else f"killed by signal {-ended.code}"
        passed, tally = ended.code == (1 if inverted else 0), output.tally.tally()
        if ended.code == 0 and passed and tally.failed and plumbing.hides_the_status(command, self.checkout.cwd):
            failed = text.plural(tally.failed, "failed test")
            passed, status = False, f"exit 0, but a pipe hides {failed}; put `set -o pipefail;` before it"
        return Ran(command, passed, status, ended, output.digest, tally)

    def asking_for_reports(self, names: Iterable[str], log_path: Path | None) -> Evidence:
        """Run the check with these runners asked, through the environment, to write a report of their own."""
        asked, variables = [runner for runner in runners.RUNNERS if runner.name in names], dict(self.variables)
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a path with no space, for lists of options
            reports = {runner: Path(folder, str(number)) for number, runner in enumerate(asked)}
            for runner, path in reports.items():
                name, options = runner.asked_with
                variables[name] = f"{self.checkout.env.get(name, '')} {options.format(path)}"
            evidence = self._replace(variables=variables).run_all(log_path)
            found = [runners.from_report(runner, path) for runner, path in reports.items() if path.exists()]
        return evidence._replace(tally=runners.total([evidence.tally, *found]))

    def run_all(self, log_path: Path | None) -> Evidence:
        settings, commands = self.settings, []
        junit = self.checkout.cwd / settings.junit if settings.junit else None
        stamp = _stamp(junit)
        if log_path:
            log_path.unlink(missing_ok=True)
        with closing(CappedLog(log_path or Path(os.devnull))) as log:
            for index, command in enumerate(settings.checks):
                if len(settings.checks) > 1:
                    log.write(f"$ {command}\n".encode(errors="replace"))
                commands.append(self.run(command, log, inverted=index >= len(settings.until)))
        reported = runners.from_junit(junit) if junit and _stamp(junit) != stamp else None
        tally = reported or runners.total(ran.tally for ran in commands)
        return Evidence(tuple(commands), tally, junit is not None and reported is None, log_path)


def _stamp(path: Path | None) -> object:
    info = os.stat(path) if path and os.path.exists(path) else None
    return info and (info.st_ino, info.st_size, info.st_mtime_ns)


def require_startable(settings: Settings, cwd: Path) -> None:
    for command in settings.checks:
        if problem := why_unstartable(command, cwd):
            raise CheckError(f"The check cannot be started: {problem}")
