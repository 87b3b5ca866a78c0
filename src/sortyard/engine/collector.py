"""Keeps Python's cycle collector from taking much of the CPU while requests are in flight.

Their objects live just long enough to count as old, which sets off scans of the whole process, Airflow included.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 100_000
"""More than the requests in flight usually hold."""

_lock = threading.Lock()
_thresholds: list[int] = []
"""What each open block found. Blocks on several threads can end in any order, so the last one restores the first."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    with _lock:
        _thresholds.append(found := gc.get_threshold()[0])
        gc.set_threshold(found and max(found, NEW_OBJECTS))  # Zero means that the user has turned it off.
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(_thresholds.pop())
