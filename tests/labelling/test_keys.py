import hashlib
import sys
import zlib

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sortyard.errors import InputError
from sortyard.gate.measure import checksum
from sortyard.labelling.keys import input_texts, row_keys

TEXTS = st.none() | st.text(" \t\x1c\x85\u200b\0:1aé😀", max_size=4)


@given(st.lists(st.tuples(TEXTS, TEXTS, st.none() | st.floats()), max_size=6))
def test_keys_and_checksums_are_of_the_texts_that_the_model_sees(rows):
    kinds = (pa.string(), pa.large_string(), pa.float64())
    columns = [pa.chunked_array([[row[at]] for row in rows], kind) for at, kind in enumerate(kinds)]
    texts = list(input_texts(columns))
    keys = [hashlib.sha256("".join(f"{len(one)}:{one}" for one in row).encode()).digest() for row in texts]
    assert row_keys(columns).to_pylist() == [
        key if "".join(row).strip() else None for key, row in zip(keys, texts, strict=True)
    ]
    assert checksum(columns) == sum(zlib.crc32("\0".join(row).encode()) for row in texts)


def test_blank_means_what_it_does_in_python_for_every_character():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    assert pa.array(characters).filter(row_keys([pa.array(characters)]).is_null()).to_pylist() == [
        character for character in characters if character.isspace()
    ]


def test_text_that_is_not_utf_8_is_refused():
    with pytest.raises(InputError, match="not UTF-8"):
        row_keys([pa.array([b"caf\xe9"]).view(pa.string())])
