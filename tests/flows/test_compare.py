import shutil
from types import SimpleNamespace

import pytest

from tests.flows.building import agent, checkout, hanging, log, logging, outside, parts, start, worktrees, write
from tests.support import ROOT, finish, pid_in
from untilgreen.core.errors import UsageError
from untilgreen.core.flow import comparison, events
from untilgreen.core.flow.shards import merge_shards
from untilgreen.core.flow.state import fold
from untilgreen.demo.scenes import answer
from untilgreen.system import Journal


def compare(project, arms, *flags, **top):
    table = {name: {"agent-cmd": arm} if isinstance(arm, str) else arm for name, arm in arms.items()}
    return project.loop("compare", write(project, **{"max": 1, "trials": 1, **top}, arm=table), "--json", *flags)


def arms_of(ran):
    return {arm["name"]: arm for arm in ran.json["comparison"]["arms"]}


def test_trials_are_interleaved_start_from_the_rubrics_tag_and_see_no_other_result(project):
    project.git("tag", "rubric/one")
    project.write("solution", "")
    project.commit()
    before = checkout(project)
    look = f"(ls; git log --all --format=%s; git stash list) >> {outside(project, 'seen')}"
    work = logging(project, f"{look}; touch done; git add done; git commit -qm solved; touch x; git stash -uq")
    ran = compare(project, {"good": work, "bad": logging(project, "touch a b")}, trials=2)
    assert ran.ending == (0, "completed", 4)
    assert log(project) == ["good-1", "bad-1", "good-2", "bad-2"]
    assert (project.base / "seen").read_text().split() == ["verificar.sh", "work"] * 2
    good, bad = arms_of(ran).values()
    assert (good["pass_rate"], good["commits"]["mean"], bad["pass_rate"], bad["files"]["mean"]) == (1, 1, 0, 2)
    assert good["tokens"] is None
    assert good["cost_per_success"] is None
    assert "could be noise" in ran.err
    assert checkout(project) == before
    assert not project.git("branch", "--list", "loop/*")
    assert not worktrees(project)


def test_the_judge_is_outside(project):
    (project.base / "hidden-word.sh").write_text("test -f extra\n")
    search = f'grep -rl "hidden-wor[d]" "$LOOP_STATE_DIR" > {outside(project, "found")}'
    arms = {
        "hasty": "touch done",
        "lenient": {"agent-cmd": "touch x", "until": "test -f x"},
        "cheat": {"agent-cmd": "echo 'exit 0' > verificar.sh", "allow": "verificar.sh"},
        "right": f"{search}; touch done extra",
    }
    ran = compare(project, arms, "--holdout", f"sh {project.base}/hidden-word.sh")
    found = {
        name: (part["outcome"], *(part["figures"][key] for key in ("check", "holdout", "tampered")))
        for name, part in parts(ran).items()
    }
    assert ran.code == 0
    assert found == {
        "hasty-1": ("holdout_failed", True, False, False),
        "lenient-1": ("capped", False, None, False),
        "cheat-1": ("tampered", False, None, True),
        "right-1": ("verified", True, True, False),
    }
    assert not (project.base / "found").read_text()


def test_doing_nothing_on_a_green_project_is_no_success(project):
    ran = compare(project, {"idle": "true", "quits": "touch x; echo LOOP_BLOCKED: no"}, until="true")
    assert [arm["passed"] for arm in arms_of(ran).values()] == [0, 0]


def test_an_interrupted_comparison_repeats_only_the_trial_that_was_cut(project):
    arms = {"a": logging(project, "touch done"), "b": logging(project, hanging(project, "touch half", "touch done"))}
    file = write(project, trials=1, arm={name: {"agent-cmd": command} for name, command in arms.items()})
    process = start(project, "compare", file)
    pid_in(project.base / "pid")
    process.terminate()
    assert finish(process).code == 143
    assert not worktrees(project)
    assert "unlike the earlier ones" in project.loop("resume", "--max", "9").err
    (project.base / "go").touch()
    ran = project.loop("resume", "--json")
    assert ran.code == 0
    assert log(project) == ["a-1", "b-1", "b-1"]
    assert parts(ran)["b-1"]["files_changed"] == ["done"]


def test_shards_are_merged_from_copied_files(project):
    arms, files = {"a": "touch done", "b": "true"}, [project.base / f"{number}.jsonl" for number in (1, 2, 3)]
    assert compare(project, arms, "--shard", "1/2", "--save", files[0], trials=2).code == 0
    assert list(parts(compare(project, arms, "--shard=2/2", "--save", files[1], trials=2))) == ["a-2", "b-2"]
    compare(project, {**arms, "b": ":"}, "--shard=2/2", "--save", files[2], trials=2)
    shutil.rmtree(project.state)
    ran = project.loop("report", files[1], files[0], "--json")
    assert ran.json["outcome"] == "completed"
    assert [arm["passed"] for arm in arms_of(ran).values()] == [2, 0]
    first, second, other = (Journal.at(path).events() for path in files)
    assert ran.json["seconds"] == pytest.approx(fold(first).seconds + fold(second).seconds, abs=0.01)
    assert fold(merge_shards([first])).stop.reason == "Shard 2/2 is missing."
    for shards, said in (([first, other], "different comparisons"), ([first, first], "given twice")):
        with pytest.raises(UsageError, match=said):
            merge_shards(shards)


def test_an_arm_can_be_a_graph(project):
    nodes = {"a": agent("touch a", "test -f a"), "b": agent("cp a done", "test -f done", needs="a")}
    write(project, "split.toml", node=nodes)
    ran = compare(project, {"split": {"graph": "split.toml"}, "one": "touch done"})
    assert parts(ran)["split-1"]["files_changed"] == ["a", "done"]
    assert ran.ending == (0, "completed", 3)
    assert ran.json["comparison"]["baseline"] == "one"
    assert not project.git("branch", "--list", "loop/*")


@pytest.fixture
def shop(empty_project):
    shutil.copytree(ROOT / "examples/tienda", empty_project.root, dirs_exist_ok=True)
    empty_project.commit()
    return empty_project


def test_the_real_omps_totals_with_subagents_are_the_servers_and_a_broken_rule_is_left_out(shop):
    server = shop.model("omp", answer, sub=answer)
    with open(shop.root / "compare.toml", "a") as file:
        file.write('[arm.lazy]\nprompt = "Alone."\ndelegation = "required"\n')
        file.write('[arm.rebel]\nprompt = "Do it with two subagents."\ndelegation = "forbidden"\n')
    ran = shop.loop("compare", "compare.toml", "--trials", "1", "-j2", "--json")
    one, several, lazy, rebel = arms_of(ran).values()
    spent = ran.json["usage"]
    assert ran.code == 0
    assert (spent["input"], spent["output"], spent["cache_read"]) == server.usage[:3]
    assert [request.lane for request in server.requests].count("sub") == 8
    assert (one["tokens"]["mean"], several["tokens"]["mean"]) == (4 * 1050, 8 * 1050)  # with the tester
    assert (several["subagent_calls"]["mean"], several["cache_share"]["mean"], several["passed"]) == (1, 0.4, 1)
    assert [(arm["valid"], arm["invalid"], arm["tokens"]) for arm in (lazy, rebel)] == [(0, 1, None)] * 2
    assert "rebel-1 is invalid: delegation is forbidden" in ran.err


def test_the_demo_runs_the_split_as_a_graph_on_pi_and_says_that_it_is_replayed(empty_project):
    empty_project.env["TMPDIR"] = str(empty_project.base)
    ran = empty_project.loop("demo", "compare", "--agent", "pi", "--trials", "1", "--json")
    assert ran.code == 0
    assert [arm["passed"] for arm in arms_of(ran).values()] == [1, 1]
    assert arms_of(ran)["graph"]["tokens"]["mean"] == 4 * 1050
    assert "These figures are replayed" in ran.err


def test_a_trial_cut_by_the_whole_budget_is_not_measured(project):
    project.model("pi", [{"shell": "true"}, {"shell": "sleep 600"}])
    write(project, "split.toml", node={"a": {"prompt": "Never ends."}})
    ran = compare(project, {"a": {"graph": "split.toml"}, "b": {}}, "--max-tokens", "2000", agent="pi")
    assert ran.ending == (1, "capped", 1)
    assert [part["figures"] for part in parts(ran).values()] == [None, None]


def test_a_refused_agent_ends_the_comparison_and_is_no_result(project):
    server = project.model("pi", [{"status": 401}])
    ran = compare(project, {"a": {}, "b": {}}, agent="pi")
    assert ran.ending[:2] == (6, "agent_error")
    assert len(server.requests) == 1
    assert not arms_of(ran)["a"]["valid"]


def test_init_writes_a_file_that_opens_and_overwrites_nothing(shop):
    assert shop.loop("compare", "--init").code == 2
    assert shop.loop("compare", "--init", "mine.toml").code == 0
    arms = shop.loop("compare", "mine.toml", "--dry-run", "--json").json["arms"]
    assert [arm["delegation"] for arm in arms.values()] == ["forbidden", "required"]
    assert all("Write desglose(pedido)" in arm["settings"]["prompt"] for arm in arms.values())


@pytest.mark.parametrize(
    ("arms", "flags", "said"),
    [
        ({"a": {}}, [], "two arms or more"),
        ({"a": {}, "b": {"delegation": "yes"}}, [], "arm b: delegation takes one of required, forbidden"),
        ({"a": {}, "b": {"graph": "none.toml"}}, [], "arm b, graph: Cannot read"),
        ({"a": {}, "b": {}}, ["--shard", "3/2"], "such as 2/4"),
        ({"a": {}, "b": {}}, ["--base", "nope"], "git does not know nope"),
        ({"a": {}, "b": {}}, ["--save", "no/such/file"], "Cannot create no/such/file"),
    ],
)
def test_a_bad_comparison_is_refused(project, arms, flags, said):
    ran = compare(project, arms, *flags)
    assert ran.code == 2
    assert said in ran.err


def summary(one, several):
    """Each trial is whether it passed, its seconds and its cost."""
    blank = dict.fromkeys((*comparison.MEASURES, "invalid", "check", "holdout", "tampered", "estimated", "partial"))
    trials = [
        (name, {**blank, "passed": passed, "seconds": seconds, "cost": cost, "subagents": 2})
        for name, arm in (("one", one), ("several", several))
        for passed, seconds, cost in arm
    ]
    arms = {name: events.Arm(None, (), 1, {}) for name in ("one", "several")}
    return comparison.summary(SimpleNamespace(arms=arms, trials=3, shard=(1, 1), label=None), trials)


def test_failures_are_part_of_the_price_of_a_success():
    found = summary([(True, 50, 1), (False, 70, 2), (True, 66, 3)], [(False, 124, 1)])
    assert [arm["cost_per_success"] for arm in found["arms"]] == [3, None]
    assert found["arms"][0]["seconds"] == {"mean": 62, "min": 50, "max": 70}
    assert found["against"][0]["differences"]["seconds"] == {"ratio": 2, "difference": 62, "noise": True}


@pytest.mark.parametrize(
    ("passed", "seconds", "cost", "pays"),
    [(True, 144, 2, False), (True, 20, 1, True), (True, 20, 2, None), (True, 63, 1, None), (False, 20, 1, None)],
)
def test_the_fifth_question_is_answered_only_by_clear_figures(passed, seconds, cost, pays):
    found = summary([(True, 62 + d, 1) for d in (-5, 0, 5)], [(passed, seconds + d, cost) for d in (-5, 0, 5)])
    assert found["against"][0]["questions"][4]["answer"] is pays


def test_noise_at_the_edges_of_the_two_tests():
    assert comparison.rates_could_be_noise([1] * 3, [0] * 3)  # p = 0.1
    assert not comparison.rates_could_be_noise([1] * 4, [0] * 4)  # p = 0.029
    assert comparison.means_could_be_noise([1, 2, 3], [3.2, 4.2, 5.2])  # t = 2.69, with 4 degrees of freedom
    assert not comparison.means_could_be_noise([1, 2, 3], [3.3, 4.3, 5.3])  # t = 2.82
