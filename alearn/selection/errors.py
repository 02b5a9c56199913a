"""The strategy `errors`, which sends the places where correcting puts most hectares right."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from scipy import special

from alearn.checked.overlay import lay_over
from alearn.checked.stored import checked_by
from alearn.errors import NoChipsLeftError, RoundError
from alearn.evaluation.reliability import Outcomes, Reliability
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.evaluation.surroundings import map_part
from alearn.imagery.chip import BACKGROUND, INTERIOR, UNKNOWN
from alearn.imagery.workspace_chips import Chips
from alearn.labels.masks import burn
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import MIN_PATCH_SIDE
from alearn.model.prediction import Prediction
from alearn.model.workspace_models import inference_spec, require_model
from alearn.progress import track
from alearn.selection.cost import Costs
from alearn.selection.doubt import ChipMap, Doubt, Option, fill
from alearn.selection.effort import clicks_to_label
from alearn.selection.options import SelectOptions
from alearn.selection.pool import PoolScorer, require_pool
from alearn.selection.tasks import Task
from alearn.selection.within import chips_within
from alearn.states import ERRORS, Split
from alearn.store import OpenWorkspace
from alearn.words import duration
from strategies import Ids

log = logging.getLogger(__name__)

SIDES = (1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 1)
"""The sides of the patches that are tried, as shares of the chip's."""
MIN_EXAMINED = 500
EXAMINED_PER_TASK = 5
"""In a large pool, only this many of the most promising chips have their fields traced."""


class ErrorTasks:
    """A `Chooser` that takes the patches with the most wrong farmland for a minute of work."""

    def __init__(
        self, workspace: OpenWorkspace, chips: Chips, costs: Costs, options: SelectOptions
    ) -> None:
        self._workspace = workspace
        self._chips = chips
        self._costs = costs
        self._options = options
        self._model = require_model(workspace)
        self._sets = LabelledSets(workspace, chips)
        store = workspace.store
        waiting = [pick.chip_id for pick in store.rounds.waiting()]
        self._ids = np.setdiff1d(require_pool(store, chips), waiting).astype(np.int64)
        if options.within:
            self._ids = chips_within(store, chips, self._ids, options.within)
        self._reliability: Reliability | None = None
        self._doubt = Doubt()
        self._rates = costs.rates
        self._calibrate()

    def __call__(self, minutes: float) -> list[Task]:
        """Return the best tasks. A task's score is the hectares that it puts right in a minute."""
        wanted = self._options.n or minutes / self._costs.minutes_for(1 / 4)
        ids = self._most_promising(max(MIN_EXAMINED, round(EXAMINED_PER_TASK * wanted)))
        options = dict(self._options_by_chip(ids))
        if minutes:
            filled = fill(list(options.values()), minutes)
            chosen = {id: filled[row] for row, id in enumerate(options) if row in filled}
        else:
            chosen = {
                id: max(each, key=lambda o: o.gain / o.minutes) for id, each in options.items()
            }
        tasks = [
            Task(
                id, ERRORS, gain / needed, needed, patch if patch.side < self._chips.size else None
            )
            for id, (patch, gain, needed) in chosen.items()
            if gain > 0
        ]
        if not tasks and minutes and options:
            raise RoundError(f"No task fits into {duration(60 * minutes)}. Give more --hours.")
        if not tasks:
            raise NoChipsLeftError("No chip in the pool has anything left to correct. Add imagery.")
        return sorted(tasks, key=lambda task: -(task.score or 0))[: self._options.n]

    def _calibrate(self) -> None:
        """Learn on the val chips how often the map is wrong, and how long correcting it takes."""
        val = self._sets.of(Split.VAL).where(lambda label: not label.presence_only)
        subject = ModelSubject.of(self._workspace, self._model)
        matched = list(subject.matches(val)) if val else []
        if not (outcomes := Outcomes.of(matched)).are_enough:
            log.warning(
                "Too few val chips are labelled to show where this model errs, so its own "
                "probabilities are used. The next round will choose better."
            )
            return
        self._reliability = Reliability(outcomes)
        predictions = self._sets.protocol.outputs(subject.engine, val)
        seen = []
        clicks = 0
        for (example, prediction), (_, _, matches) in zip(predictions, matched, strict=True):
            chip = replace(self._map_of(prediction), open=example.truth != UNKNOWN)
            seen.append(
                (chip, burn(list(matches.fields[~matches.found]), len(chip.open)), example.weight)
            )
            frame = example.chip.grid.to_pixels(example.chip.grid.footprint)
            clicks += clicks_to_label(polygons_of(matches.fields & frame), list(chip.fields))
        self._doubt = Doubt.fitted(seen)
        expected = sum(self._doubt.work_on(chip).total_clicks for chip, _, _ in seen)
        self._rates = replace(self._rates, click=self._rates.click * (clicks + 1) / (expected + 1))

    def _most_promising(self, most: int) -> Ids:
        """Return the chips on which the model is least sure, for the minutes that they take."""
        if len(self._ids) <= most:
            return self._ids
        scorer = PoolScorer(self._workspace, self._chips, self._model, self._options.scheduler)
        scorer.update(self._ids)
        pool = scorer.load(self._ids)
        missed = np.nan_to_num(pool.column("agriculture") - pool.column("field_share")).clip(0)
        promise = (1 - pool.column("confidence") + missed / 2) / self._costs.expected(pool)
        return np.sort(pool.ids[np.argsort(-promise, kind="stable")[:most]])

    def _options_by_chip(self, ids: Ids) -> Iterator[tuple[int, list[Option]]]:
        """Yield each chip's best patch of each side, with its gain in hectares."""
        from alearn.model.fastest import fastest_engine  # torch takes seconds to import

        size = self._chips.size
        sides = {max(round(share * size), MIN_PATCH_SIDE) for share in SIDES}
        engine = fastest_engine(inference_spec(self._workspace, self._model, size, len(ids)))
        images = self._chips.usable(track(ids.tolist(), "Looking for errors"), landcover=True)
        for prediction in engine.predict(images):
            work = self._doubt.work_on(self._with_checked(prediction))
            hectares = prediction.chip.grid.pixel_area / 10_000
            found = (
                work.best_option(side, size, self._rates)
                for side in ([self._options.patch] if self._options.patch else sorted(sides))
            )
            yield prediction.chip.id, [each._replace(gain=each.gain * hectares) for each in found]

    def _map_of(self, prediction: Prediction) -> ChipMap:
        chip, protocol = prediction.chip, self._sets.protocol
        shares = special.softmax(prediction.logits, axis=0)
        whole = np.s_[0 : chip.grid.size, 0 : chip.grid.size]
        classes = prediction.classes(protocol.masked)
        part = map_part(
            classes, shares[INTERIOR], whole, chip.grid.pixel_area, protocol.min_field_area
        )
        fields = np.array(part.fields, object)
        probability = part.confidence**2
        if self._reliability:
            probability = self._reliability(
                part.confidence, shapely.area(fields) * chip.grid.pixel_area
            )
        agriculture = chip.agriculture
        if agriculture is None:
            agriculture = self._chips.read(chip.id, landcover=True).agriculture
        cover = (
            np.full(chip.valid.shape, np.nan, np.float32) if agriculture is None else agriculture
        )
        return ChipMap(fields, probability, 1 - shares[BACKGROUND], cover, chip.valid)

    def _with_checked(self, prediction: Prediction) -> ChipMap:
        """Return the map on a chip. What is checked there is right, and has no more to gain."""
        chip = self._map_of(prediction)
        grid = prediction.chip.grid
        for checked in checked_by(
            self._chips, self._workspace.store.labels.stack(prediction.chip.id)
        ):
            model = np.array([grid.to_crs(field) for field in chip.fields], object)
            laid = lay_over(model, checked, self._sets.protocol.min_field_area)
            # An unfinished field is the more likely to be right, the more of it is checked.
            doubt = (
                np.append(1 - chip.probability, 0)[laid.model_rows] * (1 - laid.checked_shares) ** 2
            )
            fields = np.array([grid.to_pixels(field) for field in laid.outlines], object)
            is_checked = burn([grid.to_pixels(area) for area in checked.areas], grid.size)
            chip = replace(chip, fields=fields, probability=1 - doubt, open=chip.open & ~is_checked)
        return chip
