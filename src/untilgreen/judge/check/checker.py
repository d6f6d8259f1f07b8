"""Run a check. Its exit status says green or red; its output becomes a log, a digest and its tests' results."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import CheckError, Settings, Tally, text
from untilgreen.judge import runners
from untilgreen.judge.check import own_code, shell_analysis
from untilgreen.judge.check.digest import Digest
from untilgreen.judge.check.results import Results
from untilgreen.judge.runners import Place, Reader, Reading, junit, probe_reports
from untilgreen.system import CappedLog, Checkout, Command, Exit, places, shell, why_unstartable
from untilgreen.system.process.children import Role
from untilgreen.system.secrets import StreamMask, is_model_key, mask_text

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
    had_room: bool = True  # for its runners' own reports
    is_narrowed: bool = False  # a runner left out the tests of files that were not selected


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
    def is_narrowed(self) -> bool:
        """Whether a runner left tests out because of `Checker.only_files`."""
        return any(ran.is_narrowed for ran in self.commands)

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
    def red_output(self) -> str:
        """What the red commands printed, to be searched."""
        return "\n".join(ran.digest.text(20_000) for ran in self.red)

    def names_a_file(self, paths: list[str]) -> bool:
        """Whether a red command's output names one of these files."""
        output = self.red_output
        return any(re.search(rf"\b{re.escape(os.path.basename(path))}\b", output) for path in paths[:500])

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
    def __init__(self, log: CappedLog | None, tests: Reader) -> None:
        self.digest, self._tests = Digest(), tests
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
        self._tests.read(block)

    def close(self) -> None:
        self._read(self._pending + self._mask.flush())


class Checker(NamedTuple):
    checkout: Checkout
    settings: Settings
    variables: Mapping[str, str] = {}
    role: Role = "check"
    only_files: frozenset[str] = frozenset()  # the test files to run, from the root, where a runner allows a choice

    @property
    def _place(self) -> Place:
        return Place(self.checkout.root, self.checkout.cwd)

    @property
    def environment(self) -> dict[str, str]:
        hide_keys = self.settings.hide_keys
        inherited = {name: value for name, value in self.checkout.env.items() if not (hide_keys and is_model_key(name))}
        return {**inherited, "LOOP_BIN": places.launcher(), **self.variables}

    def run(self, command: str, log: CappedLog | None = None, inverted: bool = False) -> Ran:
        """Run one command. `inverted` is `--while`: it passes on exit 1. A higher code is how grep and test break."""
        timeout, env = self.settings.check_timeout, self.environment
        with probe_reports.report_folder() as folder:
            if folder and self.only_files:
                probe_reports.select(folder, [self.checkout.root / file for file in self.only_files])
            tests = Reader(self._place, folder)
            env = tests.environment(env, "\n".join(shell_analysis.texts_of(command, self.checkout.cwd)))
            asked = Command(shell(command), timeout, env, role=self.role, reaches=(folder,) if folder else ())
            with closing(_Output(log, tests)) as output:
                ended = self.checkout.spawn(asked, output.write)
            tally, results = tests.reading(exited_0=ended.code == 0)
            own_code.require_no_imports_from_the_checkout(folder, env)
            had_room = probe_reports.has_room(folder)
            is_narrowed = probe_reports.was_narrowed(folder)
        if ended.code is None:
            status = f"timed out after {text.duration(min(timeout, ended.seconds))}"
        else:
            status = f"exit {ended.code}" if ended.code >= 0 else f"killed by signal {-ended.code}"
        passed = ended.code == (1 if inverted else 0)
        if ended.code == 0 and passed and tally.failed and shell_analysis.hides_the_status(command, self.checkout.cwd):
            failed = text.plural(tally.failed, "failed test")
            passed, status = False, f"exit 0, but a pipe hides {failed}; put `set -o pipefail;` before it"
        return Ran(command, passed, status, ended, output.digest, tally, results, had_room, is_narrowed)

    def run_all(
        self, log_path: Path | None, cached: Mapping[str, Ran] = {}, stop_at_a_red_criterion: bool = False
    ) -> Evidence:
        """Run the commands that are not `cached`. While a ticket's criterion is red, the rest may be left out."""
        settings = self.settings
        before = junit.stamps(settings.junit, self.checkout.cwd) if settings.junit else {}
        if log_path:
            log_path.unlink(missing_ok=True)
        with closing(CappedLog(log_path or Path(os.devnull))) as log:
            commands = self._run_each(log, cached, stop_at_a_red_criterion)
        reported = junit.read(settings.junit, before, self._place) if settings.junit else None
        tally, results = reported or runners.total(Reading(ran.tally, ran.results) for ran in commands)
        if len(commands) < len(settings.checks):
            tally, results = replace(tally, complete=False), replace(results, names_all=False)
        return Evidence(tuple(commands), tally, bool(settings.junit) and reported is None, log_path, results)

    def _run_each(self, log: CappedLog, cached: Mapping[str, Ran], stop_at_a_red_criterion: bool) -> list[Ran]:
        settings, commands = self.settings, list[Ran]()
        for index, command in enumerate(settings.checks):
            a_criterion_is_red = any(not ran.passed and ran.command in settings.criteria for ran in commands)
            if stop_at_a_red_criterion and a_criterion_is_red and command not in settings.criteria:
                break
            if len(settings.checks) > 1:
                log.write(f"$ {command}\n".encode(errors="replace"))
            if command in cached:
                log.write(f"(As before on these files.)\n{cached[command].digest.text(REPORT_BYTES)}\n".encode())
                commands.append(cached[command])
            else:
                commands.append(self.run(command, log, inverted=index >= len(settings.until)))
        return commands


def require_startable(settings: Settings, cwd: Path) -> None:
    for command in settings.checks:
        if problem := why_unstartable(command, cwd):
            raise CheckError(f"The check cannot be started: {problem}")
