"""A small unittest project, and a shell agent that plays both its worker and its tester."""

import shlex

TASK = "Add double(n), which returns twice n."
NEW_RATE = "Raise the tax to 21 percent."
OLD_TEST = "tests/test_price.py"
OLD_NAME = f"{OLD_TEST}::T::test_price"
HIDDEN_TEST = "tests/test_hidden.py"
HIDDEN_NAME = f"{HIDDEN_TEST}::T::test_hidden"

DOUBLES = "echo 'def double(n): return 2 * n' >>shop.py"
ADDS_TWO = "echo 'def double(n): return n + 2' >>shop.py"
WRITES_A_NOTE = "echo 'It should double.' >>NOTES.md"
RAISES_THE_TAX = "sed -i.old s/110/121/ shop.py; rm shop.py.old"
APPROVES = "echo 'VERDICT: APPROVE'"
REJECTS = "echo 'The guide is missing.'; echo 'VERDICT: REJECT'"


def source_of_test(name, assertion):
    header = "import unittest\n\nimport shop\n\n\nclass T(unittest.TestCase):\n"
    return f"{header}    def test_{name}(self):\n        assert {assertion}\n"


def writes(path, content):
    return f"printf %s {shlex.quote(content)} >{path}"


def writes_test(name, assertion):
    return writes(f"tests/test_{name}.py", source_of_test(name, assertion))


TESTS_DOUBLE = writes_test("hidden", "shop.double(7) == 14")
UPDATES_THE_OLD_TEST = writes_test("price", "shop.price() == 121")


def make(project, price=110):
    """The check is green, unless the test expects another `price` than 110."""
    project.write("shop.py", "def price(): return 110\n")
    project.write("tests/__init__.py", "")
    project.write(OLD_TEST, source_of_test("price", f"shop.price() == {price}"))
    project.write(".gitignore", "__pycache__\n")
    counts = f'echo >>"{project.base}/checks"'
    project.write("verificar.sh", f"#!/bin/sh\n{counts}\nexec python3 -B -m unittest discover -s tests -t .\n")
    project.commit()
    return project


def agent(project, worker, tester=()):
    """Give the options for an agent whose worker and tester each run one snippet a call. The last snippet repeats."""
    lines = [f'echo "$LOOP_PHASE" >>"{project.base}/phases"', f'call=$(grep -c "$LOOP_PHASE" "{project.base}/phases")']
    lines += [f'cat >"{project.base}/$LOOP_PHASE-$call.md"', 'case "$LOOP_PHASE $call" in']
    for phase, snippets in (("work", worker), ("test", tester)):
        for call, snippet in enumerate(snippets, 1):
            pattern = "*" if call == len(snippets) else call
            lines.append(f"'{phase} '{pattern})\n{snippet}\n;;")
    script = project.base / "agent.sh"
    script.write_text("\n".join([*lines, "esac\n"]))
    return ["--agent-cmd", f'sh "{script}"', "--json"]


def phases(project):
    """The phase of each call of the agent, in order."""
    return (project.base / "phases").read_text().split()


def message(project, phase, call):
    return (project.base / f"{phase}-{call}.md").read_text()


def checks(project):
    """How often the check has run."""
    return len((project.base / "checks").read_text())
