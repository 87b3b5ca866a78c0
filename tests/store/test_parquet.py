import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sortyard.store.parquet import read_parquet


@pytest.mark.parametrize("rows_per_group", [1000, 30_000])
def test_reading_holds_a_small_part_of_the_file(tmp_path, rows_per_group):
    random = np.random.default_rng(0)
    pq.write_table(
        pa.table({"text": [random.bytes(2000) for _ in range(30_000)]}), tmp_path / "a.parquet", rows_per_group
    )
    before = pa.total_allocated_bytes()

    seen = [(len(batch), pa.total_allocated_bytes() - before) for batch in read_parquet(tmp_path)]

    assert sum(rows for rows, _ in seen) == 30_000
    assert max(held for _, held in seen) < 30e6


def test_a_dot_in_a_name_is_no_path(tmp_path):
    pq.write_table(pa.table({"a": [{"b": 1}], "a.b": [2]}), tmp_path / "a.parquet")

    assert [batch.to_pylist() for batch in read_parquet(tmp_path, ["a.b"])] == [[{"a.b": 2}]]
