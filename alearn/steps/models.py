"""Lists the models with their lineage and figures."""

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.evaluation import evaluate_models
from alearn.campaign.models import distinct_models, fault_of, shown_as
from alearn.campaign.sets import LabelledSets
from alearn.results import Evaluation, ModelInfo, ModelList
from alearn.states import ModelKind, RoundState
from alearn.store.tables import Model


def list_models(campaign: Campaign) -> ModelList:
    evaluation = evaluate_models(LabelledSets(Chips(campaign)))
    models = [_describe(campaign, model, evaluation) for model in distinct_models(campaign.store)]
    return ModelList(models, evaluation.in_use, evaluation.notes)


def _describe(campaign: Campaign, model: Model, evaluation: Evaluation) -> ModelInfo:
    store = campaign.store
    round = store.rounds.get(model.round) if model.round else None
    training = round.training if round else None
    return ModelInfo(
        name=model.name,
        round=model.round,
        kind=model.kind.value,
        path=campaign.root / model.path,
        digest=model.digest,
        parents=[shown_as(store, store.models.named(name)).name for name in model.parents],
        chips=training["chips"] if training else None,
        labels=training["labels"] if training else None,
        scale=training["scale"] if training and model.kind is ModelKind.MERGED else None,
        accepted=round is None or round.state is not RoundState.REJECTED,
        in_use=model.name == evaluation.in_use,
        fault=fault_of(campaign, model),
        figures=[
            row for row in evaluation.rows if (row.round, row.model) == (model.round, model.kind)
        ],
    )
