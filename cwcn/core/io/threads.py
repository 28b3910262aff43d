"""Working ahead on threads, while the caller is busy with the last result."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from ..errors import UserError


def map_ahead[T](function: Callable[[T], Any], items: Iterable[T], ahead: int = 2) -> Iterator[tuple[T, Any]]:
    """Yield (item, its result or its UserError) in order, working at most `ahead` items in advance on threads."""

    def attempt(item: T) -> Any:
        try:
            return function(item)
        except UserError as error:
            return error

    with ThreadPoolExecutor(ahead) as pool:
        pending: deque[tuple[T, Future[Any]]] = deque()
        for item in items:
            pending.append((item, pool.submit(attempt, item)))
            if len(pending) > ahead:
                done, future = pending.popleft()
                yield done, future.result()
        for done, future in pending:
            yield done, future.result()


def read_ahead[T](
    produce: Callable[[threading.Event], Iterable[T]], stop: threading.Event | None = None
) -> Generator[T, None, None]:
    """The items of `produce(stop)`, made two in advance. `stop` is set once the caller or another wants no more."""
    ready: queue.Queue[T | BaseException | None] = queue.Queue(2)
    stop = stop or threading.Event()

    def fill() -> None:
        try:
            for item in produce(stop):
                ready.put(item)
                if stop.is_set():
                    break
            ready.put(None)
        except BaseException as error:  # raised again in the caller's thread
            ready.put(error)

    producer = threading.Thread(target=fill, daemon=True)
    producer.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        stop.set()
        while producer.is_alive():
            with suppress(queue.Empty):
                ready.get(timeout=0.01)
