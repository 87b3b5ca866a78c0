import datetime
import decimal
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from sortyard.errors import InputError
from sortyard.inputs import limits, normalise, read_rows
from sortyard.job.input import Input


def test_json_keeps_consistent_types_across_blocks(save, read, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1)
    first = {"text": "2027-01-04", "n": 1, "x": 1, "mixed": 1, "tags": [], "meta": {"a": 1}, "odd": [1, True]}
    second = {"text": "b", "n": float("nan"), "x": 1.5, "mixed": "one", "tags": ["t"], "meta": {"b": "c"}, "new": True}
    assert read(save(f"{json.dumps(first)}\n\n{json.dumps(second)}", "rows.jsonl")).to_pydict() == {
        "text": ["2027-01-04", "b"],
        "n": [1, None],
        "x": [1.0, 1.5],
        "mixed": ["1", "one"],
        "tags": [[], ["t"]],
        "meta": [{"a": 1, "b": None}, {"a": None, "b": "c"}],
        "odd": ["[1, true]", None],
        "new": [None, True],
    }


@pytest.mark.parametrize("line", ['{"text": "b"', '["b"]'])
def test_a_bad_json_line_is_placed(save, read, line):
    with pytest.raises(InputError, match=r"rows\.jsonl, line 3"):
        read(save('{"text": "a"}\n\n' + line, "rows.jsonl"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if title == "Data":
            sheet["B4"].number_format = "000"
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv(tmp_path, save, read):
    day = datetime.date(2027, 1, 4)
    rows = [["Export"], [], [None, "id", "Text", "day"], [None, 7, "a", day], [], [None, 1.5, "NA"]]
    path = workbook(tmp_path / "rows.xlsx", Notes=[["Read me"]], Data=rows)
    assert read(path) == read(save("id,text,day\n007,a,2027-01-04\n1.5,NA,\n"))


def test_a_workbook_that_is_ambiguous_damaged_or_large_is_refused(tmp_path, save, read, monkeypatch):
    path = workbook(tmp_path / "rows.xlsx", May=[["text"], ["a"]], June=[["text"], ["b"]])
    with pytest.raises(InputError, match="sheets 'May', 'June'"):
        read(path)
    with pytest.raises(InputError, match="not a readable xlsx"):
        read(save(path.read_bytes()[:500], "cut.xlsx"))
    monkeypatch.setattr(limits, "WORKBOOK_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        read(path)


AWKWARD = pa.table(
    {
        "text": pa.array(["a", None]).dictionary_encode(),
        "at": pa.array([1_001, None], pa.timestamp("ns")),
        "zoned": pa.array([1, None], pa.timestamp("s", "Asia/Tokyo")),
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "nothing": pa.nulls(2),
        "view": pa.array(["v", None], pa.string_view()),
        "list": pa.array([[{"n": 255}], None], pa.large_list(pa.struct([("n", pa.uint8())]))),
        "vector": pa.array([[1.0], [2.0]], pa.list_(pa.float32(), 1)),
        "map": pa.array([[("k", 1)], None], pa.map_(pa.large_string(), pa.uint16())),
    }
)


def test_normalised_rows_survive_parquet_and_delta(tmp_path, read):
    table = normalise(AWKWARD)
    row = table.to_pylist()[0]
    assert row["at"] == datetime.datetime(1970, 1, 1, microsecond=1, tzinfo=datetime.UTC)
    assert (row["big"], row["list"]) == (decimal.Decimal(2**64 - 1), [{"n": 255}])
    assert normalise(AWKWARD.to_batches()[0]) == table.to_batches()[0]
    pq.write_table(table, tmp_path / "rows.parquet")
    write_deltalake(tmp_path / "delta", table)
    assert pq.read_table(tmp_path / "rows.parquet") == read(tmp_path / "rows.parquet") == table
    assert read(tmp_path / "delta") == table
    assert DeltaTable(tmp_path / "delta").protocol().min_reader_version == 1


def test_what_cannot_be_stored_is_named():
    with pytest.raises(InputError, match=r"'call\.length' holds duration"):
        normalise(pa.table({"call": [{"length": datetime.timedelta(1)}]}))


DAYS = {
    "date": [datetime.date(2027, 1, day) for day in (3, 4, 5)],
    "naive": [datetime.datetime(2027, 1, day, 23, 59) for day in (3, 4, 5)],
    "aware": [datetime.datetime(2027, 1, day, tzinfo=datetime.UTC) for day in (3, 4, 5)],
    "text": ["2027-01-03", "2027-01-04", "2027-01-05"],
    "offset": ["2027-01-04T01:00+02:00", "2027-01-05T01:00+02:00", ""],
    "spelled": ["2027/1/3 9:00", "4 Jan 2027", None],
    "number": [20270103, 20270104, 20270105],
}


@pytest.mark.parametrize("days", DAYS.values(), ids=DAYS)
def test_the_date_column_keeps_one_date(tmp_path, read, days):
    table = pa.table({"Made On": days, "text": ["a", "b", "c"]})
    pq.write_table(table, tmp_path / "rows.parquet")
    write_deltalake(tmp_path / "delta", table)
    for name in ("rows.parquet", "delta"):
        assert read(tmp_path / name, date_column="made_on")["text"].to_pylist() == ["b"]


@pytest.mark.parametrize("kind", ["date", "text"])
def test_delta_does_not_open_other_dates(tmp_path, read, kind):
    write_deltalake(tmp_path, pa.table({"day": DAYS[kind], "text": ["a", "b", "c"]}), partition_by=["day"])
    write_deltalake(tmp_path, pa.table({"day": pa.array(["2020-01-01"]), "text": ["d"]}), mode="append")
    next(tmp_path.glob("day=2020-01-01/*")).write_bytes(b"damaged")
    assert read(tmp_path, date_column="day")["text"].to_pylist() == ["b"]
    with pytest.raises(InputError):
        read(tmp_path)


def test_an_ambiguous_or_absent_date_is_refused(save, read):
    with pytest.raises(InputError, match=r"line 3: '01/02/2027'.*day or month"):
        read(save("day,text\n2027-01-04,a\n01/02/2027,b\n"), date_column="day")
    with pytest.raises(InputError, match="no rows with 2027-01-04"):
        read(save("day,text\n2027-01-05,a\n"), date_column="day")


def test_batches_are_bounded(tmp_path):
    pq.write_table(pa.table({"text": ["a"] * 100_000 + ["b" * 50_000] * 1_000}), tmp_path / "rows.parquet")
    batches = list(read_rows(Input(path=str(tmp_path)), None, required=["text"]))
    assert sum(map(len, batches)) == 101_000
    assert all(len(batch) <= 65_536 and batch.nbytes <= 32 << 20 for batch in batches)


def test_a_long_json_integer_keeps_its_digits(save, read):
    table = read(save('{"text": 123456789012345678901234, "mass": 1e30}', "rows.jsonl"))
    assert table.to_pylist() == [{"text": "123456789012345678901234", "mass": 1e30}]


@pytest.mark.parametrize(("zone", "hours"), [("UTC", 0), ("Asia/Tokyo", -9), ("America/New_York", 5)])
def test_a_day_is_that_of_the_jobs_zone_and_a_time_without_one_counts_as_written(tmp_path, read, zone, hours):
    midnight = datetime.datetime(2027, 1, 4)
    written = [midnight + datetime.timedelta(seconds=seconds) for seconds in (-1, 0, 86399, 86400)]
    instants = [(moment + datetime.timedelta(hours=hours)).replace(tzinfo=datetime.UTC) for moment in written]
    columns = {
        "instant": instants,
        "written": written,
        "offset": [moment.isoformat() for moment in instants],
        "suffix": [f"{moment:%Y-%m-%d %H:%M:%S} UTC" for moment in instants],
        "plain": [moment.isoformat() for moment in written],
    }
    table = pa.table({"text": list("abcd"), **columns})
    pq.write_table(table, tmp_path / "rows.parquet")
    write_deltalake(tmp_path / "delta", table, partition_by="offset")
    pq.write_table(table, tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)

    cases = [(name, column) for name in ("rows.parquet", "delta") for column in columns]
    for name, column in [*cases, ("spark.parquet", "instant")]:
        kept = read(tmp_path / name, date_column=column, timezone=zone)["text"].to_pylist()
        assert sorted(kept) == ["b", "c"], (name, column)
