import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sortyard.errors import InputError
from sortyard.inputs import delimited, limits

CLEAN = 'id,text\n007,"Café, “ok”"\nNA,"two\nlines"\n3,\n'
ROWS = {"id": ["007", "NA", "3"], "text": ["Café, “ok”", "two\nlines", ""]}
quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def separated(separator):
    return f'id{separator}text\n007{separator}"Café, “ok”"\nNA{separator}"two\nlines"\n3{separator}\n'


SAVED = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "pipes": separated("|"),
    "spaced": separated(", "),
    "sep line": "sep=^\n" + separated("^"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "crlf": CLEAN.replace("\n", "\r\n").replace("two\r", "two"),
    "cr": CLEAN.replace("\n", "\r").replace("two\r", "two\n"),
    "no last newline": CLEAN.rstrip(),
    "titles": '"Tickets, January\nby team; final,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("NA", "\n,\n  \nNA") + "\n\n",
    "header case": CLEAN.replace("id,text", "id, TEXT "),
    "empty columns": 'id,text,,\n007,"Café, “ok”",,\nNA,"two\nlines",,\n3,,,\n',
    "trailing separator": 'id,text\n007,"Café, “ok”",\nNA,"two\nlines",\n3,,\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_reads_the_same(save, read, content):
    assert read(save(content)).to_pydict() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("id,text\n", "is empty"),
        ('id,text\n1,"a\nb"\n2\n', "line 4: the row has 1 cell but the header has 2"),
        ("id,text\n1,a\n2,b,c\n", "line 3: the row has 3 cells"),
        ("id,text,note\n1,a,\n2,b,c,\n", "line 3: the row has 4 cells"),
        ('id,text\n1,a\n2,"b\n3,c\n', "line 3: an unclosed quote"),
        ('id,text\n1,"a\n2,"b"\n3,c\n', "line 2: an unclosed quote"),
        ("id,text,\n1,a,\n2,b,c\n", "line 3: cell 3 holds a value but has no header"),
        ("Text\nid,text\n1,a\n", "could each be the header"),
        ("id,body\n1,a\n", "no column 'text'; its columns are 'id', 'body'"),
        ("kind,body\nimage,a\ntext,b\nimage,c\n", "line 3: .*header seems to be .kind., .body."),
        ("text,TEXT\na,b\n", "duplicate columns 'text', 'TEXT'"),
        ("text,_Sortyard_key\na,b\n", "collides"),
        ("text," + ",".join(map(str, range(2000))) + "\n", "more than 2,000 columns"),
        (CLEAN.encode("utf-16-le"), "input.encoding"),
        (gzip.compress(CLEAN.encode())[:-10], "cannot be read"),
        ("<!DOCTYPE html>\n<p>Sign in", "a web page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_file_is_refused_with_cause_and_place(save, read, content, message):
    with pytest.raises(InputError, match=rf"rows\.csv.*{message}"):
        read(save(content))


def test_one_column_keeps_its_commas(save, read):
    table = read(save('text\nhello, world\n"a, ""b"""\nx;y\n'))
    assert table["text"].to_pylist() == ["hello, world", 'a, "b"', "x;y"]


def test_an_unnamed_index_column_is_kept(save, read):
    assert read(save(",text\n0,a\n")).to_pydict() == {"column_1": ["0"], "text": ["a"]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_first_accent_far_into_the_file(save, read, encoding):
    table = read(save(("id,text\n" + "1,plain words\n" * 300_000 + "2,café\n").encode(encoding)))
    assert table["text"][-1].as_py() == "café"


@pytest.mark.parametrize("gap", [0, 20_000])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_mixed_encodings_are_refused(save, read, encodings, gap):
    first, second = ("1,un café noir\n".encode(encoding) for encoding in encodings)
    with pytest.raises(InputError, match=r"line \d+.*input\.encoding"):
        read(save(b"id,text\n" + first + b"1,plain\n" * gap + second))


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis"])
def test_another_encoding_must_be_named(save, read, encoding):
    path = save("id,text\n1,Моя карта потеряна\n".encode(encoding))
    with pytest.raises(InputError, match=r"input\.encoding"):
        read(path)
    assert read(path, encoding=encoding)["text"].to_pylist() == ["Моя карта потеряна"]


@pytest.mark.parametrize("row", ["x" * 5_000, '"' + "x\n" * 5_000 + '"'], ids=["line", "cell"])
def test_a_row_past_the_limit_is_refused(save, read, monkeypatch, row):
    monkeypatch.setattr(limits, "ROW_BYTES", 1_000)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100)
    with pytest.raises(InputError, match=r"line 3.*longer than the limit"):
        read(save(f"id,text\n1,a\n2,{row}\n"))


@quick
@given(
    st.lists(st.text(',;\t"\r\n aé😀\0', max_size=8), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(1, 60),
)
def test_what_a_csv_writer_wrote_comes_back(save, read, monkeypatch, texts, separator, encoding, block):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block)
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert read(save(buffer.getvalue().encode(encoding)))["text"].to_pylist() == texts


def outcome(read, path):
    try:
        return read(path, id="id").to_pylist()
    except InputError as error:
        return str(error)


@settings(quick, max_examples=300)
@given(st.lists(st.sampled_from(["a,b\n", "a", "abc", ",", '"', "\n", "\r\n", '"x\ny",c\n']), max_size=8))
def test_both_parsers_agree_on_rows_errors_and_lines(save, read, pieces):
    path = save("id,text\n" + "".join(pieces))
    fast = outcome(read, path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_parse_fast", lambda *_: None)
        assert outcome(read, path) == fast


@settings(quick, max_examples=300)
@given(
    st.lists(st.sampled_from(["1,é\n", "2,b\r\n", "3,c\r", '4,"x\r\n\ry"\n', '"', ",", "\r", "\n", "😀"]), max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 20),
)
def test_where_the_blocks_end_changes_no_row_error_or_line(save, read, pieces, encoding, block):
    path = save(("A title\r\nid,text\r" + "".join(pieces)).encode(encoding))
    whole = outcome(read, path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "BLOCK_BYTES", block)
        assert outcome(read, path) == whole


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_bad_byte_far_into_the_file_is_placed(save, read, encoding):
    path = save(b"id,text\n" + b"1,some text\n" * 200_000 + b"2,\x81\n")
    with pytest.raises(InputError, match=f"line 200002: not valid {encoding} text"):
        read(path, encoding=encoding)
