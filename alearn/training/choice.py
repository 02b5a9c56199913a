"""Chooses between a round's merged and unmerged model, on val."""

from typing import NamedTuple

from alearn.states import ModelKind
from alearn.training.validation import ValMetrics


class ChosenModel(NamedTuple):
    """The `kind` of model that a round ends with, and a sentence that says why."""

    kind: ModelKind
    reason: str


SCALE_GIVEN = ChosenModel(ModelKind.MERGED, "The merged model was chosen, since you gave --scale.")
SAFER = "the merged one is safer for other regions"
NO_REGION = "there is no other region to protect"


def choose_model(
    merged: ValMetrics | None, unmerged: ValMetrics | None, base_has_region: bool
) -> ChosenModel:
    """Return the better model on val. Within noise, prefer the merge if the base has a region."""
    if merged is None or unmerged is None:
        use_unmerged = not base_has_region
        why = f"no val chip is labelled, and {SAFER if base_has_region else NO_REGION}"
    else:
        gain = unmerged.quality - merged.quality
        use_unmerged = gain.sign > 0 if base_has_region else gain.value >= 0
        scores = f"(unmerged {unmerged.quality.value:.3f}, merged {merged.quality.value:.3f})"
        if use_unmerged and base_has_region:
            why = f"it is clearly better in val quality {scores}, although {SAFER}"
        elif use_unmerged:
            why = f"it is at least as good in val quality {scores}, and {NO_REGION}"
        elif not base_has_region:
            why = f"it is better in val quality {scores}"
        elif gain.too_few_blocks:
            why = f"val has too few blocks to compare their quality {scores}, and {SAFER}"
        else:
            why = f"the unmerged one is not clearly better in val quality {scores}, and {SAFER}"
    kind, name = (ModelKind.FINETUNED, "unmerged") if use_unmerged else (ModelKind.MERGED, "merged")
    return ChosenModel(kind, f"The {name} model was chosen, since {why}.")
