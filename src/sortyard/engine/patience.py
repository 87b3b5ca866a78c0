"""File work from the event loop. A mounted volume is a network service, and fails now and then for a moment."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from sortyard.store.lease import GRACE_SECONDS


async def patiently[T](work: Callable[..., T], *arguments: Any) -> T:
    """Do work that is safe to repeat on a thread. An OSError is raised only once it has lasted."""
    give_up_at = time.monotonic() + GRACE_SECONDS
    while True:
        try:
            return await asyncio.to_thread(work, *arguments)
        except OSError:
            if time.monotonic() >= give_up_at:
                raise
        await asyncio.sleep(0.1)
