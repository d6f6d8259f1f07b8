"""The hold-out stage: a check that the agent is never shown must pass. Its output goes to no log."""

from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.case import Case


def stage(command: str, case: Case) -> list[Finding]:
    case.checks.announce("hold-out")
    ran = case.checks.in_private().checker.run(command)
    if ran.passed:
        return []
    case.private[Stage.HOLDOUT] = f"Hold-out `{command}`: {ran.status}\n{ran.digest.text(20_000)}".rstrip()
    return [Finding(Kind.HOLDOUT_FAILED)]
