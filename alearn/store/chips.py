"""Queries on scenes and on the chips that they are cut into."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from sqlmodel import col, delete, func, insert, select, update

from alearn.states import FOR_MAP, Exclusion, LabelStatus, Split, Stratum
from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Label, Metric, Pick, SceneRow, TaskListing

ROWS_AT_ONCE = 50_000
UNUSED = col(ChipRow.exclusion).is_(None) & col(ChipRow.label_id).is_(None)


class SceneRows(Queries):
    """The stored scenes."""

    def all(self) -> list[SceneRow]:
        """Return every scene, in order of id."""
        return list(self._session.exec(select(SceneRow).order_by(col(SceneRow.id))))

    def get(self, id: int) -> SceneRow:
        """Return a scene that is known to exist."""
        return self._get(SceneRow, id)

    def add(self, scene: SceneRow) -> None:
        """Store a scene, which gives it its id."""
        self._session.add(scene)
        self._session.flush()

    def remove(self, scene: SceneRow) -> None:
        """Delete a scene with its chips. No label or round may depend on them."""
        chips = select(ChipRow.id).where(ChipRow.scene_id == scene.id)
        for table in (Metric, TaskListing):
            self._session.exec(delete(table).where(col(table.chip_id).in_(chips)))
        self._session.exec(delete(ChipRow).filter_by(scene_id=scene.id))
        self._session.delete(scene)


class ChipRows(Queries):
    """The stored chips: where each lies, its split, and whether it is excluded."""

    def count(self, split: Split | None = None) -> int:
        """Return the number of chips in a split, or in all splits."""
        query = select(func.count()).select_from(ChipRow)
        return self._session.exec(query.where(ChipRow.split == split) if split else query).one()

    def last_id(self) -> int:
        """Return the highest chip id, or 0 if there are no chips."""
        return self._session.exec(select(func.max(ChipRow.id))).one() or 0

    def get(self, id: int) -> ChipRow:
        """Return a chip that is known to exist."""
        return self._get(ChipRow, id)

    def find(self, id: int) -> ChipRow | None:
        """Return the chip with an id that a user gave, or None if there is none."""
        return self._session.get(ChipRow, id) if 0 <= id < 2**63 else None

    def add(self, rows: Iterable[dict[str, Any]]) -> None:
        """Insert chips in bulk, from the values of their columns."""
        remaining = iter(rows)
        while batch := list(islice(remaining, ROWS_AT_ONCE)):
            self._session.connection().execute(insert(ChipRow), batch)

    def columns(
        self, *names: str, ids: Iterable[int] | None = None, **equal: object
    ) -> Iterator[Sequence[Any]]:
        """Return some columns, in order of id, of the chips among `ids` that have these values."""
        query = select(*(getattr(ChipRow, name) for name in names)).filter_by(**equal)
        query = query.where(among(ChipRow.id, ids)).order_by(ChipRow.id)
        self._session.flush()
        return iter(self._session.connection().execute(query))

    def of_scene(self, scene_id: int) -> list[int]:
        """Return the ids of a scene's chips, in order."""
        return [id for (id,) in self.columns("id", scene_id=scene_id)]

    def at(self, scene_id: int) -> dict[tuple[int, int], int]:
        """Return the ids of a scene's chips by their row and column."""
        return {(r, c): id for id, r, c in self.columns("id", "row", "col", scene_id=scene_id)}

    def of_region(self, split: Split) -> list[int]:
        """Return the ids of a split's chips, labelled or not, without the retained ones."""
        return self._ids(ChipRow.split == split, ~col(SceneRow.retain))

    def available(self, split: Split) -> list[int]:
        """Return the ids of a split's chips that could be sent for labelling, in order."""
        sent = select(Pick.chip_id).where(~col(Pick.released))
        if split is not Split.TRAIN:  # a farm's chips must be as likely to be drawn as any other
            sent = sent.where(col(Pick.strategy).not_in(FOR_MAP))
        query = (
            select(func.json_group_array(ChipRow.id))  # a million rows take seconds to fetch
            .join(SceneRow)
            .where(ChipRow.split == split, ~col(SceneRow.retain), col(ChipRow.id).not_in(sent))
            .where(UNUSED)
        )
        return sorted(json.loads(self._session.exec(query).one()))

    def unfinished(self) -> list[int]:
        """Return the usable training chips with a labelled part, whose rest was not sent."""
        sent = select(Pick.chip_id).where(~col(Pick.released), col(Pick.patch).is_(None))
        query = (
            select(ChipRow.id)
            .join(Label, col(Label.id) == ChipRow.label_id)
            .where(col(Label.patch).is_not(None) | col(Label.part).is_not(None))
            .where(Label.status == LabelStatus.LABELLED)
            .where(ChipRow.split == Split.TRAIN, col(ChipRow.exclusion).is_(None))
            .where(col(ChipRow.id).not_in(sent), col(ChipRow.label_id).is_not(None))
        )
        return list(self._session.exec(query))

    def bare_retained(self, split: Split) -> list[int]:
        """Return the ids of a split's retained chips that have no label and are not excluded."""
        return self._ids(ChipRow.split == split, col(SceneRow.retain), UNUSED)

    def sample_of_region(self, most: int) -> list[tuple[float, float, Split]]:
        """Return the centres and splits of an even sample of the chips that are not retained."""
        step = self.count() // most + 1
        query: Any = select(ChipRow.x, ChipRow.y, ChipRow.split).join(SceneRow)
        query = query.where(~col(SceneRow.retain), col(ChipRow.id) % step == 0)
        return list(self._session.exec(query))

    def exclude(self, ids: Iterable[int], reason: Exclusion) -> None:
        """Exclude chips from labelling, training and measuring."""
        self._update(among(ChipRow.id, ids), exclusion=reason)

    def exclude_if_unused(self, ids: Iterable[int], reason: Exclusion) -> None:
        """Exclude those of the chips that have no label and are not excluded already."""
        if listed := list(ids):
            self._update(among(ChipRow.id, listed) & UNUSED, exclusion=reason)

    def include_again(self, reason: Exclusion, scene_id: int | None = None) -> None:
        """Undo the exclusions that were made for one reason, in one scene or in all."""
        chosen = col(ChipRow.exclusion) == reason
        if scene_id is not None:
            chosen &= col(ChipRow.scene_id) == scene_id
        self._update(chosen, exclusion=None)

    def set_split(self, ids: Iterable[int], split: Split) -> None:
        """Move chips to a split."""
        self._update(among(ChipRow.id, ids), split=split)

    def set_drawn(self, ids: Iterable[int]) -> None:
        """Record that held-out chips were drawn at random for labelling."""
        self._update(among(ChipRow.id, ids), drawn=True)

    def set_stratum(self, ids: Iterable[int], stratum: Stratum) -> None:
        """Record the stratum of chips. `ANY` does not replace one that came from land cover."""
        chosen = among(ChipRow.id, ids)
        if stratum is Stratum.ANY:
            chosen &= col(ChipRow.stratum).is_(None)
        self._update(chosen, stratum=stratum)

    def counts_by_scene(self) -> dict[int, int]:
        """Return how many chips each scene is cut into, without those that lack imagery."""
        query = select(ChipRow.scene_id, func.count()).group_by(col(ChipRow.scene_id))
        for reason in (Exclusion.MISSING_IMAGERY, Exclusion.EDGE):
            query = query.where(col(ChipRow.exclusion).is_distinct_from(reason))
        return dict(self._session.exec(query).all())

    def _ids(self, *conditions: Any) -> list[int]:
        query = select(ChipRow.id).join(SceneRow).where(*conditions)
        return list(self._session.exec(query.order_by(col(ChipRow.id))))

    def _update(self, chosen: Any, **values: object) -> None:
        statement = update(ChipRow).where(chosen).values(**values)
        self._session.exec(statement.execution_options(synchronize_session="fetch"))
