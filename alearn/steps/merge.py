"""Merges checkpoint files, with no workspace."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import merging
from alearn.errors import ModelError
from alearn.model import catalogue, checkpoint

log = logging.getLogger(__name__)


def check_options(method: str, scale: float | None, also: Sequence[str] = ()) -> None:
    if method not in (known := [*merging.METHODS, *also]):
        raise ModelError(f"There is no merge {method!r}. Use one of: {', '.join(known)}.")
    if scale is not None and not (math.isfinite(scale) and scale >= 0):
        raise ModelError(f"A merge cannot have the scale {scale}. Give one from 0 to 1.")


def merge(base: str, tuned: Sequence[Path], out: Path, method: str, scale: float) -> None:
    check_options(method, scale)
    if not tuned:
        raise ModelError("Give at least one fine-tuned checkpoint after the base.")
    if out.resolve() in [path.resolve() for path in (Path(base), *tuned)]:
        raise ModelError(f"{out} is one of the checkpoints to merge. Give --out another name.")
    start, models = catalogue.load_base(base), [checkpoint.load(path) for path in tuned]
    for path, model in zip(tuned, models, strict=True):
        try:
            merging.check_compatible(start.weights, model.weights)
        except merging.MergeError as error:
            raise ModelError(
                f"{path} ({model.architecture}) does not match {base} ({start.architecture}): "
                f"{error}. Merge only models that were fine-tuned from this base."
            ) from error
    if len(tuned) == 1:
        log.info("With one fine-tuned model, MagMax is plain interpolation; at scale 1, a copy.")
    lineage = {
        "base": {"name": Path(base).name, "digest": start.digest},
        "merge": {"method": method, "scale": scale, "of": [model.digest for model in models]},
        "tuned": [dict(model.lineage) for model in models],
    }
    weights = merging.merge(start.weights, [model.weights for model in models], scale, method)
    # The last model knows best how it is fed: a foreign base says nothing of that.
    replace(models[-1], weights=weights, lineage=lineage).save(out)
