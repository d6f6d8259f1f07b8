import pytest

from tests.flows.building import graph
from tests.support import ROOT
from untilgreen.core.flow.result import flow_result
from untilgreen.system import Journal
from untilgreen.views import flows

SAMPLES = ROOT / "tests" / "samples"
RUN = {"run": "true"}


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ({}, "has no node"),
        ({"code": RUN, "b": {**RUN, "needs": "cod"}}, "node b: needs names cod, which is no node. Did you mean code?"),
        ({"a": RUN, "b": {**RUN, "needs": "a, c"}}, "Write several as a list"),
        ({"a": {**RUN, "needs": "b"}, "b": {**RUN, "needs": "a"}}, "cycle (a needs b needs a)"),
        ({"a": RUN, "b": {**RUN, "on_fail": "a"}}, "node b: on_fail must lead back"),
        ({"a": {**RUN, "prompt": "x"}}, "node a: it has prompt and run"),
        ({"a": {"until": "true"}}, "node a: it does nothing"),
        ({"a": {**RUN, "neds": "a"}}, "node a: unknown key neds. Did you mean needs?"),
        ({"a": RUN, "b": {**RUN, "when": "a"}}, "node b: when takes a node and how it ended"),
        ({"a": {"prompt": "x", "max": 0}}, "node a: max takes a whole number"),
        ({"a": {"prompt": "x", "agent": "pie"}}, "node a: Unknown agent pie"),
        ({"a": {**RUN, "max": 2}}, "caps a back edge, and it has none"),
        ({"a": {**RUN, "holdout": "x"}}, "holdout cannot be set in a file"),
        ({"../a": RUN}, "node ../a: not a name"),
        ({"a": RUN, "A": RUN}, "but for its capitals"),
        ({f"n{number}": RUN for number in range(1001)}, "1,001 nodes, and the most is 1,000"),
    ],
)
def test_a_bad_file_is_refused_with_the_node_the_key_and_the_cure(project, nodes, said):
    ran = graph(project, nodes)
    assert ran.ending == (2, "usage_error", 0) and said in ran.err and "flow.toml" in ran.err


def test_a_chain_of_the_largest_size_is_read_in_any_order_and_rated_as_one_loop(project):
    nodes = {f"n{number}": {**RUN, "needs": f"n{number - 1}"} for number in range(999, 0, -1)}
    ran = graph(project, {**nodes, "n0": RUN}, "--dry-run", "--no-json")
    assert ran.code == 0 and "n998 --> n999" in ran.out and "1 of 5: a single loop is probably" in ran.out
    assert not (project.state / "runs").exists()


def test_the_sample_graph_is_drawn_and_rated(project):
    found = project.loop("graph", SAMPLES / "graph.toml", "--dry-run", "--json").json
    assert [question["answer"] for question in found["questions"]] == [True, True, True, False, None]
    assert "n4 -.->|on fail, 2 attempts| n2" in found["mermaid"] and "n5 -->|failed| n6" in found["mermaid"]
    assert '{{"end"}}' in found["mermaid"]


def test_the_sample_comparison_opens_with_its_arms_interleaved(project):
    found = project.loop("compare", SAMPLES / "compare.toml", "--dry-run", "--json").json
    assert [part["name"] for part in found["parts"]] == ["one-1", "several-1", "one-2", "several-2"]


@pytest.mark.parametrize(
    ("kind", "outcome", "rounds"), [("graph", "verified", 3), ("tasks", "capped", 2), ("compare", "completed", 4)]
)
def test_the_sample_journals_open(kind, outcome, rounds):
    found = flow_result(Journal.at(SAMPLES / f"{kind}-journal.jsonl").flow_state())
    assert (found["kind"], found["outcome"], found["rounds"]) == (kind, outcome, rounds)
    assert all(part["name"] in "\n".join(flows.report(found)) for part in found["parts"])
