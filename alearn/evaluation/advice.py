"""Says how a workspace can get more held-out labels, in a way that is possible there."""

from alearn.states import Split
from alearn.store import Store
from alearn.words import counted


def to_hold_out_more(store: Store, *splits: Split) -> str:
    """Return a sentence with the next step toward more labels in the given splits."""
    waiting = [p for p in store.rounds.waiting() if store.chips.get(p.chip_id).split in splits]
    if drawn := [pick for pick in waiting if not pick.for_map]:
        return f"Have the {counted(len(drawn), 'waiting held-out chip')} labelled."
    if any(store.chips.available(split) for split in splits):
        return "Have more held-out chips labelled with `alearn select --holdout N`."
    names = " or ".join(split.value for split in splits)
    return f"No {names} chip is left to label, so more of them need more imagery."
