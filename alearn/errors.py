"""The errors that users see. Each message gives the cause and the next step."""


class AlearnError(Exception):
    """The base of every error that a user can correct."""


class WorkspaceError(AlearnError):
    """The workspace is missing, busy, or has settings that cannot be used."""


class ImageryError(AlearnError):
    """The imagery cannot be cut into chips."""


class ModelError(AlearnError):
    """A checkpoint or a model name cannot be used."""


class RoundError(AlearnError):
    """The command cannot run in the round's current state."""


class NoChipsLeftError(RoundError):
    """No chip is left that a strategy could choose."""


class LabelError(AlearnError):
    """The labels cannot be used, or do not belong to the waiting chips."""


class TrainingError(AlearnError):
    """Training failed, and its model is not used."""


class ClusterError(AlearnError):
    """The Dask cluster cannot be reached, or its workers cannot do the work."""


class OutputError(AlearnError):
    """A result cannot be written where it was asked for."""


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether an error says that the GPU is out of memory."""
    # torch's class for this takes seconds to import, and MPS does not use it.
    return type(error).__name__ == "OutOfMemoryError" or "out of memory" in str(error)
