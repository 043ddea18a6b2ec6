"""Run a function over a stream in threads, in order, with bounded memory."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from queue import Queue
from threading import Event
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")


_limits: list[int | None] = [None]
_available = cache(joblib.cpu_count)


def cores() -> int:
    """The cores that this process may use, container limits included."""
    return _limits[-1] or int(_available())


@contextmanager
def limited_to(count: int | None) -> Iterator[None]:
    """For a while, `cores` gives this count, as a worker's share of the machine."""
    _limits.append(count)
    try:
        yield
    finally:
        _limits.pop()


def thread_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    stop: Event | None = None,
    workers: int | None = None,
) -> Generator[Result, None, None]:
    """Like ``map``, but a few items ahead of the consumer.

    ``stop`` is set when the consumer is done or interrupted, so that long calls can end early.
    """
    pending: deque[Future[Result]] = deque()
    workers = workers or cores()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)


def ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items, made in a thread that stays a few ahead of the consumer."""
    source, end = iter(items), object()
    pulled = thread_map(lambda _: next(source, end), itertools.count(), workers=1)
    with closing(pulled):
        yield from itertools.takewhile(lambda item: item is not end, pulled)


def fan_out(
    items: Iterable[Item], consumers: Sequence[Callable[[Iterator[Item]], Result]]
) -> list[Result]:
    """What each consumer makes of the same stream, which is gone through once, with all in step."""
    if len(consumers) == 1:
        return [consumers[0](iter(items))]
    inboxes = [Queue[Any](maxsize=4) for _ in consumers]

    def consume(consumer: Callable[[Iterator[Item]], Result], inbox: Queue[Any]) -> Result:
        stream = (box[0] for box in iter(inbox.get, None))
        try:
            return consumer(stream)
        finally:
            deque(stream, maxlen=0)  # one that stopped early must not hold up the others

    with ThreadPoolExecutor(len(consumers)) as pool:
        futures = [pool.submit(consume, *pair) for pair in zip(consumers, inboxes, strict=True)]
        try:
            for item in items:
                for inbox in inboxes:
                    inbox.put([item])
        finally:
            for inbox in inboxes:
                inbox.put(None)
    return [future.result() for future in futures]
