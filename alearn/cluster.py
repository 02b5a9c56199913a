"""Spreads blocks over an existing Dask cluster. Workers read the imagery; they store nothing."""

import logging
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
        "A cluster needs Dask. Install alearn with its extra: pip install '.[cluster]'."
    ) from None

log = logging.getLogger(__name__)

PATIENCE = 20
"""Seconds to wait for the scheduler, and then for its first worker."""

_loading = threading.Lock()


Block = TypeVar("Block", contravariant=True)
Result = TypeVar("Result", covariant=True)


class Job(Protocol[Block, Result]):
    """A dataclass of all that some blocks share. `start` loads its model, to work on them."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def model(self) -> InferenceSpec | None: ...
    def start(self) -> Callable[[Block], Result]: ...


class Model(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the checkpoint to every worker, late ones too. Each loads it once."""

    def __init__(self, job: Job[Any, Any]) -> None:
        self.job = job
        self.name = f"alearn-{uuid.uuid4().hex}"
        self.checkpoint = job.model.checkpoint.read_bytes() if job.model else b""
        self._work: Callable[[Any], Any] | None = None

    def work(self, block: object) -> object:
        with _loading:
            self._work = self._work or self._load()
        return self._work(block)

    def _load(self) -> Callable[[Any], Any]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.ckpt")
            path.write_bytes(self.checkpoint)
            model = replace(self.job.model, checkpoint=path) if self.job.model else None
            return replace(self.job, model=model).start()


def on_cluster(address: str, job: Job[Block, Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """Results in the order in which they finish. Dask gives a dead worker's blocks to another."""
    with _connect(address) as client:
        model = Model(job)
        waiting = iter(blocks)

        def submit(count: int) -> list[Any]:
            return [client.submit(_work, model.name, b, pure=False) for b in islice(waiting, count)]

        try:
            client.register_plugin(model)
            first = submit(4 * sum(client.nthreads().values()))
            running = distributed.as_completed(first, loop=client.loop)
            for future in running:
                yield future.result()
                running.update(submit(1))
        except (ImportError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise ClusterError(
                f"The cluster at {address} could not go on ({error}). Check that it is up, and "
                "that every worker has this version of alearn. What is finished is kept."
            ) from error
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(model.name)


def _connect(address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        client.close()
        raise ClusterError(
            f"The cluster at {address} has no workers. Start some: dask worker {address}"
        ) from None
    return client


def _work(name: str, block: object) -> object:
    worker = distributed.get_worker()
    try:
        with small_cache():
            return worker.plugins[name].work(block)
    except (ConnectorError, AlearnError) as error:
        raise ClusterError(
            f"The worker {worker.address} cannot go on: {error} Every worker must see the imagery "
            "and the land cover under the same paths as this machine, or at a URL."
        ) from None
