"""The states that chips, labels, rounds and models can be in. Each value is what is stored."""

from enum import StrEnum

FARMS = "farms"
ERRORS = "errors"
FOR_MAP = (FARMS, ERRORS)
"""The strategies whose tasks correct the map in a chosen place."""


class Split(StrEnum):
    """What a chip is used for. No chip may overlap one of a stricter split, listed after it."""

    TRAIN = "train"
    VAL = "val"
    TEST = "test"

    @property
    def strictness(self) -> int:
        """The split's rank: 0 for train, 1 for val and 2 for test."""
        return list(Split).index(self)


class Exclusion(StrEnum):
    """The reason why a chip is not labelled, trained on or measured on."""

    MISSING_IMAGERY = "missing imagery"
    UNREADABLE = "unreadable"
    OVERLAPS_HELD_OUT = "overlaps held-out ground"
    OVERLAPS_TRAINING = "overlaps training ground"  # held out too late; training there goes on
    LEARNED = "learned before it was held out"  # held out by another team; training stopped
    EDGE = "added at the scene's edge"  # it overlaps its neighbours, and serves only the map


class Stratum(StrEnum):
    """The land-cover group that a chip was in when held-out chips were drawn."""

    FARMLAND = "farmland"
    OTHER = "other"
    ANY = "any"  # there was no land cover, so all chips were drawn from as one group


class HeldOutBy(StrEnum):
    """How a scene's val and test chips were chosen. Each way holds out a different share."""

    BLOCKS = "blocks"
    CHIPS = "chips"  # single chips were drawn, because the area has too few blocks
    POOLING = "pooling"  # two workspaces were pooled, and the draws of both are held out
    USER = "user"  # `--splits` or an FTW folder chose them; all other ways are random


class RoundState(StrEnum):
    """Whether a round is still being labelled and, if not, how it ended."""

    OPEN = "open"
    CLOSED = "closed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


class ModelKind(StrEnum):
    """How a model was made."""

    BASE = "base"
    FINETUNED = "finetuned"
    MERGED = "merged"


class Origin(StrEnum):
    """Where a label came from."""

    IMPORT = "import"
    FTW = "ftw"
    LABEL_STUDIO = "label-studio"
    BASE = "base"  # the base model's prediction on retained imagery, which is never stored


class LabelStatus(StrEnum):
    """The outcome of labelling a chip. An invalid label is an annotation that cannot be read."""

    LABELLED = "labelled"
    SKIPPED = "skipped"
    UNUSABLE = "unusable"
    INVALID = "invalid"


class Standing(StrEnum):
    """Whether a revision is the label that counts and, if it is not, why."""

    COUNTS = "counts"
    OUTRANKED = "outranked"  # another label of the chip is preferred
    REVISED = "revised"  # the same annotation or file has a newer revision
    DELETED = "deleted"  # its annotation was deleted in Label Studio
    WITHDRAWN = "withdrawn"
    INVALID = "invalid"
    CHECK = "check"  # it was requested only to compare its annotator with a trusted label

    @property
    def in_force(self) -> bool:
        """Whether the label counts, or would if no other were preferred."""
        return self in (Standing.COUNTS, Standing.OUTRANKED)


class Action(StrEnum):
    """What a team's lead can do to a label."""

    WITHDRAW = "withdraw"
    RESTORE = "restore"  # undo a withdrawal
    UNDELETE = "undelete"  # restore it even though its annotation was deleted in Label Studio
    CONFIRM = "confirm"  # record that it is right, although it is flagged
