"""Opens a file as text, unpacking gzip."""

import gzip
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from sortyard.errors import InputError
from sortyard.inputs import limits

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The library's usual 0.2 refuses short files with a few currency signs or curly quotes.
_MAX_CHAOS = 0.5
_NAME_IT = "save it as UTF-8, or name its encoding in `input.encoding`"
# UTF-8's accents, punctuation and emoji, or any two of its characters in a row.
_UTF8 = re.compile(
    rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xf0\x9f|(?:[\xc4-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){2}"
)


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if packed else path.open("rb")


def count_breaks(utf8: bytes) -> int:
    codes = np.frombuffer(utf8, np.uint8)
    feeds, returns = codes == ord("\n"), codes == ord("\r")
    return int(np.count_nonzero(feeds | returns) - np.count_nonzero(returns[:-1] & feeds[1:]))


def too_long(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}: the row is longer than the limit of {limits.ROW_BYTES // limits.MB} MB")


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    @classmethod
    def of(cls, path: Path, name: str, encoding: str | None) -> "TextFile":
        return cls(path, name, encoding or _detect(path, name))

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Decode strictly, with line ends as they are and without the byte-order mark."""
        with self._placing_errors(), io.TextIOWrapper(open_bytes(self.path), self.encoding, newline="") as stream:
            if stream.read(1) != "\ufeff":
                stream.seek(0)
            yield stream

    @contextmanager
    def open_utf8(self) -> Iterator[IO[bytes]]:
        """A file that is UTF-8 already passes unchecked, with its byte-order mark."""
        with self._placing_errors(), open_bytes(self.path) as file:
            yield pa.transcoding_input_stream(pa.PythonFile(file, "r"), self.encoding, "utf-8")

    @contextmanager
    def _placing_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InputError(f"{self._undecodable_place()}: not valid {self.encoding} text; {_NAME_IT}") from None

    def _undecodable_place(self) -> str:
        line = 1
        with io.TextIOWrapper(open_bytes(self.path), self.encoding, errors="surrogateescape") as stream:
            try:
                while block := stream.read(limits.MB):
                    if bad := re.search("[\udc80-\udcff]", block):
                        return f"{self.name}, line {line + count_breaks(block[: bad.start()].encode())}"
                    line += count_breaks(block.encode())
            except UnicodeError:
                pass
        return self.name


def _detect(path: Path, name: str) -> str:
    # With no threshold the library returns every encoding that fits, so odd but valid UTF-8 is not passed over.
    matches = from_bytes(_evidence(path), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MAX_CHAOS):
        raise InputError(f"{name}: does not read as UTF-8, UTF-16 or Windows-1252 text; {_NAME_IT}")
    if match.encoding == "cp1252":
        _refuse_mixture(path, name)
    return match.encoding


def _evidence(path: Path) -> bytes:
    """The first block that is not ASCII, however far in, since only that tells the encodings apart."""
    with open_bytes(path) as file:
        while (block := file.read(1 << 16)) and block.isascii():
            pass
        evidence = bytearray(block)
        # After a pair of ASCII bytes, no character of UTF-8 or UTF-16 is cut in two.
        while not evidence[-2:].isascii() and len(evidence) < limits.ROW_BYTES and (pair := file.read(2)):
            evidence += pair
    return bytes(evidence)


def _refuse_mixture(path: Path, name: str) -> None:
    """Nearly any bytes are valid Windows-1252, so strict decoding would garble UTF-8 without an error."""
    line = 1
    with open_bytes(path) as file:
        while block := file.read(limits.MB) + file.readline(limits.MB):
            if not block.isascii() and (found := _UTF8.search(block)):
                line += block.count(b"\n", 0, found.start())
                raise InputError(f"{name}, line {line}: this is UTF-8, but other parts of the file are not; {_NAME_IT}")
            line += block.count(b"\n")
