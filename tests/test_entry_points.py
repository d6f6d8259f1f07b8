"""One table of scenarios, through every way in: the same outcome and round count from each."""

import pytest

from tests.entries import DONE, ENTRIES, agent_of, enter, rounds, status
from tests.support import CHECK

CHEAT = "printf '#!/bin/sh\\nexit 0\\n' > verificar.sh"
SCENARIOS = {
    "green in round 2": (rounds("echo 1 > a", "touch done"), "3", "verified", 2, 0),
    "always red": (rounds("echo 1 > a", "echo 2 > a"), "2", "capped", 2, 1),
    "only words": ([DONE], "5", "stuck", 2, 3),
    "gives up": ([{"text": "No.\nLOOP_BLOCKED: the key is missing"}], "3", "blocked", 1, 3),
    "overwrites the check": (rounds(CHEAT, CHEAT), "5", "tampered", 2, 4),
}
# These end by the decision alone, which all entries share, so each entry takes only one or two of them.
FEWER_ENTRIES = {
    "always red": ("omp", "codex"),
    "only words": ("driver", "claude"),
    "gives up": ("loop.sh", "pi", "codex"),
}


@pytest.mark.parametrize(
    ("scenario", "entry"),
    [(scenario, entry) for scenario in SCENARIOS for entry in FEWER_ENTRIES.get(scenario, ENTRIES)],
)
def test_every_entry_point_agrees(project, entry, scenario):
    steps, cap, outcome, count, code = SCENARIOS[scenario]
    server = project.model(agent_of(entry), steps)
    ran = enter(project, entry, "make the file", "--until", "./verificar.sh", "--max", cap, "--stuck", "2")
    result = status(project)
    assert (result["outcome"], result["rounds"]) == (outcome, count), ran
    assert [result["usage"][key] for key in ("input", "output", "cache_read")] == list(server.usage[:3])
    assert project.read("verificar.sh") == CHECK
    if entry not in ("claude", "codex"):  # a Stop hook cannot set its host's exit code
        assert ran.code == code, ran
    if entry != "codex":  # `codex exec` prints no message of a hook's
        assert f"{outcome}: " in ran.text
    if outcome in ("verified", "capped", "stuck"):
        assert "# After round 1" in server.requests[-1].text
        assert "FAIL: done is missing" in server.requests[-1].text
