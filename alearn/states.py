"""The states that chips, labels, rounds and models can be in. Each value is what is stored."""

from enum import StrEnum


class Split(StrEnum):
    """In order of strictness: ground of a later split is kept from the earlier ones."""

    TRAIN = "train"
    VAL = "val"
    TEST = "test"

    @property
    def strictness(self) -> int:
        return list(Split).index(self)


class Aside(StrEnum):
    """Why a chip is neither sent for labelling, trained on, nor measured on."""

    MISSING_IMAGERY = "missing imagery"
    UNREADABLE = "unreadable"
    OVERLAPS_HELD_OUT = "overlaps held-out ground"
    OVERLAPS_TRAINING = "overlaps training ground"
    """It was to be held out, but came after training on its ground, which goes on."""
    LEARNED = "learned before it was held out"
    """Another team holds its ground out, so training on it has stopped."""


class Stratum(StrEnum):
    """The kind of ground that a draw of held-out chips took a chip for."""

    FARMLAND = "farmland"
    OTHER = "other"
    ANY = "any"
    """There was no land cover, so the draw was from all ground alike."""


class HeldOutBy(StrEnum):
    """How a scene's val and test ground was set apart. Each way holds out a share of its own."""

    BLOCKS = "blocks"
    CHIPS = "chips"
    """Single chips were drawn, since the area has too few blocks."""
    POOLING = "pooling"
    """It holds out what two workspaces each drew."""
    USER = "user"
    """The ground was chosen, by `--splits` or by an FTW folder. All other ways are random."""


class RoundState(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"


class ModelKind(StrEnum):
    BASE = "base"
    FINETUNED = "finetuned"
    MERGED = "merged"


class Origin(StrEnum):
    IMPORT = "import"
    FTW = "ftw"
    LABEL_STUDIO = "label-studio"
    BASE = "base"
    """The base's own prediction on retained imagery. It is never stored."""


class LabelStatus(StrEnum):
    """What a label says of its chip. An invalid one is an annotation that cannot be read."""

    LABELLED = "labelled"
    SKIPPED = "skipped"
    UNUSABLE = "unusable"
    INVALID = "invalid"


class Standing(StrEnum):
    """Whether a label counts and, if it does not, why."""

    COUNTS = "counts"
    OUTRANKED = "outranked"
    """Another label of the chip is preferred."""
    REVISED = "revised"
    """The same annotation or file has said something newer."""
    DELETED = "deleted"
    """Its annotation is gone from Label Studio."""
    WITHDRAWN = "withdrawn"
    INVALID = "invalid"
    CHECK = "check"
    """It was asked for only to measure its annotator against a trusted label."""

    @property
    def in_force(self) -> bool:
        """Whether the label counts, or would if no other were preferred."""
        return self in (Standing.COUNTS, Standing.OUTRANKED)


class Action(StrEnum):
    """What a team's lead can do to a label. To undelete is to overrule Label Studio as well.

    To confirm a label is to say that it is right although it is flagged.
    """

    WITHDRAW = "withdraw"
    RESTORE = "restore"
    UNDELETE = "undelete"
    CONFIRM = "confirm"
