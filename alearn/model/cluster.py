"""Runs a job on an existing Dask cluster. Workers read the imagery, and store nothing."""

import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from alearn.errors import AlearnError, ClusterError
from alearn.model.engine import InferenceSpec
from connectors.errors import ConnectorError
from connectors.rasters import small_cache

try:
    import distributed
except ImportError:
    raise ClusterError(
        "A cluster needs Dask. Install it with `pip install '.[cluster]'`."
    ) from None

TIMEOUT = 20
"""Seconds to wait for the scheduler, and then for its first worker."""

_loading = threading.Lock()

Item = TypeVar("Item", contravariant=True)
Result = TypeVar("Result", covariant=True)


class Job(Protocol[Item, Result]):
    """A dataclass of everything that all work items share."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def model(self) -> InferenceSpec | None:
        """The model to run, if the job needs one."""

    def start(self) -> Callable[[Item], Result]:
        """Load the model, and return the function that processes one item."""


class JobPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """A Dask plugin that sends a job and its checkpoint to every worker, even one added later."""

    def __init__(self, job: Job[Any, Any]) -> None:
        self.job = job
        self.name = f"alearn-{uuid.uuid4().hex}"
        self.checkpoint = job.model.checkpoint.read_bytes() if job.model else b""
        self._work: Callable[[Any], Any] | None = None

    def work(self, item: object) -> object:
        """Process one item. The first call on each worker loads the model."""
        with _loading:
            if self._work is None:
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "model.ckpt")
                    path.write_bytes(self.checkpoint)
                    model = replace(self.job.model, checkpoint=path) if self.job.model else None
                    self._work = replace(self.job, model=model).start()
        return self._work(item)


def on_cluster(address: str, job: Job[Item, Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield the results as they finish. If a worker dies, Dask gives its items to another."""
    with _connect(address) as client:
        plugin = JobPlugin(job)
        waiting = iter(items)

        def submit(n: int) -> list[Any]:
            return [client.submit(_work, plugin.name, i, pure=False) for i in islice(waiting, n)]

        try:
            client.register_plugin(plugin)
            first = submit(4 * sum(client.nthreads().values()))
            running = distributed.as_completed(first, loop=client.loop)
            for future in running:
                yield future.result()
                running.update(submit(1))
        except (ImportError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise ClusterError(
                f"The cluster at {address} failed ({error}). Check that it is running, and "
                "that every worker has this version of alearn. The finished work is kept."
            ) from error
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(plugin.name)


def _connect(address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error
    try:
        client.wait_for_workers(1, timeout=TIMEOUT)
    except TimeoutError:
        client.close()
        raise ClusterError(
            f"The cluster at {address} has no workers. Start some with `dask worker {address}`."
        ) from None
    return client


def _work(name: str, item: object) -> object:
    worker = distributed.get_worker()
    try:
        with small_cache():
            return worker.plugins[name].work(item)
    except (ConnectorError, AlearnError) as error:
        raise ClusterError(
            f"The worker {worker.address} failed: {error} Every worker must see the imagery "
            "and the land cover under the same paths as this machine, or at a URL."
        ) from None
