"""Writes the top of the report: whether the last round helped, and what to do next."""

from dataclasses import dataclass
from enum import Enum

from alearn.evaluation.results import Change
from alearn.evaluation.verdicts import HEADLINE_METRICS, Direction, direction
from alearn.report.summary import RoundSummary, Summary
from alearn.words import counted, duration

NO_FIELDS = 0.005  # An object F1 below this is shown as 0.00.


class Outcome(Enum):
    """The result of a round, as the end of the headline and the advice that follows from it."""

    BETTER = ("helped", "Make a map with `alearn predict`, or label more with `alearn select`.")
    WITHIN_NOISE = (
        "was within noise",
        "Label a larger batch, or more held-out chips (`alearn select --holdout`) to see smaller "
        "changes. If the next round shows no gain either, more labels of this kind will not help.",
    )
    TOO_FEW_BLOCKS = (
        "cannot be judged on so few held-out blocks",
        "Have held-out chips labelled in more places before you rely on these figures.",
    )
    MIXED = (
        "had mixed results",
        "Look at the worst chips below, and at any flagged labels, before another round.",
    )
    WORSE = (
        "made the model worse",
        "Correct any errors in this round's labels and the held-out ones, then run "
        "`alearn finetune` again.",
    )
    FINDS_NO_FIELD = (
        "made a model that gets no field right",
        "Look at the chips below. If the labels are right, label more or train for longer.",
    )
    REJECTED = (
        "was not kept",
        "Correct any errors in this round's labels, or lower the learning rate, then run "
        "`alearn finetune` again.",
    )
    FIRST_MODEL = ("made the first model", "Run `alearn select` to have it outline more chips.")
    NOT_MEASURED = (
        "was not measured",
        "Have held-out chips labelled with the next round: `alearn select --holdout 48`.",
    )


@dataclass(frozen=True)
class Answer:
    """The report's headline, and the `points` below it as sentences by topic."""

    headline: str
    points: dict[str, str]


def answer(summary: Summary) -> Answer:
    """Return the headline and the main points for the latest trained round."""
    the_map = {"The map": str(summary.evaluation.layer)} if summary.evaluation.layer else {}
    if not summary.rounds:
        step = "Choose chips to label: `alearn select`."
        if summary.open_round:
            step = f"Have round {summary.open_round} labelled, then run `alearn finetune`."
        return Answer("No round has been trained yet.", the_map | {"Next": step})
    round = summary.rounds[-1]
    outcome = _outcome(summary, round)
    verdict, step = outcome.value
    if round.accepted and _has_forgotten(summary, round):
        conjunction = "but" if outcome is Outcome.BETTER else "and"
        verdict += f", {conjunction} the model is clearly worse in the old region"
        step += " To forget less of the old region, merge again: `alearn finetune --scale 0.5`."
    if summary.open_round:
        step = f"Round {summary.open_round} is open. Have it labelled, then run `alearn finetune`."
    points = the_map | {
        "Result": _result(summary, round),
        "Cost": _cost(summary, round),
        "More labels": str(summary.forecast or ""),
        "Forgetting": _forgetting(summary, round),
        "Model": round.choice if round.accepted else None,
        "In use": _in_use(summary, round),
        "Note": " ".join(summary.evaluation.notes),
        "Next": step,
    }
    return Answer(f"Round {round.number} {verdict}.", {k: v for k, v in points.items() if v})


def _outcome(summary: Summary, round: RoundSummary) -> Outcome:
    result = summary.result(round.number, summary.main_set)
    if not round.accepted:
        return Outcome.REJECTED
    if result is None:
        return Outcome.NOT_MEASURED
    if result.object_f1 is not None and result.object_f1 < NO_FIELDS:
        return Outcome.FINDS_NO_FIELD
    if round.is_first_model:
        return Outcome.FIRST_MODEL
    # Each `Direction` has an outcome of the same name.
    return Outcome[direction(summary.changes(round.number, summary.main_set)).name]


def _has_forgotten(summary: Summary, round: RoundSummary) -> bool:
    """Compare with the base, so that small losses add up and recovered ones do not count."""
    changes = summary.forgetting(round.number) or summary.changes(round.number, "retain")
    return direction(changes) in (Direction.WORSE, Direction.MIXED)


def _result(summary: Summary, round: RoundSummary) -> str:
    figures = _figures(summary, round, summary.main_set)
    if figures is None:
        return "No held-out chip is labelled, so nothing shows whether the model is better."
    if summary.main_set == "val":
        figures += " These chips were also used to choose the model, so the figures are optimistic."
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
    added = counted(round.new_chips, "training chip")
    patched = counted(round.patches, "chip")
    patches = f" Only a patch was labelled on {patched}." if round.patches else ""
    return f"The round added {added}, for a total of {round.chips}.{patches}{time}"


def _forgetting(summary: Summary, round: RoundSummary) -> str:
    figures = _figures(summary, round, "retain")
    if figures is None and summary.rounds[0].is_first_model:
        return ""  # a model that started from ImageNet weights has no old region
    base = summary.result(0, "retain")
    now = summary.result(round.number, "retain")
    if figures is None or base is None or now is None:
        return _agreement(summary, round) or (
            "Forgetting was not measured. To measure and limit it, add imagery of the base "
            "model's own region, with or without labels, using `alearn add --retain`."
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
        f"Against the base's predictions on {row.chips} unlabelled chips of the old region, "
        f"{' and '.join(parts)}. This measures agreement, and not accuracy."
    )


def _in_use(summary: Summary, round: RoundSummary) -> str:
    """Name the model in use, if it is not the one that the figures describe."""
    result = summary.result(round.number, summary.main_set)
    in_use = summary.evaluation.in_use
    if in_use is None or result is None or in_use == f"{result.round}:{result.model}":
        return ""
    return f"The model `{in_use}` is used for maps and for the next round."
