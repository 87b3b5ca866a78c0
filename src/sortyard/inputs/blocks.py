"""Cuts UTF-8 into blocks of whole lines, and parses each on a second thread while the one before it is used."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future
from typing import IO

from sortyard.inputs import limits

AHEAD = 3


def line_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """A block ends at a line break or the end of the file, or else is one line that `is_cut`."""
    rest = b""
    while more := stream.read(limits.BLOCK_BYTES):
        block = rest + more
        end = block.rfind(b"\n") + 1
        end = block.rfind(b"\r", end, -1) + 1 or end  # A CR at the very end may be half of a CRLF.
        end = end or (len(block) if is_cut(block) else 0)
        if end:
            yield block[:end]
        rest = block[end:]
    if rest:
        yield rest


def is_cut(block: bytes) -> bool:
    return len(block) > limits.ROW_BYTES and not block.endswith((b"\r", b"\n"))


class Ahead[Parsed]:
    """Blocks in order, each with its parse under way."""

    def __init__(self, blocks: Iterator[bytes], parse: Callable[[bytes], Parsed], thread: Executor) -> None:
        self._blocks, self._parse, self._thread = blocks, parse, thread
        self._coming: deque[tuple[bytes, Future[Parsed]]] = deque()

    def take(self) -> tuple[bytes, Future[Parsed]] | None:
        while len(self._coming) < AHEAD and (block := next(self._blocks, None)):
            self._coming.append((block, self._thread.submit(self._parse, block)))
        return self._coming.popleft() if self._coming else None

    def lines(self) -> Generator[bytes]:
        """One line at a time. Closing it puts back the rest of the block."""
        while taken := self.take():
            lines = iter(taken[0].splitlines(keepends=True))
            try:
                yield from lines
            except GeneratorExit:
                if rest := b"".join(lines):
                    self._coming.appendleft((rest, self._thread.submit(self._parse, rest)))
                raise
