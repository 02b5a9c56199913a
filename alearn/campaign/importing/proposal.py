"""What an import is asked for, and what a file then proposes."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from alearn.campaign.handouts import Handout
from alearn.errors import LabelError
from alearn.labels.outlines import Outlines


@dataclass(frozen=True)
class ImportOptions:
    fields: Path
    unknown: Path | None = None
    done: Path | None = None
    presence_only: bool = False
    dry_run: bool = False
    year: int | None = None
    complete: bool = False

    def __post_init__(self) -> None:
        if self.complete and self.presence_only:
            raise LabelError("A survey is --complete or --presence-only. Leave out one of them.")


@dataclass(frozen=True)
class Proposal:
    """The `outlines` of the chips that a file is about, and the ids of those that are `new` in it.

    The `unedited` ones are still the model's own, and yield to anyone's tracing.
    """

    outlines: dict[int, Outlines]
    new: Collection[int]
    handout: Handout | None = None
    unedited: Collection[int] = field(default_factory=set)
