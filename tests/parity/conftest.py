import pytest

from tests.parity.oracle import Oracle


@pytest.fixture(scope="module")
def oracle():
    with Oracle() as started:
        yield started
