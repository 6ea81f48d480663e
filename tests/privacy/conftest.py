import pytest

from tests.support.shop import Shop


@pytest.fixture
def shop(workspace):
    return Shop(workspace)
