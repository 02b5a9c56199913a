"""Lists of farms, as people save them."""

import pandas as pd
import pyogrio
import pytest
import shapely

from alearn import AlearnError
from alearn.farms.lists import Farms
from connectors.errors import VectorError
from connectors.geometry import DEGREES, EQUAL_AREA, reproject

IMAGERY = reproject(shapely.box(-47, -13, -45, -12), DEGREES, EQUAL_AREA)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "farms.csv").write_bytes(text.encode(encoding))
    return Farms.read(tmp_path / "farms.csv", IMAGERY)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name,lat,lon\nSão João,-12.5,-46.25\n", "utf-8"),
        ("Nome;Latitude;Longitude\r\nSão João;-12,5;-46,25\r\n;;\r\n", "cp1252"),
        ("sep=;\nCPF;Fazenda;LONG;LAT\n007;São João;-46,25;-12,5", "utf-8-sig"),
        ("Farm name\tLatitude (deg)\tLongitude (deg)\nSão João\t-12.5\t-46.25\n", "utf-16"),
        ('Suppliers, 2024\n\nname, y, x\r São João ,"-12,5","-46,25"', "utf-8"),
        ("name;lat;lon\nSão João;12°30'S;46° 15' 0,0\" O\n", "utf-8"),
        ("name,lat,lon\nSa\u0303o Joa\u0303o,-1.25E+01,-4.625e+1\nTOTAL:,-12.5,-46.25\n", "utf-8"),
        ("name,lat,lon\nSão João,-46.25,-12.5\n", "utf-8"),
        ('WKT,name\n"POINT (-46.25 -12.5)",São João\n', "utf-8"),
        ("name,geom\nSão João,SRID=4674;POINT Z (-46.25 -12.5 700)\n", "utf-8"),
    ],
)
def test_one_farm_however_it_is_saved(tmp_path, text, encoding):
    farms = read(tmp_path, text, encoding)
    assert farms.names == ["São João"]
    assert farms.shapes[0].coords[0] == pytest.approx((-46.25, -12.5))


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    assert read(tmp_path, f"name,lat,lon\n{'充葵纺焙' * 4},-12.5,-46\n").names == ["充葵纺焙" * 4]


def test_an_excel_workbook(tmp_path):
    table = pd.DataFrame({"Nome": ["São João"], "lat": [-12.5], "lon": [-46.25]})
    pyogrio.write_dataframe(table, tmp_path / "farms.xlsx")
    farms = Farms.read(tmp_path / "farms.xlsx", IMAGERY)
    assert (farms.names, farms.shapes[0].coords[0]) == (["São João"], (-46.25, -12.5))


def test_attributes_stay_text_and_namesakes_stay_apart(tmp_path):
    farms = read(tmp_path, "name,CPF,lat,lon\nA,007,-12.5,-46\nA,NA,-12.6,-46\n,1e3,-12.7,-46\n")
    assert farms.names == ["A #1", "A #2", "farm #3"]
    assert farms.attributes["CPF"].tolist() == ["007", "NA", "1e3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,town\nA,Barreiras\n", "no column that says where"),
        ("name,lat,lon\n", "lists no farm"),
        ("name,lat,lon\nA,-12.5,-46\nB,,\n", "Row 3 .* not a number"),
        ("name,lat,lon\nA,-12,5,-46,25\n", "more cells than"),
        ("name,x,y\nA,500000,8600000\n", "not degrees"),
        ('name,wkt\nA,"POLYGON ((-46 -12, -46.1 -12"\n', "incomplete"),
        ('name,wkt\nA,"LINESTRING (-46 -12, -46.1 -12)"\n', r"\(A\) .*line"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, text, cause):
    with pytest.raises((AlearnError, VectorError), match=cause):
        read(tmp_path, text)
