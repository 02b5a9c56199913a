"""Refusals. Each message gives the cause and the next step, in words that suit a GIS analyst."""


class AlearnError(Exception):
    """Base of every error that a user can put right."""


class WorkspaceError(AlearnError):
    """The workspace is missing, busy, or has settings that cannot be used."""


class ImageryError(AlearnError):
    """The imagery cannot be cut into chips."""


class ModelError(AlearnError):
    """A checkpoint or a model name cannot be used."""


class RoundError(AlearnError):
    """The command does not fit the state of the round."""


class LabelError(AlearnError):
    """The labels do not belong to the chips that wait for them."""


class TrainingError(AlearnError):
    """Training went wrong, and its model was not kept."""
