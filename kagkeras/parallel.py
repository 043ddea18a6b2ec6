"""Run a function over a stream in threads, in order, with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Event
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def cores() -> int:
    """The cores that this process may use, container limits included."""
    return int(joblib.cpu_count())


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], stop: Event | None = None
) -> Iterator[Result]:
    """Like ``map``, but a few items ahead of the consumer.

    ``stop`` is set when the consumer is done or interrupted, so that long calls can end early.
    """
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(cores())
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
