"""The settings of a workspace, which are stored in `alearn.toml`."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from alearn.errors import WorkspaceError
from alearn.words import ambiguous_number

Share = Annotated[float, Field(ge=0, le=1)]
OneOrSeveral = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
LossName = Literal["cross-entropy", "log-cosh-dice", "tversky"]
AugmentationName = Literal["flips", "turns", "window-swap", "brightness", "angle", "scale"]
SYNONYMS = {"rotation": "angle", "resize": "scale"}
Augmentation = Annotated[AugmentationName, BeforeValidator(lambda n: SYNONYMS.get(str(n), n))]
Losses = Annotated[list[LossName], OneOrSeveral]


class Section(BaseModel):
    """A table of `alearn.toml`, which rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PerClass(Section):
    """A number from 0 to 1 for each of the model's classes."""

    background: Share = 0.5
    interior: Share = 0.5
    boundary: Share = 0.5

    def values(self) -> list[float]:
        """Return the numbers in the order of the model's classes."""
        return [self.background, self.interior, self.boundary]


class ClassWeights(PerClass):
    """The weight of each class in the loss."""

    background: Share = 0.15
    interior: Share = 0.25
    boundary: Share = 0.6

    @model_validator(mode="after")
    def _require_some_weight(self) -> Self:
        if not any(self.values()):
            raise ValueError("at least one class needs a weight above 0")
        return self


class LandCoverSettings(Section):
    """The table `[landcover]`."""

    path: Annotated[list[str], OneOrSeveral] = []
    year: int | None = None
    agriculture: list[int] = Field(min_length=1)
    mask_predictions: bool = False


class TrainingSettings(Section):
    """The table `[training]`. Those that are None depend on the base, the labels or the device."""

    loss: Losses = Field(default=["cross-entropy", "tversky"], min_length=1)
    class_weights: ClassWeights = ClassWeights()
    false_positives: PerClass = PerClass()
    false_negatives: PerClass = PerClass()
    augment: list[Augmentation] = ["flips", "turns", "window-swap", "brightness"]
    epochs: int | None = Field(default=None, ge=1)
    learning_rate: float | None = Field(default=None, gt=0)
    crop: int | None = Field(default=None, ge=32, multiple_of=32)
    batch_size: int | None = Field(default=None, ge=2)
    replay: float = Field(default=0.5, ge=0, lt=1)


class AnnotationSettings(Section):
    """The table `[annotation]`."""

    language: Literal["en", "es", "pt"] = "en"
    instructions: str | None = None
    layout: Literal["switch", "plain"] = "switch"
    double_share: Share = 0.0
    check_share: Share = 0.0


class ModelSettings(Section):
    """The table `[model]`, which `init` fixes because chips, masks and checkpoints depend on it."""

    base: str
    chip_size: int = Field(default=256, gt=0)
    upsample: int = Field(default=1, ge=1, le=4)
    boundary_width: float = Field(default=1.0, ge=1, le=8)


class Settings(Section):
    """The whole of `alearn.toml`."""

    name: str
    note: str = ""
    zones: str | None = None
    min_field_area: float = Field(default=4000.0, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    model: ModelSettings
    landcover: LandCoverSettings
    training: TrainingSettings = TrainingSettings()
    annotation: AnnotationSettings = AnnotationSettings()

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the settings in a file."""
        try:
            text = path.read_text(encoding="utf-8-sig")
            values = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise WorkspaceError(
                f"{path} is not valid TOML in UTF-8: {error}. Correct it. Put a Windows path in "
                "'single quotes'."
            ) from error
        typed = re.search(r"(?m)^\s*min_field_area\s*=\s*['\"]?([\d.]+)", text)
        if typed and (doubt := ambiguous_number(typed[1])):
            raise WorkspaceError(f"Correct {path}: in min_field_area, {doubt}.")
        return cls.validated(values, f"Correct {path}")

    @classmethod
    def validated(cls, values: dict[str, Any], next_step: str) -> Self:
        """Return the settings, or raise an error that gives `next_step` and lists the mistakes."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(_explain(e["loc"], e["type"], e["msg"]) for e in error.errors())
            raise WorkspaceError(f"{next_step}: {problems}.") from error


def _explain(location: tuple[int | str, ...], kind: str, message: str) -> str:
    key = ".".join(part for part in location if isinstance(part, str))
    if kind != "extra_forbidden":
        return f"{key}: {message[0].lower()}{message[1:]}"
    known = {name.rpartition(".")[2]: name for name in _keys(Settings)}
    close = difflib.get_close_matches(str(location[-1]), known, n=1)
    return f"there is no setting {key}" + (f" (did you mean {known[close[0]]}?)" if close else "")


def _keys(section: type[Section]) -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            keys += [f"{name}.{key}" for key in _keys(field.annotation)]
    return keys
