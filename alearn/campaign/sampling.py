"""Draws the held-out chips to label, and records what `evaluation.weights` needs of the draw."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from alearn.campaign.chips import Chips
from alearn.chips import splits
from alearn.chips.chip import Chip
from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.scoring.blocks import agriculture_share
from alearn.states import Split, Stratum
from alearn.words import counted
from strategies import Ids, Pool, shuffled
from strategies.selection import mostly_farmland

log = logging.getLogger(__name__)

VAL_CHIPS = 12
TEST_CHIPS = 36
HOLDOUT = VAL_CHIPS + TEST_CHIPS
"""What each number buys is in docs/benchmarks.md."""

EARLY_VAL_SHARE = 0.4
"""Of the held-out chips, until val is large enough to steer by."""

LOOKED_AT_PER_HOLDOUT = 20
"""How many held-out chips are read, at most, for each that is wanted on farmland."""


@dataclass(frozen=True)
class Draw:
    """The `chosen` chips are from those `looked_at`, which are a random part of their split."""

    chosen: list[int]
    looked_at: Pool


def draw_held_out(
    chips: Chips, total: int | None, seed: int, affordable: int | None = None
) -> dict[Split, Draw]:
    """Chips to label, so that the workspace has up to `total` held-out ones.

    A round that has a budget in place of a total adds the `affordable` number, up to the usual one.
    """
    is_asked_for = total is not None
    if total is None:
        total = _usual_total(chips) if affordable is None else _grown_total(chips, affordable)
    waiting = [pick.chip_id for pick in chips.store.rounds.waiting()]
    sent = {
        split: [label.chip_id for label in chips.store.labels.traced(split, retain=False)]
        + [id for id in waiting if chips.split(id) is split]
        for split in (Split.VAL, Split.TEST)
    }
    val = _val_quota(total, len(sent[Split.VAL]))
    left = total if affordable is None else affordable
    draws = {}
    for split, quota in ((Split.VAL, val), (Split.TEST, total - val)):
        wanted = min(max(quota - len(sent[split]), 0), left)
        draws[split] = _draw(chips, split, wanted, seed)
        left -= len(draws[split].chosen)
        if wanted and not sent[split] and not draws[split].chosen:
            log.warning("The imagery has no %s chips. Add more, or add it with --splits.", split)
    for split in draws if is_asked_for else ():  # what one split lacks, the other makes up
        short = total - sum(len(sent[each]) + len(draws[each].chosen) for each in draws)
        if short > 0:
            draws[split] = _draw(chips, split, len(draws[split].chosen) + short, seed)
    for split, draw in draws.items():
        if draw.chosen:
            advice = "Ask for more with --holdout, or add imagery."
            warn_of_few_blocks(chips, split, sent[split] + draw.chosen, advice)
    if any(draw.chosen for draw in draws.values()):
        log.info(
            "Also sending %d val and %d test chips, drawn at random. They measure every round "
            "and are never trained on.",
            *(len(draw.chosen) for draw in draws.values()),
        )
    return draws


def record_draws(chips: Chips, draws: Iterable[Draw], key: str) -> None:
    """Record which chips were drawn, from which scenes, and which ones were farmland."""
    made = [draw for draw in draws if draw.chosen]
    if not made:
        return
    store = chips.store
    if chips.landcover.map:  # it may be another map than the earlier draws had
        earlier = [id for kind in Stratum for (id,) in store.chips.columns("id", stratum=kind)]
        record_farmland(chips, earlier)
    for draw in made:
        record_drawn(chips, draw.chosen, key)
        _record(chips, draw.looked_at)


def record_drawn(chips: Chips, ids: list[int], key: str) -> None:
    """Record a draw's chips and scenes. Where no more is known, `complete_draws` adds the rest."""
    if ids:
        for source in chips.store.sources.all():
            source.cohort = source.cohort or key
        chips.store.chips.set_drawn(ids)


def complete_draws(chips: Chips) -> None:
    """Record which chips are farmland, for draws of an older format and for restored ones."""
    for split in (Split.VAL, Split.TEST):
        rows = chips.store.chips.columns("id", split=split, drawn=True, stratum=None, aside=None)
        if drawn := [id for (id,) in rows]:
            ids = np.array(chips.store.chips.of_region(split), np.int64)
            others = ids[shuffled(ids, 0)][: LOOKED_AT_PER_HOLDOUT * len(drawn)].tolist()
            record_farmland(chips, {*drawn, *others})


def record_farmland(chips: Chips, ids: Iterable[int]) -> None:
    """Record whether each of some chips is farmland, by today's land cover."""
    _record(chips, _with_agriculture(chips.usable(ids, landcover=True)))


def warn_of_few_blocks(chips: Chips, split: Split, ids: Iterable[int], advice: str) -> None:
    """Say so if a split's chips lie in too few blocks for any change to show on them."""
    blocks = set()
    count = 0
    for id in ids:
        count += 1
        blocks.add(chips.block(id))
        if len(blocks) >= MIN_BLOCKS:
            return
    log.warning(
        "There is too little %s ground: %s in %s, and it takes %d blocks to tell a gain from "
        "noise. %s",
        split,
        counted(count, "chip"),
        counted(len(blocks), "block"),
        MIN_BLOCKS,
        advice,
    )


def _record(chips: Chips, pool: Pool) -> None:
    rest = Stratum.OTHER if chips.landcover.map else Stratum.ANY
    chips.store.chips.set_stratum(pool.ids[pool.farmland].tolist(), Stratum.FARMLAND)
    chips.store.chips.set_stratum(pool.ids[~pool.farmland].tolist(), rest)


def _val_quota(total: int, sent: int) -> int:
    """The val chips among `total` held-out ones. Those `sent` count, up to the early share."""
    early = min(total * EARLY_VAL_SHARE, max(VAL_CHIPS, sent))
    usual = total * VAL_CHIPS / HOLDOUT
    return round(max(early, usual))


def _usual_total(chips: Chips) -> int:
    """Held-out chips go with the first round, and again if a cancel has just given some back.

    Those that the hours of the last round left out go too.
    """
    picks = [pick for pick, _ in chips.store.rounds.picks()]
    if all(pick.released for pick in picks) or chips.store.properties.get("held_out_is_partial"):
        return HOLDOUT
    held_out = [pick for pick in picks if pick.strategy == "holdout"]
    given_back = sum(pick.released and pick.round == picks[-1].round for pick in held_out)
    return given_back + sum(not pick.released for pick in held_out) if given_back else 0


def _grown_total(chips: Chips, more: int) -> int:
    held_out = {pick.chip_id for pick in chips.store.rounds.waiting() if pick.strategy == "holdout"}
    for split in (Split.VAL, Split.TEST):
        held_out |= {label.chip_id for label in chips.store.labels.traced(split, retain=False)}
    return min(len(held_out) + more, HOLDOUT) if len(held_out) < HOLDOUT and more else 0


def _draw(chips: Chips, split: Split, n: int, seed: int) -> Draw:
    ids = chips.available(split)
    usable = chips.usable(_spread(chips, ids, seed) if n and len(ids) else [], landcover=True)
    looked_at = _with_agriculture(
        islice(usable, n * LOOKED_AT_PER_HOLDOUT if chips.landcover.map else n)
    )
    return Draw(mostly_farmland(looked_at, n), looked_at)


def _spread(chips: Chips, ids: Ids, seed: int) -> list[int]:
    """In a random order that reaches as many blocks as it can, since a block's chips err alike."""
    centres = np.array(list(map(tuple, chips.store.chips.columns("x", "y", ids=ids))))
    width, _, _ = chips.block(int(ids[0]))
    return list(ids[splits.spread_over_blocks(centres, width, seed)].tolist())


def _with_agriculture(read: Iterable[Chip]) -> Pool:
    shares = {chip.id: agriculture_share(chip) for chip in read}
    column = np.array(list(shares.values()), np.float64)
    return Pool(np.array(list(shares), np.int64), {"agriculture": column})
