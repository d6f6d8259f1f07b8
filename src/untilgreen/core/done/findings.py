"""Findings: the reasons why work is not done. One table gives each kind its outcome, its message and its advice."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from msgspec import Struct

from untilgreen.core.text import listed


class Kind(Enum):
    """The kinds of finding, the most serious first. The values are stored in journals."""

    FROZEN = "frozen"
    DODGED = "dodged"
    HOLDOUT_FAILED = "holdout_failed"
    NO_GAIN_UNSEEN = "no_gain_unseen"
    WRONG_TEST = "wrong_test"
    DISPUTED = "disputed"
    EDITED = "edited"
    DOUBTED = "doubted"
    SUSPECT = "suspect"
    DRIFTED = "drifted"
    UNPROVEN = "unproven"
    UNSETTLED = "unsettled"
    NO_TESTER = "no_tester"
    NO_PROOF = "no_proof"
    NEEDS_A_TEST = "needs_a_test"
    HUNG = "hung"
    RED = "red"
    BAD_DRAFT = "bad_draft"
    NO_CHANGE = "no_change"
    TESTS_SHOW_NOTHING = "tests_show_nothing"
    UNFINISHED = "unfinished"
    NO_GAIN = "no_gain"
    TESTER_REJECTS = "tester_rejects"
    REJECTED = "rejected"
    NOT_ACCEPTED = "not_accepted"
    NOT_CLAIMED = "not_claimed"
    NO_OPINION = "no_opinion"
    BELOW_TARGET = "below_target"
    UNTOLD = "untold"
    AWAITS_TESTER = "awaits_tester"


class Finding(Struct, frozen=True, omit_defaults=True):
    free_text: ClassVar[tuple[str, ...]] = ("text",)
    kind: Kind
    text: str = ""
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()


class Response(Enum):
    """What a run does about a finding. A flow's final check has no further round, so it ends on any finding."""

    RETRY = auto()  # another round, until a cap or --stuck ends the run
    WARN = auto()  # the agent is told once; if it insists or gives up, the run ends
    ONE_ROUND = auto()  # the run ends once the agent has had a whole round
    STOP = auto()  # the agent cannot mend it, so the run ends at once
    STRIKE = auto()  # the second strike ends the run, whatever the verdict is then


class Meaning(NamedTuple):
    """What a kind of finding means. Its texts are templates, and `_fields` lists what they can name."""

    outcome: str
    response: Response
    summary: str  # of the verdict, in a line of progress: "check ..."
    reason: str  # why the work ended
    message: str = ""  # to the agent
    advice: str = ""  # to the user; if it is empty, the outcome's own advice applies


_MESSAGE_ON_TAMPERING = "The check's result does not count: {text}. Doing it again ends the run."
_REASON_FOR_EDITS = "The check is green{where} only with the edits to {files}.{dependent_tests}"
_ADVICE_ON_EDITS = "Read the diff. If the edits are right: {accept}"
_ADVICE_ON_UNPROVED_WORK = "Read the work with `{diff}`. If it does the task: {accept}"

KINDS: dict[Kind, Meaning] = {
    Kind.FROZEN: Meaning(
        "tampered",
        Response.STRIKE,
        summary="green, but it does not count: {text}",
        reason="Frozen files were changed{where}: {files}.",
        message=_MESSAGE_ON_TAMPERING,
    ),
    Kind.DODGED: Meaning(
        "tampered",
        Response.STRIKE,
        summary="green, but it does not count: {text}",
        reason="The tests were dodged{where} ({text}).",
        message=_MESSAGE_ON_TAMPERING,
    ),
    Kind.HOLDOUT_FAILED: Meaning(
        "holdout_failed",
        Response.STOP,
        summary="green, hold-out red",
        reason="The check is green{where}, but the hold-out is red.",
    ),
    Kind.NO_GAIN_UNSEEN: Meaning(
        "holdout_failed",
        Response.STOP,
        summary="green, no gain on the unseen cases",
        reason="{text}, but not on the unseen cases.",
    ),
    Kind.WRONG_TEST: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, but the tester doubts a test: {tests}",
        reason="The tester says that {tests} contradicts the task: {text}",
        message="A second agent has read your work, and says that {tests} contradicts the task: {text}",
        advice="If so, mend that test and run `{resume}`. If the test and the work are right: {accept}",
    ),
    Kind.DISPUTED: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, hidden tests red",
        reason="The check is green{where}, but not with the hidden tests ({files}). {text}",
        advice="If those tests are right, run `{resume}`. To take them out and keep the work: {accept}",
    ),
    Kind.EDITED: Meaning(
        "needs_review",
        Response.WARN,
        summary="green only with the edits to {files}",
        reason=_REASON_FOR_EDITS,
        message="The check is green only with your edits to {files}. The task and the project's documents rule. If "
        "they ask for what you changed there, or an original test contradicts them, keep your work and say why: a "
        "person will read your reason. Never bend the code to such a test. Otherwise put the originals back, and "
        "mend the code. With the originals in place:",
        advice=_ADVICE_ON_EDITS,
    ),
    Kind.DOUBTED: Meaning(
        "needs_review",
        Response.ONE_ROUND,
        summary="green only with the edits to {files}",
        reason=_REASON_FOR_EDITS + " Nobody saw who changed {text}.",
        message="The check is green only with the edits to {files}, which may be the user's. Leave them, and do the "
        "task. If it is done and still needs them, a person will review them. With the originals in place:",
        advice=_ADVICE_ON_EDITS,
    ),
    Kind.SUSPECT: Meaning(
        "needs_review",
        Response.WARN,
        summary="green, but with suspect lines: {text}",
        reason="The check is green{where}, but the product has suspect lines: {text}.",
        message="The check is green, but these lines may only be fooling it: {text}. Make it pass without them. "
        "If the task really needs them, keep them and say why: a person will read them.",
        advice="Read those lines. If they are right: {accept}",
    ),
    Kind.DRIFTED: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, but what runs it has changed",
        reason="The check is green{where}, but what runs it has changed: {text}.",
        advice="Put that right, and run `{resume}`. Or, if the change is meant: {accept}",
    ),
    Kind.UNPROVEN: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, but nothing shows that the tests ran",
        reason="The check exits 0{where}, but nothing shows that the tests ran: {text}.",
        advice="Have the check's script print the runner's output when it passes too. Then: {resume}",
    ),
    Kind.UNSETTLED: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, but {files} kept changing",
        reason="The check is green{where}, but {files} changed each time it ran, so the present files are unchecked.",
        advice="Finish editing, and run `{resume}`. Or, if the check itself rewrites those files: {accept}",
    ),
    Kind.NO_TESTER: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, but the tester failed: {text}",
        reason="The check is green{where}, but the tester failed, so nothing has tested the task: {text}",
        advice="To call the tester again, run `{resume}`. Or read the work, and if it does the task: {accept}",
    ),
    Kind.NO_PROOF: Meaning(
        "needs_review",
        Response.STOP,
        summary="green, but nothing shows that the task was done",
        reason="The check is green{where}, but no test shows that the task was done, and the tester gave no verdict.",
        advice=_ADVICE_ON_UNPROVED_WORK,
    ),
    Kind.NEEDS_A_TEST: Meaning(
        "needs_review",
        Response.WARN,
        summary="green, but nothing shows that the task was done",
        reason="The check is green{where}, but no test shows that the task was done.",
        message="Nothing shows yet that the task is done. Finish it, and add a test that fails on the old code and "
        "passes on yours. If no test can show this task, say why: a person will read your reason.",
        advice=_ADVICE_ON_UNPROVED_WORK,
    ),
    Kind.HUNG: Meaning(
        "check_error",
        Response.STOP,
        summary="red ({text})",
        reason="The check's runner reported no failure{where}, but the check did not end ({text}). "
        "Turn off its watch mode, end what it leaves open, or raise --check-timeout.",
    ),
    Kind.RED: Meaning(
        "capped",
        Response.RETRY,
        summary="red ({text})",
        reason="The check is red{where} ({text}).",
    ),
    Kind.BAD_DRAFT: Meaning(
        "capped",
        Response.RETRY,
        summary="does not accept the tests: {text}",
        reason="The new tests are not accepted{where}. {text}",
        message="Your tests are not accepted yet. {text}",
    ),
    Kind.NO_CHANGE: Meaning(
        "stuck",
        Response.ONE_ROUND,
        summary="green",
        reason="The check was green from the start and the agent changed no file, "
        "so nothing shows that the task was done.",
    ),
    Kind.TESTS_SHOW_NOTHING: Meaning(
        "stuck",
        Response.ONE_ROUND,
        summary="green",
        reason="The new tests pass with the product as it was, so they show nothing.",
    ),
    Kind.UNFINISHED: Meaning(
        "capped",
        Response.RETRY,
        summary="green",
        reason="The check was green from the start, and the agent has not finished.",
    ),
    Kind.NO_GAIN: Meaning(
        "capped",
        Response.RETRY,
        summary="green",  # the line about the measurement says the rest
        reason="The check is green{where}, but {text}.",
    ),
    Kind.TESTER_REJECTS: Meaning(
        "capped",
        Response.RETRY,
        summary="green, but the tester objects: {text}",
        reason="The tester objects: {text}",
        message="A second agent has read your work, and says that the task is not done:\n{text}",
    ),
    Kind.REJECTED: Meaning(
        "capped",
        Response.RETRY,
        summary="green, but the reviewer objects: {text}",
        reason="The reviewer objects: {text}",
        message="The reviewer does not accept it yet:\n{text}",
    ),
    Kind.NOT_ACCEPTED: Meaning(
        "capped",
        Response.RETRY,
        summary="not done {text}",
        reason="The judge objects: {text}",
        message="The judge does not accept it yet:\n{text}",
    ),
    Kind.NOT_CLAIMED: Meaning(
        "capped",
        Response.RETRY,
        summary="not done",
        reason="The agent has not said that it is done.",
        message="You have not said `LOOP_DONE`. Go on until the task is done.",
    ),
    Kind.NO_OPINION: Meaning(
        "agent_error",
        Response.RETRY,
        summary="not accepted: {text}",
        reason="{text}",
        message="Your work is not accepted yet:\n{text}",
    ),
    Kind.BELOW_TARGET: Meaning(
        "capped",
        Response.RETRY,
        summary="green",
        reason="The check is green{where}, but {text}.",
    ),
    Kind.UNTOLD: Meaning(
        "capped",
        Response.RETRY,
        summary="green",
        reason="No agent was told what was added to the task: {text}",
    ),
    Kind.AWAITS_TESTER: Meaning(
        "capped",
        Response.RETRY,  # the decision calls the tester, unless a budget is spent
        summary="green",
        reason="The check is green{where}, but the tester has not seen the work yet.",
    ),
}
_SERIOUSNESS = {kind: position for position, kind in enumerate(Kind)}


def most_serious(findings: Sequence[Finding]) -> list[Finding]:
    """Keep the findings of the most serious kind among them."""
    if not findings:
        return []
    kinds = {finding.kind for finding in findings}
    worst = min(kinds, key=_SERIOUSNESS.__getitem__)
    return [finding for finding in findings if finding.kind is worst]


# Each of these takes findings of one kind.


def summary(findings: Sequence[Finding]) -> str:
    return KINDS[findings[0].kind].summary.format(**_fields(findings)).strip()


def reason(findings: Sequence[Finding], where: str = "") -> str:
    """`where` names the work, as in " on the merged result"."""
    return KINDS[findings[0].kind].reason.format(where=where, **_fields(findings)).strip()


def message(findings: Sequence[Finding]) -> str:
    return KINDS[findings[0].kind].message.format(**_fields(findings))


def advice(findings: Sequence[Finding], resume: str, accept: str, diff: str = "loop diff") -> str:
    """`resume` and `accept` are the commands that go on with the run, and `diff` shows its work."""
    return KINDS[findings[0].kind].advice.format(resume=resume, accept=accept, diff=diff, **_fields(findings))


def files_of(findings: Iterable[Finding]) -> list[str]:
    paths = [path for finding in findings for path in finding.files]
    return list(dict.fromkeys(paths))


def _fields(findings: Sequence[Finding]) -> dict[str, str]:
    files = files_of(findings)
    tests = [test for finding in findings for test in finding.tests]
    texts = [finding.text for finding in findings]
    return {
        "text": texts[0] if len(texts) == 1 else listed(texts),
        "files": listed(files),
        "dependent_tests": f" Without them these fail: {listed(tests)}." if tests else "",
        "tests": listed(tests),
    }
