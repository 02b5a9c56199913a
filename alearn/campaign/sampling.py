"""Draws the held-out chips to label, and records each test chip's chance of being drawn.

A block is test by lot. Of its chips, some are drawn: more on farmland, and more in imagery that has
been in more draws. Chips that are alike in both had the same chance, which is the share of them
that was drawn.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from alearn.campaign.chips import Chips
from alearn.campaign.sets import LabelledSets
from alearn.chips import splits
from alearn.chips.chip import Chip
from alearn.scoring.blocks import agriculture_share
from alearn.states import Split
from alearn.store.tables import ChipRow, Source
from strategies import Ids, Pool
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

CENSUS = "census"
"""The cohort of scenes whose test chips all came with labels."""

MAX_UNSAMPLED = 0.2
"""The share of the test ground for which no label may stand, as when a drawn chip was cloudy."""


@dataclass(frozen=True)
class Draw:
    """The `chosen` chips are from those `looked_at`, which are a random part of the `available`."""

    chosen: list[int]
    looked_at: Pool
    available: Ids


def draw_held_out(
    chips: Chips, total: int | None, seed: int, affordable: int | None = None
) -> dict[Split, Draw]:
    """Chips to label, so that the workspace has up to `total` held-out ones.

    A round that has a budget in place of a total adds the `affordable` number, up to the usual one.
    """
    sets = LabelledSets(chips)
    if total is None:
        total = _usual_total(chips) if affordable is None else _grown_total(chips, affordable)
    left = total if affordable is None else affordable
    waiting = [pick.chip_id for pick in chips.store.rounds.waiting()]
    sent = {
        split: [label.chip_id for label in sets.of(split).labels]
        + [id for id in waiting if chips.split(id) is split]
        for split in (Split.VAL, Split.TEST)
    }
    val = _val_quota(total, len(sent[Split.VAL]))
    draws = {}
    for split, quota in ((Split.VAL, val), (Split.TEST, total - val)):
        had = sent[split]
        wanted = min(max(quota - len(had), 0), left)
        draw = draws[split] = _draw(chips, split, wanted, seed)
        left -= len(draw.chosen)
        if wanted and not had and not draw.chosen:
            log.warning("The imagery has no %s chips. Add more, or add it with --splits.", split)
        elif draw.chosen:
            advice = "Ask for more with --holdout, or add imagery."
            sets.warn_of_few_blocks(split, had + draw.chosen, advice)
    if any(draw.chosen for draw in draws.values()):
        log.info(
            "Also sending %d val and %d test chips, drawn at random. They measure every round "
            "and are never trained on.",
            *(len(draw.chosen) for draw in draws.values()),
        )
    return draws


def record_chances(chips: Chips, draw: Draw, key: str) -> None:
    """After a draw of test chips, of these and of those drawn before. `key` names the draw."""
    if not draw.chosen:
        return
    store = chips.store
    for source in store.sources.all():
        source.cohort = source.cohort or key
    cohorts = _cohorts(chips, draw.available)
    available = Counter(cohorts.values())
    looked_at = Counter(_strata(cohorts, draw.looked_at).values())
    earlier = [id for id in store.chips.with_chance() if id not in cohorts]
    sample = _by_lot(chips, [*earlier, *draw.chosen])
    members = defaultdict(list)
    read = _with_agriculture(chips.read(id, landcover=True) for id in sample)
    for id, stratum in _strata(_cohorts(chips, sample), read).items():
        members[stratum].append(id)
    for (cohort, is_farmland), ids in members.items():
        if seen := looked_at[cohort, True] + looked_at[cohort, False]:
            size = available[cohort] * looked_at[cohort, is_farmland] / seen
            size += len(set(ids).difference(draw.chosen))
            store.chips.set_chance(ids, splits.TEST_SHARE * len(ids) / size)


def record_census(chips: Chips, sources: Sequence[Source]) -> None:
    """For scenes that a complete survey has labelled, where only a block's lot was chance."""
    store = chips.store
    for source in sources:
        rows = list(store.chips.columns("id", "label_id", source_id=source.id, split=Split.TEST))
        if source.cohort is None and all(label_id for _, label_id in rows):
            source.cohort = CENSUS
            store.chips.set_chance(_by_lot(chips, [id for id, _ in rows]), splits.TEST_SHARE)


def why_no_chances(chips: Chips, sources: Sequence[Source], sample: Collection[int]) -> str | None:
    """Why the labelled test chips are no sample of these scenes with known chances, if so."""
    store = chips.store
    wanted = {source.id for source in sources}
    rows = [row for row in store.chips.columns("source_id", "x", "y", "split") if row[0] in wanted]
    is_test = np.array([split is Split.TEST for *_, split in rows])
    if (is_test != _is_test_by_lot(chips, np.array([row[1:3] for row in rows]))).any():
        return "the test ground was chosen, as by --splits, and not drawn by lot"
    labelled = [store.chips.get(id) for id in sample]
    if any(chip.chance is None for chip in labelled if chip.source_id in wanted):
        return "some test chips were imported, or drawn before chances were recorded"
    if any(source.cohort is None for source in sources):
        return "some imagery is newer than the last draw; `alearn select --holdout N` draws again"
    if _unsampled_share(chips, wanted, labelled) > MAX_UNSAMPLED:
        return "many of those drawn have no complete label; label them, or draw more with --holdout"
    return None


def _unsampled_share(chips: Chips, source_ids: set[int], labelled: Sequence[ChipRow]) -> float:
    """The share of some scenes' test chips for which no label of their cohort stands."""
    cohort_of = {source.id: source.cohort for source in chips.store.sources.all()}
    of_chip = [id for (id,) in chips.store.chips.columns("source_id", split=Split.TEST, aside=None)]
    sizes = Counter(cohort_of[id] for id in of_chip)
    stood_for = defaultdict[str | None, float](float)
    for chip in labelled:
        stood_for[cohort_of[chip.source_id]] += splits.TEST_SHARE / (chip.chance or np.inf)
    wanted = [cohort_of[id] for id in of_chip if id in source_ids]
    return sum(max(1 - stood_for[cohort] / sizes[cohort], 0) for cohort in wanted) / max(
        len(wanted), 1
    )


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
    return Draw(mostly_farmland(looked_at, n), looked_at, ids)


def _spread(chips: Chips, ids: Ids, seed: int) -> list[int]:
    """In a random order that reaches as many blocks as it can, since a block's chips err alike."""
    centres = np.array(list(map(tuple, chips.store.chips.columns("x", "y", ids=ids))))
    width, _, _ = LabelledSets(chips).block(int(ids[0]))
    return list(ids[splits.spread_over_blocks(centres, width, seed)].tolist())


def _with_agriculture(read: Iterable[Chip]) -> Pool:
    shares = {chip.id: agriculture_share(chip) for chip in read}
    column = np.array(list(shares.values()), np.float64)
    return Pool(np.array(list(shares), np.int64), {"agriculture": column})


def _cohorts(chips: Chips, ids: Iterable[int]) -> dict[int, str | None]:
    of_source = {source.id: source.cohort for source in chips.store.sources.all()}
    rows = chips.store.chips.columns("id", "source_id", ids=ids)
    return {id: of_source[source_id] for id, source_id in rows}


def _strata(cohorts: dict[int, str | None], pool: Pool) -> dict[int, tuple[str | None, bool]]:
    chips = zip(pool.ids.tolist(), pool.farmland.tolist(), strict=True)
    return {id: (cohorts[id], is_farmland) for id, is_farmland in chips}


def _by_lot(chips: Chips, ids: list[int]) -> list[int]:
    centres = np.array([(row.x, row.y) for row in map(chips.store.chips.get, ids)])
    return [ids[index] for index in np.flatnonzero(_is_test_by_lot(chips, centres))]


def _is_test_by_lot(chips: Chips, centres: splits.Points) -> NDArray[np.bool_]:
    blocks = chips.store.properties.get("blocks")
    if blocks is None or not len(centres):
        return np.zeros(len(centres), bool)
    return np.asarray(splits.by_blocks(centres, **blocks) == Split.TEST.value)
