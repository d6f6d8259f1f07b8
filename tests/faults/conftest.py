import pytest

from tests.checks.shops import stock


@pytest.fixture
def shop(empty_project):
    """Red until `price` holds 121."""
    return stock(empty_project, {"verificar.sh": "#!/bin/sh\ngrep -q 121 price\n", "price": "100\n"})
