"""Provides the command `merge`, which merges checkpoint files and needs no workspace."""

import logging
from dataclasses import replace
from pathlib import Path

import merging
from alearn.errors import ModelError
from alearn.files import rename_to_keep
from alearn.imagery.learned import TrainedArea
from alearn.model import checkpoint
from alearn.model.workspace_models import LoadCheckpoint, trained_area_of
from alearn.training.options import MergeOptions
from alearn.training.scales import check_merge

log = logging.getLogger(__name__)


def merge(options: MergeOptions, load: LoadCheckpoint) -> None:
    """Merge fine-tuned checkpoints into their base, and write the result."""
    base, tuned, out = options.base, options.tuned, options.out
    method, scale = options.method, options.scale
    check_merge(method, scale)
    if not tuned:
        raise ModelError("Give at least one fine-tuned checkpoint after the base.")
    if out.resolve() in [path.resolve() for path in (Path(base), *tuned)]:
        raise ModelError(f"{out} is one of the checkpoints to merge. Give --out another name.")
    start = load(base)
    models = [load(str(path)) for path in tuned]
    for path, model in zip(tuned, models, strict=True):
        try:
            merging.check_compatible(start.weights, model.weights)
        except merging.MergeError as error:
            raise ModelError(
                f"{path} ({model.architecture}) does not match {base} ({start.architecture}): "
                f"{error}. Merge only models that were fine-tuned from this base."
            ) from error
    area = TrainedArea()
    for model in (start, *models):
        area |= trained_area_of(model)
    lineage = {
        "ground": area.as_json(),
        "base": {"name": Path(base).name, "digest": start.digest},
        "merge": {"method": method, "scale": scale, "of": [model.digest for model in models]},
        "tuned": [dict(model.lineage) for model in models],
    }
    weights = merging.merge(start.weights, [model.weights for model in models], scale, method)
    if out.is_file() and not _is_a_merge(out):
        kept = rename_to_keep(out)
        log.warning("%s exists and is not an earlier merge, so it is kept as %s.", out, kept.name)
    # Use the last model's preprocessing, since a base from elsewhere does not record any.
    replace(models[-1], weights=weights, lineage=lineage).save(out)


def _is_a_merge(path: Path) -> bool:
    try:
        return "tuned" in checkpoint.load(path).lineage
    except ModelError:
        return False
