"""Draws the held-out chips to label, and records what `evaluation.weights` needs of the draw."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.imagery import splits
from alearn.imagery.landcover import agriculture_share
from alearn.imagery.splits import TEST_CHIPS, VAL_CHIPS
from alearn.imagery.workspace_chips import Chips
from alearn.states import FARMS, Split, Stratum
from alearn.store import Store
from alearn.words import counted
from strategies import Pool, shuffled
from strategies.selection import mostly_farmland

log = logging.getLogger(__name__)

USUAL_TOTAL = VAL_CHIPS + TEST_CHIPS  # docs/benchmarks.md shows what each number achieves
EARLY_VAL_SHARE = 0.4  # val gets this share until it is large enough to choose models by
MAX_READS_PER_CHIP = 20  # this limits the search for held-out chips on farmland


@dataclass(frozen=True)
class Draw:
    """The chips `chosen` from a random `sample` of their split."""

    chosen: list[int]
    sample: Pool


def draw_held_out(
    store: Store, chips: Chips, total: int | None, seed: int, affordable: int | None
) -> list[Draw]:
    """Draw val and then test chips to label, so that the workspace has up to `total` of them.

    A round with a budget instead of a total adds the `affordable` number, up to the usual total.
    """
    is_asked_for = total is not None
    if total is None:
        total = _default_total(store) if affordable is None else _raised_total(store, affordable)
    waiting = [pick.chip_id for pick in store.rounds.waiting() if not pick.for_map]
    sent = {
        split: [label.chip_id for label in store.labels.traced(split, retain=False)]
        + [id for id in waiting if chips.split(id) is split]
        for split in (Split.VAL, Split.TEST)
    }
    early_val = min(total * EARLY_VAL_SHARE, max(VAL_CHIPS, len(sent[Split.VAL])))
    val = round(max(early_val, total * VAL_CHIPS / USUAL_TOTAL))
    left = total if affordable is None else affordable
    draws = {}
    for split, quota in ((Split.VAL, val), (Split.TEST, total - val)):
        wanted = min(max(quota - len(sent[split]), 0), left)
        draws[split] = _draw(store, chips, split, wanted, seed)
        left -= len(draws[split].chosen)
        if wanted and not sent[split] and not draws[split].chosen:
            log.warning("The imagery has no %s chips. Add more, or add it with --splits.", split)
    for split in draws if is_asked_for else ():  # if one split has too few, the other gives more
        short = total - sum(len(sent[each]) + len(draws[each].chosen) for each in draws)
        if short > 0:
            draws[split] = _draw(store, chips, split, len(draws[split].chosen) + short, seed)
    for split, draw in draws.items():
        if draw.chosen:
            advice = "Ask for more with --holdout, or add imagery."
            warn_of_few_blocks(chips, split, sent[split] + draw.chosen, advice)
    if any(draw.chosen for draw in draws.values()):
        log.info(
            "The round also has %d val and %d test chips, drawn at random. They are used to "
            "measure every round's model, and are never trained on.",
            *(len(draw.chosen) for draw in draws.values()),
        )
    return list(draws.values())


def record_draws(store: Store, chips: Chips, draws: Iterable[Draw], key: str) -> None:
    """Record which chips were drawn, from which scenes, and which ones were farmland."""
    made = [draw for draw in draws if draw.chosen]
    if not made:
        return
    if chips.landcover.map:  # the map may have changed since the earlier draws
        earlier = [id for kind in Stratum for (id,) in store.chips.columns("id", stratum=kind)]
        _record_strata(store, chips, _with_agriculture(chips, earlier))
    for draw in made:
        mark_drawn(store, draw.chosen, key)
        _record_strata(store, chips, draw.sample)


def mark_drawn(store: Store, ids: list[int], key: str) -> None:
    """Record a draw's chips and scenes. `complete_draws` can add the farmland later."""
    if ids:
        for scene in store.scenes.all():
            scene.cohort = scene.cohort or key
        store.chips.set_drawn(ids)


def complete_draws(store: Store, chips: Chips) -> None:
    """Record which chips are farmland, for draws of an older format and for restored ones."""
    for split in (Split.VAL, Split.TEST):
        rows = store.chips.columns("id", split=split, drawn=True, stratum=None, exclusion=None)
        if drawn := [id for (id,) in rows]:
            ids = np.array(store.chips.of_region(split), np.int64)
            others = ids[shuffled(ids, 0)][: MAX_READS_PER_CHIP * len(drawn)].tolist()
            _record_strata(store, chips, _with_agriculture(chips, {*drawn, *others}))


def warn_of_few_blocks(chips: Chips, split: Split, ids: Iterable[int], advice: str) -> None:
    """Warn if a split's chips lie in too few blocks for any change to show on them."""
    blocks = set()
    count = 0
    for id in ids:
        count += 1
        blocks.add(chips.block(id))
        if len(blocks) >= MIN_BLOCKS:
            return
    log.warning(
        f"The {split} set is too small: it has {counted(count, 'chip')} in "
        f"{counted(len(blocks), 'block')}, and {MIN_BLOCKS} blocks are needed to tell a gain from "
        f"noise. {advice}"
    )


def _record_strata(store: Store, chips: Chips, pool: Pool) -> None:
    rest = Stratum.OTHER if chips.landcover.map else Stratum.ANY
    store.chips.set_stratum(pool.ids[pool.farmland].tolist(), Stratum.FARMLAND)
    store.chips.set_stratum(pool.ids[~pool.farmland].tolist(), rest)


def _default_total(store: Store) -> int:
    """Send held-out chips with the first round, after a cancel, or if hours left some out."""
    picks = [pick for pick, _ in store.rounds.picks() if pick.strategy != FARMS]
    if all(pick.released for pick in picks) or store.properties.get("held_out_is_partial"):
        return USUAL_TOTAL
    held_out = [pick for pick in picks if pick.strategy == "holdout"]
    released = sum(pick.released and pick.round == picks[-1].round for pick in held_out)
    return released + sum(not pick.released for pick in held_out) if released else 0


def _raised_total(store: Store, more: int) -> int:
    held_out = {pick.chip_id for pick in store.rounds.waiting() if pick.strategy == "holdout"}
    for split in (Split.VAL, Split.TEST):
        held_out |= {label.chip_id for label in store.labels.traced(split, retain=False)}
    return min(len(held_out) + more, USUAL_TOTAL) if len(held_out) < USUAL_TOTAL and more else 0


def _draw(store: Store, chips: Chips, split: Split, n: int, seed: int) -> Draw:
    ids = chips.available(split)
    order = []
    if n and len(ids):  # reach as many blocks as possible, since a block's chips share errors
        centres = np.array(list(map(tuple, store.chips.columns("x", "y", ids=ids))))
        width, _, _ = chips.block(int(ids[0]))
        order = ids[splits.spread_over_blocks(centres, width, seed)].tolist()
    sample = _with_agriculture(chips, order, n * MAX_READS_PER_CHIP if chips.landcover.map else n)
    return Draw(mostly_farmland(sample, n), sample)


def _with_agriculture(chips: Chips, ids: Iterable[int], limit: int | None = None) -> Pool:
    usable = islice(chips.usable(ids, landcover=True), limit)
    shares = {chip.id: agriculture_share(chip) for chip in usable}
    column = np.array(list(shares.values()), np.float64)
    return Pool(np.array(list(shares), np.int64), {"agriculture": column})
