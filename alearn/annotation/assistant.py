"""Answers an annotator's click with a field's outline, or with a preview of the label."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from scipy.special import softmax
from shapely import Polygon

from alearn.annotation.proposing import Canvas, Seed
from alearn.gestures.drawing import Region, read_regions, to_results
from alearn.gestures.editing import resolve, to_regions
from alearn.gestures.sent import may_be_helped, offered_regions, patch_of, sent_in_project
from alearn.gestures.shapes import rounded
from alearn.imagery.chip import Chip, Grid
from alearn.imagery.workspace_chips import Chips
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.model.workspace_models import engine_of
from alearn.store import OpenWorkspace
from alearn.store.opening import open_workspace
from connectors.label_studio.backend import Prompt
from connectors.label_studio.tasks import Json

if TYPE_CHECKING:
    from alearn.model.torch_engine import TorchEngine

CACHED_CHIPS = 64
AUTOSAVE_SECONDS = 7  # the editor saves a draft every five seconds


@dataclass(frozen=True)
class OpenChip:
    """A chip that is being traced inside its `patch`. A held-out one has no `canvas`."""

    grid: Grid
    patch: Patch
    offered: list[Region]
    min_pixels: float
    canvas: Canvas | None

    def fields(self, regions: list[Region]) -> list[Polygon]:
        """Return the fields that these regions would be stored as, in pixels."""
        outlines = resolve(regions, self.offered, self.grid, self.min_pixels, self.patch)
        return polygons_of(map(self.grid.to_pixels, outlines.fields))


@dataclass(frozen=True)
class Proposal:
    """A proposed outline. A correction has the same `id`, so that the editor replaces it."""

    id: str
    box: Polygon | None = None
    seeds: tuple[Seed, ...] = ()
    outline: Polygon | None = None
    made_at: float = field(default_factory=time.monotonic)


class Assistant:
    """A responder to clicks that only reads the workspace. `drafts` fetches a task's drafts."""

    def __init__(self, root: Path, drafts: Callable[[int], list[Json]]) -> None:
        self._root = root
        self._drafts = drafts
        self._open_chip = lru_cache(CACHED_CHIPS)(self._prepare)
        self._engines: dict[str, TorchEngine] = {}
        self._one_chip_at_a_time = threading.Lock()
        self._proposals = lru_cache(CACHED_CHIPS)(_no_proposals)

    def answer(self, prompt: Prompt) -> list[Json]:
        """Return a preview for a click on the margin, and an outline for any other click or box."""
        chip = self._open_chip(prompt.key, prompt.chip_id)
        if chip is None:
            return []
        if prompt.clicks:
            x, y = (percent / 100 * chip.grid.size for percent in prompt.clicks[-1][:2])
            if not shapely.intersects_xy(chip.patch.square, x, y):
                return self._preview(chip, prompt)
        proposal = self._propose(chip, prompt)
        if proposal is None or proposal.outline is None:
            return []
        (region,) = to_regions([proposal.outline], chip.grid.size)
        return to_results([replace(region, id=proposal.id)], chip.grid.size, prompt.picture)

    def _propose(self, chip: OpenChip, prompt: Prompt) -> Proposal | None:
        """Start an outline, or change the one that waits to be accepted.

        An Alt-click removes a part of the outline that it is in, or else adds to the nearest.
        """
        if chip.canvas is None:
            return None
        from alearn.annotation.click_model import segment  # an idle server needs no torch

        scale = chip.grid.size / 100
        regions = _regions(chip, prompt.results, prompt)
        made = self._proposals(prompt.task)
        unsaved = _unsaved(made, regions, prompt)
        proposal = Proposal(f"field{prompt.id}")
        if len(prompt.clicks) > 1 and unsaved:
            proposal = unsaved[-1]
        if prompt.box:
            proposal = replace(proposal, box=shapely.box(*(side * scale for side in prompt.box)))
        else:
            x, y, corrects = prompt.clicks[-1]
            click = shapely.Point(x * scale, y * scale)
            if corrects:
                shown = [*_as_proposals(regions, made, scale), *unsaved]
                proposal = _nearest(shown, click) or proposal
            is_removed = corrects and bool(shapely.contains(proposal.outline, click))
            seed = Seed(click.x, click.y, is_inside=not is_removed)
            proposal = replace(proposal, seeds=(*proposal.seeds, seed))
        others = chip.fields([region for region in regions if region.id != proposal.id])
        others += [other.outline for other in unsaved if other.id != proposal.id]
        if proposal.outline is None:
            outline = chip.canvas.propose(segment, proposal.seeds, proposal.box, others)
        else:
            outline = chip.canvas.correct(
                segment, proposal.outline, proposal.seeds, proposal.box, others
            )
        if outline is None:
            return None
        made.pop(proposal.id, None)
        made[proposal.id] = replace(proposal, outline=outline, made_at=time.monotonic())
        return made[proposal.id]

    def _preview(self, chip: OpenChip, prompt: Prompt) -> list[Json]:
        """Return the fields as `pull` would store them, each shrunk a little to show its edges."""
        drawn = chip.fields(_regions(chip, self._results_with_click(prompt), prompt))
        fields = polygons_of(field & chip.patch.square for field in drawn)
        inset = [field.buffer(-chip.grid.size / 300, join_style="mitre") for field in fields]
        rings = to_regions(list(shapely.get_parts(inset)), chip.grid.size) if inset else []
        shown = [Region(f"preview{ring.id}", "saved", ring.points) for ring in rings if ring.points]
        return to_results(shown, chip.grid.size, prompt.picture, tool="preview")

    def _results_with_click(self, prompt: Prompt) -> list[Json] | None:
        """Wait for the draft that contains this click, since it also contains all earlier edits."""
        if prompt.is_current:
            return prompt.results
        deadline = time.monotonic() + AUTOSAVE_SECONDS
        while time.monotonic() < deadline:
            for draft in self._drafts(prompt.task):
                if any(result.get("id") == prompt.id for result in draft["result"]):
                    return list(draft["result"])
            time.sleep(0.3)
        return prompt.results

    def _prepare(self, key: str, chip_id: int) -> OpenChip | None:
        with self._one_chip_at_a_time, open_workspace(self._root, writer=None) as workspace:
            sent = sent_in_project(workspace.store, key).get(chip_id)
            if sent is None:
                return None
            chips = Chips(workspace)
            grid = chips.grid(chip_id)
            min_pixels = workspace.settings.min_field_area / grid.pixel_area
            may_help = may_be_helped(workspace.store, chips, sent)
            canvas = self._canvas(workspace, chips.read(chip_id)) if may_help else None
            patch = patch_of(workspace.store, sent) or Patch(0, 0, chips.size)
            return OpenChip(grid, patch, offered_regions(sent), min_pixels, canvas)

    def _canvas(self, workspace: OpenWorkspace, chip: Chip) -> Canvas:
        model = workspace.store.models.in_use()
        if model is None:
            return Canvas.of(chip)
        if model.digest not in self._engines:
            self._engines = {model.digest: engine_of(workspace, model)}
        (prediction,) = self._engines[model.digest].predict([chip])
        return Canvas.of(prediction.chip, softmax(prediction.logits, axis=0))


def _regions(chip: OpenChip, results: list[Json] | None, prompt: Prompt) -> list[Region]:
    return chip.offered if results is None else read_regions(results, prompt.picture)


def _no_proposals(task: int) -> dict[str, Proposal]:
    return {}


def _unsaved(made: dict[str, Proposal], regions: list[Region], prompt: Prompt) -> list[Proposal]:
    """Return the proposals that are on the screen but not among the `regions`, oldest first.

    The last one is not accepted while its clicks remain, and a draft may be a few seconds old.
    """
    recent = 0 if prompt.is_current else AUTOSAVE_SECONDS
    pending = list(made)[-1:] if len(prompt.clicks) > 1 else []
    saved = {region.id for region in regions}
    return [
        proposal
        for id, proposal in made.items()
        if id not in saved and (id in pending or time.monotonic() - proposal.made_at < recent)
    ]


def _as_proposals(regions: list[Region], made: dict[str, Proposal], scale: float) -> list[Proposal]:
    """Return the fields on the screen. One that is still as it was proposed keeps its clicks."""
    found = []
    for region in regions:
        if region.label == "field" and len(region.points) > 2:
            parts = polygons_of([rounded(Polygon(np.array(region.points) * scale))])
            for outline in sorted(parts, key=lambda part: part.area)[-1:]:
                known = made.get(region.id)
                if known is None or outline.hausdorff_distance(known.outline) > 0.01:
                    centre = shapely.maximum_inscribed_circle(outline).coords[0]
                    known = Proposal(region.id, seeds=(Seed(*centre),), outline=outline)
                found.append(known)
    return found


def _nearest(shown: list[Proposal], click: shapely.Point) -> Proposal | None:
    """Return the outline nearest to a click, or the smallest of those that contain it."""
    return min(
        shown,
        key=lambda one: (click.distance(one.outline), shapely.area(one.outline)),
        default=None,
    )
