import pytest

from tests.quick_starts import QUICKER_STARTS
from tests.support import AGENT_BIN, QUICK_VENV, Project


@pytest.fixture
def spaced(tmp_path):
    """A project in a folder whose name has a space, with the pinned JavaScript runners."""
    project = Project(tmp_path, "my shop", git=False)
    project.env.update(QUICKER_STARTS, LOOP_VENV=str(QUICK_VENV), PATH=f"{QUICK_VENV}/bin:{project.env['PATH']}")
    (tmp_path / "node_modules").symlink_to(AGENT_BIN.parent)
    with project.cleanup:
        yield project
