"""The few sentences that open the report."""

from dataclasses import dataclass

from alearn.report.story import Chapter, Story
from alearn.results import Change

HEADLINE_METRICS = {"pixel_iou": "pixel IoU", "object_f1": "object F1"}

ADVICE = {
    "helped": "The model is still learning, so another round is likely to pay: `alearn select`.",
    "was within noise": "Label a larger batch, or more held-out chips (`alearn select --holdout`) "
    "to see smaller changes. If the next round is flat too, more such labels will not help.",
    "had mixed results": "Look at the worst chips below, and at any flagged labels, before you "
    "pay for another round.",
    "made the model worse": "Check this round's labels, and the held-out ones, before you go on.",
    "was not kept": "Check this round's labels. Correct them, or lower the learning rate, and run "
    "`alearn finetune` again.",
    "made the first model": "Let it choose the next chips: `alearn select`.",
    "was not measured": "Have held-out chips labelled with the next round: `alearn select "
    "--holdout 60`.",
}


@dataclass(frozen=True)
class Answer:
    """`points` are sentences by topic."""

    headline: str
    points: dict[str, str]


def answer(story: Story) -> Answer:
    if not story.chapters:
        step = "Choose chips to label: `alearn select`."
        if story.open_round:
            step = f"Have round {story.open_round} labelled, then run `alearn finetune`."
        return Answer("No round has been trained yet.", {"Next": step})
    chapter = story.chapters[-1]
    verdict = _verdict(story, chapter)
    step = ADVICE[verdict]
    if story.open_round:
        step = f"Round {story.open_round} is open. Have it labelled, then run `alearn finetune`."
    points = {
        "Result": _result(story, chapter),
        "Cost": _cost(story, chapter),
        "Forgetting": _forgetting(story, chapter),
        "Next": step,
    }
    return Answer(f"Round {chapter.number} {verdict}.", points)


def _verdict(story: Story, chapter: Chapter) -> str:
    if not chapter.accepted:
        return "was not kept"
    if story.judged_on is None:
        return "was not measured"
    if chapter.number == story.base_round:
        return "made the first model"
    changes = [story.change(chapter.number, story.judged_on, name) for name in HEADLINE_METRICS]
    gains = {change.change > 0 for change in changes if change and not change.within_noise}
    if len(gains) == 1:
        return "helped" if gains.pop() else "made the model worse"
    return "had mixed results" if gains else "was within noise"


def _result(story: Story, chapter: Chapter) -> str:
    figures = _figures(story, chapter, story.judged_on)
    if figures is None:
        return "No held-out chip is labelled, so nothing shows whether the model is better."
    if story.judged_on == "val":
        figures += " These chips also chose the model, so the figures flatter it."
    if not chapter.accepted:
        figures += " It was clearly worse on val, so the earlier model stays in use."
    return figures


def _figures(story: Story, chapter: Chapter, set: str | None) -> str | None:
    row = story.result(chapter.number, set)
    if row is None:
        return None
    parts = [
        _figure(name, getattr(row, metric), story.change(chapter.number, set, metric))
        for metric, name in HEADLINE_METRICS.items()
    ]
    where = "chips of the old region" if set == "retain" else f"{set} chips"
    return f"On {row.chips} {where}, {' and '.join(parts)}."


def _figure(name: str, value: float | None, change: Change | None) -> str:
    if value is None:
        return f"{name} is undefined"
    if change is None:
        return f"{name} is {value:.2f}"
    spread = "too few chips for an interval"
    if change.interval:
        spread = "95% interval of the change {:+.2f} to {:+.2f}".format(*change.interval)
    noise = ": within noise" if change.within_noise else ""
    return f"{name} went from {value - change.change:.2f} to {value:.2f} ({spread}{noise})"


def _cost(story: Story, chapter: Chapter) -> str:
    seconds = sum(each.seconds for each in story.reviews if each.round == chapter.number)
    time = f" Annotators spent {duration(seconds)} on the round." if seconds else ""
    total = chapter.training["chips"]
    return f"{chapter.new_chips} newly labelled training chips, {total} in all.{time}"


def _forgetting(story: Story, chapter: Chapter) -> str:
    figures = _figures(story, chapter, "retain")
    base, now = story.result(0, "retain"), story.result(chapter.number, "retain")
    if figures is None or base is None or now is None:
        return (
            "Forgetting was not measured. To measure and limit it, add labelled chips from the "
            "base model's own region with `alearn add --retain`."
        )
    if base.pixel_iou and now.pixel_iou is not None:
        figures += f" The model keeps {now.pixel_iou / base.pixel_iou:.0%} of the base's IoU there."
    return figures


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 360 else f"{seconds / 60:.1f} minutes"
