"""Applies a merging method to whole state dicts."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from merging.methods import METHODS

State = Mapping[str, Tensor]

BATCH_NORM_STATISTICS = ("running_mean", "running_var")


class MergeError(Exception):
    """The models cannot be merged."""


def merge(
    base: State, tuned: Sequence[State], scale: float, method: str = "magmax"
) -> dict[str, Tensor]:
    """Return `base + scale * method(task vectors)`, with `tuned` in the order of training.

    BatchNorm's running statistics are not weights, and choosing them by magnitude would match no
    model. They are interpolated from the base towards the last model, and never extrapolated, so
    that variances stay positive. Integer buffers are copied from the base.
    """
    if method not in METHODS:
        raise MergeError(f"There is no merge method {method!r}. Use one of: {', '.join(METHODS)}.")
    for state in tuned:
        check_compatible(base, state)
    merged = {}
    for name, start in base.items():
        if not start.is_floating_point():
            merged[name] = start.clone()
        elif name.endswith(BATCH_NORM_STATISTICS):
            merged[name] = torch.lerp(start, tuned[-1][name], min(scale, 1.0))
        else:
            task_vectors = [state[name] - start for state in tuned]
            merged[name] = start + scale * METHODS[method](task_vectors)
    return merged


def check_compatible(base: State, other: State) -> None:
    """Raise `MergeError` unless both have the same tensor names and shapes."""
    if unshared := sorted(base.keys() ^ other.keys()):
        raise MergeError(f"{len(unshared)} tensors, such as {unshared[0]}, are in only one of them")
    for name, tensor in base.items():
        if tensor.shape != other[name].shape:
            raise MergeError(
                f"{name} is {tuple(tensor.shape)} in one, {tuple(other[name].shape)} in the other"
            )
