"""Each model's counts on the held-out chips, computed again whenever a label changes."""

from sqlmodel import select

from alearn.evaluation.counts import Counts
from alearn.progress import track
from alearn.store.chips import Chips, Examples
from alearn.store.models import predictor_of
from alearn.store.store import digest
from alearn.store.tables import Metric, Model


def counts_of(chips: Chips, model: Model, examples: Examples) -> list[Counts]:
    """The counts of each example, in order."""
    session, protocol = chips.store.session, chips.protocol
    terms = protocol.min_field_area, protocol.masked and chips.landcover_key
    basis = {label.chip_id: digest(label.digest, terms) for label in examples.labels}
    stored = session.exec(select(Metric).where(Metric.model_digest == model.digest))
    counts = {m.chip_id: Counts(*m.counts) for m in stored if m.basis == basis.get(m.chip_id)}
    if stale := [index for index, id in enumerate(basis) if id not in counts]:
        work = (examples[index] for index in track(stale, f"Evaluating round {model.round}"))
        for example, classes in protocol.predictions(predictor_of(chips.store, model), work):
            id = example.chip.id
            counts[id] = protocol.count(example, classes)
            session.merge(
                Metric(model_digest=model.digest, chip_id=id, basis=basis[id], counts=[*counts[id]])
            )
        session.commit()
    return [counts[id] for id in basis]
