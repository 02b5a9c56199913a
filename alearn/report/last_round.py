"""Says in words what the last round did. Its verdict follows from the intervals that it gives."""

from dataclasses import dataclass
from enum import Enum

from alearn.evaluation.results import Change
from alearn.evaluation.verdicts import HEADLINE_METRICS, Direction, direction
from alearn.report.summary import RoundSummary, Summary
from alearn.words import counted, duration, signed

NO_FIELDS = 0.005  # An object F1 below this is shown as 0.00.


class Outcome(Enum):
    """The result of a round, as the end of a sentence. Each `Direction` has one of its name."""

    BETTER = "helped"
    PERHAPS_BETTER = "may have helped"
    WITHIN_NOISE = "was within noise"
    TOO_FEW_BLOCKS = "cannot be judged on so few held-out blocks"
    MIXED = "had mixed results"
    PERHAPS_WORSE = "may have made the model worse"
    WORSE = "made the model worse"
    FINDS_NO_FIELD = "made a model that gets no field right"
    REJECTED = "was not kept"
    FIRST_MODEL = "made the first model"
    NOT_MEASURED = "was not measured"


@dataclass(frozen=True)
class LastRound:
    """The sentences about the latest trained round."""

    summary: Summary
    round: RoundSummary

    @property
    def outcome(self) -> Outcome:
        """The round's result."""
        result = self.summary.result(self.round.number, self.summary.main_set)
        if not self.round.accepted:
            return Outcome.REJECTED
        if result is None:
            return Outcome.NOT_MEASURED
        if result.object_f1 is not None and result.object_f1 < NO_FIELDS:
            return Outcome.FINDS_NO_FIELD
        if self.round.is_first_model:
            return Outcome.FIRST_MODEL
        return Outcome[direction(self._changes).name]

    @property
    def is_in_use(self) -> bool:
        """Whether the model that the round ended with is the one in use."""
        return self.summary.evaluation.in_use == f"{self.round.number}:{self.round.result}"

    @property
    def verdict(self) -> str:
        """A sentence that says whether the round helped."""
        verdict = f"Round {self.round.number} {self.outcome.value}"
        if self.round.accepted and has_forgotten(self.summary, self.round):
            is_gain = self.outcome in (Outcome.BETTER, Outcome.PERHAPS_BETTER)
            verdict += (
                f", {'but' if is_gain else 'and'} its model is clearly worse in the old region"
            )
        return f"{verdict}."

    @property
    def evidence(self) -> str:
        """The changes that the verdict rests on: those beyond noise, or else all."""
        if not self.round.accepted:
            return "Its model was clearly worse on the val chips."
        clear = [change for change in self._changes if not change.within_noise]
        sentences = [_describe(change) for change in clear or self._changes]
        if not self.is_in_use and self.summary.evaluation.in_use:
            sentences.append("Its model is not the one in use.")
        return " ".join(sentences)

    @property
    def cost(self) -> str:
        """The chips and the hours that the round took."""
        round = self.round
        seconds = sum(each.seconds for each in self.summary.reviews if each.round == round.number)
        time = ""
        if seconds:
            time = f" Annotators spent {duration(seconds)} on it."
        elif round.minutes:
            time = f" It was not timed, and is estimated at {duration(60 * round.minutes)}."
        added = counted(round.new_chips, "training chip")
        patched = counted(round.patches, "chip")
        patches = f" Only a patch was labelled on {patched}." if round.patches else ""
        return f"Round {round.number} added {added}, for a total of {round.chips}.{patches}{time}"

    @property
    def forgetting(self) -> str:
        """How the model in use compares with the base in the base's own region."""
        summary = self.summary
        if summary.rounds[0].is_first_model or summary.evaluation.in_use == "0:base":
            return ""  # a model that started from ImageNet weights has no old region
        rows = {(row.set, f"{row.round}:{row.model}"): row for row in summary.evaluation.rows}
        name = summary.evaluation.in_use or ""
        base, now = rows.get(("retain", "0:base")), rows.get(("retain", name))
        if base and now:
            figures = " and ".join(
                f"{title} {_went(getattr(base, metric), getattr(now, metric))}"
                for metric, title in HEADLINE_METRICS.items()
            )
            return f"From the base to {name}, {figures} on {now.chips} chips of the old region."
        if now := rows.get(("agreement", name)):
            figures = " and ".join(
                f"{title} is {_number(getattr(now, metric))}"
                for metric, title in HEADLINE_METRICS.items()
            )
            return (
                f"Against the base's predictions on {now.chips} unlabelled chips of the old "
                f"region, {figures}. This measures agreement, and not accuracy."
            )
        return (
            "Forgetting was not measured. To measure and limit it, add imagery of the base "
            "model's own region, with or without labels, using `alearn add --retain`."
        )

    @property
    def _changes(self) -> list[Change]:
        changes = self.summary.changes(self.round.number, self.summary.main_set)
        return [change for change in changes if change.metric in HEADLINE_METRICS]


def has_forgotten(summary: Summary, round: RoundSummary) -> bool:
    """Compare with the base, so that small losses add up and recovered ones do not count."""
    changes = summary.forgetting(round.number) or summary.changes(round.number, "retain")
    return direction(changes) in (Direction.WORSE, Direction.MIXED)


def _describe(change: Change) -> str:
    name = HEADLINE_METRICS[change.metric]
    spread = ""
    if change.interval and change.p_value is not None:
        spread = " (95% interval: {} to {})".format(*map(signed, change.interval))
    return f"{name[0].upper()}{name[1:]} changed by {signed(change.change)}{spread}."


def _went(before: float | None, after: float | None) -> str:
    start, end = _number(before), _number(after)
    return f"stayed at {end}" if start == end else f"went from {start} to {end}"


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
