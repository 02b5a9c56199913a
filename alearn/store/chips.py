"""The chips: where each lies, its split, and whether it may be used."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from sqlmodel import col, func, insert, select, update

from alearn.states import Aside, LabelStatus, Split, Stratum
from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Label, Pick, Source

ROWS_AT_ONCE = 50_000


class ChipRows(Queries):
    def count(self, split: Split | None = None) -> int:
        query = select(func.count()).select_from(ChipRow)
        return self._session.exec(query.where(ChipRow.split == split) if split else query).one()

    def last_id(self) -> int:
        return self._session.exec(select(func.max(ChipRow.id))).one() or 0

    def get(self, id: int) -> ChipRow:
        return self._session.get_one(ChipRow, id)

    def find(self, id: int) -> ChipRow | None:
        return self._session.get(ChipRow, id) if 0 <= id < 2**63 else None

    def add(self, rows: Iterable[dict[str, Any]]) -> None:
        remaining = iter(rows)
        while batch := list(islice(remaining, ROWS_AT_ONCE)):
            self._session.connection().execute(insert(ChipRow), batch)

    def columns(
        self, *names: str, ids: Iterable[int] | None = None, **equal: object
    ) -> Iterator[Sequence[Any]]:
        """Some columns, in order of id, of the chips that are among `ids` and have these values."""
        query = select(*(getattr(ChipRow, name) for name in names)).filter_by(**equal)
        if ids is not None:
            query = query.where(among(ChipRow.id, ids))
        self._session.flush()
        return iter(self._session.connection().execute(query.order_by(ChipRow.id)))

    def of_source(self, source_id: int) -> list[int]:
        return [id for (id,) in self.columns("id", source_id=source_id)]

    def of_region(self, split: Split) -> list[int]:
        """The new region's chips of a split, labelled or not."""
        query = select(ChipRow.id).join(Source).where(ChipRow.split == split, ~col(Source.retain))
        return list(self._session.exec(query.order_by(col(ChipRow.id))))

    def available(self, split: Split) -> list[int]:
        """The chips of a split that could be sent for labelling, in order."""
        sent = select(Pick.chip_id).where(~col(Pick.released))
        query = (
            select(func.json_group_array(ChipRow.id))  # a million rows take seconds to fetch
            .join(Source)
            .where(ChipRow.split == split, ~col(Source.retain), col(ChipRow.id).not_in(sent))
            .where(col(ChipRow.aside).is_(None), col(ChipRow.label_id).is_(None))
        )
        return sorted(json.loads(self._session.exec(query).one()))

    def unfinished(self) -> list[int]:
        """The usable chips of which only a patch is traced, and whose rest nobody has been sent."""
        sent = select(Pick.chip_id).where(~col(Pick.released), col(Pick.patch).is_(None))
        query = (
            select(ChipRow.id)
            .join(Label, col(Label.id) == ChipRow.label_id)
            .where(col(Label.patch).is_not(None), Label.status == LabelStatus.LABELLED)
            .where(ChipRow.split == Split.TRAIN, col(ChipRow.aside).is_(None))
            .where(col(ChipRow.id).not_in(sent), col(ChipRow.label_id).is_not(None))
        )
        return list(self._session.exec(query))

    def bare_retained(self, split: Split) -> list[int]:
        """The usable chips of the base's own region that have no label."""
        query = select(ChipRow.id).join(Source).where(ChipRow.split == split, col(Source.retain))
        query = query.where(col(ChipRow.aside).is_(None), col(ChipRow.label_id).is_(None))
        return list(self._session.exec(query.order_by(col(ChipRow.id))))

    def sample_of_region(self, most: int) -> list[tuple[float, float, Split]]:
        """The centres and splits of the new region's chips, evenly thinned if they are many."""
        step = self.count() // most + 1
        query: Any = select(ChipRow.x, ChipRow.y, ChipRow.split).join(Source)
        query = query.where(~col(Source.retain), col(ChipRow.id) % step == 0)
        return list(self._session.exec(query))

    def set_aside(self, ids: Iterable[int], reason: Aside) -> None:
        self._update(among(ChipRow.id, ids), aside=reason)

    def set_aside_if_unused(self, ids: Iterable[int], reason: Aside) -> None:
        """As `set_aside`, but not chips that have a label, or are aside for another reason."""
        unused = col(ChipRow.label_id).is_(None) & col(ChipRow.aside).is_(None)
        if listed := list(ids):
            self._update(among(ChipRow.id, listed) & unused, aside=reason)

    def bring_back(self, reason: Aside, source_id: int | None = None) -> None:
        chosen = col(ChipRow.aside) == reason
        if source_id is not None:
            chosen &= col(ChipRow.source_id) == source_id
        self._update(chosen, aside=None)

    def set_split(self, ids: Iterable[int], split: Split) -> None:
        self._update(among(ChipRow.id, ids), split=split)

    def set_drawn(self, ids: Iterable[int]) -> None:
        self._update(among(ChipRow.id, ids), drawn=True)

    def set_stratum(self, ids: Iterable[int], stratum: Stratum) -> None:
        """What land cover has said of a chip is kept, where a draw without it says nothing."""
        chosen = among(ChipRow.id, ids)
        if stratum is Stratum.ANY:
            chosen &= col(ChipRow.stratum).is_(None)
        self._update(chosen, stratum=stratum)

    def counts_by_source(self) -> dict[int, int]:
        """Return how many chips each scene has, without those that lack imagery."""
        query = select(ChipRow.source_id, func.count()).group_by(col(ChipRow.source_id))
        has_imagery = col(ChipRow.aside).is_distinct_from(Aside.MISSING_IMAGERY)
        return dict(self._session.exec(query.where(has_imagery)).all())

    def _update(self, chosen: Any, **values: object) -> None:
        statement = update(ChipRow).where(chosen).values(**values)
        self._session.exec(statement.execution_options(synchronize_session="fetch"))
