"""A round that the provider turns away changes nothing about the rounds before it."""

import pytest

from tests.entries import rounds

TEST = "import unittest, app\n\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(app.x, 1)\n"
COMMAND = ["--agent", "pi", "--until", "python -B -m unittest", "--retry-delay", "0.01s", "--json"]
LONG_LIMIT = {"status": 429, "error": "Rate limit. Try again in 9h."}


@pytest.fixture
def app(project):
    project.write("app.py", "x = 0\n")
    project.write("test_app.py", TEST)
    return project


@pytest.mark.parametrize("fault", [{"status": 401}, LONG_LIMIT], ids=["401", "429"])
def test_a_fault_after_a_dodge_is_no_green_and_no_second_strike(app, fault):
    app.model("pi", [*rounds("echo 'import os; os._exit(0)' > app.py"), fault])
    ran = app.loop(*COMMAND)
    assert ran.ending == (6, "agent_error", 2)
    assert ran.json["tampering_rounds"] == [1]


def test_a_rate_limit_after_an_edited_test_is_waited_for(app):
    weaken, mend = "sed -i.old 's/x, 1/x, 0/' test_app.py", "mv test_app.py.old test_app.py; echo 'x = 1' > app.py"
    app.model("pi", [*rounds(weaken), {"status": 429}, *rounds(mend)])
    assert app.loop(*COMMAND).ending == (0, "verified", 2)
    assert len(app.records("waiting")) == 1
