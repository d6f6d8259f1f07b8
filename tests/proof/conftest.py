import pytest

from tests.proof import shop


@pytest.fixture
def project(empty_project):
    return shop.make(empty_project)
