"""The things that are measured on held-out chips: models, and layers of fields."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import shapely

from alearn.evaluation.protocol import Protocol
from alearn.evaluation.sets import Examples, LabelledSets
from alearn.evaluation.surroundings import MapPart, Surroundings
from alearn.evaluation.whole_fields import FieldMatches, TrueFields
from alearn.imagery.chip import UNKNOWN, Classes, Example
from alearn.labels.masks import to_mask
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.revisions import is_survey, whole_fields_of
from alearn.labels.surveys import Layer
from alearn.labels.tracing import trace
from alearn.model.workspace_models import exact_engine, load_model
from alearn.progress import track
from alearn.store import Label, Model, OpenWorkspace

if TYPE_CHECKING:
    from alearn.model.checkpoint import Checkpoint
    from alearn.model.torch_engine import TorchEngine


@dataclass(frozen=True)
class Subject(ABC):
    """Something that gives fields on chips."""

    workspace: OpenWorkspace
    name: str
    digest: str

    @abstractmethod
    def classes(
        self, protocol: Protocol, examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Classes]]:
        """Yield each example with the classes that its chip gets by itself."""

    @abstractmethod
    def mapper(self, sets: LabelledSets) -> Callable[[Example], MapPart]:
        """Return a function that gives the map on an example's chip."""

    def matches(
        self, examples: Examples, rows: Iterable[int] | None = None
    ) -> Iterator[tuple[Example, MapPart, FieldMatches]]:
        """Yield some examples or all, each with its part of the map and its matched fields."""
        sets = examples.sets
        map_on = self.mapper(sets)
        for row in track(
            [*(range(len(examples)) if rows is None else rows)], f"Evaluating {self.name}"
        ):
            example = examples[row]
            part = map_on(example)
            truth = _true_fields(sets, examples.labels[row], example)
            min_pixels = sets.protocol.min_field_area / example.chip.grid.pixel_area
            yield example, part, FieldMatches.of(truth, part.fields, min_pixels)


@dataclass(frozen=True)
class ModelSubject(Subject):
    """A model. It is loaded only if the stored counts are not enough."""

    load: Callable[[], "Checkpoint"]

    @classmethod
    def of(cls, workspace: OpenWorkspace, model: Model) -> "ModelSubject":
        """Return the subject for one of the workspace's own models."""
        return cls(workspace, model.name, model.digest, lambda: load_model(workspace, model))

    @cached_property
    def engine(self) -> "TorchEngine":
        """The loaded model, ready to predict."""
        return exact_engine(self.workspace.settings, self.load())

    def classes(
        self, protocol: Protocol, examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Classes]]:
        """Yield each example with the model's prediction."""
        return protocol.predictions(self.engine, examples)

    def mapper(self, sets: LabelledSets) -> Callable[[Example], MapPart]:
        """Return a function that maps a chip with its surroundings."""
        around = self.surroundings(sets)
        return lambda example: around.of(*sets.mosaic_of(example.chip.id))

    def surroundings(self, sets: LabelledSets) -> Surroundings:
        """Return the model's map around any chip."""
        protocol = sets.protocol
        landcover = sets.chips.landcover.map if protocol.masked else None
        return Surroundings(self.engine, protocol.min_field_area, protocol.averaged, landcover)


@dataclass(frozen=True)
class LayerSubject(Subject):
    """A layer of polygons. Those that a column gives to another year than a chip's are ignored."""

    layer: Layer
    year_of: Callable[[int], int | None]

    def classes(
        self, protocol: Protocol, examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Classes]]:
        """Yield each example with the layer's mask."""
        return ((example, self._part(example).classes) for example in examples)

    def mapper(self, sets: LabelledSets) -> Callable[[Example], MapPart]:
        """Return a function that gives the layer's fields on a chip, as far as the imagery goes."""

        def map_on(example: Example) -> MapPart:
            part = self._part(example)
            least = sets.protocol.min_field_area / example.chip.grid.pixel_area
            shown = polygons_of(np.array(part.fields, object) & _imagery(sets, example))
            return replace(part, fields=[field for field in shown if field.area >= least])

        return map_on

    def _part(self, example: Example) -> MapPart:
        grid = example.chip.grid
        fields = self.layer.of_year_on(grid, self.year_of(example.chip.id))
        classes = to_mask(
            Outlines(tuple(fields)), grid, self.workspace.settings.model.boundary_width
        )
        classes[~example.chip.valid] = UNKNOWN
        return MapPart(classes, polygons_of(map(grid.to_pixels, fields)), np.zeros(0))


def _true_fields(sets: LabelledSets, label: Label, example: Example) -> TrueFields:
    if label.fields is None:
        outlines = trace(example.truth, min_pixels=1)
    else:
        outlines = polygons_of(example.chip.grid.all_to_pixels(whole_fields_of(label)))
    imagery = _imagery(sets, example)
    return TrueFields.of(outlines, is_survey(label), example.truth, imagery, label.presence_only)


def _imagery(sets: LabelledSets, example: Example) -> shapely.Polygon:
    """Return the extent of the mosaic that a chip is part of, in the chip's pixels."""
    mosaic, window = sets.mosaic_of(example.chip.id)
    left, top = -window.col_off, -window.row_off
    return shapely.box(left, top, left + mosaic.width, top + mosaic.height)
