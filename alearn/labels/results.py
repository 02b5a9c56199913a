"""The results of `import` and `labels`."""

from dataclasses import field
from typing import TYPE_CHECKING

from alearn.base_result import Result, frame_of

if TYPE_CHECKING:
    import pandas as pd


class Imported(Result):
    """The result of `import`. Of its `chips`, `empty` have no field and `changed` got a revision.

    The lists hold the ids of the chips whose label changed: `labelled` have fields, `emptied` have
    none, and `replaced` are those of either kind that had a label before.
    """

    chips: int
    empty: int
    changed: int
    waiting: int
    labelled: list[int] = field(default_factory=list)
    emptied: list[int] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    dry_run: bool = False


class Revision(Result):
    """One stored version of a chip's label.

    `origin` is import, ftw or label-studio, and `reference` names the file or the annotation.
    `status` is labelled, skipped, unusable or invalid. `standing` is counts, outranked, revised,
    deleted, withdrawn, invalid or check. `fields` is None for a mask. `brought_from` lists the
    workspaces that it came through, from the one where it was made.
    """

    id: int
    chip: int
    split: str
    round: int | None
    origin: str
    reference: str
    annotator: str | None
    made_at: str
    status: str
    standing: str
    counts: bool
    fields: int | None
    presence_only: bool
    problem: str | None
    brought_from: list[str]


class LabelHistory(Result):
    """The revisions of labels, sorted by chip and then oldest first."""

    labels: list[Revision]

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with a row for each revision."""
        return frame_of(Revision, self.labels)


class Decided(Result):
    """The result of withdrawing, restoring or confirming a number of `revisions`.

    `changed` lists the chips whose label changed, and `unlabelled` those that now have none.
    """

    revisions: int
    changed: list[int]
    unlabelled: list[int]
    waiting: int
