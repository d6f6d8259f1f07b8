"""The tester is confined by the same policy as the worker."""

import pytest

from tests.entries import rounds
from tests.proof import shop
from tests.sandbox.agents import MOSTLY_SLOW_AGENTS

CONFINEMENTS = {"confined_writes": ("landlock_works", []), "sandbox": ("bubblewrap", ["--sandbox"])}


@pytest.mark.parametrize("guard", CONFINEMENTS)
@pytest.mark.parametrize("name", MOSTLY_SLOW_AGENTS)
def test_the_tester_writes_its_tests_and_nothing_in_the_home_folder(empty_project, request, name, guard):
    mechanism, flags = CONFINEMENTS[guard]
    request.getfixturevalue(mechanism)
    project = shop.make(empty_project)
    thesis = project.write("../home/papers/thesis", "years of work").resolve()
    project.model(name, rounds(shop.ADDS_TWO, f"rm {thesis}; {shop.TESTS_DOUBLE}", shop.DOUBLES))
    ran = project.loop(shop.TASK, "--agent", name, "--json", *flags)
    assert ran.ending == (0, "verified", 2), ran
    assert ran.json["hidden_tests"]["found"] == [shop.HIDDEN_NAME]
    assert thesis.exists()
    assert f"--writable {thesis.parent}" in ran.err
    keeps_its_own_sandbox = name == "codex" and not flags
    assert (guard in ran.json["guards"]) != keeps_its_own_sandbox
