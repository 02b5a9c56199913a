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


class ExhaustedError(RoundError):
    """No chip is left that a strategy could choose."""


class LabelError(AlearnError):
    """The labels do not belong to the chips that wait for them."""


class TrainingError(AlearnError):
    """Training went wrong, and its model is not put to use."""


class ClusterError(AlearnError):
    """The Dask cluster is out of reach, or its workers cannot do the work."""


class OutputError(AlearnError):
    """A result cannot be written where it was asked for."""


def is_out_of_memory(error: RuntimeError) -> bool:
    """torch's class for this would take seconds to import, and MPS raises none of its own."""
    return type(error).__name__ == "OutOfMemoryError" or "out of memory" in str(error)
