"""The classes that the methods of `Workspace` return. `--json` prints the same fields."""

from alearn.annotation.results import (
    Assisting,
    OpenReview,
    Pulled,
    Pushed,
    Reviewed,
    SentBack,
    Studio,
)
from alearn.evaluation.results import (
    Change,
    Evaluation,
    Flag,
    Forecast,
    Gain,
    Group,
    LayerAccuracy,
    ModelInfo,
    ModelList,
    Robustness,
    Row,
)
from alearn.farms.results import FarmStatus
from alearn.imagery.results import Added, Fetched
from alearn.labels.results import Decided, Imported, LabelHistory, Revision
from alearn.maps.results import Agreement, Changed, Farmland, FilterCost, Mapped, ZoneFigures
from alearn.model.results import Used
from alearn.selection.results import Scored, SelectedChip, Selection
from alearn.simulation.results import Run, Simulation
from alearn.training.results import Finetuned
from alearn.workspace.results import Exported, Recovered, RoundStatus, Status

__all__ = [
    "Added",
    "Agreement",
    "Assisting",
    "Change",
    "Changed",
    "Decided",
    "Evaluation",
    "Exported",
    "FarmStatus",
    "Farmland",
    "Fetched",
    "FilterCost",
    "Finetuned",
    "Flag",
    "Forecast",
    "Gain",
    "Group",
    "Imported",
    "LabelHistory",
    "LayerAccuracy",
    "Mapped",
    "ModelInfo",
    "ModelList",
    "OpenReview",
    "Pulled",
    "Pushed",
    "Recovered",
    "Reviewed",
    "Revision",
    "Robustness",
    "RoundStatus",
    "Row",
    "Run",
    "Scored",
    "SelectedChip",
    "Selection",
    "SentBack",
    "Simulation",
    "Status",
    "Studio",
    "Used",
    "ZoneFigures",
]
