"""Apache Spark, made to leave and to list files as Databricks' commit protocol does."""

import shutil
from pathlib import Path

import pytest

from sortyard.errors import UnexpectedError
from sortyard.spark.parquet import write_parquet
from sortyard.store.parquet import read_parquet
from tests.fakes.spark import apache_spark  # noqa: F401

pytestmark = pytest.mark.java
LOST = "part-00000-lost-task.parquet"


@pytest.fixture
def frame(apache_spark, monkeypatch):  # noqa: F811
    frame = apache_spark.spark.range(0, 10, 1, 3)
    write, list_files = type(frame.write).parquet, type(frame).inputFiles

    def write_and_lose_a_task(writer, folder):
        write(writer, folder)
        shutil.copy(next(Path(folder).glob("*.parquet")), Path(folder, LOST))

    monkeypatch.setattr(type(frame.write), "parquet", write_and_lose_a_task)
    monkeypatch.setattr(type(frame), "inputFiles", lambda rows: [url for url in list_files(rows) if LOST not in url])
    return frame


def test_a_lost_tasks_file_repeats_no_row(frame, tmp_path):
    write_parquet(frame, folder := tmp_path / "a folder")
    assert sorted(row["id"] for batch in read_parquet(folder) for row in batch.to_pylist()) == list(range(10))


def test_a_listing_that_names_no_file_deletes_none(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(type(frame), "inputFiles", lambda _: [])
    with pytest.raises(UnexpectedError):
        write_parquet(frame, tmp_path / "rows")
    assert len(list(tmp_path.glob("rows/*.parquet"))) == 4
