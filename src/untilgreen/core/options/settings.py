"""Every option of a run, declared once: its type, how it is read, its help, where it applies and its default."""

from collections.abc import Callable, Mapping
from enum import Flag, auto
from functools import partial
from typing import Annotated, Any, NamedTuple

from msgspec import Struct, structs, to_builtins

from untilgreen.core.options.values import (
    choice,
    count,
    duration,
    duration_or_zero,
    flag,
    money,
    natural,
    number,
    several,
    words,
)
from untilgreen.core.options.values import tokens as token_count

DEFAULT_TASK = "Make the check pass."
Options = dict[str, Any]  # the values that were given, by Option.key
Texts = tuple[str, ...]
MOST_TRIES = 64


class Scope(Flag):
    """Where an option applies. With no flag, it works wherever a run starts and cannot be changed later."""

    USUAL = 0
    RESUME = auto()  # a resume may change it; never the task, or who decides
    OUTSIDE = auto()  # it is not available in a gate, that is, inside an agent's own session
    DRIVER = auto()  # it is not available in loop.sh, which starts its own agent
    SINGLE = auto()  # it is for single runs, and the commands of flows do not take it
    WHOLE = auto()  # at the top of a flow it applies to the flow as a whole, and no part inherits it
    NO_FILE = auto()  # not in a file: the agent could read a hold-out there, and no file may turn the check off
    DOCTOR = auto()  # `loop doctor` takes it
    ADDS = auto()  # later values add to earlier ones, so that a flag never quietly unprotects a file


# Short names for the table of options below.
USUAL = Scope.USUAL
RESUME = Scope.RESUME
OUTSIDE = Scope.OUTSIDE
SINGLE = Scope.SINGLE
NO_FILE = Scope.NO_FILE
DOCTOR = Scope.DOCTOR
DRIVER = Scope.DRIVER | Scope.OUTSIDE
CAP = Scope.RESUME | Scope.WHOLE
GLOBS = Scope.RESUME | Scope.DOCTOR | Scope.ADDS


class Option(NamedTuple):
    name: str
    read: Callable[[object], Any]
    value_name: str = ""  # shown in the help, such as CMD; empty for a switch
    help: str = ""
    scope: Scope = USUAL

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


def _takes(read: Callable[[object], Any], value_name: str, help: str, scope: Scope = USUAL) -> Option:
    return Option("", read, value_name, help, scope)  # _declared_options fills in the name of the field


def _one_of(choices: str, help: str, scope: Scope = USUAL) -> Option:
    return _takes(choice(*choices.split("|")), choices, help, scope)


def _is_off(value: object) -> bool:
    return value is False or str(value).strip().lower() == "off"


def _tries(value: object) -> int | None:
    if _is_off(value):
        return None
    allowed = [str(tries) for tries in range(2, MOST_TRIES + 1)]
    if str(value).strip() not in allowed:
        raise ValueError(f"a whole number from 2 to {MOST_TRIES}, or off")
    return count(value)


def _address(value: object) -> str | None:
    return None if _is_off(value) else words(value).strip()


_switch = partial(_takes, flag, "")
_time = partial(_takes, duration, "TIME")
_name = partial(_takes, words, "NAME")
_command = partial(_takes, words, "CMD")


class Audit(Struct, frozen=True):
    """What `loop audit` judges."""

    ref: str | None  # as the user named the work; None is the working tree
    commit: str  # of the working tree, the commit under its uncommitted changes
    base: str  # the name of the branch that the work is compared with
    base_commit: str  # their merge base

    @property
    def work(self) -> str:
        return self.ref or "the working tree"

    @property
    def start(self) -> str:
        """Name the merge base."""
        short = self.base_commit[:10]
        return short if self.base_commit.startswith(self.base) else f"{self.base} at {short}"


class Settings(Struct, frozen=True, rename=lambda name: name.rstrip("_")):
    """What was asked of one run. It is recorded at the start, and only a resume changes it. Times are in seconds."""

    prompt: Annotated[str, _takes(words, "TEXT", "the task; the same as PROMPT", SINGLE)] = ""
    # Who decides
    until: Annotated[
        Texts,
        _takes(
            several,
            "CMD",
            "the check: a shell command that exits 0 when all is well (repeatable; default ./verificar.sh)",
            DOCTOR,
        ),
    ] = ()
    while_: Annotated[
        Texts, _takes(several, "CMD", "a reversed check: red while CMD exits 0, green when it exits 1 (repeatable)")
    ] = ()
    repeat: Annotated[bool, _switch("repeat the task with no check", SINGLE | NO_FILE)] = False
    judge: Annotated[
        str | None,
        _one_of("model|self", "let a second model, or the agent itself, decide in place of a check", SINGLE | NO_FILE),
    ] = None
    judge_model: Annotated[
        str | None, _name("the model of the tester, of --review and of --judge (default: the agent's)", RESUME)
    ] = None
    check: Annotated[
        str,
        _one_of(
            "before|after",
            "before: call no agent if the check is green at the start (default: after, if there is a task)",
        ),
    ] = "after"
    known_failures: Annotated[bool, _switch("tests that fail at the start may go on failing", RESUME | DOCTOR)] = False
    fix: Annotated[
        Texts,
        _takes(
            several,
            "TEST",
            "like --known-failures, but tests whose name contains TEST must pass (repeatable)",
            CAP | DOCTOR,
        ),
    ] = ()
    retries: Annotated[
        int,
        _takes(
            natural,
            "N",
            "for flaky tests: check up to N more times if only tests that passed at the start fail",
            RESUME,
        ),
    ] = 0
    criteria: Texts = ()  # the checks that are a ticket's own criteria; their failures are never excused
    goal: bool = False
    may_change_nothing: bool = False  # a graph's node that was sent back may find that its own work is right
    is_a_try: bool = False  # of a best of N, whose winner alone is shown to the tester
    # Proof. engine/config.py turns `proof` on for a task. If `hidden_tests` is None, core/run/contract.py decides.
    proof: Annotated[
        bool,
        _switch(
            "require proof that the task was done (default: on with a task); with --no-proof a green check is enough"
        ),
    ] = False
    hidden_tests: Annotated[
        bool | None,
        _switch("after the first green, the tester, a second agent, writes tests of the task (default: on with proof)"),
    ] = None
    test_first: Annotated[
        bool, _switch("have failing tests written first, and then have a fresh context do the work")
    ] = False
    # The ratchet. `holdout_metric` says only whether there is such a command: the command is never recorded.
    minimize: Annotated[str | None, _command("keep only the rounds that lower the number that CMD prints")] = None
    maximize: Annotated[str | None, _command("keep only the rounds that raise the number that CMD prints")] = None
    metric: Annotated[str | None, _name("which number to use, if CMD prints several")] = None
    target: Annotated[
        float | None, _takes(number, "N", "end verified when the number reaches N, and only then", RESUME)
    ] = None
    holdout_metric: Annotated[
        bool,
        _command("measure cases that the agent never sees; that number must improve too", RESUME | NO_FILE | SINGLE),
    ] = False
    # Caps. Only a timer has no `max`: it has a cap on time instead.
    max: Annotated[int | None, _takes(count, "N", "cap on rounds (default 8)", RESUME)] = 8
    for_: Annotated[float | None, _time("cap on time, such as 2h", CAP)] = None
    max_tokens: Annotated[int | None, _takes(token_count, "N", "cap on tokens, such as 500k", CAP)] = None
    max_cost: Annotated[float | None, _takes(money, "USD", "cap on cost in dollars, such as 1.50", CAP)] = None
    round_timeout: Annotated[float, _time("end a round after TIME, and check its work (default 30m)", RESUME)] = 1800
    check_timeout: Annotated[
        float, _time("end the check after TIME, and count it as red (default 10m)", RESUME | DOCTOR)
    ] = 600
    stuck: Annotated[
        int,
        _takes(
            natural,
            "N",
            "stop after N rounds in a row with no changed file and the same failure (default 3; 0 is off)",
            RESUME,
        ),
    ] = 3
    max_wait: Annotated[
        float,
        _takes(
            duration_or_zero, "TIME", "the longest wait for a provider's usage limit (default 6h; 10m in CI)", RESUME
        ),
    ] = 21600
    retry_delay: Annotated[
        float, _time("the first wait after a provider's fault; each further wait is twice as long (default 5s)", RESUME)
    ] = 5
    # The agent
    agent: Annotated[
        str | None,
        _name(
            "pi, omp, claude, codex, opencode, builtin or acp:COMMAND (default: the first that is installed)",
            OUTSIDE | DOCTOR | RESUME,
        ),
    ] = None
    fallback: Annotated[
        Texts,
        _takes(
            several,
            "AGENT[:MODEL]",
            "the agent that takes over when the present agent cannot go on (repeatable)",
            DRIVER | RESUME,
        ),
    ] = ()
    agent_cmd: Annotated[
        str | None,
        _command("use any program as the agent; it gets the message on stdin, or in {prompt_file}", DRIVER | DOCTOR),
    ] = None
    pty: Annotated[bool, _switch("give --agent-cmd a terminal", DRIVER)] = False
    model: Annotated[str | None, _name("the agent's model", OUTSIDE | RESUME | DOCTOR)] = None
    base_url: Annotated[str | None, _takes(words, "URL", "the built-in agent's endpoint", OUTSIDE)] = None
    confirm: Annotated[bool, _switch("the built-in agent asks before it writes", OUTSIDE | SINGLE)] = False
    max_steps: Annotated[
        int, _takes(count, "N", "cap on the built-in agent's steps in a round (default 40)", OUTSIDE)
    ] = 40
    agent_args: Annotated[
        Texts, _takes(several, "ARG", "an argument for the agent, like those after -- (repeatable)", OUTSIDE | RESUME)
    ] = ()
    mode: Annotated[
        str,
        _one_of(
            "keep|compact|reset",
            "what the agent remembers of earlier rounds: everything, a summary, or a few lines (default keep)",
            RESUME,
        ),
    ] = "keep"
    keep_processes: Annotated[bool, _switch("spare the processes that a round leaves running", OUTSIDE)] = False
    # Guards. `holdout` says only whether there is a hold-out: its command is never recorded.
    protect: Annotated[
        Texts, _takes(several, "GLOB", "forbid the agent to change these files (repeatable)", GLOBS)
    ] = ()
    allow: Annotated[
        Texts, _takes(several, "GLOB", "let the agent change these guarded files (repeatable)", GLOBS)
    ] = ()
    junit: Annotated[
        str | None, _takes(words, "PATH", "the JUnit file, folder or glob that the check writes", DOCTOR)
    ] = None
    holdout: Annotated[
        bool, _command("a check that the agent never sees; it runs once, at the end", RESUME | NO_FILE)
    ] = False
    review: Annotated[bool, _switch("have a second agent review the diff after each green")] = False
    gate_commits: Annotated[bool, _switch("inside an agent: refuse git commit while the check is red", SINGLE)] = False
    hide_keys: Annotated[bool, _switch("keep model keys from the check, --setup and --on-stop (default: on)")] = True
    # If `sandbox` is None, only the agent's writes are confined.
    sandbox: Annotated[
        bool | None,
        _switch(
            "confine the check too, and hide credentials, or refuse to run; --no-sandbox confines nothing "
            "(default: on Linux, confine the agent's writes)",
            DOCTOR,
        ),
    ] = None
    writable: Annotated[Texts, _takes(several, "PATH", "let a confined agent write PATH too (repeatable)", GLOBS)] = ()
    hide: Annotated[Texts, _takes(several, "PATH", "with --sandbox, make PATH unreadable (repeatable)", GLOBS)] = ()
    kept_from_keys: Texts = ()  # the keys of loop.toml that would need the user's yes if a model key were set
    # Several tries
    best_of: Annotated[
        int | None,
        _takes(
            _tries, "N", "make N tries (2 to 64), each in a worktree, and keep the best", DRIVER | SINGLE | Scope.WHOLE
        ),
    ] = None
    cluster: Annotated[
        str | None, _takes(_address, "ADDRESS", "run tries and trials on this Dask scheduler", DRIVER | CAP)
    ] = None
    # Set by `loop every`
    every: float | None = None
    every_auto: bool = False
    when: str | None = None
    # Set by `loop audit`
    audit: Audit | None = None
    # Around the run
    wrap_up: Annotated[bool, _switch("when capped or stuck, ask the agent what is missing", RESUME)] = False
    commit: Annotated[bool, _switch("commit the agent's work once it is done", SINGLE)] = False
    worktree: Annotated[
        bool, _switch("work on a new branch in another folder, and leave your checkout alone", DRIVER | SINGLE)
    ] = False
    setup: Annotated[str | None, _command("run CMD in each new worktree, before anything else", DRIVER | RESUME)] = None
    on_stop: Annotated[str | None, _command("run CMD when the run ends, with the JSON result on its stdin", CAP)] = None

    @property
    def task(self) -> str:
        return self.prompt or DEFAULT_TASK

    @property
    def checks(self) -> Texts:
        return self.until + self.while_

    @property
    def excuses_old_failures(self) -> bool:
        return self.known_failures or bool(self.fix)

    @property
    def measure(self) -> str | None:
        return self.minimize or self.maximize

    @property
    def better(self) -> int:
        """The sign of an improvement: -1 if a lower number is better, else 1."""
        return -1 if self.minimize else 1

    @property
    def acp_command(self) -> str | None:
        """The COMMAND of `--agent acp:COMMAND`."""
        return acp_command_in(self.agent or "")

    def for_agent(self, position: int) -> "Settings":
        """Return the settings for the first agent (position 0) or for a fallback agent (1 and up)."""
        if not position:
            return self
        entry = self.fallback[position - 1]
        if acp_command_in(entry) is None:
            agent, _, model = entry.partition(":")
        else:  # the rest is a command, whatever colons it has
            agent, model = entry, ""
        changes = self._switch_agent(agent)
        changes["model"] = model.strip() or None
        return self.updated(changes)

    def for_each_agent(self) -> list["Settings"]:
        """Return the settings for the first agent, and then those for each fallback agent."""
        return [self.for_agent(position) for position in range(len(self.fallback) + 1)]

    def _switch_agent(self, successor: str) -> Options:
        """Return the changes that select another agent and clear the settings meant for the current agent."""
        successor = agent_name(successor)
        if successor == self.agent:
            return {}
        return {
            "agent_cmd": None,
            "model": None,
            "judge_model": None,
            "agent": successor,
            "agent_args": (),
            "pty": False,
            "confirm": False,
        }

    def to_json(self) -> Options:
        return dict(to_builtins(self))

    def updated(self, given: Mapping[str, Any]) -> "Settings":
        """Return a copy with these values, by Option.key. Keys that are not settings are ignored."""
        changes = {}
        for field in self.__struct_fields__:
            key = field.rstrip("_")
            if key in given:
                value = given[key]
                changes[field] = tuple(value) if isinstance(value, list) else value
        return structs.replace(self, **changes)

    def changes_on_resume(self, given: Mapping[str, Any]) -> Options:
        """Turn the options of a resume into the changes to record. Hold-out commands are never recorded."""
        recorded = self.to_json()
        changeable = recorded.keys() - {"holdout", "holdout_metric"}
        changes = {key: value for key, value in given.items() if key in changeable}
        if given.get("holdout") and not self.holdout:
            changes["holdout"] = True
        if agent := changes.pop("agent", None):
            changes = {**self._switch_agent(agent), **changes}
        for key in keys_in(Scope.ADDS):
            if key in changes:
                changes[key] = (*recorded[key], *changes[key])
        return changes


def acp_command_in(agent: str) -> str | None:
    name, _, command = agent.partition(":")
    return command.strip() if name.strip().lower() == "acp" else None


def agent_name(typed: str) -> str:
    """Put an agent's name in its usual form. A command keeps its capitals."""
    command = acp_command_in(typed)
    return typed.strip().lower() if command is None else f"acp:{command}"


def _declared_options() -> tuple[Option, ...]:
    """Collect the Option in each annotated field of Settings, and name the option after its field."""
    options = []
    for field, annotation in Settings.__annotations__.items():
        if hasattr(annotation, "__metadata__"):
            option: Option = annotation.__metadata__[0]
            name = field.rstrip("_").replace("_", "-")
            options.append(option._replace(name=name))
    return tuple(options)


SETTING_OPTIONS = _declared_options()


def keys_in(scope: Scope) -> list[str]:
    return [option.key for option in SETTING_OPTIONS if scope in option.scope]
