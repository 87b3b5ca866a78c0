"""Has Spark write a folder of Parquet that Python can read too."""

from pathlib import Path
from typing import TYPE_CHECKING

from sortyard.errors import UnexpectedError
from sortyard.store.parquet import parquet_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def write_parquet(frame: "DataFrame", folder: Path) -> None:
    """Databricks leaves the files of lost tasks beside the committed ones, and only Spark knows to pass over them."""
    frame.write.parquet(str(folder))
    if not (written := parquet_files(folder)):
        return
    listed = frame.sparkSession.read.schema(frame.schema).parquet(str(folder)).inputFiles()
    counted = {url.rpartition("/")[2] for url in listed}
    if not any(path.name in counted for path in written):
        raise UnexpectedError(f"Spark lists none of the files that it wrote to {folder}")
    for path in written:
        if path.name not in counted:
            path.unlink()
