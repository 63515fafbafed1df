import gc

import pytest

from berth_scheduler.runtime.collector import loading, parsing


@pytest.fixture(autouse=True)
def _nothing_frozen():
    gc.unfreeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("reading", [loading, parsing])
def test_only_a_read_that_succeeds_is_frozen(reading):
    usual = gc.get_threshold()
    with pytest.raises(OSError), reading():
        raise OSError
    assert (gc.get_freeze_count(), gc.get_threshold(), gc.isenabled()) == (0, usual, True)
    with reading():
        pass
    assert gc.get_freeze_count()
    assert (gc.get_threshold(), gc.isenabled()) == (usual, True)


def test_loads_may_end_in_the_order_in_which_they_began():
    usual, first, second = gc.get_threshold(), loading(), loading()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert gc.get_threshold() > usual
        assert gc.isenabled()
    assert gc.get_threshold() == usual
