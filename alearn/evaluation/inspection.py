"""Inspects one annotation: what it did to the offered outlines, and what seems a mistake."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from alearn.gestures import corrections, drawing, editing, slips
from alearn.gestures.sent import offered_regions
from alearn.imagery.landcover import agriculture_share
from alearn.imagery.workspace_chips import Chips
from alearn.labels.derived import stored_by_label
from alearn.labels.revisions import outlines_of
from alearn.store import Label, OpenWorkspace, Pick, ReviewRequest


class Inspection(NamedTuple):
    """How many fields were offered, kept and edited, and the doubts about an annotation."""

    offered: int
    kept: int
    edited: int
    doubts: list[str]


@dataclass(frozen=True)
class Inspector:
    """A function that inspects each label once."""

    chips: Chips
    done: dict[int, Inspection] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def stored_in(cls, workspace: OpenWorkspace, chips: Chips) -> Iterator[Self]:
        """Yield an inspector that knows the results of earlier commands, and adds to them."""
        code = sys.modules[__name__], corrections, drawing, editing, slips
        with stored_by_label(workspace, "corrections", *code) as done:
            yield cls(chips, done)

    def __call__(self, label: Label, sent: Pick | ReviewRequest | None) -> Inspection:
        """Return the inspection of a label that answers the task `sent`."""
        if label.id in self.done:
            return Inspection(*self.done[label.id])
        drawn = drawing.read_drawing(label.annotation())
        offered = offered_regions(sent) if sent else []
        grid = self.chips.grid(label.chip_id)
        fields = list(grid.all_to_pixels(outlines_of(label).fields))
        counts = corrections.corrections(drawn.regions, offered, fields, grid.size)

        def agriculture() -> float:
            return agriculture_share(self.chips.read(label.chip_id, landcover=True))

        doubts = [
            slips.careless_submission(drawn, offered, label.seconds, agriculture),
            *slips.failed_gestures(drawn, offered, counts, fields, grid.size),
        ]
        found = Inspection(counts.offered, counts.kept, counts.edited, [*filter(None, doubts)])
        if drawn.regions:  # An empty annotation is judged by the land cover, which can change.
            self.done[label.id] = found
        return found
