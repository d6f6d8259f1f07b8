"""What a flow does next and how it ends, as pure functions of its state. Nodes come after those that they need."""

from collections.abc import Iterable, Mapping, Sequence

from untilgreen.core import text
from untilgreen.core.done.ending import NO_PROOF
from untilgreen.core.done.outcome import ACCEPTED
from untilgreen.core.errors import UsageError
from untilgreen.core.flow.events import FINAL_CHECK, Node
from untilgreen.core.flow.state import FlowState
from untilgreen.core.records import Stop

UNSETTLED = ("pending", "running", "waiting")
RED = ("capped", "stuck")  # the failures that a back edge or a condition may answer
# Where parts fail in several ways, the first of these is the flow's.
_WORST_FIRST = (
    *("tampered", "holdout_failed", "internal_error", "usage_error", "check_error", "needs_review", "agent_error"),
    *("blocked", "capped", "stuck"),
)


def in_order(nodes: Sequence[Node], where: str) -> list[Node]:
    """Sort the nodes: each after those that it needs, and otherwise as they were written."""
    by_name = {node.name: node for node in nodes}
    placed: dict[str, Node] = {}
    for node in nodes:
        path = [node.name]
        while path:
            current = by_name[path[-1]]
            unplaced = [name for name in current.needs if name not in placed]
            if not unplaced:
                placed[current.name] = current
                path.pop()
            elif unplaced[0] in path:
                raise _cycle_error(path, unplaced[0], where)
            else:
                path.append(unplaced[0])
    return list(placed.values())


def _cycle_error(path: list[str], repeated: str, where: str) -> UsageError:
    names = [*path[path.index(repeated) :], repeated]
    cycle = text.one_line(" needs ".join(names), 300)
    return UsageError(f"{where} {repeated}: needs makes a cycle ({cycle}). Take one of them out.")


def with_descendants(nodes: Iterable[Node], name: str) -> set[str]:
    found = {name}
    for node in nodes:
        if found.intersection(node.needs):
            found.add(node.name)
    return found


def ancestors(nodes: Mapping[str, Node], name: str) -> list[Node]:
    found = set(nodes[name].needs)
    for node in reversed(list(nodes.values())):
        if node.name in found:
            found.update(node.needs)
    return [node for node in nodes.values() if node.name in found]


def sent_back(state: FlowState, node: Node) -> set[str]:
    """Find the nodes that this one's failure makes run again: none, unless it has a back edge and attempts left."""
    part = state.parts[node.name]
    if not node.on_fail or part.status != "failed" or part.outcome not in RED or state.budget().reached():
        return set()
    if part.returns + 1 >= state.changes.get("max", node.attempts):
        return set()
    again = with_descendants(state.nodes.values(), node.on_fail)
    return set() if any(state.parts[name].outcome == "tampered" for name in again) else again


def is_answered(state: FlowState, name: str, among: Iterable[str]) -> bool:
    """Whether a failed script or review only chose a branch: a node in `among` names it in `when`, and passed."""
    if state.nodes[name].kind not in ("run", "review") or state.parts[name].outcome not in RED:
        return False
    waiting_for_it = [other for other in among if name in state.nodes[other].when[:1]]
    return any(state.parts[other].status == "passed" for other in waiting_for_it)


def passed_over(state: FlowState, node: Node) -> tuple[str, str] | None:
    """Give the status and the reason of a node whose needs are settled, if it is not to run."""
    statuses = {name: state.parts[name].status for name in node.needs}
    if node.kind == "final" and state.kind == "tasks":  # it judges whatever became green
        green = [name for name in state.having("passed") if state.nodes[name].kind == "ticket"]
        return None if green else ("skipped", "No ticket is green.")
    if node.kind == "winner" and (lost := state.having("lost")):  # a verified run could not be resumed to repeat it
        return "skipped", f"It waits for {text.listed(lost)}."
    if node.kind == "winner":
        return None if verified_tries(state) else ("skipped", "No try is verified.")
    if node.kind == "try" and (caps := state.budget().reached()):  # so that the best of the others can be chosen
        return "skipped", f"Reached {caps[0].words}."
    for name in node.needs:
        if _stands_in_the_way(state, name, node):
            return "skipped", f"It needs {name}, which did not pass."
    if node.when and statuses[node.when[0]] != node.when[1]:
        return "not_taken", f"It runs only when {node.when[0]} has {node.when[1]}."
    if node.kind != "final" and set(statuses.values()) == {"not_taken"}:
        return "not_taken", "Nothing that it needs was run."
    return None


def _stands_in_the_way(state: FlowState, name: str, node: Node) -> bool:
    part = state.parts[name]
    is_asked_about = name in node.when[:1] and part.outcome in RED
    is_a_branch = is_asked_about or is_answered(state, name, node.needs)
    return part.status == "skipped" or (part.status == "failed" and not is_a_branch)


def verified_tries(state: FlowState) -> list[str]:
    """List the tries that may win: those with proof first, and among equals the smallest diff."""
    ranks = {}
    for name, part in state.parts.items():
        if state.nodes[name].kind == "try" and part.status == "passed" and part.shown:
            lacks_proof = part.proof in (None, "none")
            ranks[name] = (lacks_proof, part.shown["lines"])
    return sorted(ranks, key=ranks.__getitem__)


def to_review(state: FlowState) -> list[str]:
    """List the parts that `loop accept` would accept. A trial is a measurement, and stays as it was measured."""
    names = [FINAL_CHECK] if has_chosen(state) else list(state.parts)
    failed = [name for name in names if state.parts[name].outcome == "needs_review"]
    return [name for name in failed if not state.parts[name].figures]


def may_start(state: FlowState, node: Node) -> bool:
    """Whether the node may start now. `loop accept` starts no agent on new work."""
    if state.accepting:
        return node.name in state.accepting or node.kind in ("run", "approve", "final", "winner")
    # A conflict is resolved while nothing else runs, so that nothing can land meanwhile and cause another.
    running = state.having("running")
    return not (running and any(state.parts[name].to_merge for name in (node.name, *running)))


def to_merge(state: FlowState) -> list[str]:
    """List the tickets whose conflicts an agent is to resolve now."""
    if state.accepting or state.budget().reached():
        return []
    return [name for name in state.having("failed") if state.parts[name].conflicting]


def is_halted(state: FlowState) -> bool:
    """Whether a part has a failure that all others would have too. A verified try disproves that."""
    excused = state.having("failed") if verified_tries(state) else []
    return any(part.halts for name, part in state.parts.items() if name not in excused)


def has_chosen(state: FlowState) -> bool:
    """Whether a best of N has begun to judge its winner. A ratchet's final check may also end with none."""
    if state.kind != "best-of":
        return False
    final = state.parts[FINAL_CHECK]
    return bool(state.winner or (final.runs and final.outcome not in RED and final.status != "skipped"))


def inputs(state: FlowState, node: Node) -> tuple[str, ...]:
    """List the branches that a node starts from: its own from before, and those of the nodes that it needs."""
    heads: list[str] = []
    for name in (node.name, *node.needs):
        heads += state.parts[name].heads
    return tuple(dict.fromkeys(heads))


def unfinished(state: FlowState) -> list[str]:
    """List what stands between the flow and exit 0, which a resume takes up. A trial is done once measured."""
    measured = [name for name, part in state.parts.items() if part.figures]
    done = {*state.having("passed", "not_taken"), *measured}
    return [name for name in state.parts if name not in done and not is_answered(state, name, state.nodes)]


def ending(state: FlowState) -> Stop:
    if state.kind == "best-of":
        return _ending_of_the_tries(state)
    if left := unfinished(state):
        return _unfinished_ending(state, left)
    if state.kind == "compare":
        return Stop("completed", f"Measured {text.plural(len(state.parts), 'trial')}.")
    every = "Every ticket is green" if state.kind == "tasks" else "The graph ran to its end"
    final = state.parts[FINAL_CHECK]  # every part has passed, so the flow has the outcome of its final check
    assert final.outcome
    reason = f"{every}. {final.reason}{_on_missing_proof(state)}"
    if only_accepted := _only_accepted(state):
        noun = "ticket" if state.kind == "tasks" else "node"
        return Stop(ACCEPTED, f"{reason} There is no proof for {text.plural(len(only_accepted), noun)}.", "judge")
    return Stop(final.outcome, reason, final.decided_by or "check")


def _only_accepted(state: FlowState) -> list[str]:
    """List the parts whose work no script has shown to be done. A review or an approval does no work."""
    working = [name for name, node in state.nodes.items() if node.kind in ("prompt", "ticket")]
    return [name for name in working if state.parts[name].outcome == ACCEPTED and state.parts[name].runs]


def _ending_of_the_tries(state: FlowState) -> Stop:
    final = state.parts[FINAL_CHECK]
    tries = [name for name, node in state.nodes.items() if node.kind == "try"]
    if final.outcome and final.status != "pending":
        return Stop(final.outcome, final.reason, final.decided_by)
    # `tampered` cannot be resumed, so it becomes the flow's outcome only if every try has tampered.
    cheats = [name for name in tries if state.parts[name].outcome == "tampered"]
    left = [name for name in unfinished(state) if cheats == tries or name not in cheats]
    stop = _unfinished_ending(state, [FINAL_CHECK] if has_chosen(state) else left)
    return stop if verified_tries(state) else stop._replace(reason=f"No try is verified. {stop.reason}")


def _on_missing_proof(state: FlowState) -> str:
    unproven = [name for name, part in state.parts.items() if part.proof == "none" and part.runs]
    if unproven and state.proof == "none":
        return f" {NO_PROOF}"
    return f" Nothing shows that these were done: {text.listed(unproven)}." if unproven else ""


def _unfinished_ending(state: FlowState, left: list[str]) -> Stop:
    not_well = state.having("failed", "waiting", "lost")
    failed = {name: state.parts[name] for name in left if name in not_well}
    name = min(failed, key=lambda name: _WORST_FIRST.index(failed[name].outcome), default=None)
    caps = state.budget().reached()
    if caps and (name is None or failed[name].outcome in RED):
        return Stop("capped", f"Reached {caps[0].words}. Unfinished: {text.listed(left)}.")
    if name is None and state.accepting:
        return Stop("blocked", f"Accepted {text.listed(state.accepting)}. An agent has yet to do {text.listed(left)}.")
    if name is None:
        return Stop("interrupted", f"Stopped from outside. Unfinished: {text.listed(left)}.", signal=2)
    worst = failed[name]
    return Stop(worst.outcome or "capped", f"{name}: {worst.reason}", worst.decided_by)
