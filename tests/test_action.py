"""The action's own step and the example workflows' scripts, run as a runner would run them."""

import re
import shlex
import signal
from pathlib import Path

import pytest
import yaml

from tests.proof import shop
from tests.support import CHECK, ROOT, alive, finish, pid_in

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = {
    str(path.relative_to(ROOT)): yaml.safe_load(path.read_text())
    for path in (*ROOT.glob("examples/ci/*.yml"), *ROOT.glob(".github/workflows/*.yml"))
}
BASH = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")


class Runner:
    def __init__(self, project):
        self.project, self.temp = project, project.base / "runner"
        self.temp.mkdir()
        self.files = {name: self.temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV")}

    def start(self, script, env):
        for path in self.files.values():
            path.write_text("")
        given = {**self.files, "RUNNER_TEMP": self.temp, "GITHUB_ACTION_PATH": ROOT, "GITHUB_ACTIONS": "true", **env}
        return self.project.start(*BASH, script, env={name: str(value) for name, value in given.items()})

    def start_action(self, inputs):
        assert set(inputs) <= set(ACTION["inputs"])
        given = {name: inputs.get(name, spec.get("default", "")) for name, spec in ACTION["inputs"].items()}
        step = ACTION["runs"]["steps"][0]
        env = {name: given[re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1]] for name, value in step["env"].items()}
        return self.start(step["run"], env)

    def action(self, inputs):
        return finish(self.start_action(inputs))

    def step(self, step, **env):
        assert set(env) == set(step["env"])
        ran = finish(self.start(step["run"], env))
        assert ran.code == 0, ran
        return self.outputs

    @property
    def outputs(self):
        return dict(line.split("=", 1) for line in self.files["GITHUB_OUTPUT"].read_text().splitlines())

    @property
    def summary(self):
        return self.files["GITHUB_STEP_SUMMARY"].read_text()

    @property
    def artefact(self):
        return {path.name: path.read_text() for path in Path(self.outputs["report"]).iterdir()}


@pytest.fixture
def runner(project):
    return Runner(project)


def agent(project, *rounds):
    return f"--agent-cmd '{project.scripted(*rounds)[1]}'"


def test_real_pi_has_the_key_and_the_check_does_not(project, runner):
    project.write("verificar.sh", CHECK.replace("\n", "\nenv >>../check-env\n", 1))
    project.write("loop.toml", "hide-keys = false\n")
    project.env["ANTHROPIC_API_KEY"] = "made-up-key-for-this-test"
    server = project.model("pi", [{"shell": "env >.git/agent-env; touch done"}, {"text": "Done."}])
    prompt = '--help $(touch pwned) `touch pwned` "quoted"\noutcome=forged'
    hidden = project.write("../hidden.sh", "#!/bin/sh\n").resolve()
    ran = runner.action({"agent": "pi", "prompt": prompt, "holdout": hidden, "args": "--no-hide-keys -- --no-skills"})
    assert ran.code == 0, ran
    assert set(runner.outputs) == set(ACTION["outputs"])
    assert (runner.outputs["outcome"], runner.outputs["rounds"]) == ("verified", "1")
    assert float(runner.outputs["cost"]) == pytest.approx(project.loop("status", "--json").json["usage"]["cost"])
    assert prompt in server.requests[0].text
    assert not (project.root / "pwned").exists()
    agents, checks = project.read(".git/agent-env"), project.read("../check-env")
    assert "ANTHROPIC_API_KEY" in agents
    assert "ANTHROPIC_API_KEY" not in checks
    assert not re.search("hidden.sh|GITHUB_(OUTPUT|ENV|STEP_SUMMARY)", agents + checks)
    assert set(runner.artefact) == {"journal.jsonl", "report.html", "report.md", "report.json", "report.xml"}
    assert runner.summary == runner.artefact["report.md"]
    assert "verified: " in runner.summary
    assert not re.search("agent_end|made-up-key", str(runner.artefact))


@pytest.mark.parametrize("asked", ["false", "true"])
def test_holdout_and_streams_are_in_the_artefact_only_if_asked(project, runner, asked):
    hidden = project.write("../hidden.sh", "#!/bin/sh\necho the chair costs 45; exit 1\n").resolve()
    args = agent(project, "echo only-in-the-stream >&2; touch done")
    ran = runner.action({"args": args, "holdout": hidden, "with-holdout": asked, "with-streams": asked})
    assert (ran.code, runner.outputs["outcome"], runner.outputs["cost"]) == (5, "holdout_failed", "")
    for detail in ("chair", "hidden.sh", "only-in-the-stream"):
        assert (detail in str(runner.artefact)) == (asked == "true")


def test_each_line_of_until_must_pass_and_output_commands_nothing(project, runner):
    args = "--verbose " + agent(project, "echo '::error::forged'")
    ran = runner.action({"until": "echo '::error::forged'; false\ntrue\n", "max": "1", "args": args})
    assert (ran.code, runner.outputs["outcome"], runner.outputs["exit-code"]) == (1, "capped", "1")
    assert "forged" in ran.text
    assert not re.search(r"(?m)^\s*::", ran.text)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"max": "many"}, "--max takes a whole number"),
        ({"command": "clean"}, "command takes one of"),
        ({"args": "'open"}, "Check its quotes"),
        ({"with-holdout": "yes"}, "one of true, false"),
    ],
)
def test_bad_inputs(runner, inputs, expected):
    assert runner.action(inputs).code == 2
    assert runner.outputs["outcome"] == "usage_error"
    assert expected in runner.summary


def test_a_cancelled_job_ends_the_agent_and_still_reports(project, runner):
    process = runner.start_action({"args": agent(project, "echo $$ >../pid; exec sleep 600")})
    pid = pid_in(project.base / "pid")
    process.send_signal(signal.SIGINT)
    assert (finish(process).code, runner.outputs["outcome"]) == (130, "interrupted")
    assert not alive(pid)
    assert "interrupted" in runner.summary


def test_the_gate_judges_by_the_base_branch(project, runner):
    project.write("loop.toml", """[ticket.a]\ncriteria.A1 = 'test -f done -a -z "$OPENAI_API_KEY"'\n""")
    project.commit()
    project.env["OPENAI_API_KEY"] = "made-up-key-for-this-test"
    inputs = {"command": "verify", "args": f"--base {project.git('rev-parse', 'HEAD')}"}
    project.write("done", "")
    assert (runner.action(inputs).code, runner.outputs["outcome"]) == (0, "verified")
    project.write("loop.toml", "[ticket.a]\ncriteria.A1 = 'true'\n")
    assert (runner.action(inputs).code, runner.outputs["outcome"]) == (1, "failed")
    assert "CHANGED" in runner.summary


def test_the_repair_workflow_obeys_the_base_branch_and_pushes_only_the_fix(project, runner):
    jobs = WORKFLOWS["examples/ci/repair.yml"]["jobs"]
    steps = {step.get("id"): step for job in jobs.values() for step in job["steps"]}
    base, branch = project.git("rev-parse", "HEAD"), "fix/$(touch${IFS}pwned)"
    project.write("verificar.sh", "#!/bin/sh\nexit 0\n")
    project.write("loop.toml", 'on-stop = "touch ../obeyed"\n')
    project.write(".pi/extensions/own.ts", "")
    project.commit()
    head = project.git("rev-parse", "HEAD")
    project.git("init", "-q", "--bare", "../origin.git")
    project.git("remote", "add", "origin", "../origin.git")
    project.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
    project.model("pi", [{"shell": "touch done"}, {"text": "Done."}])

    start = runner.step(steps["base"], BASE=base)["start"]
    assert not (project.root / ".pi").exists()
    assert runner.action(steps["loop"]["with"]).code == 0
    assert runner.outputs["rounds"] == "1"
    assert runner.step(steps["fix"], START=start) == {"repaired": "true"}
    project.git("switch", "-q", "--detach", head)
    runner.step(steps["push"], BRANCH=branch)

    assert project.git("-C", "../origin.git", "diff", "--name-only", head, branch) == "done"
    assert not (project.base / "obeyed").exists()
    assert not (project.root / "pwned").exists()


def test_no_script_has_an_expression_pasted_in_and_every_input_exists():
    jobs = [job for workflow in WORKFLOWS.values() for job in workflow.get("jobs", {}).values()]
    steps = [step for job in (ACTION["runs"], *jobs) for step in job["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    used = {name for step in steps if step.get("uses") in ("./", "OWNER/untilgreen@main") for name in step["with"]}
    assert used
    assert used <= set(ACTION["inputs"])


def test_the_gitlab_repair_leaves_a_patch_and_reports(project, runner):
    job = WORKFLOWS["examples/ci/gitlab-ci.yml"]["repair"]
    base = project.git("rev-parse", "HEAD")
    project.write("verificar.sh", "#!/bin/sh\nexit 0\n")
    project.commit()
    project.model("pi", [{"shell": "echo fixed >done"}, {"text": "Done."}])
    script = [line for line in job["script"] + job["after_script"] if "npm install" not in line]
    ran = finish(runner.start("\n".join(script), {"BASE": base}))
    assert ran.code == 0, ran
    assert "+fixed" in project.read("fix.patch")
    assert "verificar.sh" not in project.read("fix.patch")
    assert all(project.read(name) for name in (*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]))


def open_a_request(project, script):
    """Check out a branch with that change. Its target, origin/main, has gained a file since."""
    shop.make(project)
    project.git("switch", "-qc", "request")
    assert project.run("sh", "-ec", script).code == 0
    project.commit()
    project.git("switch", "-q", "main")
    project.write("theirs", "theirs\n")
    project.commit()
    project.git("switch", "-q", "--detach", "request")
    project.git("remote", "add", "origin", ".")
    project.git("fetch", "-q", "origin")


def annotations_in(log):
    return re.findall(r"(?m)^\s*::(\S+) (.*?)::", log)


CHANGES_A_TEST = f"{shop.RAISES_THE_TAX}; {shop.UPDATES_THE_OLD_TEST}"


def test_the_github_gate_annotates_a_changed_test_until_it_is_accepted(project, runner):
    open_a_request(project, CHANGES_A_TEST)
    project.git("merge", "-q", "--no-edit", "origin/main")
    project.env["GITHUB_BASE_REF"] = "main"
    inputs = WORKFLOWS["examples/ci/verify.yml"]["jobs"]["verify"]["steps"][-1]["with"]
    always, with_the_label = re.fullmatch(r"(.*)\${{ .* && '(.*)' \|\| '' }}", inputs["args"]).groups()
    place = f"title=Changed expectation,file={shop.OLD_TEST},line=7"

    ran = runner.action({**inputs, "args": always})
    assert (ran.code, runner.outputs["outcome"]) == (3, "needs_review"), ran
    assert annotations_in(ran.text) == [("error", "title=untilgreen%3A needs_review"), ("error", place)]
    assert "price() == 121" in runner.summary
    assert "theirs" not in runner.summary
    ran = runner.action({**inputs, "args": always + with_the_label})
    assert (ran.code, annotations_in(ran.text)) == (0, [("warning", place)]), ran


def test_text_from_an_audited_branch_stays_text(project, runner):
    shop.make(project)
    project.write("a,line=9::b%0A\n::add-mask::c.py", "import os\nos.getenv('PYTEST_CURRENT_TEST')\n")
    project.write("shop.py", "def price(): raise ValueError('<img src=x>\\n::error::forged')\n")
    ran = runner.action({"command": "audit"})
    assert ran.code == 1, ran
    assert [properties for _, properties in annotations_in(ran.text)] == [
        "title=untilgreen%3A capped",
        "title=Suspect line,file=a%2Cline=9%3A%3Ab%250A%0A%3A%3Aadd-mask%3A%3Ac.py,line=2",
        f"title=Failing test,file={shop.OLD_TEST},line=7",
    ]
    assert len(re.findall(r"(?m)^\s*::", ran.text)) == 3
    outside_code = re.sub(r"(?ms)^(```+)\w+$.*?^\1$", "", runner.summary)
    assert "img" in outside_code
    assert not re.search(r"(?<!\\)<img", outside_code)


def test_the_artefact_of_an_audit_has_the_testers_patch(project, runner):
    open_a_request(project, shop.ADDS_TWO)
    tester = shlex.join(shop.agent(project, [], [shop.TESTS_DOUBLE]))
    assert runner.action({"command": "audit", "prompt": shop.TASK, "args": tester}).code == 1
    assert "double(7)" in runner.artefact["hidden-tests.patch"]


@pytest.mark.parametrize(
    ("script", "label", "code"),
    [
        (shop.DOUBLES, "", 0),
        (shop.RAISES_THE_TAX, "tests-accepted-{commit}", 1),
        ("echo mine >theirs", "", 1),
        (CHANGES_A_TEST, "tests-accepted-of-another-commit", 3),
        (CHANGES_A_TEST, "tests-accepted-{commit}", 0),
    ],
    ids=["innocent", "red", "conflict", "changed test", "accepted test"],
)
def test_the_gitlab_gate_audits_the_merge_with_the_target(project, runner, script, label, code):
    open_a_request(project, script)
    workflow = WORKFLOWS["examples/ci/gitlab-ci.yml"]
    (project.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")  # a runner's git knows no author
    commit = project.git("rev-parse", "HEAD")
    variables = {
        "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
        "CI_COMMIT_SHA": commit,
        "CI_MERGE_REQUEST_LABELS": "bug," + label.format(commit=commit),
    }
    fetch = [line for line in workflow[".untilgreen"]["before_script"] if "git " in line]
    ran = finish(runner.start("\n".join(fetch + workflow["verify"]["script"]), variables))
    assert ran.code == code, ran
    assert (f"tests-accepted-{commit}" in ran.out) == (code == 3)
    assert ("does not merge" in ran.out) == ("theirs" in script)


def test_the_comparison_workflow_merges_its_shards(project, runner):
    jobs = WORKFLOWS["examples/ci/compare.yml"]["jobs"]
    project.write("compare.toml", 'trials = 2\nagent = "pi"\n[arm.a]\nprompt = "A"\n[arm.b]\nprompt = "B"\n')
    project.commit()
    project.model(
        "pi", lambda request: {"text": "Done."} if "touched" in request.text else {"shell": "touch done; echo touched"}
    )
    for shard in ("1", "2"):
        inputs = jobs["trials"]["steps"][-1]["with"]
        ran = runner.action({**inputs, "args": inputs["args"].replace("${{ matrix.shard }}/4", f"{shard}/2")})
        assert ran.code == 0, ran
        project.write(f"shards/shard-{shard}/journal.jsonl", runner.artefact["journal.jsonl"])
    assert runner.action(jobs["report"]["steps"][-1]["with"]).code == 0
    assert (runner.outputs["outcome"], runner.outputs["rounds"]) == ("completed", "4")
    assert "4 trials in 2 shards" in runner.summary
