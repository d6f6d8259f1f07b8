"""Put an outcome into words."""

from untilgreen.core.done import findings
from untilgreen.core.done.contract import Contract, Stage
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED, deciding_findings, missing_stages, outcome
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.records import Stop

NO_PROOF = "Nothing broke, and nothing shows that the task was done."


def ending(verdict: Verdict, contract: Contract, where: str = "") -> Stop:
    """End the work on this verdict. `where` names the work in the reason, as in " on the merged result"."""
    name = outcome(verdict, contract)
    decided_by = "check" if Stage.CHECK in contract.stages else "judge"
    if name == VERIFIED:
        also = ", and so is the hold-out" if verdict.passed(Stage.HOLDOUT) else ""
        return Stop(name, f"The check is green{where}{also}.", decided_by)
    if name == ACCEPTED and verdict.is_excused:
        return Stop(name, f"The check is green{where}, and you have accepted the work.", "user")
    if name == ACCEPTED and Stage.CHECK in contract.stages:
        return Stop(name, f"The check is green{where}. No test can show this task, and the tester approves.", "judge")
    if name == ACCEPTED:
        return Stop(name, "The reviewer approves.", decided_by)
    found = deciding_findings(verdict, contract)
    if found:
        return Stop(name, findings.reason(found, where), decided_by)
    missing = [stage.value.replace("_", " ") for stage in missing_stages(verdict, contract)]
    return Stop(name, f"The work ended before these stages could run: {', '.join(missing)}.")
