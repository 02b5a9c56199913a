"""Reads chunks of chips from disk and scores them, without using the database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import strategies
from alearn.imagery.chip import Chip
from alearn.imagery.reader import ChipReader, Place
from alearn.model.engine import Engine, InferenceSpec
from alearn.parallel import bounded_map
from connectors.errors import RasterError
from connectors.landcover import LandCover, LandCoverArguments
from connectors.rasters import small_cache
from strategies.texture import textures

HAZE = list(strategies.MEASURES).index("haze")
Chunk = Sequence[Place]


@dataclass(frozen=True)
class Job:
    """The settings that all chunks of a run share. A job that gives `textures` has no model."""

    size: int
    model: InferenceSpec | None
    landcover: LandCoverArguments | None
    textures: bool = False

    def start(self) -> Callable[[Chunk], "Scores"]:
        """Load the model, and return a function that scores a chunk."""
        return Scorer(self).score


@dataclass
class Scores:
    """The scores of a chunk. Its chips in `gaps` lack imagery, and others are `unreadable`."""

    ids: list[int] = field(default_factory=list)
    measures: list[NDArray[np.float32]] = field(default_factory=list)
    features: list[NDArray[np.float32]] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    unreadable: dict[int, RasterError] = field(default_factory=dict)


def _stacked(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]  # saves copying a single chip


class Scorer:
    """A job's loaded model, with which any number of threads can score at once."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._engine: Engine | None = None
        if job.model:
            from alearn.model.fastest import fastest_engine  # torch takes seconds to import

            self._engine = fastest_engine(job.model)

    def score_all(self, chunks: Iterable[Chunk]) -> Iterator[Scores]:
        """Score chunks in several threads, so that some read while others predict."""
        threads = self._engine.threads if self._engine else 4
        # The cores are all busy, so threads within NumPy would only spin.
        with small_cache(), threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            yield from bounded_map(pool, self.score, chunks, ahead=2 * threads)

    def score(self, chunk: Chunk) -> Scores:
        """Score one chunk."""
        scores = Scores()
        chips = self._read(chunk, scores)
        at_once = self._engine.batch(self._job.size) if self._engine else 1
        while batch := list(islice(chips, at_once)):
            self._measure(batch, scores)
        reflectance = {place.id: place.scene.reflectance for place in chunk}
        for id, measures in zip(scores.ids, scores.measures, strict=True):
            if not reflectance[id]:
                measures[HAZE] = np.nan
        return scores

    def _read(self, chunk: Chunk, scores: Scores) -> Iterator[Chip]:
        """Yield the usable chips. A file that cannot be opened ends the run; damage does not."""
        with ExitStack() as files:
            reader = files.enter_context(ChipReader(self._job.size))
            landcover = self._job.landcover and files.enter_context(LandCover(*self._job.landcover))
            for place in chunk:
                reader.open(place.scene)
                try:
                    chip = reader.chip(*place, landcover or None)
                except RasterError as error:
                    scores.unreadable[place.id] = error
                    continue
                if chip.usable:
                    yield chip
                else:
                    scores.gaps.append(place.id)

    def _measure(self, chips: list[Chip], scores: Scores) -> None:
        unmapped = np.full(chips[0].valid.shape, np.nan, np.float32)
        arrays = (
            _stacked([chip.bands for chip in chips]),
            _stacked([chip.valid for chip in chips]),
            _stacked([unmapped if c.agriculture is None else c.agriculture for c in chips]),
        )
        if engine := self._engine:
            bands, valid, agriculture = map(engine.put, arrays)
            logits, features = engine(bands)
            evidence = strategies.Evidence(bands, valid, agriculture, logits)
            measures = engine.get(strategies.measure(evidence))
            features = engine.get(features)
        else:
            evidence = strategies.Evidence(*arrays, None)
            measures = strategies.measure(evidence)
            if self._job.textures:
                features = [textures(chip.bands) for chip in chips]
            else:
                features = strategies.image_features(evidence)
        scores.ids += [chip.id for chip in chips]
        scores.measures += list(measures)
        scores.features += list(features)
