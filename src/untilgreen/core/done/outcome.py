"""Why work ends `verified`. No other module produces that outcome.

Three things meet here:

    The contract   lists the stages that the work must pass. `contract_of` in core/run/contract.py writes a run's
                   contract from its settings.
    The verdict    lists the stages that ran, each with its tree and its findings. `judge` in judge/judge.py runs the
                   stages, and the journal stores the verdict as a `checked` record.
    `outcome`      compares the two.

The stages, in the order in which they run:

    check            Every check command passes.                                    Always, unless --judge or --repeat
    guards           Nothing suggests that the check was fooled, such as a green    With the check
                     that needs an edited test, or tests that no longer run.
    change           If a green would show nothing by itself, as when the check     With the check
                     was green at the start, the agent has finished a change.
    hidden_tests     A second agent, the tester, has written tests of the task      With a task, by default
                     after the work. They pass, and it doubts no other test.
    proof            Something that was red is green, or a new test fails on the    With a task, unless --no-proof
                     old code. If there is no such proof, the tester approves.
    metric           The number is really better than the best so far.              --minimize, --maximize
    review           A reviewer approves the diff.                                  --review
    holdout          A check that the agent never sees passes.                      --holdout
    holdout_metric   The number is better on unseen cases too.                      --holdout-metric
    opinion          A model, or the agent itself, says that the work is done.      --judge, in place of the check

Every stage must have passed on the same source files, which are all the files but the logs and reports that the check
writes. The contract can also hold unmet demands: things that the user asked for and has not got, such as a --target
that is not reached, or a remark that the agent has not yet read. Work with an unmet demand is not done.

Work that is done is `verified` if scripts have shown that. A reviewer can only hold work back, so its approval takes
nothing from that. The work is `accepted` if an opinion had to stand in for a script: the opinion of --judge, the
tester's approval of work that has no proof, or the user's `loop accept` of a stage that did not pass.

Every way of working, from a single run to an audit or a step of a graph, comes here. They differ only in their
contracts, and in what they do with work that is not done. A run's decision (core/run/decision.py) may refuse work that
is done, as it does after a second attempt to tamper. It can never accept work that is not done.
"""

from untilgreen.core.done.contract import Contract, Stage
from untilgreen.core.done.findings import KINDS, Finding, most_serious
from untilgreen.core.done.verdict import Verdict

VERIFIED = "verified"  # a script says that the work is done
ACCEPTED = "accepted"  # only an opinion says so
DONE = (VERIFIED, ACCEPTED)
UNFINISHED = "capped"  # nothing speaks against the work, but it has not passed every stage


def outcome(verdict: Verdict, contract: Contract) -> str:
    """Name the outcome that the work has if it ends now."""
    findings = deciding_findings(verdict, contract)
    if findings:
        return KINDS[findings[0].kind].outcome
    if not contract.stages or missing_stages(verdict, contract):
        return UNFINISHED
    if rests_on_an_opinion(verdict, contract):
        return ACCEPTED
    return VERIFIED


def rests_on_an_opinion(verdict: Verdict, contract: Contract) -> bool:
    has_proof = verdict.proof not in (None, "none")  # None: nobody looked for a proof; "none": none was found
    lacks_its_proof = Stage.PROOF in contract.stages and not has_proof
    return Stage.CHECK not in contract.stages or lacks_its_proof or verdict.is_excused


def is_done(verdict: Verdict, contract: Contract) -> bool:
    return outcome(verdict, contract) in DONE


def deciding_findings(verdict: Verdict, contract: Contract) -> list[Finding]:
    """List the findings of the most serious kind, among those of the stages and the contract's unmet demands."""
    return most_serious([*verdict.findings, *contract.unmet_demands])


def missing_stages(verdict: Verdict, contract: Contract) -> list[Stage]:
    """List the required stages that have not passed on the source files as they are now.

    A stage is missing if it never ran, or if a source file changed after it began.
    """
    passed = verdict.stages_passed_on(verdict.source_tree)
    return [stage for stage in contract.stages if stage not in passed]
