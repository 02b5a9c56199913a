"""Writes the top of the report: how good the map is, and what to do next."""

from dataclasses import dataclass

from alearn.evaluation.results import Row
from alearn.report.last_round import LastRound, Outcome, has_forgotten
from alearn.report.summary import Summary
from alearn.words import counted, percent


@dataclass(frozen=True)
class Answer:
    """The report's headline, the `points` below it, and further `details`, as text by topic."""

    headline: str
    points: dict[str, str]
    details: dict[str, str]


def answer(summary: Summary) -> Answer:
    """Return what the report says in words."""
    last = LastRound(summary, summary.rounds[-1]) if summary.rounds else None
    points = {
        "Your map": _the_map(summary),
        "Do next": _next_step(summary, last),
        "Last training": f"{last.verdict} {last.evidence}"
        if last
        else "No round has been trained yet.",
        "More training": str(summary.forecast or ""),
    }
    details = {
        "Cost": last.cost if last else "",
        "Forgetting": last.forgetting if last else "",
        "Limits": " ".join(summary.evaluation.notes),
    }
    shown = ({topic: text for topic, text in each.items() if text} for each in (points, details))
    return Answer(_headline(summary), *shown)


def _headline(summary: Summary) -> str:
    name, row = summary.evaluation.in_use, summary.in_use
    if name is None:
        return "There is no model yet, and so no map."
    if row is None or row.object_recall is None:
        return f"The model in use, {name}, has not been measured."
    return f"The model in use, {name}, finds {_of_ten(row.object_recall)} fields."


def _of_ten(share: float) -> str:
    if 0 < share < 0.05:
        return "fewer than 1 of 10"
    return "nearly all" if 0.95 <= share < 1 else f"{share * 10:.0f} of 10"


def _the_map(summary: Summary) -> str:
    row, layer = summary.in_use, summary.evaluation.layer
    if row is None:
        return "No held-out chip is labelled, so nothing shows how good it is."
    sentences = []
    if layer:
        spread = (
            " (95% interval: {:.0%} to {:.0%})".format(*layer.interval) if layer.interval else ""
        )
        sentences.append(
            f"{layer.right_farmland:.0%} of the farmland lies in right fields{spread}, counting "
            f"the {percent(layer.checked)} that is checked by people."
        )
    if row.object_precision is not None:
        sentences.append(
            f"Of the fields that the model draws, {row.object_precision:.0%} are right."
        )
    return " ".join([*sentences, _basis(row)])


def _basis(row: Row) -> str:
    basis = f"This was measured on {counted(row.chips, f'{row.set} chip')}"
    return basis + (
        ", which also chose the model, so it is optimistic." if row.set == "val" else "."
    )


def _next_step(summary: Summary, last: LastRound | None) -> str:
    if summary.open_round and summary.waiting:
        return f"Have round {summary.open_round} labelled, then run `alearn finetune`."
    if summary.open_round:
        return (
            f"Train on round {summary.open_round}, which is labelled: `alearn finetune`. Its "
            "fields are in the map already."
        )
    if last and (repair := _repair(summary, last)):
        return repair
    if summary.evaluation.in_use and summary.in_use is None:
        return summary.to_hold_out_more
    forecast = summary.forecast
    if forecast and forecast.verdict == "no chips left":
        return "Write the map with `alearn predict`. There is nothing left to label."
    gain = forecast and (forecast.by_checking or next(iter(forecast.gains), None))
    hours = f"--hours {gain.hours if gain else 10:g}"
    if forecast and forecast.verdict == "not worth it" and gain and gain.high < 0.005:
        return "Write the map with `alearn predict`. Another round would hardly change it."
    if forecast and forecast.favours_checking:
        return (
            "Have the map's likeliest errors corrected, which gains more than training: "
            f"`alearn select --strategy errors {hours}`."
        )
    return f"Have more chips labelled to train on: `alearn select {hours}`."


def _repair(summary: Summary, last: LastRound) -> str | None:
    """Return how to undo the harm of the last round, unless its model is no longer in use."""
    round = last.round
    if last.outcome is Outcome.REJECTED:
        return (
            f"Correct any errors in round {round.number}'s labels, or lower the learning rate, "
            "then run `alearn finetune` again."
        )
    if not last.is_in_use:
        return None
    if last.outcome is Outcome.FINDS_NO_FIELD:
        return "Look at the chips below. If the labels are right, label more or train for longer."
    if last.outcome is Outcome.WORSE:
        return (
            f"Go back to the earlier model with `alearn use {round.followed}`, and look for errors "
            f"in round {round.number}'s labels."
        )
    if has_forgotten(summary, round):
        scale = (round.scale or 1) / 2 if round.result == "merged" else 0.5
        return (
            f"To forget less of the old region, merge again: `alearn finetune --scale {scale:g}`."
        )
    return None
