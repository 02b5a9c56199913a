"""The contact sheet: what a round would ask annotators to trace, and why."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from alearn.chips.chip import UNKNOWN
from alearn.files import write_text
from alearn.labels.views import render, to_png
from alearn.progress import track
from alearn.report.charts import data_uri
from alearn.report.gallery import LEGEND, PALETTE
from alearn.report.rendering import render_page
from alearn.store.chips import Chips
from alearn.store.models import predictor_of
from strategies import STRATEGIES, Choice

MAX_SHOWN = 60


def write_sheet(chips: Chips, choices: Sequence[Choice], path: Path) -> None:
    model = chips.store.current_model()
    predictor = predictor_of(chips.store, model) if model else None
    exhibits = []
    for choice in track(choices[:MAX_SHOWN], "Drawing the sheet"):
        chip = chips.read(choice.id, landcover=True)
        pictures = {"window A": render(chip, "a"), "window B": render(chip, "b")}
        if predictor:
            (prediction,) = predictor.predict([chip])
            pictures["prediction"] = PALETTE[prediction.classes()]
        if chip.agriculture is not None:
            pictures["land cover"] = PALETTE[
                np.nan_to_num(chip.agriculture, nan=UNKNOWN).astype(int)
            ]
        uris = {name: data_uri(to_png(picture)) for name, picture in pictures.items()}
        exhibits.append((choice, STRATEGIES[choice.strategy].reason, uris))
    page = render_page(
        "sheet.html", chips.store.settings, exhibits=exhibits, total=len(choices), legend=LEGEND
    )
    write_text(path, page)
