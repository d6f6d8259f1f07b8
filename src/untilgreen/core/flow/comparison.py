"""What a comparison's trials add up to, and the five questions that say whether splitting the work pays."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean, variance
from typing import Any

from untilgreen.core.flow.events import Arm, Figures, FlowStarted, Node

Json = dict[str, Any]
Trials = Sequence[Mapping[str, Any]]  # the Figures of each, read by the names of the measures
Rating = tuple[bool | None, str]  # a question's answer, where None is "unknown"; then why

QUESTIONS = (
    "Are there independent parts?",
    "Are there branches or back edges?",
    "Is there state worth saving?",
    "Is every node checked automatically?",
    "Are the savings above the cost of coordinating?",
)
MEASURES = ("seconds", "tokens", "cost", "cache_share", "files", "commits", "subagent_calls")
COMPARED = ("seconds", "tokens", "cost")
# Student's t at 95%, two-sided, by degrees of freedom. In between, the next lower one errs towards "noise".
_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 8: 2.31, 10: 2.23, 15: 2.13, 30: 2.04, 120: 1.98}


def summary(started: FlowStarted, measured: Sequence[tuple[str, Figures]]) -> Json:
    """Add up the trials, each given with the name of its arm. docs/compare.md describes the keys."""
    arms = started.arms
    valid: dict[str, list[Figures]] = {name: [] for name in arms}
    for name, figures in measured:
        if not figures["invalid"]:
            valid[name].append(figures)
    invalid = [name for name, figures in measured if figures["invalid"]]
    single = [name for name, arm in arms.items() if not arm.nodes and arm.delegation != "required"]
    baseline = (single or list(arms))[0]
    return {
        "label": started.label,
        "planned": started.trials,
        "shard": list(started.shard),
        "baseline": baseline,
        "arms": [_arm(name, valid[name], invalid.count(name)) for name in arms],
        "against": [_against(name, arms[name], valid[name], valid[baseline]) for name in arms if name != baseline],
    }


def _values(trials: Trials, measure: str) -> list[float]:
    return [trial[measure] for trial in trials if trial[measure] is not None]


def _arm(name: str, trials: Trials, invalid: int) -> Json:
    passed, costs = sum(trial["passed"] for trial in trials), _values(trials, "cost")
    return {
        "name": name,
        "valid": len(trials),
        "invalid": invalid,
        **{key: sum(bool(trial[key]) for trial in trials) for key in ("passed", "check", "holdout", "tampered")},
        "pass_rate": passed / len(trials) if trials else None,
        # What the failures cost is part of the price of a success.
        "cost_per_success": sum(costs) / passed if passed and len(costs) == len(trials) else None,
        **{key: any(trial[key] for trial in trials) for key in ("estimated", "partial")},
        **{measure: _spread(_values(trials, measure)) for measure in MEASURES},
    }


def _spread(values: list[float]) -> Json | None:
    return {"mean": fmean(values), "min": min(values), "max": max(values)} if values else None


def means_could_be_noise(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Welch's t-test."""
    if min(len(ours), len(theirs)) < 2:
        return True
    a, b, gap = variance(ours) / len(ours), variance(theirs) / len(theirs), abs(fmean(ours) - fmean(theirs))
    if not a + b:
        return math.isclose(fmean(ours), fmean(theirs))
    freedom = (a + b) ** 2 / (a**2 / (len(ours) - 1) + b**2 / (len(theirs) - 1))
    return gap <= math.sqrt(a + b) * min(t for degrees, t in _T.items() if degrees <= freedom + 1e-9)


def rates_could_be_noise(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Fisher's exact test, two-sided, at 95%."""
    passes = int(sum(ours) + sum(theirs))
    ways = [math.comb(len(ours), k) * math.comb(len(theirs), passes - k) for k in range(passes + 1)]
    return sum(count for count in ways if count <= ways[int(sum(ours))]) / sum(ways) > 0.05


def _against(name: str, arm: Arm, trials: Trials, baseline: Trials) -> Json:
    differences: Json = {}
    for measure in ("passed", *COMPARED):
        ours, theirs = _values(trials, measure), _values(baseline, measure)
        if ours and theirs:
            differences[measure] = {
                "ratio": fmean(ours) / fmean(theirs) if fmean(theirs) else None,
                "difference": fmean(ours) - fmean(theirs),
                "noise": (rates_could_be_noise if measure == "passed" else means_could_be_noise)(ours, theirs),
            }
    structure = rate_graph(arm.nodes) if arm.nodes else _rate_loop(trials)
    splits = bool(arm.nodes) or arm.delegation == "required" or any(trial["subagents"] for trial in trials)
    asked = questions([*structure, _savings(differences)])
    return {"arm": name, "differences": differences, "splits": splits, "questions": asked}


def _savings(differences: Json) -> Rating:
    if not differences:
        return None, "an arm has no valid trial"
    better, worse = _clear_changes(differences, 1), _clear_changes(differences, -1)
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
    words, changed = {"passed": "pass rate", "seconds": "time"}, []
    for measure, found in differences.items():
        gain = found["difference"] if measure == "passed" else -found["difference"]
        if gain * direction > 0 and not found["noise"]:
            changed.append(words.get(measure, measure))
    return ", ".join(changed)


def _rate_loop(trials: Trials) -> list[Rating]:
    most = max((trial["subagents"] or 0 for trial in trials), default=0)
    return [
        (most > 1, f"up to {most} subagents in a trial" if most else "no subagent was seen"),
        (False, "it is one loop"),
        (False, "it has no checkpoint between its parts"),
        (not most, "only the subagents' joint result is checked" if most else "the loop has a check"),
    ]


def rate_graph(nodes: Sequence[Node]) -> list[Rating]:
    """Answer the first four questions. Each node comes after those that it needs."""
    own = [node for node in nodes if node.kind != "final"]
    # With no two nodes independent there is one possible order, in which each needs the one before.
    apart = [f"{a.name} and {b.name}" for a, b in pairwise(own) if a.name not in b.needs]
    turns = [node.name for node in own if node.when or node.on_fail]
    needed = {name for node in own for name in node.needs}
    costly = [node.name for node in own if node.kind != "run" and node.name in needed]
    opinions = [node.name for node in own if node.kind in ("review", "approve")]
    return [
        (bool(apart), _first(apart, "{} can run side by side", "each node waits for the one before")),
        (bool(turns), _first(turns, "at {}", "no node has when or on_fail")),
        (bool(costly), _first(costly, "later nodes build on {}", "nothing builds on an agent's or a person's work")),
        (not opinions, _first(opinions, "{} rests on an opinion", "a script decides each one")),
    ]


def _first(found: list[str], sentence: str, otherwise: str) -> str:
    return sentence.format(found[0]) if found else otherwise


def questions(answers: Sequence[Rating]) -> list[Json]:
    return [{"question": q, "answer": yes, "why": why} for q, (yes, why) in zip(QUESTIONS, answers, strict=True)]
