"""`loop say`, and a second agent."""

import pytest

from tests.entries import rounds
from tests.support import LOOP
from untilgreen.core import Settings, State, Stop, events
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.run.decision import decide
from untilgreen.core.run.steps import Check, Go, Wait


def test_a_remark_to_a_running_or_a_stopped_run_stays_in_every_later_round(project):
    agent = project.scripted(f"'{LOOP}' say 'use $tabs'; touch a; echo X is a dead end", "touch b", "touch done")
    ran = project.loop("--max", 2, *agent)
    assert ran.code == 1 and "next round X is a dead end" in ran.err
    assert "once it goes on" in project.loop("say", "and be brief").out
    assert [record["text"] for record in project.records("remarked")] == ["use $tabs", "and be brief"]
    assert project.loop("resume", "--max", 3).code == 0
    assert "use $tabs" in project.message(2) and "- use $tabs\n- and be brief" in project.message(3)
    assert "X is a dead end" in project.message(3)
    assert "final" in project.loop("say", "too late").err and project.loop("say", " ").code == 2


def test_a_fallback_takes_over_from_a_stuck_agent_as_after_a_reset(project):
    server = project.model("pi", rounds("touch done"))
    ran = project.loop("make the file", "--stuck", 1, "--fallback", "pi", *project.scripted("echo no idea"))
    assert ran.ending == (0, "verified", 2), ran
    assert [(shift["agent"][:2], shift["rounds"]) for shift in ran.json["agents"]] == [("sh", 1), ("pi", 1)]
    assert ran.json["agents"][1]["usage"]["output"] == server.usage.output
    assert "make the file" in server.requests[0].text and "no idea" in server.requests[0].text


def test_a_long_limit_is_not_waited_for(project):
    project.model("pi", [{"status": 429, "error": "Rate limit. Try again in 3h."}])
    project.model("claude", rounds("touch done"))
    ran = project.loop("--agent", "pi", "--fallback", "Claude", "--json")
    assert (ran.ending, project.records("waiting")) == ((0, "verified", 1), []), ran


def test_every_agent_is_checked_before_the_first_round(project):
    for fallback, code in (("cladue", 2), ("codex", 6)):
        ran = project.loop("--fallback", fallback, *project.scripted("true"), env={"PATH": "/usr/bin:/bin"})
        assert (ran.code, project.calls()) == (code, []), ran


def test_a_resume_may_name_another_agent(project):
    assert project.loop("--max", 1, *project.scripted("true")).code == 1
    project.model("pi", rounds("touch done"))
    assert project.loop("resume", "--agent", "pi", "--max", 2, "--json").ending == (0, "verified", 2)


def played(answers, **settings):
    """Play the decision against agents that each give one answer. Returns who was called or waited for, and the end."""
    state, now, steps = (
        State(settings=Settings(until=("false",), agent="pi", fallback=("omp", "codex"), **settings)),
        1,
        [],
    )
    while not isinstance(step := decide(state), Stop) and len(steps) < 10_000:
        if isinstance(step, Check):
            state.apply(Verdict(round=state.round, time=now))
        elif isinstance(step, Go):
            status, lifts_at = answers[state.acting.agent]
            steps.append(state.acting.agent)
            state.apply(events.RoundStarted(step.round, time=now))
            status = "ok" if lifts_at and now >= lifts_at else status
            state.apply(events.Worked(step.round, "tree", status, retry_at=lifts_at, time=now))
        elif isinstance(step, Wait):
            steps.append(round(step.seconds))
            state.apply(events.Waiting(step.seconds, now + step.seconds, time=now))
            state.apply(events.Woke(time=(now := now + step.seconds)))
        else:
            state.apply(events.AgentChanged(step.position, "", step.back_at, time=now))
    return steps, step.outcome


REFUSED, WORKS = ("refused", None), ("ok", None)


@pytest.mark.parametrize(
    ("pi", "omp", "codex", "steps", "outcome"),
    [
        (REFUSED, REFUSED, WORKS, ["pi", "omp", "codex"], "capped"),
        (REFUSED, REFUSED, REFUSED, ["pi", "omp", "codex"], "agent_error"),
        (("limited", 31), WORKS, WORKS, ["pi", 30, "pi"], "capped"),
        (("limited", 9001), ("limited", 601), ("limited", 7001), ["pi", "omp", "codex", 600, "omp"], "capped"),
        (("limited", 9001), REFUSED, ("limited", 7001), ["pi", "omp", "codex", 7000, "codex"], "capped"),
        (("limited", 901), REFUSED, REFUSED, ["pi", "omp", "codex", 900, "pi"], "capped"),
        (("limited", 99_999), REFUSED, REFUSED, ["pi", "omp", "codex"], "agent_error"),
    ],
)
def test_who_works_next(pi, omp, codex, steps, outcome):
    assert played({"pi": pi, "omp": omp, "codex": codex}, max=1) == (steps, outcome)


def test_limits_that_never_lift_end_the_run_within_max_wait():
    steps, outcome = played(dict.fromkeys(("pi", "omp", "codex"), ("limited", None)), max_wait=3600)
    assert outcome == "agent_error" and 3000 < sum(step for step in steps if isinstance(step, int)) <= 3600
