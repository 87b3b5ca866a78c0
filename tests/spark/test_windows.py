import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sortyard.labelling.keys import row_keys
from sortyard.spark import windows


@given(st.lists(st.lists(st.integers(0, 400).map(str), max_size=60), max_size=6))
def test_each_key_comes_out_once_and_in_order_however_the_rows_are_split(texts):
    columns = (pa.array(some, pa.string()) for some in texts)
    batches = [pa.record_batch({"key": row_keys([column]), "text": column}) for column in columns]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "SPILL_BYTES", 1000)
        found = list(windows.distinct_by_key(iter(batches)))

    def pairs(batches):
        return [(row["key"], row["text"]) for batch in batches for row in batch.to_pylist()]

    assert pairs(found) == sorted(set(pairs(batches)))


def test_small_windows_grow_with_the_input_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_ROWS", 500)
    batches = (pa.record_batch({"at": [at]}) for at in range(10_000))

    found = list(windows.windows(batches, first_rows=10))

    sizes = [len(window) for window in found]
    assert sizes[:12] == [10] * 11 + [11]
    assert max(sizes) == 500 and len(sizes) < 70
    assert pa.concat_tables(found)["at"].to_pylist() == list(range(10_000))
