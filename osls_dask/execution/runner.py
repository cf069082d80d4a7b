"""Runs stages of tasks on a Dask client, or else on Dask's threaded scheduler.

`map`, `then`, `reduce` and `send` only start work, and return `Pending` results. `run` waits for the results.
"""

import operator
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import cloudpickle
import dask.local
import dask.threaded
from dask.task_spec import DataNode, List, Task, TaskRef

from osls_dask.execution.calls import Call
from osls_dask.execution.capacity import Capacity
from osls_dask.execution.progress import Display, Meter, watch
from osls_dask.execution.versions import check_cluster
from osls_dask.lake.piece import LazyPiece, Piece

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Pending = Any  # a task's future result: a Future on a client, and else a _Local
Graph = Mapping[Any, Any]

NO_GRAPH: Graph = MappingProxyType({})
ITEMS_PER_GRAPH = 5000  # files or pieces sent at a time, which keeps each graph far below Dask's size warning
HEAVY_BYTES = 4 << 20  # a larger pickle, such as a feature map with a forest, is scattered instead of put in a graph
TASK_SECONDS = 0.3  # the usual length of a reader's task, such as reading some footers or some bytes of text
ATTEMPTS = 4  # at a stage whose scattered rows keep being lost with their workers


class _Local(NamedTuple):
    """A task that will run on threads, with all that it depends on."""

    task: Task | DataNode
    inputs: Sequence["_Local"] = ()
    graph: Graph = NO_GRAPH  # of the Dask collection that it reads


class _Sent(NamedTuple):
    value: object  # kept, so that no other object takes its id
    future: Pending


class _Shared(NamedTuple):
    """What all the tasks of a stage are given."""

    value: object
    sent: Pending | None  # None if the value is small enough to be embedded in the tasks


def in_groups(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Cut the items into consecutive lists of up to `size`."""
    return [items[start : start + size] for start in range(0, len(items), size)]


class Runner:
    """Where tasks run.

    `connect` is called only when the cluster is first needed, so bad input can be refused sooner.
    """

    def __init__(self, connect: Callable[[], "Client | None"], display: Display | None = None) -> None:
        self._connect = connect
        self._display = display
        self._get: Callable[..., Any] = dask.threaded.get  # without a client
        self._sent: dict[int, _Sent] = {}  # by the value's id
        self._is_cluster_checked = False

    @classmethod
    def on(cls, client: "Client | None", display: Display | None = None) -> Self:
        """Use this client, else the current one, else threads."""
        if client is None and "distributed" in sys.modules:
            with suppress(ValueError):  # there is no current one
                client = sys.modules["distributed"].Client.current()
        return cls(lambda: client, display)

    @classmethod
    def within_task(cls) -> Self:
        """Make a runner for a small job that is itself a task, and so has one thread."""
        runner = cls(lambda: None)
        runner._get = dask.local.get_sync
        runner._own = Capacity.of_process()._replace(threads=1)
        return runner

    @cached_property
    def client(self) -> "Client | None":
        return self._connect()

    @cached_property
    def _own(self) -> Capacity:
        return Capacity.of_process()

    @property
    def capacity(self) -> Capacity:
        """The current threads and memory, since a cluster may grow or shrink. Waits if the cluster has no workers."""
        if self.client is None:
            return self._own
        while (capacity := Capacity.of_cluster(self.client)) is None:
            self._wait_for_a_worker()
        return capacity

    def expect(self, seconds: float, in_python: bool = False) -> None:
        """Announce work of about so many seconds of one core, before any of it is pending.

        Work that is mostly `in_python` holds the GIL, so threads cannot share it. Only `ThreadsFirstRunner` acts on
        this.
        """

    def watch(self, title: str, size: int, unit: str = "rows") -> AbstractContextManager[Meter]:
        """Show a stage's progress for as long as this is open."""
        return watch(self._display, self.client, title, size, unit)

    def map(self, name: str, function: Callable[..., Any], parts: Sequence[Sequence[Any]]) -> list[Pending]:
        """Start function(part) for each part. A part is a list of pieces, or of other small descriptions.

        The function, with any feature map that it holds, is pickled once for each graph. Only a large function is
        scattered under a shared key, since Dask draws tasks to the workers that hold such a key.
        """
        example = parts[0][0]
        shared = self._share("function", function)
        if isinstance(example, LazyPiece):
            functions = [partial(_on_computed, [piece.converter_as_taken() for piece in part]) for part in parts]
            inputs = [[TaskRef(piece.key) for piece in part] for part in parts]
            return self._submit(name, functions, inputs, graph=example.graph, shared=shared)
        if isinstance(example, Piece) and example.holds_rows and self.client is not None:
            inputs = [[self.send("rows", piece) for piece in part] for part in parts]
            return self._submit(name, [operator.call] * len(parts), inputs, shared=shared)
        parts_per_graph = max(1, ITEMS_PER_GRAPH // max(map(len, parts)))
        pending = []
        for group in in_groups(parts, parts_per_graph):
            pending += self._submit(name, [partial(_on_part, part) for part in group], inputs=None, shared=shared)
        return pending

    def then(
        self,
        name: str,
        functions: Sequence[Callable[..., Any]],
        inputs: Sequence[Sequence[Pending]],
        priority: int = 1,
        common: object = None,
    ) -> list[Pending]:
        """Start functions[i] on the list of the results of inputs[i], ahead of further reading to free memory.

        Any `common` value, which may be large, is each function's first argument.
        """
        shared = None if common is None else self._share("common", common)
        pending = []
        for start in range(0, len(functions), ITEMS_PER_GRAPH):
            group = slice(start, start + ITEMS_PER_GRAPH)
            pending += self._submit(name, functions[group], inputs[group], priority, shared=shared)
        return pending

    def reduce(
        self, name: str, function: Callable[[list[Any]], Any], inputs: Sequence[Pending], fan_in: int = 8
    ) -> Pending:
        """Start a tree reduction in the inputs' order, so the order in which tasks finish does not matter."""
        while len(inputs) > 1:
            groups = in_groups(inputs, fan_in)
            inputs = self.then(name, [function] * len(groups), groups)
        return inputs[0]

    def send(self, name: str, value: object, everywhere: bool = False) -> Pending:
        """Send a value from the driver straight to the workers, once per job, for tasks to depend on."""
        key = f"{name}-{uuid.uuid4().hex}"
        if self.client is None:
            return _Local(DataNode(key, value))
        sent = self._sent.get(id(value))
        if sent is None or sent.future.status != "finished":
            self._sent[id(value)] = _Sent(value, self._scatter(self.client, key, value, everywhere))
        return self._sent[id(value)].future

    def run(self, start: Callable[[], Sequence[Pending]]) -> list[Any]:
        """The results of the tasks that `start` starts.

        Dask repeats the tasks of a worker that dies, but cannot get back what was sent to it. Then the stage is
        started again.
        """
        if self.client is None:
            pending = start()
            return list(self._get(_graph_behind(pending), [local.task.key for local in pending]))
        from osls_dask.execution import waiting

        if not self._is_cluster_checked:
            if not waiting.count_workers(self.client):
                self._wait_for_a_worker()
            check_cluster(self.client)
            self._is_cluster_checked = True
        for _ in range(ATTEMPTS - 1):
            try:
                return waiting.gather(self.client, start())
            except waiting.LostTasks:
                if all(sent.future.status == "finished" for sent in self._sent.values()):
                    raise
        return waiting.gather(self.client, start())

    def each(
        self, name: str, function: Callable[..., Any], parts: Sequence[Sequence[Any]], seconds: float | None = None
    ) -> list[Any]:
        """Return function(part) for each part. `seconds` is the total cost, if it is not TASK_SECONDS a part."""
        self.expect(len(parts) * TASK_SECONDS if seconds is None else seconds)
        return self.run(partial(self.map, name, function, parts))

    def _share(self, name: str, value: object) -> _Shared:
        is_heavy = self.client is not None and len(cloudpickle.dumps(value)) > HEAVY_BYTES
        return _Shared(value, self.send(name, value, everywhere=True) if is_heavy else None)

    def _submit(
        self,
        name: str,
        functions: Sequence[Callable[..., Any]],
        inputs: Sequence[Sequence[Pending]] | None,
        priority: int = 0,
        graph: Graph = NO_GRAPH,
        shared: _Shared | None = None,
    ) -> list[Pending]:
        """Submit one graph. An input is pending, or a key of `graph`. Anything `shared` is the first argument."""
        stage = f"{name}-{uuid.uuid4().hex}"
        started = []
        for index, function in enumerate(functions):
            first = [shared.sent] if shared and shared.sent is not None else []
            call = Call(f"{stage}-{index:06}", partial(function, shared.value) if shared and not first else function)
            if inputs is None:
                started.append(_Local(Task(call.key, call, *first)))
            else:
                task = Task(call.key, call, *first, List(*map(_reference, inputs[index])))
                started.append(_Local(task, [one for one in inputs[index] if isinstance(one, _Local)], graph))
        if self.client is None:
            return started
        tasks = {local.task.key: local.task for local in started}
        return list(self.client.get({**graph, **tasks}, list(tasks), sync=False, priority=priority))

    def _scatter(self, client: "Client", key: str, value: object, everywhere: bool) -> Pending:
        for _ in range(ATTEMPTS - 1):
            with suppress(OSError):  # there are no workers yet, or the one that was chosen has just died
                return client.scatter({key: value}, broadcast=everywhere, timeout=1)[key]
            self._wait_for_a_worker()
        return client.scatter({key: value}, broadcast=everywhere)[key]

    def _wait_for_a_worker(self) -> None:
        """Wait by running a task that any worker can load, which also makes an adaptive cluster grow."""
        from osls_dask.execution import waiting

        assert self.client
        waiting.gather(self.client, [self.client.submit(len, (), key=f"wait-for-workers-{uuid.uuid4().hex}")])


def _reference(pending: Pending) -> TaskRef:
    return TaskRef(pending.task.key) if isinstance(pending, _Local) else pending


def _on_part(part: Sequence[Any], function: Callable[..., Any]) -> Any:
    return function(part)


def _on_computed(converters: Sequence[Callable[[Any], Piece]], function: Callable[..., Any], values: list[Any]) -> Any:
    return function([convert(value) for convert, value in zip(converters, values, strict=True)])


def _graph_behind(pending: Sequence[_Local]) -> dict[Any, Any]:
    tasks: dict[Any, Any] = {}
    collections: dict[int, Graph] = {}  # by id, since many tasks share one
    unvisited = list(pending)
    while unvisited:
        local = unvisited.pop()
        if local.task.key not in tasks:
            tasks[local.task.key] = local.task
            collections[id(local.graph)] = local.graph
            unvisited.extend(local.inputs)
    return {key: task for graph in (*collections.values(), tasks) for key, task in graph.items()}
