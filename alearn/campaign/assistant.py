"""Answers annotators' clicks: with the field that is there, or with what would be saved."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import shapely
from scipy.special import softmax
from shapely import Polygon

from alearn.campaign.chips import Chips
from alearn.campaign.models import engine_of
from alearn.campaign.offer import offered_regions, offers_under, patch_of
from alearn.campaign.opening import open_campaign
from alearn.chips.chip import Grid
from alearn.labels.editing import resolve, to_regions
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import Patch
from alearn.labels.proposing import Canvas, Seed
from alearn.states import Split
from alearn.store.tables import Model
from connectors.label_studio import tasks
from connectors.label_studio.backend import Prompt
from connectors.label_studio.tasks import Json, Region

if TYPE_CHECKING:
    from alearn.model.torch_engine import TorchEngine

CHIPS_KEPT = 64
AUTOSAVE_SECONDS = 7
"""By when the editor, which saves a draft every five seconds, has saved a change."""


@dataclass(frozen=True)
class Workpiece:
    """A chip that is being traced. `asked` is its bright square. Held out, it has no `canvas`."""

    grid: Grid
    asked: Polygon
    offered: list[Region]
    min_pixels: float
    canvas: Canvas | None

    def fields(self, regions: list[Region]) -> list[Polygon]:
        outlines = resolve(regions, self.offered, self.grid, self.min_pixels)
        return polygons_of(map(self.grid.to_pixels, outlines.fields))


@dataclass(frozen=True)
class Proposal:
    """`id` names its region, so that a correction takes its place in the editor."""

    id: str
    box: Polygon | None = None
    seeds: tuple[Seed, ...] = ()
    outline: Polygon | None = None
    made_at: float = field(default_factory=time.monotonic)


class Assistant:
    """It reads the workspace and writes nothing. `drafts` gives a task's, as they are now."""

    def __init__(self, root: Path, drafts: Callable[[int], list[Json]]) -> None:
        self._root = root
        self._drafts = drafts
        self._workpiece = lru_cache(CHIPS_KEPT)(self._prepare)
        self._engines: dict[str, TorchEngine] = {}
        self._one_chip_at_a_time = threading.Lock()
        self._proposals: dict[int, list[Proposal]] = {}

    def answer(self, prompt: Prompt) -> list[Json]:
        """A click on the margin asks for a preview, and any other mark for an outline."""
        chip = self._workpiece(prompt.key, prompt.chip_id)
        if chip is None:
            return []
        if prompt.clicks:
            x, y = (along / 100 * chip.grid.size for along in prompt.clicks[-1][:2])
            if not shapely.intersects_xy(chip.asked, x, y):
                return self._preview(chip, prompt)
        proposal = self._propose(chip, prompt)
        if proposal is None or proposal.outline is None:
            return []
        (region,) = to_regions([proposal.outline], chip.grid.size)
        return tasks.to_results([replace(region, id=proposal.id)], chip.grid.size, prompt.picture)

    def _propose(self, chip: Workpiece, prompt: Prompt) -> Proposal | None:
        """Clicks add to a field. With Alt, they correct the last one: outside it they add, and
        inside it they take away. That also works once it is accepted, when its clicks are gone.
        """
        if chip.canvas is None:
            return None
        from alearn.model.clicks import segment  # torch, which an idle server can do without

        scale = chip.grid.size / 100
        earlier = self._proposals.get(prompt.task, [])
        last = earlier[-1] if earlier else None
        goes_on = len(prompt.clicks) > 1 or any(click.corrects for click in prompt.clicks)
        proposal = last if last and goes_on else Proposal(f"field{prompt.id}")
        if prompt.box:
            proposal = replace(proposal, box=shapely.box(*(side * scale for side in prompt.box)))
        else:
            x, y, corrects = prompt.clicks[-1]
            on_it = shapely.contains_xy(proposal.outline, x * scale, y * scale)
            seed = Seed(x * scale, y * scale, is_inside=not (corrects and on_it))
            proposal = replace(proposal, seeds=(*proposal.seeds, seed))
        regions = _regions(chip, prompt.results, prompt)
        saved = {region.id for region in regions}
        unsaved = [
            other
            for other in earlier
            if other.id != proposal.id and other.id not in saved and other.outline
            if time.monotonic() - other.made_at < AUTOSAVE_SECONDS
        ]
        outlines = chip.fields([region for region in regions if region.id != proposal.id])
        outlines += [other.outline for other in unsaved]
        outline = chip.canvas.propose(segment, proposal.seeds, proposal.box, outlines)
        proposal = replace(proposal, outline=outline, made_at=time.monotonic())
        self._proposals[prompt.task] = [*unsaved, proposal]
        return proposal

    def _preview(self, chip: Workpiece, prompt: Prompt) -> list[Json]:
        """The fields as `pull` would store them, each drawn a little inside itself."""
        drawn = chip.fields(_regions(chip, self._results_with_click(prompt), prompt))
        fields = [field & chip.asked for field in drawn if (field & chip.asked).area]
        inset = [field.buffer(-chip.grid.size / 300, join_style="mitre") for field in fields]
        rings = to_regions(list(shapely.get_parts(inset)), chip.grid.size) if inset else []
        shown = [Region(f"preview{ring.id}", "saved", ring.points) for ring in rings if ring.points]
        return tasks.to_results(shown, chip.grid.size, prompt.picture, tool="preview")

    def _results_with_click(self, prompt: Prompt) -> list[Json] | None:
        """Wait for the draft that holds this click, since that holds every edit before it too."""
        deadline = time.monotonic() + AUTOSAVE_SECONDS
        while time.monotonic() < deadline:
            for draft in self._drafts(prompt.task):
                if any(result.get("id") == prompt.id for result in draft["result"]):
                    return list(draft["result"])
            time.sleep(0.3)
        return prompt.results

    def _prepare(self, key: str, chip_id: int) -> Workpiece | None:
        with self._one_chip_at_a_time, open_campaign(self._root, writer=None) as campaign:
            sent = offers_under(campaign.store, key).get(chip_id)
            if sent is None:
                return None
            chips = Chips(campaign)
            grid = chips.grid(chip_id)
            min_pixels = campaign.settings.min_field_area / grid.pixel_area
            model = campaign.store.models.in_use()
            # A held-out chip measures the model, and must not lean toward it.
            is_helped = chips.split(chip_id) is Split.TRAIN
            canvas = self._canvas(chips, model, chip_id) if is_helped else None
            asked = patch_of(campaign.store, sent) or Patch(0, 0, chips.size)
            return Workpiece(grid, asked.square, offered_regions(sent), min_pixels, canvas)

    def _canvas(self, chips: Chips, model: Model | None, chip_id: int) -> Canvas:
        if model is None:
            return Canvas.of(chips.read(chip_id))
        if model.digest not in self._engines:
            self._engines = {model.digest: engine_of(chips.campaign, model)}
        (prediction,) = self._engines[model.digest].predict([chips.read(chip_id)])
        return Canvas.of(prediction.chip, softmax(prediction.logits, axis=0))


def _regions(chip: Workpiece, results: list[Json] | None, prompt: Prompt) -> list[Region]:
    return chip.offered if results is None else tasks.to_regions(results, prompt.picture)
