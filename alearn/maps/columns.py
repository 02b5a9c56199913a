"""Lists the columns of the field layers. Most are computed in `with_columns`."""

import geopandas as gpd
import numpy as np
import pandas as pd

from alearn.evaluation.reliability import Reliability
from alearn.imagery.landcover import ConfiguredLandCover
from alearn.maps.class_rasters import CODE_BANDS

CHECKED = "checked"
MODEL = "model"
"""The values of the column `source`."""
PREDICT_COLUMNS = ["confidence", "hectares", "probability", "year", "model", "landcover", "zone"]
PREDICT_COLUMNS += ["source", "checked_on"]
CHANGE_COLUMNS = ["confidence", "changed", "year", "change", "change_ha", "replaced", "hectares"]
CHANGE_COLUMNS += ["probability", "harvest_year", "model", "landcover", "source", "checked_on"]

IN_SHAPEFILES = {
    "metrics:area": "area_m2",
    "metrics:perimeter": "perim_m",
    "determination:method": "method",
    "probability": "prob",
    "harvest_year": "harvest",
}
"""The short names of columns in a shapefile, which allows only ten letters."""


def with_columns(
    fields: gpd.GeoDataFrame,
    model: str,
    reliability: Reliability | None,
    landcover: ConfiguredLandCover | None,
) -> gpd.GeoDataFrame:
    """Add the columns of every layer to fields with a `confidence`, `year`, `area` and `source`."""
    is_checked = (fields["source"] == CHECKED).to_numpy(bool)
    probability = np.where(is_checked, 1, np.nan)
    if reliability:
        features = fields.loc[~is_checked, ["confidence", "area"]].to_numpy().T
        probability[~is_checked] = reliability(*features)
    legend = landcover.legend if landcover else None
    covers = {}
    for column in fields.filter(CODE_BANDS):
        codes = fields[column].dropna().unique()
        names = {code: legend.describe([int(code)]) for code in codes if code and legend}
        covers[column] = fields[column].map(names).astype("string")
    if landcover and "landcover" in covers:
        years = fields["harvest_year" if "harvest_year" in fields else "year"]
        covers["landcover"] += _other_years(years, landcover)
    return fields.assign(
        hectares=(fields["area"] / 10_000).round(3),
        probability=probability,
        model=pd.array([None if checked else model for checked in is_checked], "string"),
        **covers,
    ).reset_index(drop=True)


def _other_years(years: pd.Series, landcover: ConfiguredLandCover) -> pd.Series:
    """Return the land cover's year in brackets, for each field that is of another year."""
    others = {year: landcover.year_for(int(year)) for year in years.dropna().unique()}
    notes = {year: f" ({other})" for year, other in others.items() if other not in (None, year)}
    return years.astype(object).map(notes).astype("string").fillna("")
