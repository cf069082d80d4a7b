"""Send progress from inside the tasks to the display on the driver."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

# A display takes a stage's title, size and unit, and opens a context that gives a function of the count done so far. If
# the context gives None, only the stage's end is shown, and the tasks send nothing.
Display = Callable[[str, int, str], AbstractContextManager[Callable[[int], None] | None]]

_listeners: dict[str, Callable[[str, int], None]] = {}  # by topic, for tasks that run in the driver's own process


@dataclass(frozen=True)
class Meter:
    """What tasks report their progress to. With no topic, nothing is sent."""

    topic: str | None = None

    def report(self, task: str, done: int) -> None:
        """Say how much the task of this name has done so far."""
        if self.topic is None:
            return
        listener = _listeners.get(self.topic)
        if listener:
            listener(task, done)
        else:
            from distributed import get_worker

            get_worker().log_event(self.topic, (task, done))


@contextmanager
def watch(display: Display | None, client: "Client | None", title: str, size: int, unit: str) -> Iterator[Meter]:
    """Show a stage for as long as this is open. Its tasks report to the meter."""
    topic = f"osls-progress-{uuid.uuid4().hex}"
    by_task: dict[str, int] = {}  # each task's latest count, so that a task which runs twice counts once
    with display(title, size, unit) if display else nullcontext() as show:
        if show is None:
            yield Meter()
            return

        def listener(task: str, done: int) -> None:
            by_task[task] = done
            show(sum(list(by_task.values())))  # a copy, since other threads add tasks

        _listeners[topic] = listener
        if client is not None:
            _follow(client, topic)
        try:
            yield Meter(topic)
            show(size)
        finally:
            del _listeners[topic]
            if client is not None and client.status == "running":
                client.unsubscribe_topic(topic)


def follow_open_stages(client: "Client") -> None:
    """Subscribe the stages that were opened before the cluster started to its workers' progress events."""
    for topic in list(_listeners):
        _follow(client, topic)


def _follow(client: "Client", topic: str) -> None:
    listener = _listeners[topic]
    client.subscribe_topic(topic, lambda event: listener(*event[1]))
