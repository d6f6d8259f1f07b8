"""What a comparison's trials add up to, and the five questions that say whether splitting the work pays."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean, variance
from typing import Any

from untilgreen.core.flow.events import Arm, Figures, FlowStarted, Node

Json = dict[str, Any]
Trials = Sequence[Mapping[str, Any]]  # the Figures of each, read by the names of the measures
Rating = tuple[bool | None, str]  # a question's answer (None is "unknown"), and the reason

QUESTIONS = (
    "Are there independent parts?",
    "Are there branches or back edges?",
    "Is there state worth saving?",
    "Is every node checked automatically?",
    "Are the savings above the cost of coordinating?",
)
MEASURES = ("seconds", "tokens", "cost", "cache_share", "files", "commits", "subagent_calls")
COMPARED = ("seconds", "tokens", "cost")
# Student's t at 95%, two-sided, by degrees of freedom. A missing number is rounded down, towards "noise".
_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 8: 2.31, 10: 2.23, 15: 2.13, 30: 2.04, 120: 1.98}


def summary(started: FlowStarted, measured: Sequence[tuple[str, Figures]]) -> Json:
    """Add up the trials, each given with the name of its arm. docs/reference/compare.md describes the keys."""
    valid: dict[str, list[Figures]] = {name: [] for name in started.arms}
    invalid = dict.fromkeys(started.arms, 0)
    for name, figures in measured:
        if figures["invalid"]:
            invalid[name] += 1
        else:
            valid[name].append(figures)
    baseline = _baseline_arm(started.arms)
    totals = []
    against = []
    for name, arm in started.arms.items():
        totals.append(_arm(name, valid[name], invalid[name]))
        if name != baseline:
            against.append(_against(name, arm, valid[name], valid[baseline]))
    return {
        "label": started.label,
        "planned": started.trials,
        "shard": list(started.shard),
        "baseline": baseline,
        "arms": totals,
        "against": against,
    }


def _baseline_arm(arms: Mapping[str, Arm]) -> str:
    """Choose the first arm that is a single agent in a single loop, or else the first arm."""
    for name, arm in arms.items():
        if not arm.nodes and arm.delegation != "required":
            return name
    return next(iter(arms))


def _values(trials: Trials, measure: str) -> list[float]:
    return [trial[measure] for trial in trials if trial[measure] is not None]


def _arm(name: str, trials: Trials, invalid: int) -> Json:
    totals: Json = {"name": name, "valid": len(trials), "invalid": invalid}
    for key in ("passed", "check", "holdout", "tampered"):
        totals[key] = sum(1 for trial in trials if trial[key])
    passed = totals["passed"]
    totals["pass_rate"] = passed / len(trials) if trials else None
    costs = _values(trials, "cost")
    has_every_cost = len(costs) == len(trials)
    # What the failures cost is part of the price of a success.
    totals["cost_per_success"] = sum(costs) / passed if passed and has_every_cost else None
    for key in ("estimated", "partial"):
        totals[key] = any(trial[key] for trial in trials)
    for measure in MEASURES:
        totals[measure] = _spread(_values(trials, measure))
    return totals


def _spread(values: list[float]) -> Json | None:
    return {"mean": fmean(values), "min": min(values), "max": max(values)} if values else None


def means_could_be_noise(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Welch's t-test."""
    if min(len(ours), len(theirs)) < 2:
        return True
    # The variance of each mean, which is the square of its standard error.
    our_variance = variance(ours) / len(ours)
    their_variance = variance(theirs) / len(theirs)
    total_variance = our_variance + their_variance
    if not total_variance:
        return math.isclose(fmean(ours), fmean(theirs))
    our_term = our_variance**2 / (len(ours) - 1)
    their_term = their_variance**2 / (len(theirs) - 1)
    freedom = total_variance**2 / (our_term + their_term)
    critical_t = min(t for degrees, t in _T.items() if degrees <= freedom + 1e-9)
    gap = abs(fmean(ours) - fmean(theirs))
    return gap <= math.sqrt(total_variance) * critical_t


def rates_could_be_noise(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Fisher's exact test, two-sided, at 95%."""
    our_passes = int(sum(ours))
    all_passes = our_passes + int(sum(theirs))
    # ways[k] counts the ways to share out the passes so that k of them are ours.
    ways = []
    for k in range(all_passes + 1):
        ways.append(math.comb(len(ours), k) * math.comb(len(theirs), all_passes - k))
    as_unlikely = sum(count for count in ways if count <= ways[our_passes])
    return as_unlikely / sum(ways) > 0.05


def _against(name: str, arm: Arm, trials: Trials, baseline: Trials) -> Json:
    differences: Json = {}
    for measure in ("passed", *COMPARED):
        ours = _values(trials, measure)
        theirs = _values(baseline, measure)
        if ours and theirs:
            differences[measure] = _difference(measure, ours, theirs)
    structure = rate_graph(arm.nodes) if arm.nodes else _rate_loop(trials)
    delegates = arm.delegation == "required" or any(trial["subagents"] for trial in trials)
    splits = bool(arm.nodes) or delegates
    answered = questions([*structure, _savings(differences)])
    return {"arm": name, "differences": differences, "splits": splits, "questions": answered}


def _difference(measure: str, ours: list[float], theirs: list[float]) -> Json:
    could_be_noise = rates_could_be_noise if measure == "passed" else means_could_be_noise
    our_mean = fmean(ours)
    their_mean = fmean(theirs)
    ratio = our_mean / their_mean if their_mean else None
    return {"ratio": ratio, "difference": our_mean - their_mean, "noise": could_be_noise(ours, theirs)}


def _savings(differences: Json) -> Rating:
    if not differences:
        return None, "an arm has no valid trial"
    better = _clear_changes(differences, 1)
    worse = _clear_changes(differences, -1)
    if better and worse:
        return None, f"it is a trade: better in {better}, worse in {worse}"
    if better and differences["passed"]["difference"] < 0:
        return None, f"better in {better}, but it passed less often"
    if better:
        return True, f"better in {better}"
    if worse:
        return False, f"worse in {worse}, and clearly better in nothing"
    return None, "every difference could be noise; run more trials"


def _clear_changes(differences: Json, direction: int) -> str:
    """Name the measures that got better (1) or worse (-1) by more than noise."""
    words = {"passed": "pass rate", "seconds": "time"}
    changed = []
    for measure, found in differences.items():
        gain = found["difference"] if measure == "passed" else -found["difference"]
        if gain * direction > 0 and not found["noise"]:
            changed.append(words.get(measure, measure))
    return ", ".join(changed)


def _rate_loop(trials: Trials) -> list[Rating]:
    most = max((trial["subagents"] or 0 for trial in trials), default=0)
    if most:
        independence = (most > 1, f"up to {most} subagents in a trial")
        checking = (False, "only the subagents' joint result is checked")
    else:
        independence = (False, "no subagent was seen")
        checking = (True, "the loop has a check")
    return [independence, (False, "it is one loop"), (False, "it has no checkpoint between its parts"), checking]


def rate_graph(nodes: Sequence[Node]) -> list[Rating]:
    """Answer the first four questions. Each node must come after the nodes that it needs."""
    own = [node for node in nodes if node.kind != "final"]
    return [_rate_independence(own), _rate_branching(own), _rate_saved_state(own), _rate_checking(own)]


def _rate_independence(nodes: list[Node]) -> Rating:
    # If no two nodes are independent, there is only one possible order, and each node needs the previous node.
    for earlier, later in pairwise(nodes):
        if earlier.name not in later.needs:
            return True, f"{earlier.name} and {later.name} can run side by side"
    return False, "each node waits for the one before"


def _rate_branching(nodes: list[Node]) -> Rating:
    for node in nodes:
        if node.when or node.on_fail:
            return True, f"at {node.name}"
    return False, "no node has when or on_fail"


def _rate_saved_state(nodes: list[Node]) -> Rating:
    needed = {name for node in nodes for name in node.needs}
    for node in nodes:
        if node.kind != "run" and node.name in needed:
            return True, f"later nodes build on {node.name}"
    return False, "nothing builds on an agent's or a person's work"


def _rate_checking(nodes: list[Node]) -> Rating:
    for node in nodes:
        if node.kind in ("review", "approve"):
            return False, f"{node.name} rests on an opinion"
    return True, "a script decides each one"


def questions(answers: Sequence[Rating]) -> list[Json]:
    records = []
    for question, (answer, why) in zip(QUESTIONS, answers, strict=True):
        records.append({"question": question, "answer": answer, "why": why})
    return records
