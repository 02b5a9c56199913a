"""Decides what it means to add imagery that the workspace holds already.

Nothing changes a scene's year, bands or pixels as a side effect. A command may give a scene its
first year, or correct how one is read that no work rests on, if that is all that it does. Any
other change takes `--correct`.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from alearn.campaign.campaign import Campaign
from alearn.campaign.imagery import (
    Likeness,
    changed_error,
    forget_measurements,
    has_work,
    least_likeness,
    likeness,
)
from alearn.campaign.sources import SceneIndex, content_of, replace_files, scene_of, source_of
from alearn.chips.opening import Reading
from alearn.chips.scenes import Scene
from alearn.errors import ImageryError
from alearn.store.tables import Source
from alearn.words import counted
from connectors.locations import locate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Correction:
    """A scene as it is `stored`, and as the command has `given` it."""

    stored: Source
    given: Source
    changes_year: bool
    changes_reading: bool


class Arrivals:
    """Sorts the scenes of one command into those that are `new` and those that are `known`."""

    def __init__(self, campaign: Campaign, reading: Reading, correct: bool) -> None:
        self.new: list[tuple[Scene, Source]] = []
        self.known: list[Source] = []
        self._campaign = campaign
        self._reading = reading
        self._correct = correct
        self._corrections: list[Correction] = []
        self._rewritten: set[int] = set()
        sources = campaign.store.sources.all()
        self._index = SceneIndex(sources, campaign.root)
        self._by_path = defaultdict[str, list[Source]](list)
        for source in sources:
            self._by_path[min(_paths(source))].append(source)

    def take(self, scenes: Sequence[Scene], retain: bool) -> None:
        """Sort the scenes, and make the corrections that they stand for, or else refuse."""
        seen = set()
        for scene in scenes:
            given = source_of(scene, self._campaign.root, retain)
            stored = self._index.same_as(given) or self._in_its_place(given)
            if stored is None:
                self._index.add(given)
                self.new.append((scene, given))
            elif stored.id is None:
                log.info("%s is a copy of %s.", scene.name, stored.files[0]["path"])
            elif stored.id not in seen:
                seen.add(stored.id)
                self.known.append(stored)
                self._compare(stored, given)
        if self._correct and self.new:
            raise ImageryError(
                f"--correct changes imagery that was added, and {self.new[0][0].name} is new. Name "
                "only the scenes to correct."
            )
        for correction in self._corrections:
            self._require_intent(correction)
        if self._reading.year:
            self._require_one_season(scenes)
        for correction in self._corrections:
            self._apply(correction)

    def _require_one_season(self, scenes: Sequence[Scene]) -> None:
        """Refuse to give one year to what looks like the imagery of several, as a wildcard can."""
        dated = {
            correction.stored.id for correction in self._corrections if correction.changes_year
        }
        on_grid: dict[object, Scene] = {}
        tagged = next((scene for scene in scenes if scene.tagged_year), None)
        for scene in scenes if self.new or dated else ():
            other = on_grid.setdefault(
                (scene.crs, scene.transform, scene.width, scene.height), scene
            )
            source, its = map(self._index.source_for, (scene, other))
            why = None
            if tagged and scene.tagged_year not in (None, tagged.tagged_year):
                other = tagged
                why = f"are tagged as {tagged.tagged_year} and {scene.tagged_year}"
            elif source is not its:
                why = "are different images of the same ground"
            if why:
                raise ImageryError(
                    f"{other.name} and {scene.name} {why}, and --year would make both of "
                    f"{self._reading.year}. Add each with its own year, in a command of its own."
                )

    def _in_its_place(self, given: Source) -> Source | None:
        """Return the scene that was added from these files, with other bands or other pixels."""
        for stored in self._by_path[min(_paths(given))]:
            if _bands(stored).isdisjoint(_bands(given)):
                continue
            least = least_likeness(self._campaign.store, stored)
            for file in stored.files:
                if file["path"] not in _paths(given):
                    continue
                location = locate(file["path"], self._campaign.root)
                found = likeness(self._campaign, stored, file, location)
                if found < (Likeness.OTHER_PIXELS if self._correct else least):
                    raise changed_error(location, stored, found)
                if found < Likeness.SAME:
                    self._rewritten.add(stored.id)
            if set(_paths(stored)) == set(_paths(given)):
                if _paths(stored) != _paths(given):  # its windows are given the other way round
                    self._rewritten.add(stored.id)
                return stored
        return None

    def _compare(self, stored: Source, given: Source) -> None:
        if stored.retain != given.retain:
            raise ImageryError(
                f"{given.files[0]['path']} was added {'with' if stored.retain else 'without'} "
                "--retain, and cannot be both the new region and the old. Give other imagery."
            )
        changes_year = self._reading.year not in (None, stored.year)
        is_meant = self._reading.is_stated or self._correct or stored.id in self._rewritten
        changes_reading = is_meant and content_of(given) != content_of(stored)
        if changes_year or changes_reading:
            self._corrections.append(Correction(stored, given, changes_year, changes_reading))

    def _require_intent(self, correction: Correction) -> None:
        stored = correction.stored
        is_all_that_is_done = not self.new and len(self._corrections) == len(self.known)
        is_harmless = not (correction.changes_year and stored.year) and not (
            correction.changes_reading and has_work(self._campaign.store, stored)
        )
        if self._correct or (is_all_that_is_done and is_harmless):
            return
        old, new = (
            scene_of(s, self._campaign.root).description for s in (stored, correction.given)
        )
        difference = f"and read otherwise ({old}) than it would be now ({new})"
        if correction.changes_year:
            was = f"as {stored.year}" if stored.year else "without a year"
            difference = f"{was}, and is now given as {correction.given.year}"
        raise ImageryError(
            f"{correction.given.files[0]['path']} was added before, {difference}. Leave it out to "
            "keep it as it is, or add it again with --correct to change it."
        )

    def _apply(self, correction: Correction) -> None:
        store = self._campaign.store
        stored, given = correction.stored, correction.given
        stored.year = self._reading.year or stored.year
        if correction.changes_reading:
            replace_files(stored, given.files)
            for name in ("gains", "offsets", "nodata", "reflectance"):
                setattr(stored, name, getattr(given, name))
        forget_measurements(store, stored)
        ids = store.chips.of_source(stored.id)
        labelled = len(store.labels.chips().intersection(ids))
        effects = f"Its {counted(len(ids), 'chip')} will be scored and measured again."
        if labelled:
            effects += f" The labels of {labelled} of them stay, and belong to it as it is now."
        if labelled and correction.changes_reading and store.rounds.trained():
            effects += " The models learned it as it was, so run `alearn finetune` again."
        scene = scene_of(stored, self._campaign.root)
        log.info("%s is now read as %s. %s", scene.name, scene.description, effects)


def _paths(source: Source) -> list[str]:
    return [file["path"] for file in source.files]


def _bands(source: Source) -> set[tuple[str, str, int]]:
    return {
        (file["path"], file.get("member", ""), band)
        for file in source.files
        for band in file["bands"]
    }
