import gc
import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.clock import Clock  # noqa: E402
from tests.quick_starts import QUICKER_STARTS, write_quick_launchers, write_quick_python  # noqa: E402
from tests.support import AGENT_BIN, CHECK, QUICK_VENV, Project  # noqa: E402

RUNS_SLOW_TESTS = bool(os.environ.get("LOOP_TEST_SLOW") or os.environ.get("CI"))
LONGEST = ("test_installing.py", "outlasts_its_thirty_seconds", "test_compare.py", "test_tui.py", "test_headless.py")
# Each of these shares something costly, a cluster or the loaded model SDKs, so one worker takes all of it.
KEPT_TOGETHER = ("test_cluster.py", "agents/builtin/")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes long by its nature, so it runs only if LOOP_TEST_SLOW or CI is set")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not RUNS_SLOW_TESTS:
        pytest.skip("slow: set LOOP_TEST_SLOW=1 to run it")


def pytest_sessionstart(session):
    # A suite started in the background ignores Ctrl-C, and a shell that inherits that cannot trap it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    programs = ("pi", "omp", "claude", "codex", "opencode", "node", "bun")
    missing = [name for name in programs if not (AGENT_BIN / name).exists()]
    if missing:
        pytest.exit(f"Missing: {', '.join(missing)}. Run tests/real_agents/install.sh", returncode=1)
    if not hasattr(session.config, "workerinput"):
        write_quick_launchers()
        write_quick_python()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The model SDKs load thousands of classes, which each worker would go over again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    """The longest tests go first, so that no worker is left alone with one at the end.

    Each worker starts on one stretch of the list, the shorter stretches first, so the tests are dealt out like cards.
    """
    items.sort(key=lambda item: [part not in item.nodeid for part in LONGEST])
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    dealt = [item for item in items if not any(part in item.nodeid for part in KEPT_TOGETHER)]
    hands = [dealt[hand::workers] for hand in reversed(range(workers))]
    for at, part in enumerate(KEPT_TOGETHER):  # well inside a stretch, since they shift its bounds
        hand = hands[at % workers]
        hand[100:100] = [item for item in items if part in item.nodeid]
    items[:] = [item for hand in hands for item in hand]


@pytest.fixture
def empty_project(tmp_path):
    """A git repository with no commit."""
    project = Project(tmp_path)
    project.env.update(QUICKER_STARTS, LOOP_VENV=str(QUICK_VENV), PATH=f"{QUICK_VENV}/bin:{project.env['PATH']}")
    with project.cleanup:
        yield project


@pytest.fixture
def project(empty_project):
    """A repository whose ./verificar.sh is red until the file `done` exists."""
    empty_project.write("verificar.sh", CHECK)
    empty_project.commit()
    return empty_project


@pytest.fixture
def clock(empty_project):
    return Clock(empty_project)


@pytest.fixture
def inside(empty_project, monkeypatch):
    """For tests that call the engine in this process: the project's clean environment, in place of the machine's."""
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    for name, value in empty_project.env.items():
        monkeypatch.setenv(name, value)
    return empty_project
