"""Decides what happens when imagery is added that the workspace already has.

A scene's year, bands and pixels never change as a side effect. A command that does nothing else may
give a scene its first year, or change how it is read before any of its chips was sent or labelled.
Any other change needs `--correct`.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from alearn.errors import ImageryError
from alearn.imagery.changed_files import (
    Likeness,
    changed_error,
    forget_measurements,
    likeness,
    required_likeness,
    was_sent_or_labelled,
)
from alearn.imagery.opening import Reading
from alearn.imagery.scenes import Scene
from alearn.imagery.stored_scenes import (
    SceneIndex,
    replace_files,
    row_of,
    scene_digest,
    scene_of,
)
from alearn.store import OpenWorkspace, SceneRow
from alearn.words import counted
from connectors.locations import locate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Correction:
    """A change from a scene as it is `stored` to the scene as the command has `given` it."""

    stored: SceneRow
    given: SceneRow
    changes_year: bool
    changes_reading: bool


class IncomingScenes:
    """The scenes of one command, sorted into those that are `new` and those already `known`."""

    def __init__(self, workspace: OpenWorkspace, reading: Reading, correct: bool) -> None:
        self.new: list[tuple[Scene, SceneRow]] = []
        self.known: list[SceneRow] = []
        self._workspace = workspace
        self._reading = reading
        self._correct = correct
        self._corrections: list[Correction] = []
        self._rewritten: set[int] = set()
        all_stored = workspace.store.scenes.all()
        self._index = SceneIndex(all_stored, workspace.root)
        self._by_path = defaultdict[str, list[SceneRow]](list)
        for stored in all_stored:
            self._by_path[min(_paths(stored))].append(stored)

    def take(self, scenes: Sequence[Scene], retain: bool) -> None:
        """Sort the scenes into new and known, and apply or refuse any changes to the known ones."""
        seen = set()
        for scene in scenes:
            given = row_of(scene, self._workspace.root, retain)
            stored = self._index.same_as(given) or self._added_from_same_files(given)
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
            self._require_correct_option(correction)
        if self._reading.year:
            self._require_one_year(scenes)
        for correction in self._corrections:
            self._apply(correction)

    def _require_one_year(self, scenes: Sequence[Scene]) -> None:
        """Refuse to give one year to imagery that seems to be of several, as a wildcard can."""
        changes_year = any(correction.changes_year for correction in self._corrections)
        on_grid: dict[object, Scene] = {}
        tagged = next((scene for scene in scenes if scene.tagged_year), None)
        for scene in scenes if self.new or changes_year else ():
            grid = scene.crs, scene.transform, scene.width, scene.height
            other = on_grid.setdefault(grid, scene)
            why = None
            if tagged and scene.tagged_year not in (None, tagged.tagged_year):
                other = tagged
                why = f"are tagged as {tagged.tagged_year} and {scene.tagged_year}"
            elif self._index.row_for(scene) is not self._index.row_for(other):
                why = "are different images of the same area"
            if why:
                raise ImageryError(
                    f"{other.name} and {scene.name} {why}, and --year would date both to "
                    f"{self._reading.year}. Add each with its own year, in a separate command."
                )

    def _added_from_same_files(self, given: SceneRow) -> SceneRow | None:
        """Return the scene that was added from these files, with other bands or other pixels."""
        for stored in self._by_path[min(_paths(given))]:
            if _bands(stored).isdisjoint(_bands(given)):
                continue
            required = required_likeness(self._workspace.store, stored)
            for file in stored.files:
                if file["path"] not in _paths(given):
                    continue
                location = locate(file["path"], self._workspace.root)
                found = likeness(self._workspace, stored, file, location)
                if found < (Likeness.OTHER_PIXELS if self._correct else required):
                    raise changed_error(location, stored, found)
                if found < Likeness.SAME:
                    self._rewritten.add(stored.id)
            if set(_paths(stored)) == set(_paths(given)):
                if _paths(stored) != _paths(given):  # its windows are given the other way round
                    self._rewritten.add(stored.id)
                return stored
        return None

    def _compare(self, stored: SceneRow, given: SceneRow) -> None:
        if stored.retain != given.retain:
            raise ImageryError(
                f"{given.files[0]['path']} was added {'with' if stored.retain else 'without'} "
                "--retain, and cannot be both the new region and the old. Give other imagery."
            )
        changes_year = self._reading.year not in (None, stored.year)
        is_intended = self._reading.has_overrides or self._correct or stored.id in self._rewritten
        changes_reading = is_intended and scene_digest(given) != scene_digest(stored)
        if changes_year or changes_reading:
            self._corrections.append(Correction(stored, given, changes_year, changes_reading))

    def _require_correct_option(self, correction: Correction) -> None:
        stored = correction.stored
        only_corrects = not self.new and len(self._corrections) == len(self.known)
        is_harmless = not (correction.changes_year and stored.year) and not (
            correction.changes_reading and was_sent_or_labelled(self._workspace.store, stored)
        )
        if self._correct or (only_corrects and is_harmless):
            return
        old, new = (
            scene_of(s, self._workspace.root).description for s in (stored, correction.given)
        )
        difference = f"and was read differently ({old}) from how it would be now ({new})"
        if correction.changes_year:
            was = f"as {stored.year}" if stored.year else "without a year"
            difference = f"{was}, and is now given as {correction.given.year}"
        raise ImageryError(
            f"{correction.given.files[0]['path']} was added before, {difference}. Leave it out to "
            "keep it as it is, or add it again with --correct to change it."
        )

    def _apply(self, correction: Correction) -> None:
        store = self._workspace.store
        stored, given = correction.stored, correction.given
        stored.year = self._reading.year or stored.year
        if correction.changes_reading:
            replace_files(stored, given.files)
            for name in ("gains", "offsets", "nodata", "reflectance"):
                setattr(stored, name, getattr(given, name))
        forget_measurements(store, stored)
        ids = store.chips.of_scene(stored.id)
        labelled = len(store.labels.chips().intersection(ids))
        effects = f"Its {counted(len(ids), 'chip')} will be scored and measured again."
        if labelled:
            effects += f" The labels of {labelled} of them stay, and apply to the corrected scene."
        if labelled and correction.changes_reading and store.rounds.trained():
            effects += " The models were trained on the old version, so run `alearn finetune`."
        scene = scene_of(stored, self._workspace.root)
        log.info("%s is now read as %s. %s", scene.name, scene.description, effects)


def _paths(stored: SceneRow) -> list[str]:
    return [file["path"] for file in stored.files]


def _bands(stored: SceneRow) -> set[tuple[str, str, int]]:
    return {
        (file["path"], file.get("member", ""), band)
        for file in stored.files
        for band in file["bands"]
    }
