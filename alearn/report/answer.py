"""The few sentences that open the report."""

from dataclasses import dataclass
from enum import Enum

from alearn.evaluation.verdicts import HEADLINE_METRICS, Direction, direction
from alearn.report.summary import RoundSummary, Summary
from alearn.results import Change
from alearn.words import duration

NO_FIELDS = 0.005
"""An object F1 below this is shown as 0.00."""


class Outcome(Enum):
    """What a round did, in the words of the headline, and what to do about it."""

    HELPED = ("helped", "Map with `alearn predict`, or go on with `alearn select`.")
    WITHIN_NOISE = (
        "was within noise",
        "Label a larger batch, or more held-out chips (`alearn select --holdout`) to see smaller "
        "changes. If the next round is flat too, more such labels will not help.",
    )
    TOO_FEW_BLOCKS = (
        "cannot be judged on so few held-out blocks",
        "Have held-out chips labelled in more places before you judge by these figures.",
    )
    MIXED = (
        "had mixed results",
        "Look at the worst chips below, and at any flagged labels, before another round.",
    )
    WORSE = (
        "made the model worse",
        "Check this round's labels, and the held-out ones. Correct them, and run `alearn finetune` "
        "again.",
    )
    FINDS_NO_FIELD = (
        "made a model that gets no field right",
        "Look at the chips below. If the labels are right, label more or train for more minutes.",
    )
    REJECTED = (
        "was not kept",
        "Check this round's labels. Correct them, or lower the learning rate, and run `alearn "
        "finetune` again.",
    )
    FIRST_MODEL = (
        "made the first model",
        "Choose more chips, which it will outline: `alearn select`.",
    )
    NOT_MEASURED = (
        "was not measured",
        "Have held-out chips labelled with the next round: `alearn select --holdout 48`.",
    )


@dataclass(frozen=True)
class Answer:
    """`points` are sentences by topic."""

    headline: str
    points: dict[str, str]


def answer(summary: Summary) -> Answer:
    if not summary.rounds:
        step = "Choose chips to label: `alearn select`."
        if summary.open_round:
            step = f"Have round {summary.open_round} labelled, then run `alearn finetune`."
        return Answer("No round has been trained yet.", {"Next": step})
    round = summary.rounds[-1]
    outcome = _outcome(summary, round)
    verdict, step = outcome.value
    if round.accepted and _has_forgotten(summary, round):
        joint = "but" if outcome is Outcome.HELPED else "and"
        verdict += f", {joint} the model has clearly lost ground in the old region"
        step += " To keep more of the old region, merge again: `alearn finetune --scale 0.5`."
    if summary.open_round:
        step = f"Round {summary.open_round} is open. Have it labelled, then run `alearn finetune`."
    points = {
        "Result": _result(summary, round),
        "Cost": _cost(summary, round),
        "More labels": str(summary.forecast or ""),
        "Forgetting": _forgetting(summary, round),
        "Model": round.choice if round.accepted else None,
        "In use": _in_use(summary, round),
        "Note": " ".join(summary.evaluation.notes),
        "Next": step,
    }
    said = {topic: sentence for topic, sentence in points.items() if sentence}
    return Answer(f"Round {round.number} {verdict}.", said)


def _outcome(summary: Summary, round: RoundSummary) -> Outcome:
    result = summary.result(round.number, summary.judged_on)
    if not round.accepted:
        return Outcome.REJECTED
    if result is None:
        return Outcome.NOT_MEASURED
    if result.object_f1 is not None and result.object_f1 < NO_FIELDS:
        return Outcome.FINDS_NO_FIELD
    if round.is_first_model:
        return Outcome.FIRST_MODEL
    return {
        Direction.BETTER: Outcome.HELPED,
        Direction.WORSE: Outcome.WORSE,
        Direction.MIXED: Outcome.MIXED,
        Direction.WITHIN_NOISE: Outcome.WITHIN_NOISE,
        Direction.TOO_FEW_BLOCKS: Outcome.TOO_FEW_BLOCKS,
    }[direction(summary.changes(round.number, summary.judged_on))]


def _has_forgotten(summary: Summary, round: RoundSummary) -> bool:
    """Since the base, so that many small losses add up, and a loss made good again is none."""
    changes = summary.since_the_base(round.number) or summary.changes(round.number, "retain")
    return direction(changes) in (Direction.WORSE, Direction.MIXED)


def _result(summary: Summary, round: RoundSummary) -> str:
    figures = _figures(summary, round, summary.judged_on)
    if figures is None:
        return "No held-out chip is labelled, so nothing shows whether the model is better."
    if summary.judged_on == "val":
        figures += " These chips also chose the model, so the figures flatter it."
    if not round.accepted:
        figures += " It was clearly worse on val, so it did not replace the earlier model."
    return figures


def _figures(summary: Summary, round: RoundSummary, set: str | None) -> str | None:
    row = summary.result(round.number, set)
    if row is None:
        return None
    parts = [
        _figure(name, getattr(row, metric), summary.change(round.number, set, metric))
        for metric, name in HEADLINE_METRICS.items()
    ]
    where = "chips of the old region" if set == "retain" else f"{set} chips"
    return f"On {row.chips} {where}, {' and '.join(parts)}."


def _figure(name: str, value: float | None, change: Change | None) -> str:
    if value is None:
        return f"{name} is undefined"
    if change is None:
        return f"{name} is {value:.2f}"
    spread = "too few blocks to tell it from noise"
    if change.interval and change.p_value is not None:
        spread = "95% interval of the change {:+.2f} to {:+.2f}".format(*change.interval)
        spread += ": within noise" if change.within_noise else ""
    return f"{name} went from {value - change.change:.2f} to {value:.2f} ({spread})"


def _cost(summary: Summary, round: RoundSummary) -> str:
    seconds = sum(review.seconds for review in summary.reviews if review.round == round.number)
    time = ""
    if seconds:
        time = f" Annotators spent {duration(seconds)} on the round."
    elif round.minutes:
        time = f" The round was not timed, and is estimated at {duration(60 * round.minutes)}."
    patches = f" On {round.patches} of this round's, only a patch." if round.patches else ""
    return f"{round.new_chips} newly labelled training chips, {round.chips} in all.{patches}{time}"


def _forgetting(summary: Summary, round: RoundSummary) -> str:
    figures = _figures(summary, round, "retain")
    if figures is None and summary.rounds[0].is_first_model:
        return ""  # a start from ImageNet weights has no region to forget
    base = summary.result(0, "retain")
    now = summary.result(round.number, "retain")
    if figures is None or base is None or now is None:
        return _agreement(summary, round) or (
            "Forgetting was not measured. To measure and limit it, add imagery of the base "
            "model's own region, with labels or without, by `alearn add --retain`."
        )
    if base.pixel_iou and now.pixel_iou is not None:
        figures += f" The model keeps {now.pixel_iou / base.pixel_iou:.0%} of the base's IoU there"
        if base.object_f1 and now.object_f1 is not None:
            figures += f", and {now.object_f1 / base.object_f1:.0%} of its F1"
        figures += "."
    return figures


def _agreement(summary: Summary, round: RoundSummary) -> str | None:
    row = summary.result(round.number, "agreement")
    if row is None:
        return None
    parts = [_figure(name, getattr(row, metric), None) for metric, name in HEADLINE_METRICS.items()]
    return (
        f"Against the base's own predictions on {row.chips} unlabelled chips of the old region, "
        f"{' and '.join(parts)}. This measures agreement, and not accuracy."
    )


def _in_use(summary: Summary, round: RoundSummary) -> str:
    """Said only where it is not the model that the figures above describe."""
    result = summary.result(round.number, summary.judged_on)
    in_use = summary.evaluation.in_use
    if in_use is None or result is None or in_use == f"{result.round}:{result.model}":
        return ""
    return f"Maps and the next round come from the model `{in_use}`."
