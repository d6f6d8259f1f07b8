import re
import shutil
from xml.etree import ElementTree

GRAPH = """
[node.code]
prompt = "Write <b>it</b>."
until = "test -f done"

[node.lint]
run = "echo '<i>FAIL</i>'; exit 1"

[node.together]
run = "true"
needs = ["code", "lint"]
"""
COMPARISON = """
trials = 2
[arm.works]
prompt = "Do it."
agent-cmd = "touch done"
[arm.idles]
prompt = "Do it."
agent-cmd = "true"
max = 1
"""


def marks(project, *args):
    cases = ElementTree.fromstring(project.loop("report", "--format", "junit", *args).out).iter("testcase")
    return {case.get("name"): case[0].tag.replace("system-out", "passed") for case in cases}


def test_a_graph_is_drawn_and_each_run_is_in_it(project):
    project.write("../graph.toml", GRAPH)
    result = project.loop("graph", "../graph.toml", *project.scripted("echo work >done")).json
    page = project.loop("report", "--format", "html").out
    drawn = re.findall(r"<g(?: class=\"(\w+)\")?><title>(\w+)", page)
    assert drawn[:3] == [("good", "code"), ("bad", "lint"), ("", "together")]
    assert "+work" in page and "&lt;i&gt;FAIL" in page and "<i>FAIL" not in page and "<b>" not in page
    assert all("+work" in project.loop("report", "--format", name).out for name in ("text", "md"))
    assert project.loop("report", "--json").json == result
    expected = {"the whole run": "failure", "code": "passed", "lint": "failure", "together": "skipped"}
    assert marks(project).items() >= expected.items()


def test_tickets(project):
    project.write("loop.toml", '[ticket.one]\nprompt = "Do it."\ncriteria.A1 = "test -f done"\n')
    project.commit()
    assert project.loop("tasks", *project.scripted("echo work >done")).code == 0
    page = project.loop("report", "--format", "html").out
    assert "+work" in page
    assert "commit them" not in page  # the advice after a single run
    assert "<svg" not in page  # no ticket needs another
    assert marks(project)["one"] == "passed"


def test_shards_are_merged_and_every_trial_is_plotted(project):
    project.write("../compare.toml", COMPARISON)
    for shard in (1, 2):
        run = project.loop("compare", "../compare.toml", "--shard", f"{shard}/2", "--json").json["run"]
        shutil.copy(project.state / "runs" / run / "journal.jsonl", project.base / f"{shard}.jsonl")
    shutil.rmtree(project.state)
    shards = ("../1.jsonl", "../2.jsonl")
    page = project.loop("report", *shards, "--format", "html").out
    assert "4 trials in 2 shards" in page and "not on this machine" in page
    assert (page.count('class="dot good"'), page.count('class="dot bad"')) == (2, 2)
    assert sorted(marks(project, *shards).values()) == ["failure"] * 2 + ["passed"] * 3
    assert "given twice" in project.loop("report", shards[0], shards[0]).err
