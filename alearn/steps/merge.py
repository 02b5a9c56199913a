"""Merges checkpoint files, with no workspace."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import merging
from alearn.campaign.older_models import ground_of_checkpoint
from alearn.chips.learned import LearnedGround
from alearn.errors import ModelError
from alearn.files import keep_aside
from alearn.model import catalogue, checkpoint
from alearn.training.scales import check_merge

log = logging.getLogger(__name__)


def merge(base: str, tuned: Sequence[Path], out: Path, method: str, scale: float) -> None:
    check_merge(method, scale)
    if not tuned:
        raise ModelError("Give at least one fine-tuned checkpoint after the base.")
    if out.resolve() in [path.resolve() for path in (Path(base), *tuned)]:
        raise ModelError(f"{out} is one of the checkpoints to merge. Give --out another name.")
    start = catalogue.load_base(base)
    models = [checkpoint.load(path) for path in tuned]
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
    ground = LearnedGround()
    for path, model in zip((Path(base), *tuned), (start, *models), strict=True):
        ground |= ground_of_checkpoint(model, path)
    lineage = {
        "ground": ground.as_json(),
        "base": {"name": Path(base).name, "digest": start.digest},
        "merge": {"method": method, "scale": scale, "of": [model.digest for model in models]},
        "tuned": [dict(model.lineage) for model in models],
    }
    weights = merging.merge(start.weights, [model.weights for model in models], scale, method)
    if out.is_file() and not _is_a_merge(out):
        log.warning("%s is not an earlier merge, so it is kept as %s.", out, keep_aside(out).name)
    # The last model knows best how it is fed: a foreign base says nothing of that.
    replace(models[-1], weights=weights, lineage=lineage).save(out)


def _is_a_merge(path: Path) -> bool:
    try:
        return "tuned" in checkpoint.load(path).lineage
    except ModelError:
        return False
