import gc

import pytest

from sortyard.engine.collector import NEW_OBJECTS, collecting_rarely


@pytest.mark.parametrize(("own", "meanwhile"), [(700, NEW_OBJECTS), (0, 0), (10**7, 10**7)])
def test_the_process_gets_its_own_threshold_back_when_the_last_engine_ends(own, meanwhile):
    before, first, second = gc.get_threshold(), collecting_rarely(), collecting_rarely()
    gc.set_threshold(own)
    try:
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert gc.get_threshold()[0] == meanwhile
        assert gc.get_threshold() == (own, *before[1:])
    finally:
        gc.set_threshold(*before)
