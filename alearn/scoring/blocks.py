"""From a block of chips on disk to their scores. This knows nothing of the database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import strategies
from alearn.chips.chip import Chip
from alearn.chips.reader import ChipReader
from alearn.chips.scenes import Scene
from alearn.model.engine import Engine, InferenceSpec
from alearn.parallel import in_order
from connectors.errors import RasterError
from connectors.landcover import LandCover, LandCoverTerms
from connectors.rasters import small_cache
from strategies.texture import textures

HAZE = list(strategies.MEASURES).index("haze")


class Place(NamedTuple):
    id: int
    scene: Scene
    row: int
    col: int


Block = Sequence[Place]


@dataclass(frozen=True)
class Job:
    """All that the blocks of one run share. One that gives `textures` has no model."""

    size: int
    model: InferenceSpec | None
    landcover: LandCoverTerms | None
    textures: bool = False

    def start(self) -> Callable[[Block], "Scores"]:
        return Scorer(self).score


@dataclass
class Scores:
    """A block's outcome. `unreadable` has the reason for each chip that could not be read."""

    ids: list[int] = field(default_factory=list)
    measures: list[NDArray[np.float32]] = field(default_factory=list)
    features: list[NDArray[np.float32]] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    unreadable: dict[int, RasterError] = field(default_factory=dict)


def agriculture_share(chip: Chip) -> float:
    """Of one chip that is at hand; NaN without enough land cover."""
    if chip.agriculture is None:
        return np.nan
    evidence = strategies.Evidence(chip.bands[None], chip.valid[None], chip.agriculture[None], None)
    return float(strategies.MEASURES["agriculture"](evidence)[0])


def _stacked(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """A batch of one is not copied."""
    return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]


class Scorer:
    """Holds a job's model. Any number of threads can score with it at once."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._engine: Engine | None = None
        if job.model:
            from alearn.model.fastest import fastest_engine  # torch takes seconds to import

            self._engine = fastest_engine(job.model)

    def all(self, blocks: Iterable[Block]) -> Iterator[Scores]:
        """Each thread reads, predicts and reduces a block, so one's reading overlaps the rest."""
        threads = self._engine.threads if self._engine else 4
        # The cores are all busy, so threads within NumPy would only spin.
        with small_cache(), threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            yield from in_order(pool, self.score, blocks, ahead=2 * threads)

    def score(self, block: Block) -> Scores:
        scores = Scores()
        chips = self._read(block, scores)
        at_once = self._engine.batch(self._job.size) if self._engine else 1
        while batch := list(islice(chips, at_once)):
            self._measure(batch, scores)
        reflectance = {place.id: place.scene.reflectance for place in block}
        for id, measures in zip(scores.ids, scores.measures, strict=True):
            if not reflectance[id]:
                measures[HAZE] = np.nan
        return scores

    def _read(self, block: Block, scores: Scores) -> Iterator[Chip]:
        """The usable chips. A file that cannot even be opened ends the run; a bad tile does not."""
        with ExitStack() as files:
            reader = files.enter_context(ChipReader(self._job.size))
            landcover = self._job.landcover and files.enter_context(LandCover(*self._job.landcover))
            for place in block:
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
            measures = strategies.measure(strategies.Evidence(bands, valid, agriculture, logits))
            measures = engine.get(measures)
            features = engine.get(features)
        else:
            evidence = strategies.Evidence(*arrays, None)
            measures = strategies.measure(evidence)
            if self._job.textures:
                features = [textures(chip.bands) for chip in chips]
            else:
                features = strategies.looks(evidence)
        scores.ids += [chip.id for chip in chips]
        scores.measures += list(measures)
        scores.features += list(features)
