"""Works out how much of the whole area each labelled held-out chip represents.

A chip's weight is the inverse of its inclusion probability. That is the share of the area's chips
that are held out, times the share of similar held-out chips that were drawn and labelled. Chips are
similar if both or neither are farmland, and their scenes took part in the same draws. The second
share counts only the labels that exist, so a half-labelled sample is also weighted correctly.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import product
from math import comb
from typing import NamedTuple

from alearn.states import Stratum

UNLIKELY = 0.005  # Below this probability, an unlabelled end of the area is no accident.


class HeldOutChip(NamedTuple):
    """A val or test chip. Draws record the `stratum` of a random part of these chips."""

    id: int
    scene: int
    drawn: bool
    stratum: Stratum | None
    x: float = 0
    y: float = 0


class SampledScene(NamedTuple):
    """A scene's number of chips, and how its held-out chips were sampled."""

    chips: int
    design: Hashable  # Scenes of one design hold out the same share of their chips.
    cohort: Hashable  # Scenes of one cohort took part in the same draws.


class Sample:
    """The labelled chips of one held-out split, with their `weights` by id.

    A chip that was labelled without being drawn represents no other held-out chip. `missing` has
    the strata that no label represents, and None for an area that no draw or annotator has reached.
    """

    def __init__(
        self,
        scenes: Mapping[int, SampledScene],
        held_out: Sequence[HeldOutChip],
        labelled: Collection[int],
    ) -> None:
        self.weights: dict[int, float] = {}
        self.missing: set[Stratum | None] = set()
        self._scenes = scenes
        self._held_out = Counter(chip.scene for chip in held_out)
        self._represented = defaultdict[int, float](float)
        chips, held = self._by_design(scenes)
        cohorts = defaultdict(list)
        for chip in held_out:
            cohorts[scenes[chip.scene].cohort].append(chip)
        for cohort in cohorts.values():
            for chip, count in self._chips_represented(cohort, set(labelled)).items():
                design = scenes[chip.scene].design
                self.weights[chip.id] = count * chips[design] / held[design]

    def share_of(self, scene_ids: Collection[int] | None = None) -> float:
        """Return the share of the given scenes, or of all scenes, that the labels represent."""
        ids = self._scenes if scene_ids is None else scene_ids
        chips, held = self._by_design(ids)
        designs = {id: self._scenes[id].design for id in ids if self._held_out[id]}
        covered = sum(self._represented[id] * chips[d] / held[d] for id, d in designs.items())
        return covered / max(chips.total(), 1)

    def _by_design(self, ids: Collection[int]) -> tuple[Counter[Hashable], Counter[Hashable]]:
        """Count all the chips of some scenes and their held-out chips, by design."""
        chips = Counter[Hashable]()
        held = Counter[Hashable]()
        for id in ids:
            chips[self._scenes[id].design] += self._scenes[id].chips
            held[self._scenes[id].design] += self._held_out[id]
        return chips, held

    def _chips_represented(
        self, cohort: list[HeldOutChip], labelled: set[int]
    ) -> dict[HeldOutChip, float]:
        """Return how many of a cohort's held-out chips each of its labelled chips represents."""
        done = [chip for chip in cohort if chip.id in labelled]
        counts = {chip: 1.0 for chip in done if not (chip.drawn and chip.stratum)}
        rest = [chip for chip in cohort if chip not in counts]
        for chip in counts:
            self._represented[chip.scene] += 1
        if unreached := _unreached(rest, labelled):
            self.missing.add(None)
            rest = [chip for chip in rest if chip not in unreached]
        reached = 0.0
        for stratum, share in _shares(rest, labelled).items():
            sample = [chip for chip in rest if chip.id in labelled and chip.stratum is stratum]
            counts |= {chip: share * len(rest) / len(sample) for chip in sample}
            if sample:
                reached += share
            else:
                self.missing.add(stratum)
        for chip in rest:
            self._represented[chip.scene] += reached
        return counts


def _shares(chips: list[HeldOutChip], labelled: set[int]) -> dict[Stratum | None, float]:
    """Return the share of the chips that the labels of each stratum must represent.

    A draw with land cover and a draw without it each sample the whole area. If teams have combined
    both kinds, each kind counts in proportion to its number of labels.
    """
    mapped = Counter(c.stratum for c in chips if c.stratum in (Stratum.FARMLAND, Stratum.OTHER))
    labels = Counter(chip.stratum for chip in chips if chip.id in labelled)
    if not mapped:
        return {Stratum.ANY if labels else None: 1.0} if chips else {}
    even = labels[Stratum.ANY] / max(labels.total(), 1)
    shares = {kind: (1 - even) * count / mapped.total() for kind, count in mapped.items()}
    return {kind: share for kind, share in (shares | {Stratum.ANY: even}).items() if share}


def _unreached(chips: list[HeldOutChip], labelled: set[int]) -> set[HeldOutChip]:
    """Return the chips beyond the last label, if a team has worked by place or by scene.

    A team that follows the queue leaves unlabelled chips all over the area, and none is returned.
    """
    drawn = [chip for chip in chips if chip.drawn]
    done = [chip for chip in drawn if chip.id in labelled]
    unreached = set[HeldOutChip]()
    for axis, sign in product(("x", "y", "scene"), (1, -1)) if done else ():
        last = max(sign * getattr(chip, axis) for chip in done)
        beyond = {chip for chip in chips if sign * getattr(chip, axis) > last}
        passed_over = sum(chip.drawn for chip in beyond)
        ways = comb(len(drawn) - passed_over, len(done))
        if ways / comb(len(drawn), len(done)) < UNLIKELY:
            unreached |= beyond
    return unreached
