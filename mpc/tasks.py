"""Runs independent steps of a protocol side by side in one thread, so that they share their rounds.

Tasks take turns in an order that follows from the program alone, never from timing or data. That is why
every party and the dealer draw randomness and write messages in the same order.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

Result = TypeVar("Result")


class Tasks:
    def __init__(self) -> None:
        self._hub: greenlet | None = None
        self._ready: deque[greenlet] = deque()
        self._alive: set[greenlet] = set()

    @property
    def busy(self) -> bool:
        return self._hub is not None

    def pause(self) -> None:
        """Give every other task one turn."""
        if self._hub is not None and self._ready:
            self._ready.append(getcurrent())
            self._hub.switch()

    def run(self, tasks: Sequence[Callable[[], Result]], window: int) -> list[Result]:
        """Run the tasks, at most `window` at a time. A task may run tasks of its own."""
        running = min(window, len(tasks))
        if running <= 1:
            return [task() for task in tasks]
        caller = getcurrent()
        hub = caller if self._hub is None else self._hub
        results: list[Any] = [None] * len(tasks)
        pending = enumerate(tasks)

        def work() -> None:
            nonlocal running
            for position, task in pending:
                results[position] = task()
            self._alive.discard(getcurrent())
            running -= 1
            if not running and caller is not hub:
                self._ready.appendleft(caller)

        workers = [greenlet(work, hub) for _ in range(running)]
        self._alive.update(workers)
        self._ready.extendleft(workers)
        if caller is hub:
            self._dispatch()
        else:
            hub.switch()
        return results

    def _dispatch(self) -> None:
        self._hub = getcurrent()
        try:
            while self._ready:
                self._ready.popleft().switch()
        finally:
            self._hub = None
            self._ready.clear()
            # The garbage collector never frees a paused greenlet, nor the arrays on its stack.
            while self._alive:
                self._alive.pop().throw()
