"""Chooses between a round's merged and unmerged model, on val."""

from typing import NamedTuple

from alearn.states import ModelKind
from alearn.training.judge import Verdict


class Choice(NamedTuple):
    """The `kind` of model that a round ends with, and a sentence that says why."""

    kind: ModelKind
    reason: str


ASKED_FOR = Choice(ModelKind.MERGED, "The merged model was chosen, since its scale was asked for.")
SAFER = "the merged one is safer for other regions"


def choose_model(merged: Verdict | None, unmerged: Verdict | None, protects: bool) -> Choice:
    """The merged model stands unless the unmerged one is better by more than noise.

    That holds where a merge `protects` the region of a base that was trained elsewhere. Otherwise
    nothing is given up for it. There are no verdicts if no val chip is labelled.
    """
    if merged is None or unmerged is None:
        kind, name = (ModelKind.MERGED, "merged") if protects else (ModelKind.FINETUNED, "unmerged")
        why = "it is safer for other regions" if protects else "there is no other region to protect"
        return Choice(kind, f"The {name} model was chosen: no val chip is labelled, and {why}.")
    gain = unmerged.quality - merged.quality
    ours, other = unmerged.quality.value, merged.quality.value
    if gain.sign > 0 if protects else gain.value >= 0:
        why = f"is clearly better on val (quality {ours:.3f} against {other:.3f}); {SAFER}"
        if not protects:
            why = (
                f"is at least as good on val (quality {ours:.3f} against {other:.3f}), and there "
                "is no other region to protect"
            )
        return Choice(ModelKind.FINETUNED, f"The unmerged model was chosen, since it {why}.")
    why = f"it is better on val (quality {other:.3f} against {ours:.3f})"
    if protects:
        lead = "val has too few blocks to show that the unmerged one is better"
        if not gain.too_few_blocks:
            lead = "the unmerged one is not clearly better on val"
        why = f"{lead} (quality {ours:.3f} against {other:.3f}), and {SAFER}"
    return Choice(ModelKind.MERGED, f"The merged model was chosen, since {why}.")
