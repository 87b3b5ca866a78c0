import datetime
import subprocess
import sys
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sortyard.errors import InputError
from sortyard.inputs import ids, limits, list_files, match_columns
from sortyard.job.input import Input


def test_the_closest_header_wins():
    assert match_columns(["Ticket Text", "ID"], ["ticket_text", "id", "x"]) == {
        "ticket_text": "Ticket Text",
        "id": "ID",
    }
    assert match_columns(["a b", "a_b"], ["a_b"]) == {"a_b": "a_b"}
    with pytest.raises(InputError, match="could each be"):
        match_columns(["a b", "a-b"], ["a_b"])


def test_only_case_and_outer_spaces_are_renamed(save, read):
    table = read(save("ID,Ticket Text, Target \n1,a,b\n"), ["ticket_text"], ["target", "absent"], id="id")
    assert table.column_names == ["id", "Ticket Text", "target"]


def test_a_reserved_column_is_refused(save, read):
    with pytest.raises(InputError, match="'Run_Date' collides"):
        read(save("text,Run_Date\na,b\n"), reserved=["run_date"])


def test_files_match_by_column_name(tmp_path, save, read):
    save("n,Ticket Text\n007,a\n", "a.csv")
    save('{"ticket_text": "b", "N": 2, "x": null}\n', "b.jsonl")
    pq.write_table(pa.table({"x": [1], "TICKET-TEXT": ["c"]}), tmp_path / "c.parquet")
    save("", "part-00000.json")
    assert read(tmp_path, ["ticket_text"]).to_pydict() == {
        "n": ["007", "2", None],
        "Ticket Text": ["a", "b", "c"],
        "x": [None, None, 1],
    }
    save("n\n4\n", "d.csv")
    with pytest.raises(InputError, match=r"d\.csv: no column 'ticket_text'"):
        read(tmp_path, ["ticket_text"])


def test_partition_folders_are_columns(tmp_path, read):
    pq.write_to_dataset(pa.table({"text": ["a", "b"], "day": ["2027-01-03", "2027-01-04"]}), tmp_path, ["day"])
    assert read(tmp_path, date_column="day").to_pydict() == {"text": ["b"], "day": ["2027-01-04"]}


@pytest.mark.parametrize("ending", ["", "/*", "/**", "/**/*.csv"])
def test_markers_are_skipped(tmp_path, save, ending):
    folder = "work [old]/{x}/2027-01-04/"
    wanted = [save("", folder + name) for name in ("a.csv", "b.csv")]
    for name in ("_SUCCESS", ".a.csv.crc", "~$a.csv", "_temporary/c.csv"):
        save("", folder + name)
    source = Input(path=f"{tmp_path}/work [old]/{{x}}/{{date}}{ending}")
    assert list_files(source, datetime.date(2027, 1, 4)) == wanted
    assert list_files(source, datetime.date(2027, 1, 5)) == []


def test_a_missing_input_is_refused(tmp_path, read):
    with pytest.raises(InputError, match=r"2027-01-04\.csv: no such file"):
        read(tmp_path / "{date}.csv")


def test_ids_are_filled_and_unique_across_files(tmp_path, save, read):
    save('id,text\n1,"a\nb"\n2,c\n', "a.csv")
    save("id,text\n\n2,d\n", "b.csv")
    with pytest.raises(InputError, match=r"b\.csv, line 3: duplicate id '2'.*a\.csv, line 4"):
        read(tmp_path, id="id")
    with pytest.raises(InputError, match=r"line 3: the id in 'id' is blank"):
        read(save("id,text\n1,a\n ,b\n"), id="id")


def test_ids_with_equal_hashes_are_not_duplicates(save, read, monkeypatch):
    monkeypatch.setattr(ids, "hash", len, raising=False)
    assert len(read(save("id,text\n1,a\n2,b\n"), id="id")) == 2


def test_a_sample_is_seeded_even_and_in_order(save, read, monkeypatch):
    labels = ["fee", " FEE", "card", ""]
    path = save("text,label\n" + "".join(f"{n:03},{labels[n % 4]}\n" for n in range(400)) + "400,rare\n")

    def sample(seed):
        return read(path, sample_by="label", sample={"per_label": 5, "seed": seed}).to_pydict()

    rows = sample(1)
    assert Counter(label.strip().lower() for label in rows["label"]) == {"fee": 5, "card": 5, "rare": 1}
    assert rows["text"] == sorted(rows["text"])
    monkeypatch.setattr(limits, "BLOCK_BYTES", 50)
    assert sample(1) == rows != sample(2)


@pytest.mark.parametrize(("content", "message"), [("text\na\n", "no column"), ("text,label\na,\n", "blank in every")])
def test_a_sample_needs_labels(save, read, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content), sample_by="label", sample={"per_label": 5})


def test_neither_spark_nor_dspy_is_imported():
    check = "import sys, sortyard.inputs; assert not {'pyspark', 'dspy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_sample_of_rows_needs_no_labels(save, read):
    path = save("text\n" + "".join(f"{number}\n" for number in range(100)))
    kept = [int(text) for text in read(path, sample_by="label", sample={"rows": 7})["text"].to_pylist()]
    assert len(kept) == 7
    assert kept == sorted(kept) != list(range(7))
