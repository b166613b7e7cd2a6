import pytest
from services import standing_in


@pytest.fixture
def service():
    with standing_in() as server:
        yield server
