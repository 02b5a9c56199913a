"""Spreads blocks over an existing Dask cluster. Workers read the imagery; they store nothing."""

import logging
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from alearn.errors import AlearnError, ClusterError
from alearn.scoring.blocks import Block, Job, Scorer, Scores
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


class Model(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the checkpoint to every worker, late ones too. Each loads it once."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.name = f"alearn-{uuid.uuid4().hex}"
        self.checkpoint = job.model.checkpoint.read_bytes() if job.model else b""
        self._scorer: Scorer | None = None

    def scorer(self) -> Scorer:
        with _loading:
            self._scorer = self._scorer or self._load()
        return self._scorer

    def _load(self) -> Scorer:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.ckpt")
            path.write_bytes(self.checkpoint)
            model = replace(self.job.model, checkpoint=path) if self.job.model else None
            return Scorer(replace(self.job, model=model))


def on_cluster(address: str, job: Job, blocks: Iterable[Block]) -> Iterator[Scores]:
    """Scores in the order in which they finish. Dask gives a dead worker's blocks to another."""
    with _connect(address) as client:
        model = Model(job)
        waiting = iter(blocks)

        def submit(count: int) -> list[Any]:
            return [
                client.submit(_score, model.name, b, pure=False) for b in islice(waiting, count)
            ]

        try:
            client.register_plugin(model)
            first = submit(4 * sum(client.nthreads().values()))
            running = distributed.as_completed(first, loop=client.loop)
            for future in running:
                yield future.result()
                running.update(submit(1))
        except (ImportError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise ClusterError(
                f"The cluster at {address} could not score ({error}). Check that it is up, and "
                "that every worker has this version of alearn. The scores so far are kept."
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


def _score(name: str, block: Block) -> Scores:
    worker = distributed.get_worker()
    try:
        with small_cache():
            scores: Scores = worker.plugins[name].scorer().score(block)
    except (ConnectorError, AlearnError) as error:
        raise ClusterError(
            f"The worker {worker.address} cannot go on: {error} Every worker must see the imagery "
            "and the land cover under the same paths as this machine, or at a URL."
        ) from None
    return scores
