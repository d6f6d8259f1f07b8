"""Run a check's commands, and say whether each is green. The output becomes a log, a digest and the tests' results."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import CheckError, Settings, Tally, Texts, text
from untilgreen.judge import runners
from untilgreen.judge.check import crashes, interference, own_code, shell_analysis
from untilgreen.judge.check.digest import Digest
from untilgreen.judge.check.pipes import PipeWatch
from untilgreen.judge.check.results import Results
from untilgreen.judge.runners import Place, Reader, Reading, junit, probe_reports
from untilgreen.system import CappedLog, Checkout, Command, Exit, places, shell, why_unstartable
from untilgreen.system.process.children import Role
from untilgreen.system.secrets import StreamMask, is_model_key, mask_text

REPORT_BYTES = 5000  # with the notes around it, feedback stays under 6 KB
_SEARCHED_BYTES = 20_000
_BLOCK_BYTES = 2**16
_MOST_COMMANDS_SHOWN = 4
_MOST_FILES_SEARCHED = 500


class Ran(NamedTuple):
    """One run of one command of a check."""

    command: str
    passed: bool
    status: str  # "exit 1", "timed out after 10m", "exit 0, but its runner reports 1 failed test"
    exit: Exit
    digest: Digest
    tally: Tally
    results: Results = Results()
    had_room: bool = True  # the disk had room for its runners' own reports
    is_narrowed: bool = False  # a runner left out the tests of files that were not selected
    is_excused: bool = False  # it counts as passed only because its failures are known
    unexcused: Texts = ()  # if some of its failures are known, the others
    is_without_request: bool = False  # our request for reports changed the result, so the run without it counts

    @property
    def output(self) -> str:
        """Enough of the output to be searched for the cause of a failure."""
        return self.digest.text(_SEARCHED_BYTES)

    def made_red(self, reason: str) -> "Ran":
        """Overrule a good exit status."""
        return self._replace(passed=False, status=f"{self.status}, but {reason}")


class Evidence(NamedTuple):
    """One run of all the commands of a check."""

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
        tallies = [ran.tally for ran in self.red if ran.exit.timed_out]
        return any(tally.ran and not tally.failed for tally in tallies)

    @property
    def failure(self) -> str:
        """Say in one line how the first red command failed."""
        if self.green:
            return ""
        first = self.red[0]
        if first.unexcused:  # the output's headline may be a known failure, which is not why the check is red
            return text.one_line(f"{first.status}: {text.listed(first.unexcused, 3)} failed")
        line = f"{first.status}: {first.digest.headline()}"
        return text.one_line(line.rstrip(": "))

    @property
    def signature(self) -> str:
        """Give a text that is equal for failures that differ only in times and addresses."""
        parts = []
        for ran in self.red:
            status_without_time = ran.status.partition(" after")[0]
            parts.append(f"{status_without_time}/{ran.digest.signature():x}")
        return " ".join(parts)

    @property
    def red_output(self) -> str:
        return "\n".join(ran.output for ran in self.red)

    def names_a_file(self, paths: list[str]) -> bool:
        """Whether a red command's output names one of these files."""
        output = self.red_output
        names = map(os.path.basename, paths[:_MOST_FILES_SEARCHED])
        return any(re.search(rf"\b{re.escape(name)}\b", output) for name in names)

    @property
    def feedback(self) -> str:
        """Tell an agent how the check failed."""
        shown = self.red[:_MOST_COMMANDS_SHOWN]
        parts = [_feedback_on(ran, REPORT_BYTES // len(shown)) for ran in shown]
        if parts and self.log:
            parts.append(f"Full log: {self.log}")
        return "\n\n".join(parts)


def _feedback_on(ran: Ran, most_bytes: int) -> str:
    command = text.one_line(mask_text(ran.command), 200)
    heading = f"The check `{command}` is red ({ran.status})."
    introduction = f"{heading} Its output:\n"
    digest = ran.digest.text(most_bytes - len(introduction.encode()))
    return introduction + digest if digest else f"{heading} It printed nothing."


class _Output:
    """Takes a command's output. The digest and the parsers get whole lines, with secrets masked."""

    def __init__(self, log: CappedLog | None, tests: Reader) -> None:
        self.digest = Digest()
        self._tests = tests
        self._log = log
        self._mask = StreamMask()
        self._pending = b""

    def write(self, data: bytes) -> None:
        if self._log:
            self._log.write(data)
        self._pending += self._mask.feed(data)
        if len(self._pending) >= _BLOCK_BYTES:
            last_newline = self._pending.rfind(b"\n")
            end = len(self._pending) if last_newline < 0 else last_newline + 1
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
    in_reverse: bool = False  # the tests are to run in reverse order, where a runner allows that

    @property
    def _place(self) -> Place:
        return Place(self.checkout.root, self.checkout.cwd)

    @property
    def environment(self) -> dict[str, str]:
        inherited = dict(self.checkout.env)
        if self.settings.hide_keys:
            inherited = {name: value for name, value in inherited.items() if not is_model_key(name)}
        return {**inherited, "LOOP_BIN": places.launcher(), **self.variables}

    def run_plainly(self, command: str) -> Ran:
        """Run a command that is no check, such as --setup. Nothing is added to it, and only its exit status counts."""
        return self._spawn(command, command, self.environment, Reader(self._place))

    def run(self, command: str, log: CappedLog | None = None, inverted: bool = False) -> Ran:
        """Run one command of a check. `inverted` is for --while, which passes on exit 1."""
        ran = self._run_once(command, log, inverted)
        if not self._may_be_our_doing(ran):
            return ran
        _write_line(log, "(Again, without the loop's request for test reports.)")
        plain = self._run_once(command, log, inverted, with_request=False)
        if not _differs(plain, ran):
            return ran
        if plain.passed:  # a command that is green only at times must not get a second try for nothing
            _write_line(log, "(Again, with the request.)")
            if self._run_once(command, log, inverted).passed:
                return ran
        if plain.passed and ran.tally.ran and ran.tally.complete and not ran.tally.failed:
            plain = plain._replace(tally=ran.tally, results=ran.results)  # the request disturbed only a later step
        return plain._replace(is_without_request=True)

    def _may_be_our_doing(self, ran: Ran) -> bool:
        """Whether our request for test reports may have changed the command's result."""
        if ran.exit.timed_out:
            return False
        root = self.checkout.root
        env = probe_reports.without_request(self.environment)
        # Without the request, the tests would run in their usual order, and may differ for that reason.
        if not self.in_reverse and interference.may_hide_a_default(self._text_of(ran.command), env, root):
            return True
        return not ran.passed and interference.is_possible(ran.tally, ran.results, ran.output, root)

    def _text_of(self, command: str) -> str:
        """Give the command together with the scripts and recipes that it calls."""
        return "\n".join(shell_analysis.texts_of(command, self.checkout.cwd))

    def _run_once(self, command: str, log: CappedLog | None, inverted: bool, with_request: bool = True) -> Ran:
        cwd = self.checkout.cwd
        with probe_reports.report_folder() as folder:
            if folder and self.only_files:
                probe_reports.select(folder, [self.checkout.root / file for file in self.only_files])
            if folder and self.in_reverse:
                probe_reports.ask_for_reverse_order(folder)
            tests = Reader(self._place, folder if with_request else None)
            env = tests.environment(self.environment, self._text_of(command))
            pipes = PipeWatch(cwd, folder) if folder and not inverted else None
            line = pipes.watched(command) if pipes else command
            ran = self._spawn(command, line, env, tests, log, folder)
            own_code.require_no_imports_from_the_checkout(folder, env)
            hidden_failure = pipes.failed_program() if pipes else ""
            ran = ran._replace(had_room=probe_reports.has_room(folder), is_narrowed=probe_reports.was_narrowed(folder))
        if inverted:
            ran = _inverted(ran)
        if ran.passed and ran.tally.failed:
            return ran.made_red(_reported_failures(ran.tally))
        if ran.passed and hidden_failure:
            program = text.one_line(mask_text(hidden_failure), 60)
            return ran.made_red(f"a pipe hides that `{program}` failed")
        return ran

    def _spawn(
        self,
        command: str,
        line: str,
        env: Mapping[str, str],
        tests: Reader,
        log: CappedLog | None = None,
        folder: Path | None = None,
    ) -> Ran:
        """Run `line`, which is the command as the shell gets it. The result has passed if the exit status is 0."""
        timeout = self.settings.check_timeout
        reaches = (folder,) if folder else ()
        asked = Command(shell(line), timeout, env, role=self.role, reaches=reaches)
        with closing(_Output(log, tests)) as output:
            ended = self.checkout.spawn(asked, output.write)
        exited_0 = ended.code == 0
        tally, results = tests.reading(exited_0)
        return Ran(command, exited_0, _status_of(ended, timeout), ended, output.digest, tally, results)

    def run_all(
        self, log_path: Path | None, cached: Mapping[str, Ran] = {}, stop_at_a_red_criterion: bool = False
    ) -> Evidence:
        """Run the commands that are not `cached`. While a ticket's criterion is red, the rest may be left out."""
        if log_path:
            log_path.unlink(missing_ok=True)
        stamps = [self._junit_stamps()]  # before the first command, and after each
        commands: list[Ran] = []
        with closing(CappedLog(log_path or Path(os.devnull))) as log:
            for position, command in enumerate(self.settings.checks):
                if stop_at_a_red_criterion and self._follows_a_red_criterion(command, commands):
                    break
                commands.append(self._run_or_recall(position, log, cached))
                stamps.append(self._junit_stamps())

        pattern = self.settings.junit
        reported = junit.read(pattern, stamps[0], self._place) if pattern else None
        if reported and reported.tally.failed:
            commands = _with_a_red_writer(commands, stamps, reported.tally)
        tally, results = reported or runners.total(Reading(ran.tally, ran.results) for ran in commands)
        if len(commands) < len(self.settings.checks):
            tally = replace(tally, complete=False)
            results = replace(results, names_all=False)
        is_stale = bool(pattern) and reported is None
        return Evidence(tuple(commands), tally, is_stale, log_path, results)

    def _junit_stamps(self) -> junit.Stamps:
        pattern = self.settings.junit
        return junit.stamps(pattern, self.checkout.cwd) if pattern else {}

    def _follows_a_red_criterion(self, command: str, earlier: list[Ran]) -> bool:
        criteria = self.settings.criteria
        return command not in criteria and any(ran.command in criteria for ran in earlier if not ran.passed)

    def _run_or_recall(self, position: int, log: CappedLog, cached: Mapping[str, Ran]) -> Ran:
        checks = self.settings.checks
        command = checks[position]
        if len(checks) > 1:
            _write_line(log, f"$ {command}")
        if command not in cached:
            return self.run(command, log, inverted=position >= len(self.settings.until))
        ran = cached[command]
        _write_line(log, f"(As before on these files.)\n{ran.digest.text(REPORT_BYTES)}")
        return ran


def _write_line(log: CappedLog | None, line: str) -> None:
    if log:
        log.write(f"{line}\n".encode(errors="replace"))


def _status_of(ended: Exit, timeout: float) -> str:
    if ended.code is None:
        return f"timed out after {text.duration(min(timeout, ended.seconds))}"
    if ended.code < 0:
        return f"killed by signal {-ended.code}"
    return f"exit {ended.code}"


def _inverted(ran: Ran) -> Ran:
    """Judge a command of --while. grep and test exit above 1 when they break, but an interpreter exits 1."""
    ran = ran._replace(passed=ran.exit.code == 1)
    may_have_logged_errors = bool(ran.tally.ran)  # passing tests do
    if ran.passed and not may_have_logged_errors and crashes.has_broken_down(ran.output):
        return ran.made_red("it crashed")
    return ran


def _reported_failures(tally: Tally) -> str:
    return f"its runner reports {text.plural(tally.failed, 'failed test')}"


def _differs(plain: Ran, with_request: Ran) -> bool:
    """Whether a command has another result without the request, or is red both ways but gets further without it."""
    if plain.passed or with_request.passed:
        return plain.passed != with_request.passed
    if plain.tally.ran > with_request.tally.ran and not with_request.is_narrowed:
        return True
    return interference.fails_to_load(with_request.output) and not interference.fails_to_load(plain.output)


def _with_a_red_writer(commands: list[Ran], stamps: list[junit.Stamps], tally: Tally) -> list[Ran]:
    """Where JUnit reports have failures, a command that wrote them must be red. If none is, the last turns red."""
    writers = [position for position in range(len(commands)) if stamps[position] != stamps[position + 1]]
    if not writers or not all(commands[position].passed for position in writers):
        return commands
    commands = list(commands)
    last = writers[-1]
    commands[last] = commands[last].made_red(_reported_failures(tally))
    return commands


def require_startable(settings: Settings, cwd: Path) -> None:
    for command in settings.checks:
        if problem := why_unstartable(command, cwd):
            raise CheckError(f"The check cannot be started: {problem}")
