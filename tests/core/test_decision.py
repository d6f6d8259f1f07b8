"""No history passes a cap or ends well without a green check. Histories are drawn as the decision asks for them."""

from random import Random

from hypothesis import given, seed, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from untilgreen.core import Settings, State, Stop, events
from untilgreen.core.run.decision import Check, Go, Wait, decide

SETTINGS = st.builds(
    lambda **drawn: Settings(**drawn),  # given the class, hypothesis would draw every field
    until=st.just(("check",)),
    check=st.sampled_from(["before", "after"]),
    max=st.integers(1, 6),
    for_=st.none() | st.integers(1, 200),
    max_tokens=st.none() | st.integers(1, 5000),
    max_cost=st.none() | st.sampled_from([0.5, 2.0]),
    stuck=st.integers(0, 3),
    max_wait=st.integers(0, 60),
    holdout=st.booleans(),
    review=st.booleans(),
)
STATUSES = ["ok"] * 5 + ["timeout", "failed", "limited", "limited", "refused", "budget"]


def play(chosen, random):
    """Returns the events and the end, having asserted at each round that no cap was passed."""
    state, history, clock, spent, cost, waited = State(), [], 1.0, 0, 0.0, 0.0

    def record(event, seconds=0.0):
        nonlocal clock
        clock += seconds
        history.append(replace(event, time=clock))
        state.apply(history[-1])

    def sometimes(chance):
        return random.random() < chance

    record(events.Started(format=1, kind="loop", run="r", root="", cwd="", settings=chosen, entry="driver"))
    while not isinstance(step := decide(state), Stop):
        assert len(history) < 1000, "the run does not end"
        if isinstance(step, Go):
            assert step.round <= chosen.max
            assert clock - 1 < (chosen.for_ or 1e9)
            assert spent < (chosen.max_tokens or 1e9)
            assert cost < (chosen.max_cost or 1e9)
            record(events.RoundStarted(step.round))
            spent, cost = spent + (tokens := random.randint(1, 2000)), cost + 0.25
            record(events.Spent({"input": tokens, "cost": 0.25}))
            if sometimes(0.15):
                record(events.Undone(step.round, ("check",), "p"))
            work = events.Worked(step.round, "t", random.choice(STATUSES), blocked="no" if sometimes(0.1) else None)
            work = replace(work, changed=("a",) if sometimes(0.5) else (), retry_at=clock + random.choice([0, 30]))
            waited = waited if work.unfinished else 0
            record(replace(work, claims_done=True), random.randint(0, 30))
        elif isinstance(step, Check):
            green, three = sometimes(0.35), [None, True, True, False]
            verdict = events.Checked(step.round, "t", green, signature=random.choice("aab"), net_change=sometimes(0.7))
            if green:
                verdict = replace(verdict, dodged="no" if sometimes(0.2) else "", needs_edited_tests=sometimes(0.2))
            if verdict.holds:
                holdout = random.choice(three) if chosen.holdout else None
                verdict = replace(verdict, opinion=random.choice(three), holdout=holdout)
            record(verdict, 1)
        else:
            assert isinstance(step, Wait)
            waited += step.seconds
            assert waited <= chosen.max_wait + 1e-6
            record(events.Waiting(step.seconds, clock + step.seconds))
            record(events.Woke(), step.seconds)
    return history, step


@seed(20261225)
@settings(max_examples=600, deadline=None, database=None)
@given(SETTINGS, st.randoms(use_true_random=True))
def test_no_history_passes_a_cap_or_is_verified_without_a_green_check(chosen, random):
    history, stop = play(chosen, random)
    checks = [event for event in history if isinstance(event, events.Checked)]
    last = checks[-1]
    assert (stop.exit_code == 0) == (stop.outcome == "verified")
    if stop.outcome == "verified":
        assert history[-1] is last  # nothing has happened since
        assert (last.green, last.dodged, last.needs_edited_tests) == (True, "", False)
        assert last.holdout or not chosen.holdout
        if last.round:
            assert last.opinion or not chosen.review
            assert last.net_change or not checks[0].holds


def test_the_drawn_histories_reach_every_outcome():
    chosen = Settings(until=("check",), max=5, holdout=True)
    seen = {play(chosen, Random(n))[1].outcome for n in range(400)}
    assert seen == {
        "verified",
        "capped",
        "stuck",
        "blocked",
        "needs_review",
        "tampered",
        "holdout_failed",
        "agent_error",
    }
