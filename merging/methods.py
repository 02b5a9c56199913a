"""Lists the methods that combine task vectors (fine-tuned minus base weights, oldest first)."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor


def magmax(task_vectors: Sequence[Tensor]) -> Tensor:
    """Keep each element's value of largest magnitude, the later on a tie (Marczak et al. 2024)."""
    return reduce(lambda kept, new: torch.where(new.abs() >= kept.abs(), new, kept), task_vectors)


METHODS: dict[str, Callable[[Sequence[Tensor]], Tensor]] = {"magmax": magmax}
